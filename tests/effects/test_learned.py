"""Effects learned from a treatment column, against the truth of made-up tables."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import nextbest
from nextbest.training.evaluate.advice import Protocol
from nextbest.training.evaluate.run import run as evaluate

FEATURES = {"age": {}, "marker": {"type": "boolean"}}


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.integers(40, 90, rows), "marker": rng.random(rows) < 0.5})
    return table, rng, (table.age - 70) / 20


def trained(table, learns, **target):
    actions = {name: {"learn": {"column": "arm"} | learn} for name, learn in learns.items()}
    spec = {"name": "m", "target": {"column": "y", "avoid": 1} | target, "actions": actions}
    spec |= {"recommend": {"forest": {"n_estimators": 20}}, "features": FEATURES}
    return nextbest.train(spec, data=table, progress=lambda _: None)


def arm(value):
    return {"value": value, "against": "none", "randomised": True}


@pytest.fixture(scope="module")
def trial():
    """The better arm also leaves sooner, so counting those who left as well would flatter it."""
    table, rng, log_odds = people(3000)
    table["arm"] = rng.choice(["none", "good", "bad", "other"], 3000, p=[0.3, 0.3, 0.3, 0.1])
    ends = rng.exponential(np.exp(-log_odds) / table.arm.map({"good": 0.5, "bad": 1.3}).fillna(1))
    leaves = rng.exponential(np.where(table.arm == "good", 1.5, 4))
    table = table.assign(t=np.minimum(ends, leaves), y=1 * (ends < leaves))
    return table, trained(table, {"good": arm("good"), "bad": arm("bad")}, time="t", horizon=1)


def test_a_censored_trial_gives_everyone_its_better_arm_and_the_true_benefit(trial, tmp_path):
    trial[1].save(tmp_path / "m")
    model, (new, _, log_odds) = nextbest.load(tmp_path / "m"), people(100, seed=1)
    before, after = (-np.expm1(-ratio * np.exp(log_odds)) for ratio in (1, 0.5))
    plans, found = model.recommend_table(new), model.describe().quality.learned["good"]
    assert set(plans.actions) == {"good"}
    assert plans.risk_before.mean() == pytest.approx(before.mean(), abs=0.03)
    assert plans.benefit.mean() == pytest.approx((before - after).mean(), abs=0.035)
    assert 0 < found.low < (before - after).mean() < found.high
    assert plans.benefit_low.min() > 0
    assert model.recommend(new[:1]).benefit.basis == "trials"


@pytest.mark.slow
def test_the_report_has_each_effect_with_its_balance(trial, tmp_path):
    trial[0][:900].to_csv(tmp_path / "t.csv", index=False)
    protocol = Protocol(budgets=[1], people=1)
    files, _ = evaluate(trial[1], tmp_path, tmp_path / "t.csv", protocol, 2, (), print, 1)
    assert json.loads(files["recommend.json"])["learned"]["good"]["in_these_rows"]["low"] > 0
    assert "Balance for good" in files["report.html"]


@pytest.fixture(scope="module")
def practice():
    table, rng, log_odds = people(3000)
    table["arm"] = 1 * (rng.random(3000) < expit(1.5 * log_odds + 1) * (table.age < 80))
    effects = table.arm * np.where(table.marker, -1, 0.8)
    return table.assign(y=1 * (rng.random(3000) < expit(log_odds + effects)))


def test_in_practice_only_those_whom_it_is_seen_to_help_are_advised(practice):
    model = trained(practice, {"drug": {"value": 1, "against": 0}})
    for age in (45, 60, 75, 82, 89):
        for marker in (False, True):
            plan = model.recommend({"age": age, "marker": marker})
            left = ["no_overlap"] if age > 80 else [] if marker else ["not_best"]
            assert [each.reason for each in plan.not_taken] == left
    plan = model.recommend({"age": 70, "marker": True})
    assert plan.benefit.estimate == pytest.approx(0.5 - expit(-1), abs=0.05)
    assert plan.benefit.basis == "data"
    assert model.recommend({"age": 70}, impute=True).not_taken[0].reason == "unknown_value"
    before, after = model.describe().quality.arms["drug"].balance["age"]
    assert after < 0.1 < before


@pytest.mark.parametrize(
    ("rows", "learn", "message"),
    [
        (40, {}, r"The treated have \d+ rows with \d+ events, and the others"),
        (3000, {"randomised": True}, "the features tell who was treated"),
        (100, {"value": "yes please"}, "0 rows .* which holds"),
        (100, {"column": "age"}, "holds a treatment, so it is no feature"),
    ],
)
def test_what_cannot_show_an_effect_is_refused(practice, rows, learn, message):
    with pytest.raises(nextbest.NextbestError, match=message):
        trained(practice[:rows], {"drug": {"value": 1, "against": 0} | learn})


def test_an_effect_that_varies_within_one_group_only_is_found():
    table, rng, log_odds = people(4000)
    is_treated, is_helped = rng.random(4000) < 0.5, table.marker & (table.age < 70)
    chances = expit(log_odds + is_treated * np.where(is_helped, -0.8, 0.6))
    table = table.assign(arm=1 * is_treated, y=1 * (rng.random(4000) < chances))
    model = trained(table, {"drug": {"value": 1, "against": 0, "randomised": True}})
    cases = [(50, True), (85, True), (50, False)]
    advised = [bool(model.recommend({"age": a, "marker": m}).actions) for a, m in cases]
    assert advised == [True, False, False]
