"""`benefit` and support, against worlds whose true effects are known."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import nextbest
from benchmarks.simulated_cohort import trial
from benchmarks.worlds import World
from tests.cohort import people

HABIT = {"role": "direct", "cost_down": 4, "scale": 10, "step": 0.5}
SPEC = {
    "name": "habits",
    "target": {"column": "ill", "avoid": 1},
    "recommend": {"forest": {"n_estimators": 40}},
    "features": {"age": {}, "smoking": HABIT, "coffee": HABIT},
}
PERSON = {"age": 60, "smoking": 8, "coffee": 8}


def true_risk(age, smoking):
    return expit(-1 + 0.06 * (age - 55) + 0.2 * (smoking - 5))


def habits(rows=3000, seed=0):
    """Coffee does nothing, but it goes with age and with smoking."""
    rng = np.random.default_rng(seed)
    age, smoking = rng.uniform(30, 80, rows).round(), rng.uniform(0, 10, rows).round(1)
    coffee = (age / 20 + smoking / 2 + rng.uniform(0, 3, rows)).round(1)
    ill = (rng.random(rows) < true_risk(age, smoking)).astype(int)
    return pd.DataFrame({"age": age, "smoking": smoking, "coffee": coffee, "ill": ill})


def codes(plan):
    return [warning.code for warning in plan.warnings]


def test_a_real_habit_is_advised_with_its_true_benefit_and_an_idle_one_is_not():
    model = nextbest.train(SPEC, data=habits())
    plan, support = model.recommend(PERSON), model.describe().quality.support
    (change,) = plan.changes
    assert plan.benefit.estimate == pytest.approx(
        true_risk(60, 8) - true_risk(60, change.after), rel=0.2
    )
    assert (change.feature, plan.benefit.basis) == ("smoking", "data")
    assert 0 < plan.benefit.low < plan.benefit.estimate < plan.benefit.high
    assert {name: (each.supported, each.advised) for name, each in support.items()} == {
        "smoking": (True, True),
        "coffee": (False, False),
    }
    assert [w.features for w in plan.warnings if w.code == "not_supported"] == [["coffee"]]
    locked = model.recommend(PERSON, features={"coffee": {"locked": True}})
    assert "not_supported" not in codes(locked)


@pytest.mark.parametrize("rows", [200, 800])
def test_an_outcome_that_is_pure_noise_gets_no_advice(rows):
    advised = []
    for seed in range(5):
        table = habits(rows, seed).assign(ill=np.random.default_rng(seed + 99).random(rows) < 0.3)
        model = nextbest.train(SPEC, data=table)
        advised += [
            bool(model.recommend(p).changes)
            for p in table.drop(columns="ill")[:12].to_dict("records")
        ]
    assert np.mean(advised) <= 0.1


def test_by_default_advice_stays_among_the_usual_values_whatever_the_outliers():
    table = habits(1000)
    table.loc[:3, "smoking"] = [-3, 40, 50, 60]
    features = SPEC["features"] | {"smoking": {"role": "direct", "cost_down": 1}}
    model = nextbest.train(SPEC | {"features": features}, data=table)
    low, high = table.smoking.quantile([0.05, 0.95])
    assert model.describe().features[1].scale == pytest.approx(high - low, rel=0.02)
    assert low - 0.05 <= model.recommend(PERSON, budget=99).instance_after["smoking"] < 2


def test_the_spec_can_overrule_a_lack_of_support():
    features = SPEC["features"] | {"coffee": HABIT | {"needs_support": False}}
    model = nextbest.train(SPEC | {"features": features}, data=habits())
    support = model.describe().quality.support["coffee"]
    plan = model.recommend(PERSON, features={"smoking": {"locked": True}})
    assert (support.supported, support.advised) == (False, True)
    assert codes(plan) == ["benefit_uncertain" if plan.changes else "no_gain"]


def test_more_effort_never_has_less_benefit_and_no_alternative_has_more(cvd, model):
    smoker = cvd.describe().example
    cases = [(cvd, smoker | {"age": age}) for age in (35, 70)] + [(model, p) for p in people(5)]
    for each, person in cases:
        plans = each.frontier(person, budgets=[0, 0.3, 1, 2, 4, 9], max_alternatives=2).plans
        assert all(a.benefit.estimate <= b.benefit.estimate for a, b in pairwise(plans))
        for plan in plans:
            assert all(o.benefit.estimate <= plan.benefit.estimate for o in plan.alternatives)
            assert plan.benefit.low <= plan.benefit.estimate <= plan.benefit.high
            assert plan.benefit.high <= plan.risk_before


def test_no_change_has_no_benefit(model):
    benefit = model.recommend(people(1)[0], max_changes=0).benefit
    assert (benefit.estimate, benefit.low, benefit.high) == (0, 0, 0)


def test_an_own_estimator_is_taken_as_it_is_and_needs_held_out_rows():
    table = habits()
    # It is blind to age and smoking, so it credits coffee for what they do.
    estimator = LogisticRegression().fit(table[list(PERSON)].assign(age=0, smoking=0), table.ill)
    spec = SPEC | {"recommend": {}}
    alone = nextbest.train(spec, data=table, estimator=estimator)
    assert alone.recommend(PERSON).benefit is None
    assert "held_out" in alone.describe().recommend.not_estimated["benefit"]

    model = nextbest.train(spec, data=table, estimator=estimator, held_out=habits(seed=1))
    plan = model.recommend(PERSON)
    assert [change.feature for change in plan.changes] == ["coffee"]
    assert plan.benefit.estimate < 0.2 * (plan.risk_before - plan.risk_after)
    assert "benefit_uncertain" in codes(plan)


def test_a_blend_is_nearer_the_true_risk_than_the_forest_alone():
    errors, others = [], habits(200, seed=2).drop(columns="ill")
    for blend in (True, False):
        spec = SPEC | {"recommend": SPEC["recommend"] | {"blend": blend}}
        model = nextbest.train(spec, data=habits())
        risks = [model.predict(person).risk for person in others.to_dict("records")]
        errors.append(np.abs(risks - true_risk(others.age, others.smoking)).mean())
    assert errors[0] < min(0.04, errors[1] / 2)


def test_a_blend_of_three_classes_gives_probabilities():
    table = habits(600)
    table["ill"] = np.where(table.ill, "ill", np.where(table.age > 55, "old", "young"))
    model = nextbest.train(SPEC | {"target": {"column": "ill", "avoid": "ill"}}, data=table)
    shares = model.predict(PERSON | {"age": 75}).probabilities
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["ill"] == pytest.approx(true_risk(75, 8), abs=0.12)
    assert shares["old"] > 2 * shares["young"]


@pytest.mark.slow
def test_plans_and_their_benefit_in_worlds_of_every_kind():
    kinds = ["straight", "thresholds", "curved", "subgroups", "together"]
    results = [trial(World(kind, seed), 1500, 15) for kind in kinds for seed in (200, 201)]
    true, best, idle, estimate, low, high = np.vstack(results).T
    assert true.sum() > 0.87 * best.sum()
    assert idle.mean() < 0.1 * 2
    assert estimate.mean() == pytest.approx(true.mean(), rel=0.2)
    assert 0.65 < np.mean((low <= true) & (true <= high)) < 0.92
    assert np.mean(low > 0) > 0.6
    in_vain = np.vstack([trial(World("null", seed), 1500, 15) for seed in range(200, 204)])
    assert np.mean(in_vain[:, 4] > 0) <= 0.15
