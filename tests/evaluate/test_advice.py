import json
import re

import numpy as np
import pytest

import nextbest
from nextbest.spec.model_toml import read_spec
from nextbest.training.evaluate.advice import Protocol
from nextbest.training.evaluate.run import run as evaluate
from tests.cli.in_process import run
from tests.cohort import cohort, cohort_spec, write_spec
from tests.recommend.brute_force import BruteForce


@pytest.mark.slow
def test_the_judged_drop_is_that_of_scikit_learn_on_the_other_nine_tenths(tmp_path):
    spec = cohort_spec()
    spec["features"] = {
        n: f | ({"role": "fixed"} if f.get("role") == "indirect" else {})
        for n, f in spec["features"].items()
    }
    path, held_out = write_spec(tmp_path, spec, cohort()), cohort(200, seed=5)
    held_out.to_csv(tmp_path / "test.csv", index=False)
    options = ["--budget", 1, "--solver", "lvp_bi", "--people", 2, "--jobs", 1, "--out", "."]
    result = run(tmp_path, "evaluate", path, "--test", "test.csv", "--everyone", *options)
    assert "Judged by forest" in result.stdout, result.stderr
    (summary,) = json.loads((tmp_path / "recommend.json").read_text())["results"]

    model, judged = nextbest.train(path), []
    for row in (0, len(held_out) - 1):
        forest = {"n_estimators": 300, "min_samples_leaf": 5, "random_state": 7919}
        judge = BruteForce(model, held_out[held_out.index % 10 != row % 10], forest)
        person = held_out.drop(columns="ill").to_dict("records")[row]
        plan = model.recommend(person, budget=1, solver="lvp_bi")
        judged.append(judge.risks(person, [{}, {c.feature: c.after for c in plan.changes}]))
    found = [summary["judged_before"]["mean"], summary["judged_after"]["mean"]]
    assert found == pytest.approx(np.mean(judged, axis=0))


@pytest.mark.slow
@pytest.mark.parametrize("only_cases", [False, True])
def test_the_benefit_is_everyones_unless_it_says_otherwise(tmp_path, only_cases):
    path, held_out = write_spec(tmp_path, cohort_spec(), cohort()), cohort(20, seed=5)
    held_out.to_csv(tmp_path / "test.csv", index=False)
    protocol = Protocol(budgets=[1], **{"everyone": False} if only_cases else {})
    files, (*_, table) = evaluate(
        read_spec(path), tmp_path, tmp_path / "test.csv", protocol, 2, (), print, 1
    )
    model, found = nextbest.train(path), json.loads(files["recommend.json"])
    people = held_out[held_out.ill >= only_cases].drop(columns="ill").to_dict("records")
    benefits = [model.recommend(person, budget=1).benefit.estimate for person in people]
    assert found["results"][0]["benefit"] == pytest.approx(np.mean(benefits), abs=1e-3)
    assert found["among"] == ("those with the outcome" if only_cases else "everyone")
    heading = "Benefit, among those with the outcome"
    assert [heading in table.header, heading in files["report.html"]] == [only_cases] * 2


@pytest.mark.slow
def test_a_spec_with_actions_and_diagnose_is_measured_for_both(tmp_path):
    spec = cohort_spec() | {
        "diagnose": {},
        "actions": {"pill": {"hazard_ratio": {"value": 0.5}}},
        "rules": {"frail": {"when": "age > 70", "lock": ["pill"]}},
    }
    path, protocol = write_spec(tmp_path, spec, cohort(80)), Protocol(budgets=[1], people=1)
    files, _ = evaluate(read_spec(path), tmp_path, None, protocol, 2, [50], print, 1)
    assert json.loads(files["diagnose.json"])["rows"] == 80
    assert json.loads(files["recommend.json"])["takes_trials_as_given"]


@pytest.mark.slow
def test_a_report_is_one_file_with_every_part(tmp_path):
    table = cohort(200)
    table.loc[::7, "fibre"] = np.nan
    path = write_spec(tmp_path, cohort_spec(), table)
    options = ["--solver", "auto", "--solver", "lvp_fi", "--indirect", "replace", "--people", 3]
    result = run(tmp_path, "evaluate", path, *options, "--out", ".")
    assert "Judged 1 of" in result.stderr, result.stderr
    evaluation = json.loads((tmp_path / "recommend.json").read_text())
    assert (evaluation["training_rows"], len(evaluation["results"])) == (100, 30)
    assert evaluation["indirect_r_squared"]["pressure"] > 0.2
    curves = {(curve["feature"], curve["output"]): curve for curve in evaluation["curves"]}
    smoking = curves["smokes", "pressure"]
    assert smoking["effects"] == pytest.approx(smoking["values"], abs=4)
    report = (tmp_path / "report.html").read_text()
    for part in ("Risk under lvp_fi", "largest changes", "AUC", "Calibration", "snores", "Effects"):
        assert part in report
    assert "Support in the data" in report
    assert list(evaluation["results"][0]["judged_drops"]) == ["forest", "boosting", "smooth"]
    assert not re.search(r'src=|href="[^#]|url\([^#]', report)
