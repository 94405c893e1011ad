import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import nextbest
from tests.service.running import running

ROOT = Path(__file__).parents[1]


def test_the_public_names():
    assert set(nextbest.__all__) == {
        *("train", "load", "Model", "ModelInfo"),
        *("PredictRequest", "Prediction", "RecommendRequest", "Plan", "DiagnoseRequest", "Step"),
        *("NextbestError", "SpecError", "TableError", "ModelFolderError", "RequestError"),
        *("FrontierRequest", "Frontier", "BatchRequest", "Batch"),
        *("UnknownModelError", "ModelChangedError"),
    }


@pytest.mark.slow
def test_a_wheel_serves_the_bundled_models_from_any_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site" / "nextbest" / "py.typed").exists()
    settings = {"NEXTBEST_CACHE_DIR": "cache", "PYTHONPATH": "site"}
    with running(tmp_path, **settings) as client:
        assert client.post("/diagnose").json()["model"] == "heart"
        assert "a_smoker" in client.get("/openapi.json").text
    assert str(Path("site", "nextbest", "shipped")) in client.log()
