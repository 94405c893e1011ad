"""Years gained and other outcomes, against plain year-by-year arithmetic and a simulation."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import nextbest
from nextbest import RequestError, SpecError
from tests.cli.in_process import run
from tests.cohort import QUICK, write_spec

Z = 1.2815516
QUITTING = {"value": 0.37, "per": -1, "years_to_full": 30}
SPEC = {
    "name": "m",
    "recommend": {"formula": "0.2", "budget": 9},
    "lifetime": {"age": "age", "horizon": 10, "until": 100},
    "features": {
        "age": {"min": 18, "max": 110},
        "smoker": {"type": "boolean", "hazard_ratios": {"death": QUITTING}},
    },
    "outcomes": {
        "death": {"rate": "exp(-9.5 + 0.085 * age) * (2 if smoker else 1)", "fatal": True},
        "bleed": {"rate": "0.002", "label": "Bleeding"},
        "rash": {"risk": 0.3},
    },
    "actions": {
        "aspirin": {
            "hazard_ratio": {"value": 0.8, "low": 0.7, "high": 0.91},
            "hazard_ratios": {"bleed": {"value": 1.43, "low": 1.3, "high": 1.56}},
        },
        "quit": {"when": "smoker", "indicated_when": "true", "set": {"smoker": False}},
    },
}
MAIN = -math.log(0.8) / 10


def deaths(age, smoker=False, quits=False):
    years = np.arange(200)
    ratios = 0.37 ** np.minimum((years + 0.5) / 30, 1) if quits else 1
    return np.exp(-9.5 + 0.085 * (age + years)) * (2 if smoker else 1) * ratios


def years_of(rates, span):
    alive, years = 1, 0
    for year in range(math.ceil(span)):
        lost = 1 - math.exp(-rates[year] * min(span - year, 1))
        years, alive = years + alive * lost / rates[year], alive * (1 - lost)
    return years


def chance_of(rates, rivals, horizon=10):
    """By small steps, so that it shares no formula with the product."""
    own, total = (
        np.repeat(np.broadcast_to(r, 200)[:horizon], 2000) / 2000 for r in (rates, rates + rivals)
    )
    return np.sum(own * np.exp(total / 2 - total.cumsum()))


def with_keys(**tables):
    return SPEC | {key: SPEC.get(key, {}) | table for key, table in tables.items()}


@pytest.fixture(scope="module")
def lived():
    return nextbest.train(SPEC)


@pytest.mark.parametrize("age", [18, 47.25, 93, 105])
@pytest.mark.parametrize("smoker", [False, True])
def test_years_and_chances_are_those_of_plain_arithmetic(lived, age, smoker):
    plan, span = lived.recommend({"age": age, "smoker": smoker}), 100 - age
    before, after = deaths(age, smoker), deaths(age, smoker, quits=smoker)
    error = math.log(0.91 / 0.7) / 3.919928
    gains = [
        years_of(MAIN * 0.8 * math.exp(z * error) + after, span) - years_of(MAIN + before, span)
        for z in (0, Z, -Z)
    ]
    assert list(plan.years_gained.model_dump().values()) == pytest.approx(gains, abs=1e-5)
    assert plan.number_needed_to_treat == math.ceil(1 / plan.benefit.estimate)

    death, bleed, rash = plan.outcomes
    assert [death.before, death.after] == pytest.approx([chance_of(r, 0) for r in (before, after)])
    margin = math.exp(Z * math.log(1.56 / 1.3) / 3.919928)
    wanted = [chance_of(0.002 * 1.43 * each, after) for each in (1, 1 / margin, margin)]
    assert [bleed.after, bleed.low, bleed.high] == pytest.approx(wanted, rel=1e-5)
    assert (bleed.label, bleed.before) == ("Bleeding", pytest.approx(chance_of(0.002, before)))
    assert rash.before == pytest.approx(chance_of(-math.log(0.7) / 10, before))


@pytest.mark.parametrize("allows_for_death", [False, True])
def test_rates_that_rise_with_age_are_found_again_from_the_risks(allows_for_death):
    """The true rate is 0.0001 exp(0.07 age), and other deaths are always half as common again."""
    hazard = "0.0001 * exp(0.07 * age) * (exp(0.7) - 1) / (exp(0.07) - 1)"
    risk = f"(1 - exp(-2.5 * {hazard})) / 2.5" if allows_for_death else f"1 - exp(-{hazard})"
    spec = with_keys(
        recommend={"formula": risk},
        lifetime={"allows_for_death": allows_for_death},
        outcomes={"death": {"rate": "0.00015 * exp(0.07 * age)", "fatal": True}},
    )
    model = nextbest.train(spec)
    for age in (30, 55, 72):
        rates = 0.0001 * np.exp(0.07 * (age + np.arange(100)))
        wanted = years_of(2.3 * rates, 100 - age) - years_of(2.5 * rates, 100 - age)
        plan = model.recommend({"age": age, "smoker": False})
        assert plan.years_gained.estimate == pytest.approx(wanted, rel=0.02)


def test_past_freeze_at_the_risk_model_is_not_asked():
    def gain(beyond, **lifetime):
        formula = f"1 - exp(-0.001 * exp(0.07 * age)) if age <= 59 else {beyond}"
        model = nextbest.train(with_keys(recommend={"formula": formula}, lifetime=lifetime))
        return model.recommend({"age": 45, "smoker": False}).years_gained.estimate

    true = gain("1 - exp(-0.001 * exp(0.07 * age))")
    assert gain("0.001", freeze_at=59) == pytest.approx(true, rel=0.001)
    assert gain("0.001") != pytest.approx(true, rel=0.1)


def test_an_effect_on_another_outcome_is_counted_once():
    """By the action's ratio, or else by the feature's, or else by the formula's own slope."""

    def after(feature, action):
        features = {"smoker": {"type": "boolean", "hazard_ratios": feature}}
        actions = {"quit": SPEC["actions"]["quit"] | {"hazard_ratios": action}}
        model = nextbest.train(with_keys(features=features, actions=actions))
        return model.recommend({"age": 60, "smoker": True}).outcomes[0].after

    by_feature, by_action = {"death": {"value": 0.7, "per": -1}}, {"death": {"value": 0.9}}
    found = [after({}, {}), after(by_feature, {}), after(by_feature, by_action)]
    assert found == pytest.approx([chance_of(r * deaths(60, True), 0) for r in (0.5, 0.7, 0.9)])


