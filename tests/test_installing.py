"""Upgrades, the oldest libraries that are allowed, and places that cannot be written to."""

import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import numba
import pytest

from tests.programs import skip_for_lack_of
from tests.service.running import free_port, started

ROOT = Path(__file__).parents[1]
RELEASE = "8887d59"
# A worker limits its thread pools while another of its threads may be loading compiled modules.
LIMIT_WHILE_IMPORTING = """
import sys, threading, threadpoolctl
sys.setswitchinterval(2e-4)
importer = threading.Thread(target=exec, args=["import scipy.stats, pandas"])
importer.start()
while importer.is_alive():
    threadpoolctl.threadpool_limits(1)
"""
USE_THE_EXTRAS = """
import subprocess, sys, distributed, nextbest, pandas as pd, pyreadstat
from nextbest.system import shipped
model = nextbest.train(shipped("models") / "ascvd" / "model.toml", "model")
people = pd.DataFrame([model.describe().example] * 3).replace({True: "yes", False: "no"})
people.to_excel("people.xlsx", index=False), people.to_parquet("people.parquet")
pyreadstat.write_sav(people, "people.sav")
local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
    for name, *more in (["xlsx"], ["sav"], ["parquet", "--scheduler", cluster.scheduler_address]):
        command = ["recommend", "model", f"people.{name}", "--out", "plans.csv", *more]
        subprocess.run([sys.executable, "-m", "nextbest", *command], check=True)
        assert pd.read_csv("plans.csv").benefit.gt(0).sum() == 3
"""
STEP = """
import sys, nextbest
model = nextbest.load(sys.argv[1])
fields = {"refer_cost": 20} if hasattr(model.describe().diagnose, "refer_cost") else {}
plan = model.recommend(model.describe().example, budget=9)
print(model.diagnose(**fields).cost_to_continue, plan.risk_after, plan.instance_after)
"""
KERNELS = {
    "callee": "@compiled\ndef value():\n    return 1\n",
    "caller": "from nextbest.callee import value\n@compiled\ndef twice(): return 2 * value()\n",
}


def python(script, site, *arguments, **environment):
    settings = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": ""} | environment
    command = [sys.executable, "-c", script, *arguments]
    result = subprocess.run(command, env=settings, cwd=site, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture
def site(tmp_path):
    """A package with the real `compiled`, and two kernels of which one calls the other."""
    (package := tmp_path / "nextbest").mkdir()
    (package / "__init__.py").touch()
    shutil.copy(ROOT / "app" / "nextbest" / "compiled.py", package)
    for name, text in KERNELS.items():
        (package / f"{name}.py").write_text(f"from nextbest.compiled import compiled\n{text}")
    return tmp_path


@pytest.mark.slow
def test_a_cached_kernel_is_renewed_when_its_callee_changes(site):
    script = "from nextbest.caller import twice; print(twice(), len(twice.stats.cache_hits))"
    assert [python(script, site) for _ in range(2)] == ["2 0", "2 1"]
    callee = site / "nextbest" / "callee.py"
    callee.write_text(callee.read_text().replace("return 1", "return 10"))
    assert python(script, site) == "20 0"


def test_kernels_run_where_no_cache_can_be_written(site):
    (site / "nextbest" / "__pycache__").touch()  # A file in the way stops even root.
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], os.devnull)
    assert python("from nextbest.caller import twice; print(twice())", site, **nowhere) == "2"


def test_kernels_take_their_constants_from_files_that_the_digest_covers(cvd):
    modules = [m for name, m in sys.modules.items() if name.startswith("nextbest.")]
    covered = "".join(
        s for m in modules if "nextbest.compiled" in (s := Path(m.__file__).read_text())
    )
    kernels = [
        v
        for m in modules
        for v in vars(m).values()
        if isinstance(v, numba.core.dispatcher.Dispatcher)
    ]
    names = {n for k in kernels for n in k.py_func.__code__.co_names if n.isupper() and n != "T"}
    assert len(names) > 5
    assert [n for n in names if not re.search(rf"^[A-Z_, ]*\b{n}\b[A-Z_, ]*=", covered, re.M)] == []


@pytest.mark.slow
def test_an_upgrade_from_the_first_release_mixes_no_kernels(tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE, "app"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        skip_for_lack_of("the history of the first release; run `git fetch --unshallow`")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for member in (m for m in files if m.isfile()):
            (path := tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files.extractfile(member).read())
    site, model = tmp_path / "app", str(ROOT / "tests/released/format-1/trained/cohort")
    python(STEP, site, model)
    assert list(site.rglob("*.nbi"))
    # Like pip, this removes the old sources and leaves Numba's files.
    for path in site.rglob("*.py"):
        path.unlink()
    shutil.copytree(
        ROOT / "app", site, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
    )
    assert python(STEP, site, model) == python(STEP, ROOT / "app", model)


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the oldest libraries have no wheels")
def test_the_oldest_libraries_that_are_allowed_work(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    stated = [*project["dependencies"], *extras["tables"], *extras["dask"]]
    oldest = [re.sub(r">=([\d.]+).*", r"==\1", each) for each in stated]
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv" / "bin"
    subprocess.run([programs / "pip", "install", "--quiet", *oldest, ROOT], check=True)
    settings = os.environ | {"PYTHONPATH": "", "NEXTBEST_CACHE_DIR": str(tmp_path / "cache")}
    for arguments in (["--help"], ["evaluate", ROOT / "models/heart/model.toml", "--folds", "2"]):
        subprocess.run([programs / "nextbest", *arguments], env=settings, cwd=tmp_path, check=True)
    subprocess.run([programs / "python", "-c", LIMIT_WHILE_IMPORTING], timeout=120, check=True)
    subprocess.run(
        [programs / "python", "-c", USE_THE_EXTRAS], env=settings, cwd=tmp_path, check=True
    )
    # The pandas that `make` installs asks more of the extras than the oldest one does.
    pinned = (ROOT / "constraints.txt").read_text()
    newest = re.findall(r"^(?:pandas|numpy|numba|scipy|scikit-learn)==.*", pinned, re.MULTILINE)
    port = free_port()
    command = [programs / "nextbest", "serve", "--port", str(port)]
    with started(command, tmp_path / "log", f"http://127.0.0.1:{port}", env=settings) as client:
        for path, item in client.get("/openapi.json").json()["paths"].items():
            if body := item.get("post", {}).get("requestBody"):
                for example in body["content"]["application/json"]["examples"].values():
                    assert client.post(path.format(id="ascvd"), json=example["value"]).is_success, (
                        example["summary"]
                    )
    subprocess.run([programs / "pip", "install", "--quiet", *newest], check=True)
    subprocess.run(
        [programs / "python", "-c", USE_THE_EXTRAS], env=settings, cwd=tmp_path, check=True
    )


def test_git_leaves_line_ends_alone(tmp_path):
    def git(*arguments):
        subprocess.run(["git", "-c", "core.autocrlf=true", *arguments], cwd=tmp_path, check=True)

    for name in (".gitattributes", "deploy/entrypoint.sh"):
        shutil.copy(ROOT / name, tmp_path)
    git("init", "--quiet")
    git("add", ".")
    (tmp_path / "entrypoint.sh").unlink()
    git("checkout", "entrypoint.sh")
    assert b"\r" not in (tmp_path / "entrypoint.sh").read_bytes()
