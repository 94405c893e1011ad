"""What a card says, read as a clinician would read it."""

import json
import re
from datetime import date

import pandas as pd
import pytest

import nextbest
from nextbest.fhir.cards import cards
from nextbest.fhir.estimate import Review
from nextbest.fhir.extract import Extractor
from nextbest.fhir.record import Record
from tests.cohort import write_spec
from tests.fhir.records import (
    AS_OF,
    ICD,
    INSTANCE,
    PATIENT,
    RXNORM,
    SAMPLES,
    SNOMED,
    allergy,
    bundle,
    concept,
    condition,
    observation,
    order,
    pressure,
    resources,
    smoking,
)

YOUNG = PATIENT | {"birthDate": "2002-01-01"}


def shown(model, *added, without=()):
    record = Record(bundle(resources(*added, without=without)), AS_OF, None, ["AllergyIntolerance"])
    return cards(Review(model, Extractor(model.describe()), record), "call", "https://cds.example")


def test_the_drop_is_the_difference_of_the_risks_as_they_are_shown(ascvd):
    for systolic in range(140, 160):
        (card,) = shown(ascvd, pressure(systolic))
        figures = re.findall(r"([\d.]+)(?:%\*\*| points)", card.detail)
        before, after, drop = map(float, figures)
        assert before - after == pytest.approx(drop)


def labels(card):
    return " ".join(suggestion.label for suggestion in card.suggestions or [])


def test_of_two_results_that_conflict_either_may_be_a_red_flag(ascvd):
    (card,) = shown(ascvd, pressure(196), pressure(150, id="again"))
    assert (card.indicator, "gives 150 mmHg, but" in card.detail) == ("critical", True)


def test_a_value_from_before_its_treatment_is_flagged(ascvd):
    (earlier,), (later,) = (
        shown(ascvd, order("312961", authoredOn=day)) for day in ("2025-01-01", "2026-04-01")
    )
    assert "Check" not in earlier.summary + earlier.detail
    assert "Check the record first" in later.summary
    assert "LDL cholesterol: not measured since 312961 was ordered on 2026-04-01" in later.detail
    assert "Systolic blood pressure: not measured" not in later.detail


@pytest.mark.parametrize(
    ("added", "without", "name", "values"),
    [
        ([condition("x") | {"code": {"text": "Sugar trouble"}}], [], "diabetes", [False, True]),
        ([], ["72166-2"], "smoker", [False, True]),
        ([observation("2085-9", 25, "mg/dL", "2019-01-01")], [], "hdl", [25, 50]),
    ],
)
def test_the_range_allows_for_what_the_record_leaves_open(ascvd, added, without, name, values):
    (card,) = shown(ascvd, *added, without=without)
    low, high = map(float, re.search(r"([\d.]+)% to ([\d.]+)%", card.summary).groups())
    for value in values:
        assert low <= round(100 * ascvd.predict(INSTANCE | {name: value}).risk, 1) <= high


def test_a_gap_that_the_risk_does_not_read_holds_back_only_its_own_steps(ascvd):
    (card,) = shown(ascvd, without=["18262-6"])
    assert f"{ascvd.predict(INSTANCE).risk:.1%} today" in card.summary
    assert ("Obtain: LDL" in card.summary, "Stop smoking" in labels(card)) == (True, True)


@pytest.mark.parametrize(
    "added",
    [
        condition("22298006", verified="provisional"),
        condition("9") | {"code": concept(SNOMED, "9", text="Old MI")},
    ],
)
def test_a_hint_of_known_disease_leaves_no_figure(ascvd, added):
    (card,) = shown(ascvd, added)
    assert ("%" in card.summary + card.detail, "Known cardiovascular" in card.summary) == (
        False,
        True,
    )


def test_with_nothing_measured_it_says_only_what_to_obtain(ascvd):
    (card,) = shown(
        ascvd, without=[r["id"] for r in resources() if r["resourceType"] == "Observation"]
    )
    assert ("%" in card.detail, card.suggestions) == (False, None)
    assert "- Systolic blood pressure: not found in the record." in card.detail


