"""What a cardiologist would insist on, in the bundled model."""

import random

import numpy as np
import pandas as pd
import pytest

import nextbest
from nextbest.system import shipped
from tests.cli.in_process import run

HOME = shipped("models") / "heart"
TABLE = pd.read_csv(HOME / "data.csv").dropna().drop(columns="diagnosis")
PATIENTS = TABLE.query("age >= 30").to_dict("records")
PAINS = ["non-anginal", "atypical angina", "typical angina"]
ON_EXERCISE = {"max_heart_rate", "exercise_angina", "st_depression", "st_slope", "thallium_scan"}
each_policy = pytest.mark.parametrize("policy", ["auto", "ifco"])


@pytest.fixture(scope="module")
def heart():
    return nextbest.train(HOME / "model.toml")


def some_of(patient, rng, most):
    return {name: patient[name] for name in rng.sample(list(patient), rng.randrange(most + 1))}


@each_policy
@pytest.mark.parametrize(
    ("name", "rising"), [("chest_pain", PAINS), ("high_fasting_sugar", [False, True])]
)
def test_a_finding_counts_the_right_way_whatever_else_is_known(heart, policy, name, rising):
    rng, fields = random.Random(0), {"policy": policy, "unavailable": list(TABLE)}
    for patient in rng.sample(PATIENTS, 40):
        known = some_of(patient | {"chest_pain": rng.choice(PAINS)}, rng, 13)
        steps = [heart.diagnose(known | {name: value}, **fields) for value in rising]
        assert np.diff([step.posterior["disease"] for step in steps]).min() > 0
        for step, points_to in ((steps[0], "healthy"), (steps[-1], "disease")):
            side = step.evidence_for if step.diagnosis == points_to else step.evidence_against
            assert name in [finding.feature for finding in side]


@each_policy
@pytest.mark.parametrize(
    "change", [{"chest_pain": "asymptomatic"}, {"age": 85}, {"resting_bp": 85}]
)
def test_no_figure_is_given_for_a_patient_unlike_those_referred(heart, policy, change):
    man = {"age": 45, "sex": "male", "chest_pain": "atypical angina"}
    step = heart.diagnose(man | change, policy=policy)
    assert (step.applies, step.posterior, step.diagnosis) == (False, None, None)


@each_policy
def test_angina_is_tested_or_referred_and_exercise_waits_for_a_safe_pressure(heart, policy):
    rng, endings = random.Random(1), set()
    for patient in rng.sample(PATIENTS, 60):
        pressure = rng.choice([85, 120, 140, 150, 185])
        patient = patient | {"chest_pain": rng.choice(PAINS), "resting_bp": pressure}
        observed, left = some_of(patient, rng, 3), rng.choice([3, 50, 150, 1000, 1000])
        fields = {"policy": policy, "unavailable": rng.choice([[], [], ["resting_bp"]])}
        while (step := heart.diagnose(observed, budget_left=left, **fields)).feature:
            if not 90 <= observed.get("resting_bp", 0) < 180:
                assert ON_EXERCISE.isdisjoint(each.feature for each in (step, *step.runners_up))
            observed[step.feature], left = patient[step.feature], left - step.price
        if step.diagnosis and patient["chest_pain"] != "non-anginal":
            assert {"chest_pain", "exercise_angina", "thallium_scan"} <= observed.keys()
        if step.action == "classify":
            assert 90 <= observed.get("resting_bp", 120) < 180 or "thallium_scan" in observed
            assert not 0.1 < step.posterior["disease"] < 0.85
        endings.add(step.stop_reason)
    assert {"budget", "locked", "not_worth_price"} <= endings


def test_the_terminal_gives_no_class_and_no_chances_where_the_reply_has_none(heart, tmp_path):
    heart.save(tmp_path / "saved")
    for typed, reason in (("asymptomatic\n", "only for people with"), ("?\n" * 13, "Nothing is")):
        shown = run(tmp_path, "diagnose", "saved", typed=typed).stdout
        result = shown.partition("No diagnosis.")[2]
        assert reason in result
        assert "%" not in result


def test_the_findings_cost_what_asking_for_them_did_in_any_order(heart):
    patient, observed, paid = heart.describe().example, {}, 0
    while (step := heart.diagnose(observed, refer_cost=10**6, error_cost=10**6)).question:
        observed[step.feature], paid = patient[step.feature], paid + step.price
    assert paid > 100
    backwards = heart.diagnose(dict(reversed(observed.items())))
    assert step.spent == backwards.spent == pytest.approx(paid)
