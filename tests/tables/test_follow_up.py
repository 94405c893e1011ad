"""Follow-up times and row weights, on cohorts whose true risk is known."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import nextbest
from nextbest import NextbestError
from nextbest.spec.model_toml import read_spec
from nextbest.training.data.reading import read_dataset
from tests.cli.in_process import run
from tests.cohort import write_spec

TARGET = {"column": "died", "avoid": 1, "time": "months", "horizon": 120}
SPEC = {
    "name": "survival",
    "target": TARGET,
    "recommend": {"forest": {"n_estimators": 30}},
    "other_features": {},
}
FORMULA = "1 - exp(-0.3 * exp(x))"


def true_risk(x):
    return 1 - np.exp(-0.3 * np.exp(x))


def followed(rows, leaning=0.0):
    """About half are censored. With `leaning`, those at a higher risk leave sooner."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows).round(2)
    death, exit_ = rng.exponential(400 / np.exp(x)), rng.exponential(130 / np.exp(leaning * x))
    months = np.minimum(death, exit_).round(1)
    return pd.DataFrame({"x": x, "months": months, "died": (death < exit_).astype(int)})


def mean_risk(model, table):
    return np.mean([model.predict({"x": x}).risk for x in table.x[:1500]])


def kaplan_meier(table, horizon):
    times = stats.CensoredData.right_censored(table.months, table.died == 0)
    return float(stats.ecdf(times).cdf.evaluate(horizon))


def at(horizon):
    return SPEC | {"target": TARGET | {"horizon": horizon}}


@pytest.mark.parametrize("leaning", [0, 0.5, -0.5])
def test_the_mean_risk_at_the_horizon_is_true_with_half_of_the_rows_censored(leaning):
    table = followed(12_000, leaning)
    model = nextbest.train(SPEC, data=table)
    assert model.describe().training.rows_censored > 0.45 * len(table)
    assert mean_risk(model, table) == pytest.approx(true_risk(table.x[:1500]).mean(), abs=0.015)


def test_a_feature_that_tells_who_enrolled_late_does_not_raise_their_risk():
    rng = np.random.default_rng(0)
    x, year = rng.normal(size=4000).round(2), rng.integers(12, size=4000)
    death, closing = rng.exponential(400 / np.exp(x)), 156 - 12 * (year + rng.random(4000))
    table = pd.DataFrame({"x": x, "year": year, "died": 1 * (death < closing)})
    table["months"] = np.minimum(death, closing)
    model = nextbest.train(SPEC, data=table)
    people = table[["x", "year"]][:1000]
    risks = np.array([model.predict(person).risk for person in people.to_dict("records")])
    rates = [risks.mean(), model.describe().quality.risk.observed_rate]
    assert rates == pytest.approx([kaplan_meier(table, 120)] * 2, abs=0.03)
    is_late = people.year > 6
    assert risks[is_late].mean() == pytest.approx(true_risk(people.x[is_late]).mean(), abs=0.05)


@pytest.mark.parametrize(
    ("horizon", "leaning", "cause"),
    [
        (450, 0, "were followed that long"),
        (0.3, 0, "had the event by then"),
        (120, 2, "so unlike those who stayed"),
    ],
)
def test_a_horizon_that_the_rows_cannot_bear_is_refused_for_one_that_they_can(
    horizon, leaning, cause
):
    table = followed(1500, leaning)
    with pytest.raises(nextbest.TableError, match=cause) as raised:
        nextbest.train(at(horizon), data=table)
    longest = float(
        re.search(r"longest horizon that would do is (\d+(\.\d+)?)", str(raised.value))[1]
    )
    model = nextbest.train(at(longest), data=table)
    assert mean_risk(model, table) == pytest.approx(kaplan_meier(table, longest), abs=0.03)
    with pytest.raises(nextbest.TableError, match="longest horizon"):
        nextbest.train(at(table.months[table.months > longest].min()), data=table)


def test_with_tied_times_the_observed_rate_is_kaplan_and_meiers():
    table = followed(800).assign(x=0.0, months=lambda t: 24 * np.ceil(t.months / 24))
    model = nextbest.train(SPEC | {"recommend": {"formula": FORMULA}}, data=table)
    rate = model.describe().quality.risk.observed_rate
    assert rate == pytest.approx(kaplan_meier(table, 120), 1e-3)


