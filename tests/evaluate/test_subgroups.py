import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from nextbest.spec.model_toml import Spec
from nextbest.training.evaluate import intervals
from nextbest.training.evaluate.advice import Protocol
from nextbest.training.evaluate.run import run as evaluate
from tests.cli.in_process import run
from tests.cohort import cohort, cohort_spec, write_spec


def test_the_auc_is_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    scores, weights = rng.random(300).round(1), rng.uniform(0.5, 2, 300)
    found = intervals.auc(happened := rng.random(300) < scores, scores, weights)
    assert found.estimate == pytest.approx(roc_auc_score(happened, scores, sample_weight=weights))
    assert 0.06 < found.high - found.low < 0.14
    assert intervals.auc(np.arange(300) < 2, scores, weights) is None


@pytest.mark.slow
def test_a_group_for_which_a_formula_is_wrong_stands_out(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.random(2000).round(2), "Site": rng.choice(["<b>", "b", None], 2000)}
    )
    table["y"] = 1 * (rng.random(2000) < table.x * np.where(table.Site == "b", 0.5, 1))
    ratio = {"value": 0.5, "low": 0.4, "high": 0.6}
    spec = {"target": {"column": "y", "avoid": 1}, "recommend": {"formula": "x"}}
    spec |= {"features": {"x": {}}, "actions": {"pill": {"hazard_ratio": ratio}}}
    path = write_spec(tmp_path, spec, table)
    result = run(
        tmp_path, "evaluate", path, "--by", "site", "--by", "x", "--people", 60, "--out", "."
    )
    found = json.loads((tmp_path / "recommend.json").read_text())["subgroups"]
    assert [group["group"] for group in found["site"]] == ["(empty)", "<b>", "b"]
    assert [group["calibration_gap"]["low"] > 0.05 for group in found["site"]] == [
        False,
        False,
        True,
    ]
    own = table[table.Site == "b"]
    assert found["site"][2]["auc"]["estimate"] == pytest.approx(roc_auc_score(own.y, own.x))
    truth = np.mean(np.sqrt(1 - own.x) - (1 - own.x))
    assert found["site"][2]["benefit"]["estimate"] == pytest.approx(truth, abs=0.03)
    assert (len(found["x"]), "Benefit" in result.stdout) == (4, True)
    assert "&lt;b&gt;" in (tmp_path / "report.html").read_text()
    assert "did you mean 'Site'" in run(tmp_path, "evaluate", path, "--by", "Sitte").stderr


def test_outcomes_that_had_no_plan_are_counted_in_their_group(tmp_path):
    table = pd.DataFrame({"x": [0.2, 0.2, 0.2, 0.6] * 20, "ward": ["a"] * 40 + ["b"] * 40})
    table["y"] = ((table.x > 0.5) | (table.ward == "b")).astype(int)
    pill = {"when": "x > 0.5", "hazard_ratio": {"value": 0.5}}
    spec = {"target": {"column": "y", "avoid": 1}, "recommend": {"formula": "x"}}
    spec = Spec.model_validate(
        spec | {"name": "m", "features": {"x": {}}, "actions": {"pill": pill}}
    )
    table.to_csv(tmp_path / "held-out.csv", index=False)
    protocol = Protocol(by=["ward"])
    files, _ = evaluate(spec, tmp_path, tmp_path / "held-out.csv", protocol, 2, (), print, 1)
    groups = json.loads(files["recommend.json"])["subgroups"]["ward"]
    assert [group["no_plan_among_those_with_outcome"]["estimate"] for group in groups] == [0, 0.75]
    assert "No plan, among those with the outcome" in files["report.html"]


@pytest.mark.slow
def test_the_misses_of_the_groups_add_up_to_those_of_all(tmp_path):
    path = write_spec(tmp_path, cohort_spec() | {"diagnose": {"error_cost": 50}}, cohort())
    options = "--folds", 2, "--error-cost", 50, "--budget", 1, "--people", 10, "--out", "."
    assert "Missed: 1" in run(tmp_path, "evaluate", path, "--by", "region", *options).stdout
    found, ill = json.loads((tmp_path / "diagnose.json").read_text()), cohort().query("ill == 1")
    shares = ill.region.value_counts(normalize=True)
    missed = sum(
        shares[g["group"]] * g["misses"]["1"]["estimate"] for g in found["subgroups"]["region"]
    )
    assert missed == pytest.approx(1 - found["points"][0]["recall"]["1"])
    assert len(json.loads((tmp_path / "recommend.json").read_text())["subgroups"]["region"]) == 3