def test_a_model_of_a_table_counts_years_by_its_benefit(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(40, 80, 1500), "salt": rng.integers(0, 9, 1500)})
    table["ill"] = rng.random(1500) < 0.002 * table.age + 0.04 * table.salt
    features = {"age": {}, "salt": {"role": "direct", "cost_down": 1}}
    spec = {"target": {"column": "ill", "avoid": True}, "recommend": QUICK | {"blend": True}}
    spec |= {
        "features": features,
        "lifetime": {"horizon": 10},
        "outcomes": {"death": {"rate": 0.01, "fatal": True}},
    }
    path = write_spec(tmp_path, spec, table)
    nothing, much = nextbest.train(path).frontier({"age": 50, "salt": 8}, budgets=[0, 9]).plans
    assert (nothing.years_gained.high, nothing.number_needed_to_treat) == (0, None)
    assert 1 < much.years_gained.low < much.years_gained.estimate < much.years_gained.high < 30

    run(tmp_path, "evaluate", path, "--people", 10, "--budget", 1, "--jobs", 1, "--out", ".")
    outlook = json.loads((tmp_path / "recommend.json").read_text())["outlook"]
    assert outlook["outcomes"]["death"]["after"] == pytest.approx(1 - math.exp(-0.1))
    assert f"gains {outlook['years_gained']:.2f} years" in (tmp_path / "report.html").read_text()


def test_a_table_of_people_gets_the_same_figures(lived):
    person = {"age": 50, "smoker": True}
    plan, line = lived.recommend(person), lived.recommend_table(pd.DataFrame([person])).iloc[0]
    assert (line.years_gained_low, line["outcome.bleed.after"], line.number_needed_to_treat) == (
        plan.years_gained.low,
        plan.outcomes[1].after,
        plan.number_needed_to_treat,
    )


def test_a_rate_that_is_impossible_for_one_person_is_refused_for_them():
    model = nextbest.train(with_keys(outcomes={"rash": {"rate": "0.1 - smoker"}}))
    assert model.recommend({"age": 50, "smoker": False}).outcomes[2].before > 0.5
    with pytest.raises(RequestError, match="gives the outcome 'rash' no possible rate"):
        model.recommend({"age": 50, "smoker": True})


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"lifetime": {"horizon": 0}}, r"lifetime\.horizon: .* greater than 0"),
        ({"lifetime": {"age": "years"}}, r"lifetime\.age: 'years' is not a feature"),
        ({"lifetime": {"age": "smoker"}}, r"lifetime\.age: .* number of years"),
        ({"outcomes": {"rash": {"rate": -0.1}}}, r"outcomes\.rash\.rate: "),
        ({"outcomes": {"rash": {"rate": "-0.1"}}}, r"outcomes\.rash\.rate: is negative"),
        ({"outcomes": {"rash": {"rate": "(age - 30) / 999"}}}, "rate: is negative at age 18"),
        ({"outcomes": {"rash": {"rate": "log(-1)"}}}, r"outcomes\.rash\.rate: is not defined"),
        ({"outcomes": {"rash": {"risk": 2}}}, r"outcomes\.rash\.risk: is above 1"),
        ({"outcomes": {"rash": {"rate": 1, "risk": 1}}}, r"outcomes\.rash: needs either"),
        (
            {"actions": {"x": {"hazard_ratios": {"blead": {"value": 2}}}}},
            r"actions\.x\.hazard_ratios\.blead: .* 'bleed'",
        ),
        (
            {"actions": {"x": {"hazard_ratio": {"value": 2, "years_to_full": 3}}}},
            r"actions\.x\.hazard_ratio\.years_to_full",
        ),
    ],
)
def test_a_bad_spec_is_refused_with_its_key(tables, message):
    with pytest.raises(SpecError, match=message):
        nextbest.train(with_keys(**tables))
