"""The bundled ten-year model, read as a clinician would."""

import numpy as np
import pandas as pd
import pytest

from nextbest import RequestError

WELL = {"age": 35, "sex": "male", "total_cholesterol": 200, "hdl": 45, "ldl": 130, "egfr": 90}
WELL |= {"systolic_bp": 125, "bmi": 27}
WELL |= dict.fromkeys(["diabetes", "smoker", "bp_treated", "statin_treated", "known_cvd"], False)
VALID = {"age": (30, 79), "total_cholesterol": (130, 320), "hdl": (20, 100)}
VALID |= {"systolic_bp": (90, 200), "egfr": (15, 140)}
DRUGS = {"statin_moderate", "statin_high", "statin_high_and_ezetimibe", "ezetimibe"}
DRUGS |= {"statin_raise", "statin_raise_and_ezetimibe", "bp_one_drug", "bp_two_drugs"}
HABITS = {"diet", "less_salt", "exercise", "lose_weight"}


def taken(plan):
    return {action.action for action in plan.actions}


def reasons(plan):
    return {each.action: each.reason for each in plan.not_taken}


def anyone(rng):
    ldl, hdl = int(rng.choice([rng.integers(30, 220), rng.integers(15, 800)])), rng.uniform(15, 110)
    flags = {name: bool(rng.random() < 0.3) for name, value in WELL.items() if value is False}
    ranges = {"age": (18, 95), "systolic_bp": (85, 260), "egfr": (5, 150), "bmi": (16, 50)}
    person = {name: round(rng.uniform(*ends)) for name, ends in ranges.items()} | flags
    lipids = {"ldl": ldl, "hdl": hdl, "total_cholesterol": ldl + hdl + 25}
    return person | lipids | {"sex": str(rng.choice(["female", "male"]))}


# The worked example in the supplement of Khan and others, Circulation 2024;149:430.
@pytest.mark.parametrize(("sex", "percent"), [("female", 9.2), ("male", 10.19)])
def test_the_published_example(ascvd, sex, percent):
    values = {"age": 50, "systolic_bp": 160, "diabetes": True, "bp_treated": True, "sex": sex}
    assert 100 * ascvd.predict(WELL | values).risk == pytest.approx(percent, abs=0.01)


def test_every_plan_is_proved_and_keeps_to_the_evidence(ascvd):
    rng = np.random.default_rng(0)
    for person in (anyone(rng) for _ in range(400)):
        plan = ascvd.recommend(person)
        after, rules = plan.instance_after, {w.rule: w.severity for w in plan.warnings}
        is_told = person["smoker"] and person["systolic_bp"] < 200
        assert (plan.optimal, "stop_smoking" in taken(plan)) == (True, is_told)
        assert "indicated_not_taken" not in {w.code for w in plan.warnings}
        assert len(plan.actions) + len(plan.not_taken) == len(ascvd.fitted.actions)
        assert after["ldl"] >= min(person["ldl"], 55)
        assert after["systolic_bp"] >= min(person["systolic_bp"], 130)
        fall = {name: person[name] - after[name] for name in ("ldl", "systolic_bp", "smoker")}
        assert person["total_cholesterol"] - after["total_cholesterol"] == pytest.approx(
            fall["ldl"], abs=1e-9
        )
        ratio = 0.78 ** (fall["ldl"] / 38.67) * 0.91 ** (fall["systolic_bp"] / 5)
        ratio *= 0.61 ** fall["smoker"]
        assert plan.hazard_ratio == pytest.approx(ratio)
        in_range = all(low <= person[name] <= high for name, (low, high) in VALID.items())
        assert plan.applies == (in_range and not person["known_cvd"])
        if plan.applies:
            assert plan.risk_after == pytest.approx(1 - (1 - plan.risk_before) ** ratio)
        else:
            assert (plan.years_gained, plan.outcomes, plan.number_needed_to_treat) == (None,) * 3
        assert (rules.get("severe_hypertension") == "critical") == (person["systolic_bp"] >= 180)
        assert ("known_disease" in rules) == person["known_cvd"]
        assert ("age_out_of_range" in rules) == (not 30 <= person["age"] <= 79)
        assert "exercise" not in taken(plan) or person["systolic_bp"] < 180


@pytest.mark.parametrize("pressure", [110, 135])
def test_a_well_35_year_old_is_offered_no_drug_at_any_budget(ascvd, pressure):
    for plan in ascvd.frontier(WELL | {"systolic_bp": pressure}, budgets=[1, 4, 1000]).plans:
        assert taken(plan) <= HABITS


