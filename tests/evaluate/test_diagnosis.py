import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import nextbest
from nextbest.spec.model_toml import read_spec
from nextbest.system import shipped
from nextbest.training.data.reading import read_dataset
from nextbest.training.evaluate.diagnosis import calibration_error, prices_paid
from nextbest.training.evaluate.error_rates import error_rates
from tests.cli.in_process import run
from tests.cohort import write_spec
from tests.diagnose.oracle import random_problem


@pytest.mark.slow
def test_the_figures_are_those_of_real_interviews_on_the_held_out_table(tmp_path):
    spec, table = random_problem(2, features=5, groups=True)
    spec["diagnose"]["error_cost"] = 80
    table = table.astype({"f0": float}).replace({"y": {"c0": "<b>&c0"}})
    table.loc[::4, "f0"] = np.nan
    path, held_out = write_spec(tmp_path, spec, table[:200]), table[200:]
    held_out.to_csv(tmp_path / "test.csv", index=False)
    result = run(
        tmp_path, "evaluate", path, "--test", "test.csv", "--error-cost", 80, "--out", "out"
    )
    assert "forest, all tests" in result.stdout, result.stderr
    points = json.loads((tmp_path / "out" / "diagnose.json").read_text())["points"]
    assert {point["method"] for point in points} == {"auto", "ifco", "tree", "forest", "logistic"}

    model, said, spent = nextbest.train(path), [], 0
    for _, patient in held_out.iterrows():
        observed, unavailable = {}, []
        while (step := model.diagnose(observed, unavailable=unavailable)).feature:
            if pd.isna(patient[step.feature]):
                unavailable.append(step.feature)
            else:
                observed[step.feature], spent = patient[step.feature], spent + step.price
        said.append(step.diagnosis)
    assert points[0]["accuracy"] == np.mean(held_out.y == said)
    assert list(points[0]["recall"].values()) == pytest.approx(
        recall_score(held_out.y, said, average=None)
    )
    assert points[0]["spent"] == pytest.approx(spent / len(held_out))

    plot = ElementTree.parse(tmp_path / "out" / "diagnose.svg")
    assert "Recall of <b>&c0" in "".join(plot.getroot().itertext())
    assert "<b>" not in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.slow
def test_labels_that_are_noise_score_no_better_than_chance(tmp_path):
    rng = np.random.default_rng(0)
    table = (
        pd.DataFrame(rng.normal(size=(200, 8)).round(2))
        .add_prefix("x")
        .assign(y=np.arange(200) % 2)
    )
    spec = {"target": {"column": "y"}, "diagnose": {}, "other_features": {}}
    run(tmp_path, "evaluate", write_spec(tmp_path, spec, table), "--folds", 2, "--error-cost", 1000)
    evaluation = json.loads((tmp_path / "evaluation" / "cohort" / "diagnose.json").read_text())
    assert evaluation["rows"] == 200
    assert max(point["accuracy"] for point in evaluation["points"]) < 0.62


def test_all_of_turneys_tests_cost_what_he_says():
    home = shipped("models") / "heart"
    schema = read_dataset(read_spec(home / "model.toml"), home).schema
    assert sum(prices_paid(schema, range(13), {})) == pytest.approx(323.97)


def test_calibration_error_is_the_weighted_gap_of_each_band():
    confidence, is_right = np.array([0.95, 0.95, 0.55, 0.55]), np.array([True, False, True, True])
    assert calibration_error(confidence, is_right) == pytest.approx(0.45)


def test_error_rates_agree_with_scikit_learn_and_their_intervals_with_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(2, size=400), rng.uniform(0.2, 3, 400)
    said = labels ^ (rng.random(400) < 0.2)
    rates = error_rates(labels, said, weights, label=1)
    assert [rate.estimate for _, rate in rates] == pytest.approx(
        [
            score(labels, said, sample_weight=weights, pos_label=label)
            for score in (recall_score, precision_score)
            for label in (1, 0)
        ]
    )
    samples = rng.integers(400, size=(3000, 400))
    drawn = [np.average(said[s], weights=weights[s] * labels[s]) for s in samples]
    limits = [rates.sensitivity.low, rates.sensitivity.high]
    assert limits == pytest.approx(np.quantile(drawn, [0.025, 0.975]), abs=0.01)


def test_ten_cases_without_a_miss_do_not_prove_a_perfect_test():
    rates = error_rates(*np.ones((3, 10), int), label=1)
    assert (rates.sensitivity.low < 0.85, rates.specificity) == (True, None)
