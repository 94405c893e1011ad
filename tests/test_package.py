import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import nextbest
from nextbest import keywords
from nextbest.diagnose.messages import DiagnoseRequest
from nextbest.plan.request import BatchRequest, FrontierRequest, PredictRequest, RecommendRequest
from tests.service.running import running

ROOT = Path(__file__).parents[1]


def test_the_public_names_are_those_that_the_docs_show():
    text = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in nextbest.__all__ if not re.search(rf"[`.]{name}\b", text)] == []
    assert all(hasattr(nextbest, name) for name in nextbest.__all__)


@pytest.mark.parametrize(
    ("typed", "request_class"),
    [
        (keywords.PredictKeywords, PredictRequest),
        (keywords.RecommendKeywords, RecommendRequest),
        (keywords.FrontierKeywords, FrontierRequest),
        (keywords.BatchKeywords, BatchRequest),
        (keywords.DiagnoseKeywords, DiagnoseRequest),
    ],
)
def test_the_typed_keywords_are_the_requests_fields(typed, request_class):
    assert typed.__optional_keys__ == request_class.model_fields.keys()


@pytest.mark.slow
def test_a_wheel_serves_the_bundled_models_from_any_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site" / "nextbest" / "py.typed").exists()
    settings = {"NEXTBEST_CACHE_DIR": "cache", "PYTHONPATH": "site"}
    with running(tmp_path, **settings) as client:
        assert client.post("/diagnose").json()["model"] == "chest_pain"
        assert "a_smoker" in client.get("/openapi.json").text
    assert str(Path("site", "nextbest", "shipped")) in client.log()


@pytest.mark.slow
def test_every_benchmark_can_be_imported():
    names = {path.stem for path in ROOT.glob("benchmarks/*.py")} - {"recourse"}  # It has an extra.
    script = "; ".join(f"import benchmarks.{name}" for name in sorted(names))
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