def test_no_drug_is_started_in_a_woman_who_is_or_may_be_pregnant(ascvd):
    rng, offered = np.random.default_rng(0), 0
    for _ in range(60):
        woman = anyone(rng) | {"sex": "female", "age": rng.uniform(18, 50)}
        unknown, yes, no = (
            ascvd.recommend(woman | {"pregnant": each}) for each in (None, True, False)
        )
        assert not (taken(unknown) | taken(yes)) & (DRUGS | {"lose_weight"})
        if drugs := taken(no) & DRUGS:
            offered += 1
            assert any(w.code == "notice" and "pregnan" in w.message for w in no.warnings)
            assert drugs <= {w.action for w in unknown.warnings if w.features == ["pregnant"]}
            assert unknown.ask_next[0].feature == "pregnant"
    assert offered > 20


def test_in_pregnancy_a_statin_is_stopped(ascvd):
    woman = WELL | {"sex": "female", "pregnant": True, "statin_treated": True}
    plan = ascvd.recommend(woman, budget=0)
    assert (taken(plan), plan.applies) == ({"stop_statin"}, False)
    assert plan.instance_after["statin_treated"] is False


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ({"egfr": 48}, "statin_moderate"),
        ({"diabetes": True, "ldl": 66}, "statin_moderate"),
        ({"diabetes": True, "ldl": 50}, "statin_moderate"),
        ({"known_cvd": True, "ldl": 68}, "statin_high"),
        ({"known_cvd": True, "ldl": 68, "age": 82}, "statin_moderate"),
        ({"known_cvd": True, "ldl": 65, "statin_treated": True}, "statin_raise"),
        ({"known_cvd": True, "statin_treated": True, "statin_high_dose": True}, "ezetimibe"),
        ({"known_cvd": True, "statin_intolerant": True}, "ezetimibe"),
        ({"bmi": 33}, "lose_weight"),
        ({"palliative": True, "statin_treated": True, "smoker": True}, "stop_statin"),
    ],
)
def test_what_guidelines_advise_whatever_the_score(ascvd, values, step):
    assert taken(ascvd.recommend(WELL | {"age": 52} | values)) == {step}


def test_refusing_one_statin_brings_another_and_the_tag_refuses_all(ascvd):
    person = WELL | {"known_cvd": True, "ldl": 50}
    one, every = (
        ascvd.recommend(person, actions={name: {"locked": True}})
        for name in ("statin_high", "statin")
    )
    assert (taken(one), taken(every)) == ({"statin_moderate"}, set())
    assert reasons(every)["statin_moderate"] == "refused"


def test_a_second_pressure_drug_waits_until_frailty_is_known(ascvd):
    old = WELL | {"age": 78, "bp_treated": True, "systolic_bp": 158}
    unknown, frail, fit = (ascvd.recommend(old | {"frail": each}) for each in (None, True, False))
    assert [reasons(plan).get("bp_one_drug") for plan in (unknown, frail, fit)] == [
        "unknown_value",
        "rule",
        None,
    ]
    assert [value.feature for value in unknown.ask_next] == ["frail"]


def test_the_very_old_and_those_with_kidney_failure_are_spared(ascvd):
    thin = WELL | {"age": 88, "sex": "female", "bmi": 17, "systolic_bp": 158, "frail": False}
    assert taken(ascvd.recommend(thin)) == {"bp_one_drug"}
    assert ascvd.recommend(thin | {"bmi": 24}).instance_after["systolic_bp"] >= 140
    assert reasons(ascvd.recommend(WELL | {"bmi": 36, "egfr": 7}))["lose_weight"] == "rule"


def test_a_crisis_gets_its_message_and_no_plan(ascvd):
    plan = ascvd.recommend(WELL | {"systolic_bp": 224, "smoker": True, "hdl": None}, impute=True)
    assert (plan.actions, plan.ask_next, plan.warnings[0].severity) == ([], [], "critical")


# Doll and others, BMJ 2004;328:1519.
@pytest.mark.parametrize(("age", "years"), [(40, 9), (50, 6), (60, 3)])
def test_quitting_gains_about_as_many_years_as_was_observed(ascvd, age, years):
    quits = {"actions": {"stop_smoking": {"required": True}}, "max_changes": 0}
    plan = ascvd.recommend(WELL | {"age": age, "smoker": True}, **quits)
    assert plan.years_gained.estimate == pytest.approx(years, abs=2.5)


