"""A trained model's report, against scikit-learn and the truth of a made-up cohort."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, precision_score, recall_score, roc_auc_score

import nextbest
from nextbest.training.evaluate.advice import Protocol
from nextbest.training.evaluate.run import run as evaluate
from nextbest.training.evaluate.validation import Scored, validate
from tests.cli.in_process import run

FORMULA = {"recommend": {"formula": "1 - exp(-0.3 * exp(x))"}, "features": {"x": {}}}


def test_every_figure_is_scikit_learns():
    rng = np.random.default_rng(0)
    risks, weights = expit(rng.normal(-1, 1, 800)).round(2), rng.uniform(0.5, 2, 800)
    happened = rng.random(800) < expit(0.3 + 0.6 * logit(risks))
    found = validate(Scored(happened, risks, weights, np.arange(800)), risks**2)
    # Heavy rows leave no penalty, whose setting has another name in scikit-learn 1.10.
    line = LogisticRegression(tol=1e-9).fit(logit(risks)[:, None], happened, 1e9 * weights)
    assert found.model.calibration_slope.estimate == pytest.approx(line.coef_[0, 0], abs=1e-4)
    assert found.model.calibration_slope.low < 0.6 < found.model.calibration_slope.high < 1
    weighted = {"sample_weight": weights}
    assert found.model.brier == pytest.approx(brier_score_loss(happened, risks, **weighted))
    for each in found.thresholds:
        pair = happened, risks >= each.threshold
        assert each.sensitivity == pytest.approx(recall_score(*pair, **weighted))
        assert each.specificity == pytest.approx(recall_score(*pair, pos_label=0, **weighted))
        assert each.positive_predictive_value == pytest.approx(precision_score(*pair, **weighted))
        assert each.sensitivity_of_logistic == pytest.approx(each.sensitivity)


def test_copies_of_a_person_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    risks = rng.random(200)
    once = Scored(rng.random(200) < risks, risks, np.ones(200), np.arange(200))
    found, copied = (validate(each).model for each in (once, once.only(np.arange(1000) % 200)))
    assert copied.auc.low == pytest.approx(found.auc.low)
    assert copied.calibration_slope.low == pytest.approx(found.calibration_slope.low)


def test_with_censoring_the_figures_are_those_of_full_follow_up(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.7, 3000).round(2)
    ends, leaves = rng.exponential(5 / 0.3 / np.exp(x)), rng.exponential(8 * np.exp(x / 2))
    table = pd.DataFrame({"x": x, "years": np.minimum(ends, leaves), "y": 1 * (ends < leaves)})
    table.to_csv(tmp_path / "test.csv", index=False)
    target = {"column": "y", "avoid": 1, "time": "years", "horizon": 5}
    model = nextbest.train({"name": "m", "title": "Death", "target": target} | FORMULA)
    files, _ = evaluate(model, tmp_path, tmp_path / "test.csv", Protocol(), 2, (), print, 1)
    found = json.loads(files["recommend.json"])["validation"]["model"]
    assert found["auc"]["estimate"] == pytest.approx(roc_auc_score(ends < 5, x), abs=0.015)
    assert found["observed"]["estimate"] == pytest.approx(np.mean(ends < 5), abs=0.015)
    assert found["calibration_slope"]["low"] < 1 < found["calibration_slope"]["high"]
    assert "Death, within 5 years" in files["report.html"]


@pytest.mark.slow
def test_a_folder_is_measured_as_it_is_served(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(30, 80, 600), "x": rng.normal(size=600).round(2)})
    table["y"] = 1 * (rng.random(600) < expit(table.x + (table.age - 60) / 20))
    table.loc[::7, "x"] = None
    spec = {"name": "m", "target": {"column": "y", "avoid": 1, "labels": {"1": "<ill>"}}}
    spec |= {"recommend": {"forest": {"n_estimators": 20}}, "diagnose": {}, "other_features": {}}
    model = nextbest.train(spec, tmp_path / "m", data=table[:300])
    table[:300].to_csv(tmp_path / "seen.csv", index=False)
    table[300:].to_csv(tmp_path / "new.csv", index=False)
    options = ["--people", 2, "--budget", 1, "--jobs", 1, "--out", "."]
    assert "--test" in run(tmp_path, "evaluate", "m", *options).stderr
    assert (
        "none is a validation"
        in run(tmp_path, "evaluate", "m", "--test", "seen.csv", *options).stdout
    )
    printed = run(tmp_path, "evaluate", "m", "--test", "new.csv", *options).stdout

    people = [row.dropna().to_dict() for _, row in table[300:].drop(columns="y").iterrows()]
    auc = roc_auc_score(table.y[300:], [model.predict(p, impute=True).risk for p in people])
    found, page = json.loads((tmp_path / "recommend.json").read_text()), tmp_path / "report.html"
    assert found["validation"]["model"]["auc"]["estimate"] == pytest.approx(auc)
    assert list(found["subgroups"]) == ["age"]
    assert f"{auc:.3f}" in printed
    assert "none is a validation" not in printed
    assert [model.version in page.read_text(), "<ill>" in page.read_text()] == [True, False]