@pytest.mark.parametrize(
    ("added", "drug"),
    [
        ([allergy(concept(RXNORM, "83367"))], "statin"),
        ([allergy({"text": "Statins"})], "statin"),
        ([allergy(concept("http://hospital.example", "7"))], "statin"),
        (
            [allergy(concept(RXNORM, "36567"), verificationStatus=concept("x", "unconfirmed"))],
            "statin",
        ),
        ([condition("M62.82", "resolved", system=ICD)], "statin"),
        ([condition("K74.60", system=ICD)], "statin"),
        ([condition("Z51.5", system=ICD, onsetDateTime="2026-01-01")], "statin"),
        ([order("312961", status="on-hold")], "statin"),
        ([order("617311"), order("349556", resourceType="MedicationStatement")], "ezetimibe"),
        (
            [order("617311"), order(None, medicationCodeableConcept={"text": "Ezetrol"})],
            "ezetimibe",
        ),
        ([order("617311")], "Raise the statin"),
    ],
)
def test_no_drug_is_drafted_that_the_record_speaks_against(ascvd, added, drug):
    assert drug not in labels(shown(ascvd, *added)[0])


def test_an_allergy_to_something_else_holds_nothing_back(ascvd):
    assert shown(ascvd, allergy({"text": "Nystatin"})) == shown(ascvd)


@pytest.mark.parametrize(
    ("answer", "day", "has_drug"),
    [
        ("60001007", "2026-05-20", True),
        ("60001007", "2026-01-01", False),
        ("77386006", "2026-01-01", False),
    ],
)
def test_only_a_recent_answer_rules_a_pregnancy_out(ascvd, answer, day, has_drug):
    woman = PATIENT | {"gender": "female", "birthDate": "1984-01-01"}
    status = observation("82810-3", when=day, valueCodeableConcept=concept(SNOMED, answer))
    assert ("Add one" in labels(shown(ascvd, woman, status)[0])) == has_drug


def test_the_well_and_the_young_get_a_quiet_card(ascvd):
    well = pressure(118), smoking("266919005")
    (young,), (adult,) = (shown(ascvd, p, *well) for p in (YOUNG, PATIENT | {"birthDate": "1991"}))
    assert (young.indicator, "outside ages 30 to 79" in young.detail) == ("info", True)
    assert adult.summary.endswith("with no change to advise")
    assert shown(ascvd, YOUNG, pressure(190), without=["18262-6"])[0].indicator == "critical"


def test_a_red_flag_says_what_was_measured_and_when(ascvd):
    (card,) = shown(ascvd, pressure(196, when="2025-01-07"))
    assert card.summary.startswith("Systolic blood pressure: 196 mmHg on 2025-01-07. Blood")


def test_a_crowded_record_still_gives_a_short_card_that_leads_with_the_red_flag(ascvd, cvd):
    drugs = [
        order(None, id=f"d{n}", medicationCodeableConcept={"text": "<*>" * 90}) for n in range(9)
    ]
    ill = pressure(196), observation("33914-3", 20, "mL/min"), condition("22298006"), *drugs
    for model in (ascvd, cvd):
        (card,) = shown(model, *ill)
        assert (len(card.detail) < 1200, len(card.summary) < 140) == (True, True)
        assert card.detail.startswith("**Urgent:**")


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the public sample records")
@pytest.mark.parametrize("day", [date(2021, 6, 1), date(2026, 12, 1)])
def test_every_living_adult_among_the_public_records_gets_a_card(ascvd, day):
    extractor = Extractor(ascvd.describe())
    for path in SAMPLES.glob("*.json"):
        record = Record(json.loads(path.read_text()), day, None, ())
        found = cards(Review(ascvd, extractor, record), "call", "https://cds.example")
        assert [len(card.detail) < 1200 for card in found] == [True] * (not record.is_deceased)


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


def test_a_pregnancy_that_is_only_hinted_at_still_raises_its_red_flag(ascvd):
    woman = PATIENT | {"gender": "female", "birthDate": "1990-02-10"}
    (card,) = shown(ascvd, woman, condition("398254007", onsetDateTime="2026-05-20"), pressure(168))
    assert card.indicator == "critical"
    assert "In pregnancy" in card.summary