@pytest.mark.parametrize(
    "values",
    [{"known_cvd": True}, {"age": 19}, {"age": 95}, {"total_cholesterol": 420}, {"egfr": 8}],
)
@pytest.mark.parametrize("gaps", [{}, {"bmi": None, "hdl": None}])
def test_someone_outside_the_equation_gets_steps_and_no_figure(ascvd, values, gaps):
    person = WELL | {"smoker": True, "systolic_bp": 150} | values | gaps
    prediction = ascvd.predict(person, impute=True)
    assert (prediction.applies, prediction.risk, prediction.probabilities) == (False, None, None)
    assert prediction.risk_range is None
    plans = ascvd.frontier(person, budgets=[1, 4], max_alternatives=1, impute=True).plans
    assert "stop_smoking" in taken(plans[1])
    for plan in [*plans, *plans[1].alternatives]:
        figures = [
            plan.risk_before,
            plan.risk_after,
            plan.risk_range,
            plan.benefit,
            plan.lower_bound,
        ]
        figures += [action.contribution for action in plan.actions]
        assert (plan.applies, set(figures), plan.hazard_ratio < 1) == (False, {None}, True)
        assert not any("points" in value.reason for value in plan.ask_next)
    line = ascvd.recommend_table(pd.DataFrame([person]), impute=True).iloc[0]
    assert line[["error", "risk_before", "risk_after", "benefit", "risk_low"]].isna().all()
    assert (line.applies, "Stop smoking" in line.actions) == (False, True)


def test_without_a_risk_only_what_is_due_anyway_is_advised(ascvd):
    person = WELL | {"age": 70, "hdl": 105, "ldl": 90}
    assert not any("statin" in name for name in taken(ascvd.recommend(person, budget=99)))
    assert "statin_high" in taken(ascvd.recommend(person | {"known_cvd": True}, budget=99))


def test_the_bmi_does_not_decide_the_scope(ascvd):
    assert {ascvd.predict(WELL | {"bmi": bmi}).risk for bmi in (17, 45)} == {
        ascvd.predict(WELL).risk
    }


@pytest.mark.parametrize("gaps", [{}, {"hdl": None}])
def test_more_ldl_than_cholesterol_is_refused(ascvd, gaps):
    with pytest.raises(RequestError, match="/instance/ldl: LDL and HDL cholesterol add up"):
        ascvd.recommend(WELL | {"ldl": 260, "total_cholesterol": 160} | gaps, impute=True)


def test_no_total_is_guessed_for_an_ldl_that_no_usual_one_could_hold(ascvd):
    plan = ascvd.recommend(WELL | {"ldl": 400, "total_cholesterol": None}, impute=True)
    assert (plan.applies, plan.ask_next[0].feature) == (False, "total_cholesterol")


def test_known_disease_is_asked_about_first(ascvd):
    plan = ascvd.recommend({"age": 58, "sex": "female", "smoker": True}, impute=True)
    assert (plan.applies, plan.ask_next[0].feature) == (True, "known_cvd")


def test_habits_overlap(ascvd):
    no_drugs = {name: {"locked": True} for name in ("bp_one_drug", "bp_two_drugs")}
    plan = ascvd.recommend(WELL | {"systolic_bp": 170}, budget=99, actions=no_drugs)
    assert (plan.instance_after["systolic_bp"], len(plan.actions)) == (159, 3)


def test_cholesterol_in_the_wrong_unit_is_refused(ascvd):
    with pytest.raises(RequestError, match=r"at least 15 \(mg/dL\)"):
        ascvd.predict(WELL | {"ldl": 3.4})


@pytest.mark.parametrize(
    ("values", "said", "unsaid"),
    [
        ({"sex": "female", "pregnant": True, "ldl": 160, "hdl": 40}, "pregnancy", "high_ldl"),
        (
            {"statin_treated": True, "statin_high_dose": True, "ldl": 150},
            "high_ldl_on_treatment",
            "",
        ),
        ({"known_cvd": True, "statin_treated": True, "egfr": 27}, "lipid_clinic", ""),
        ({"age": 64, "diabetes": True, "egfr": 55}, "drugs_for_diabetes", ""),
        ({"age": 29, "systolic_bp": 162}, "hypertension_in_the_young", ""),
    ],
)
def test_what_the_steps_cannot_say_is_said_in_words(ascvd, values, said, unsaid):
    assert {warning.rule for warning in ascvd.recommend(WELL | values).warnings} & {
        said,
        unsaid,
    } == {said}


def test_diabetes_and_poor_kidneys_raise_the_chance_of_other_deaths(ascvd):
    well, ill = (
        ascvd.recommend(WELL | {"age": 57} | values).outcomes[0]
        for values in ({}, {"diabetes": True, "egfr": 24})
    )
    assert well.outcome == "other_death"
    assert ill.before > 2.5 * well.before
