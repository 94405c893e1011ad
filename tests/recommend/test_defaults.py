"""Features that a request may leave out, and the people who are asked about them anyway."""

import numpy as np
import pandas as pd
import pytest

import nextbest
from nextbest import RequestError, SpecError, TableError
from tests.cohort import QUICK

FRAIL = {"type": "boolean", "default": False, "ask_when": "age >= 75"}
SPEC = {
    "name": "m",
    "recommend": {"formula": "age / 400 + 0.1 * frail"},
    "features": {"age": {"usual": [40, 80]}, "frail": FRAIL},
    "actions": {"pill": {"hazard_ratio": {"value": 0.5}}},
    "rules": {"gently": {"when": "frail", "lock": ["pill"]}},
}


@pytest.fixture(scope="module")
def clinic():
    return nextbest.train(SPEC)


@pytest.mark.parametrize("left_out", [{}, {"frail": None}, {"frail": " "}])
def test_a_default_stands_in_and_is_listed(clinic, left_out):
    plan = clinic.recommend({"age": 60} | left_out)
    assert (plan.risk_before, plan.imputed, plan.ask_next) == (0.15, {"frail": False}, None)
    assert (len(plan.actions), plan.warnings) == (1, [])
    assert clinic.predict({"age": 60} | left_out).imputed == {"frail": False}


@pytest.mark.parametrize("impute", [False, True])
def test_for_those_who_are_asked_it_holds_back_what_it_could_lock(clinic, impute):
    plan = clinic.recommend({"age": 80}, impute=impute)
    assert (plan.actions, plan.not_taken[0].reason) == ([], "unknown_value")
    assert [(value.feature, "pill" in value.reason) for value in plan.ask_next] == [("frail", True)]
    assert clinic.recommend({"age": 80}, unavailable=["frail"]).ask_next == []
    with pytest.raises(RequestError, match=r"depends on what is not known \('frail'\)"):
        clinic.recommend({"age": 80}, actions={"pill": {"required": True}})


def test_a_default_is_not_something_known(clinic):
    plan = clinic.recommend({}, impute=True)
    assert (plan.applies, [value.feature for value in plan.ask_next]) == (False, ["age", "frail"])


def test_a_gap_that_can_be_drawn_widens_the_range():
    model = nextbest.train(
        SPEC | {"features": SPEC["features"] | {"frail": FRAIL | {"usual": 0.3}}}
    )
    young, old = (model.predict({"age": age}, impute=True).risk_range for age in (60, 80))
    assert (young.high - young.low, old.high - old.low) == (0, pytest.approx(0.1))


def test_tables_may_lack_its_column_but_not_misspell_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(40, 90, 200), "ill": rng.random(200) < 0.3})
    spec = SPEC | {"target": {"column": "ill", "avoid": True}, "recommend": QUICK}
    model = nextbest.train(spec, data=table)
    people = pd.DataFrame({"age": [60, 80], "friend": "Ann"})
    assert model.recommend_table(people).ask_next.tolist() == ["", "frail"]
    with pytest.raises(TableError, match="no column 'frail', but has 'frailty'"):
        model.recommend_table(people.assign(frailty=True))


@pytest.mark.parametrize(
    ("frail", "message"),
    [
        ({"type": "boolean", "ask_when": "age > 1"}, "features.frail: ask_when needs a default"),
        (FRAIL | {"default": "maybe"}, "features.frail: default must be true or false"),
        (FRAIL | {"ask_when": "years > 1"}, r"features\.frail\.ask_when: .*years"),
    ],
)
def test_a_bad_spec_is_refused_with_its_key(frail, message):
    with pytest.raises(SpecError, match=message):
        nextbest.train(SPEC | {"features": SPEC["features"] | {"frail": frail}})
