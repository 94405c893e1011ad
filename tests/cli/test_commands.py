import subprocess
import sys

import pytest

import nextbest
from tests.cohort import cohort, cohort_spec, write_spec


def run(folder, *arguments):
    command = [sys.executable, "-m", "nextbest", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_train_shows_progress_and_writes_to_trained_by_default(tmp_path):
    result = run(tmp_path, "train", write_spec(tmp_path / "spec", cohort_spec(), cohort(60)))
    assert "Training a forest of 20 trees" in result.stderr
    assert nextbest.load(tmp_path / "trained" / "cohort").version in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "[bold]none.toml"], "cannot read the spec [bold]none.toml"),
        (["serve", "--models", "."], "holds a trained model"),
        (["serve", "--port", "99999"], "65535"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(tmp_path, arguments, message):
    result = run(tmp_path, *arguments)
    assert result.returncode != 0
    assert message in result.stderr
    assert "Traceback" not in result.stderr