def test_weights_undo_the_oversampling_of_cases():
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000).round(2)
    everyone = pd.DataFrame({"x": x, "died": (rng.random(len(x)) < true_risk(x)).astype(int)})
    sample = everyone[(everyone.died == 1) | (everyone.index % 4 == 0)]
    spec = SPEC | {"target": {"column": "died", "avoid": 1, "weight": "w"}, "diagnose": {}}
    model = nextbest.train(spec, data=sample.assign(w=4000 - 3000 * sample.died))
    assert mean_risk(model, everyone) == pytest.approx(true_risk(x[:1500]).mean(), abs=0.015)
    assert model.diagnose().posterior["1"] == pytest.approx(everyone.died.mean(), abs=0.01)


def test_a_case_cohort_sample_keeps_its_effects():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200_000).round(1)
    everyone = pd.DataFrame({"x": x, "died": 1 * (rng.random(len(x)) < 0.002 * np.exp(0.6 * x))})
    sample = everyone[(everyone.died == 1) | (everyone.index % 200 == 0)]
    spec = SPEC | {"target": {"column": "died", "avoid": 1, "weight": "w"}}
    spec["features"] = {"x": {"role": "direct", "cost_down": 1, "scale": 1}}
    model = nextbest.train(spec, data=sample.assign(w=200 - 199 * sample.died))
    benefit = model.recommend({"x": 1}, budget=1).benefit
    assert 0 < benefit.low < 0.002 * np.expm1(0.6) < benefit.high


def test_evaluate_gives_a_formulas_discrimination_and_calibration(tmp_path):
    table = followed(6000)
    path = write_spec(tmp_path, SPEC | {"recommend": {"formula": FORMULA}}, table)
    assert "AUC" in run(tmp_path, "evaluate", path, "--out", ".").stdout
    found = json.loads((tmp_path / "recommend.json").read_text())
    outcomes = np.random.default_rng(1).random(len(table)) < true_risk(table.x)
    assert found["risk"]["auc"] == pytest.approx(roc_auc_score(outcomes, table.x), abs=0.02)
    assert max(abs(tenth["predicted"] - tenth["observed"]) for tenth in found["calibration"]) < 0.08


def test_subgroups_of_a_formula_without_a_table_count_the_class_to_avoid(tmp_path):
    table = followed(200)
    table.assign(died=np.where(table.died, "dead", "well")).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "model.toml").write_text(
        f'name = "f"\ntarget = {{column = "died", avoid = "dead"}}\n'
        f'recommend.formula = "{FORMULA}"\nfeatures.x = {{min = -5, max = 5, example = 0}}'
    )
    run(tmp_path, "evaluate", "model.toml", "--test", "t.csv", "--by", "died", "--out", ".")
    groups = json.loads((tmp_path / "recommend.json").read_text())["subgroups"]["died"]
    assert {g["group"]: g["observed"]["estimate"] for g in groups} == {"dead": 1, "well": 0}


def test_init_drafts_a_risk_that_allows_for_those_who_left(tmp_path):
    table = followed(400)
    named = table.rename(columns={"months": "followup_months"})
    named.assign(sitting_time=table.x.abs()).to_csv(tmp_path / "data.csv", index=False)
    assert "Check the horizon" in run(tmp_path, "init", "data.csv", "--target", "died").stderr
    spec = read_spec(tmp_path / "model.toml")
    assert list(spec.features) == ["x", "sitting_time"]
    data = read_dataset(spec, tmp_path)
    rate = np.average(data.labels, weights=data.weights)
    assert rate == pytest.approx(kaplan_meier(table, spec.target.horizon), abs=0.01)


def test_a_draft_with_a_doubtful_follow_up_time_does_not_train_until_it_is_settled(tmp_path):
    followed(400).to_csv(tmp_path / "data.csv", index=False)
    assert "Give target.horizon" in run(tmp_path, "init", "data.csv", "--target", "died").stderr
    with pytest.raises(nextbest.SpecError, match="time and horizon go together"):
        nextbest.train(tmp_path / "model.toml")


@pytest.mark.parametrize(
    ("target", "change", "message"),
    [
        ({"horizon": 1e6}, {}, "check its units"),
        ({"horizon": None}, {}, "time and horizon go together"),
        ({}, {"months": lambda t: t.months.where(t.index != 3)}, "'months' needs a number"),
        ({"weight": "w"}, {"w": -1}, "'w' needs a number of at least 0"),
        ({}, {"died": lambda t: t.index % 3}, "target.competing: 'died' also holds"),
    ],
)
def test_faults_are_named(target, change, message):
    with pytest.raises(NextbestError, match=message):
        nextbest.train(SPEC | {"target": TARGET | target}, data=followed(100).assign(**change))
