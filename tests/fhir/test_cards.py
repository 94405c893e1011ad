"""What a card says, read as a clinician would read it."""

import re

import pandas as pd
import pytest

import nextbest
from nextbest.fhir.cards import cards
from nextbest.fhir.extract import Extractor
from nextbest.fhir.record import Record
from tests.cohort import write_spec
from tests.fhir.records import (
    AS_OF,
    PATIENT,
    bundle,
    condition,
    observation,
    order,
    pressure,
    resources,
    smoking,
)

YOUNG = PATIENT | {"birthDate": "2002-01-01"}


def shown(model, *added, without=()):
    record = Record(bundle(resources(*added, without=without)), AS_OF, None, ())
    return cards(model, Extractor(model.describe()), record, "call")


def test_the_drop_is_the_difference_of_the_risks_as_they_are_shown(ascvd):
    for systolic in range(140, 160):
        (card,) = shown(ascvd, pressure(systolic))
        figures = re.findall(r"([\d.]+)(?:%\*\*| points)", card.detail)
        before, after, drop = map(float, figures)
        assert before - after == pytest.approx(drop)


@pytest.mark.parametrize(("second", "indicator"), [(188, "critical"), (150, "info")])
def test_results_that_conflict_fire_a_rule_if_each_of_them_would(ascvd, second, indicator):
    (card,) = shown(ascvd, pressure(196), pressure(second, id="again"))
    assert (card.indicator, card.suggestions) == (indicator, None)
    assert f"gives {second} mmHg, but" in card.detail


def test_a_value_from_before_its_treatment_is_flagged(ascvd):
    (earlier,), (later,) = (
        shown(ascvd, order("312961", authoredOn=day)) for day in ("2025-01-01", "2026-04-01")
    )
    assert "Check" not in earlier.summary + earlier.detail
    assert "Check the record first" in later.summary
    assert "LDL cholesterol: not measured since 312961 was ordered on 2026-04-01" in later.detail
    assert "Systolic blood pressure: not measured" not in later.detail


def test_a_doubt_about_the_record_reaches_the_summary(ascvd):
    (card,) = shown(ascvd, condition("x") | {"code": {"text": "Heart attack"}})
    assert ("Check the record first" in card.summary, "Heart attack" in card.detail) == (True, True)


def test_each_missing_value_has_its_reason(ascvd):
    (card,) = shown(ascvd, observation("2085-9", 40, "mg/dL", "2019-01-01"), without=["72166-2"])
    assert card.summary.endswith("no estimate. Missing: HDL cholesterol; Smokes")
    assert "of 2019-01-01, is older than 5 years.\n- Smokes: not found in the" in card.detail
    assert "Confirm this blood pressure" in card.detail


def test_what_no_record_can_supply_is_told_apart(cvd):
    (card,) = shown(cvd)
    assert "no estimate. This blood pressure is high" in card.summary
    assert "- Waist: not found in the record." in card.detail
    assert "dashboard: Education; Alcohol;" in card.detail
    assert len(card.summary) < 140


def test_a_young_adult_gets_a_card_only_for_advice_or_a_red_flag(ascvd):
    assert shown(ascvd, YOUNG, without=["18262-6"]) == []
    assert shown(ascvd, YOUNG, pressure(118), smoking("266919005")) == []
    assert shown(ascvd, YOUNG, pressure(190), without=["18262-6"])[0].indicator == "critical"
    assert [s.label for s in shown(ascvd, YOUNG, pressure(118))[0].suggestions] == ["Stop smoking"]


def test_a_red_flag_says_what_was_measured_and_when(ascvd):
    (card,) = shown(ascvd, pressure(196, when="2025-01-07"))
    assert card.summary.endswith("Systolic blood pressure: 196 mmHg on 2025-01-07.")


def test_a_gain_too_small_to_show_is_no_card(ascvd):
    woman = PATIENT | {"gender": "female", "birthDate": "1995-01-01"}
    well = woman, pressure(130.2), smoking("266919005")
    assert shown(ascvd, *well, woman | {"gender": "male"}) == []
    assert "(Pregnant)" in shown(ascvd, *well)[0].detail  # She takes a blood-pressure drug.


def test_an_open_chart_alone_gives_no_diagnosis(heart):
    (card,) = shown(heart)
    assert ("if it is suspected" in card.summary, "%" in card.detail) == (True, False)
    assert shown(heart, YOUNG | {"gender": "female"}, pressure(110)) == []
    assert shown(heart, pressure(200))[0].indicator == "critical"


def test_a_model_whose_findings_are_in_the_record_gives_its_diagnosis(tmp_path):
    table = pd.DataFrame({"hdl": range(20, 100)}).eval("ill = hdl < 50")
    mapping = {"observation": {"loinc": "2085-9"}, "unit": "mg/dL"}
    spec = {"target": {"column": "ill"}, "diagnose": {}, "features": {"hdl": {"fhir": mapping}}}
    model = nextbest.train(write_spec(tmp_path, spec, table))
    (card,) = shown(model)
    assert card.summary.endswith(f"point to {model.diagnose({'hdl': 40}).diagnosis}")
