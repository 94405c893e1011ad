"""The docs name every key and field, and their examples run."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nextbest
from nextbest.diagnose.messages import DiagnoseRequest
from nextbest.plan.request import (
    ActionOverride,
    FeatureOverride,
    RecommendRequest,
    TableRequest,
    WorklistRequest,
)
from nextbest.plan.solvers import SOLVERS
from nextbest.service.settings import Settings
from nextbest.spec import model_toml as spec
from nextbest.spec.features import FeatureSpec, HazardRatio
from tests.cohort import QUICK

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("models/*/README.md")]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def undocumented(name, words):
    return [word for word in words if not re.search(rf"[`.\[]{word}[`.\]]", page(name))]


def test_every_spec_key_is_documented():
    tables = [
        spec.Spec,
        spec.TargetSpec,
        spec.TableSpec,
        spec.RecommendSpec,
        spec.DiagnoseSpec,
        FeatureSpec,
        spec.Rule,
        spec.Action,
        spec.LifetimeSpec,
        spec.Outcome,
        HazardRatio,
    ]
    assert (
        undocumented("docs/spec.md", [key for table in tables for key in table.model_fields]) == []
    )
    spec.Spec.model_validate(tomllib.loads(blocks("docs/spec.md", "toml")[0]))


def test_the_example_of_rules_trains(train):
    example = tomllib.loads(blocks("docs/spec.md", "toml")[1])
    i = np.arange(40)
    table = pd.DataFrame({name: 100 + i % (7 + j) for j, name in enumerate(example["features"])})
    table = table.assign(smoking="never", vigorous_exercise=i % 2, y=i % 2).drop(columns="bmi")
    model = train(example | {"target": {"column": "y", "avoid": 1}, "recommend": QUICK}, table)
    assert model.describe().rules.keys() == example["rules"].keys()


def test_the_example_of_a_treatment_gives_a_plan():
    model = nextbest.train(tomllib.loads(blocks("docs/spec.md", "toml")[2]))
    plan = model.recommend({"age": 70, "ldl": 154.68, "statin_treated": False})
    assert plan.risk_after == pytest.approx(1 - (1 - plan.risk_before) ** 0.78**2)


def test_the_example_of_a_harm_gives_its_chance():
    model = nextbest.train(tomllib.loads("".join(blocks("docs/spec.md", "toml")[2:4])))
    plan = model.recommend({"age": 30, "ldl": 60, "statin_treated": False})
    bleed = plan.outcomes[1]
    assert (bleed.before, bleed.after) == pytest.approx((0.0197, 0.028), abs=2e-4)


def test_every_field_option_setting_and_warning_is_documented():
    kinds = [
        RecommendRequest,
        WorklistRequest,
        TableRequest,
        DiagnoseRequest,
        FeatureOverride,
        ActionOverride,
    ]
    kinds += [solver.options for solver in SOLVERS.values()]
    words = [*SOLVERS, *(field for kind in kinds for field in kind.model_fields)]
    words += [
        code
        for path in ROOT.glob("app/**/*.py")
        for code in re.findall(r'code="(\w+)"', page(path))
    ]
    assert undocumented("docs/api.md", words) == []
    assert (
        undocumented("docs/deploy.md", [f"NEXTBEST_{n.upper()}" for n in Settings.model_fields])
        == []
    )


def test_the_python_examples_run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/tutorial.md", "python")), {})
    assert undocumented("docs/tutorial.md", [n for n in nextbest.__all__ if "Error" in n]) == []


def test_the_example_of_asking_ends_with_the_whole_plan(ascvd, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(blocks("docs/plans.md", "python")[0], names := {})
    whole = ascvd.recommend(names["patient"] | names["known"])
    assert [a.action for a in names["plan"].actions] == [a.action for a in whole.actions]


def assert_shows(shown, real):
    if isinstance(shown, dict):
        for key in shown:
            assert_shows(shown[key], real[key])
    elif isinstance(shown, list):
        for pair in zip(shown, real, strict=True):
            assert_shows(*pair)
    else:
        # Another scikit-learn may grow a slightly different forest.
        assert shown == pytest.approx(real, abs=0.005)


def test_the_readme_shows_real_output(ascvd, cvd, chest_pain):
    calls = re.findall(r"localhost:8000/(\w+) -d '(.*?)'", page("README.md"), re.DOTALL)
    for model, (route, body), shown in zip(
        [ascvd, cvd, chest_pain], calls, blocks("README.md", "jsonc"), strict=True
    ):
        real = getattr(model, route)(**json.loads(body)).model_dump()
        real["warnings"] = real["warnings"][:1]  # The README shows only the first.
        assert_shows(json.loads(shown.split("//")[0]), real)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    links = re.findall(r"\]\((?!http)([^)#]+)", page(path))
    assert [link for link in links if not (path.parent / link).exists()] == []
