import os

import pytest
from filelock import FileLock

import nextbest
from nextbest.bundled import train_bundled
from nextbest.system import shipped
from tests.cohort import RULED_FEATURES, RULES, cohort, cohort_spec, write_spec


@pytest.fixture
def train(tmp_path):
    return lambda spec, table: nextbest.train(write_spec(tmp_path, spec, table))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Serves all three questions on the made-up cohort."""
    spec = cohort_spec(blend=True) | {"diagnose": {"error_cost": 50}}
    return nextbest.train(write_spec(tmp_path_factory.mktemp("cohort"), spec, cohort()))


@pytest.fixture(scope="session")
def ruled(tmp_path_factory):
    """The same cohort, with derived features, advised values and rules."""
    spec = cohort_spec() | {
        "features": RULED_FEATURES,
        "rules": RULES,
        "diagnose": {"error_cost": 50},
    }
    return nextbest.train(write_spec(tmp_path_factory.mktemp("ruled"), spec, cohort()))


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """A cache folder in which the bundled models are already trained."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with FileLock(f"{folder}.lock"):  # The processes of one run share it.
        train_bundled(folder, lambda _: None)
    return folder


@pytest.fixture(scope="session")
def cvd(cache):
    return nextbest.load(cache / "bundled" / "cvd")


@pytest.fixture(scope="session")
def heart(cache):
    return nextbest.load(cache / "bundled" / "heart")


@pytest.fixture(scope="session")
def ascvd():
    return nextbest.train(shipped("models") / "ascvd" / "model.toml")


@pytest.fixture(scope="session")
def chest_pain():
    return nextbest.train(shipped("models") / "chest_pain" / "model.toml")
