"""Each released format opens, whole, in every later release. Never regenerate these folders."""

import json
from pathlib import Path

import pytest

import nextbest
from nextbest.features.spec import read_spec
from nextbest.models.live import LiveCatalogue
from nextbest.models.mirror import Mirror

FORMATS = sorted(Path(__file__).with_name("formats").iterdir())


@pytest.mark.parametrize("home", FORMATS, ids=lambda path: path.name)
def test_a_released_model_and_its_spec_still_open(home):
    expected, model = (
        json.loads((home / "expected.json").read_text()),
        nextbest.load(home / "trained"),
    )
    person = model.describe().example
    assert (read_spec(home / "model.toml").name, model.version) == (model.name, expected["version"])
    plan = model.recommend(person, solver="exact", max_changes=1)
    assert [plan.risk_before, plan.risk_after, plan.cross_checked_drop.high] == pytest.approx(
        expected["plan"]
    )
    for policy, posterior in expected["posteriors"].items():
        assert model.diagnose(person, policy=policy).posterior == pytest.approx(posterior)


@pytest.mark.parametrize("home", FORMATS, ids=lambda path: path.name)
def test_a_released_model_can_be_saved_again_and_served(home, tmp_path):
    Mirror(home, tmp_path, lambda *_, **__: None)
    (served,) = LiveCatalogue(tmp_path, lambda _: None).catalogue
    assert served.describe() == nextbest.load(home / "trained").describe()
