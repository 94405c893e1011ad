"""Reading values from a record: each trap gives the right value, or none and the reason."""

import json
import random
from datetime import date

import pytest

import nextbest
from tests.fhir.records import (
    ICD,
    INSTANCE,
    LOINC,
    PATIENT,
    RECENT,
    SAMPLES,
    STATIN,
    SUBJECT,
    bundle,
    concept,
    condition,
    extracted,
    observation,
    order,
    pressure,
    quantity,
    resources,
    smoking,
)

LATER = "2026-05-01T10:00:00Z"


def hdl(value=60, unit="mg/dL", when=LATER, **others):
    return observation("2085-9", value, unit, when, **{"id": "second"} | others)


def test_every_value_has_its_source(ascvd):
    found = extracted(ascvd, resources())
    assert (found.instance, found.missing, found.warnings) == (INSTANCE, [], [])
    source = {"resource": "Observation/85354-9", "date": RECENT, "unit": "mm[Hg]", "value": 152}
    assert found.sources["systolic_bp"].model_dump() == source
    assert found.sources.keys() == INSTANCE.keys()


@pytest.mark.parametrize(
    ("added", "value"),
    [
        (hdl(), 60),
        (hdl(status="entered-in-error"), 40),
        (hdl(status="cancelled"), 40),
        (hdl(status="Final "), 60),
        (hdl(code=concept("https://loinc.org/", "2085-9")), 60),
        (hdl(when="2026-06-02T10:00:00Z"), 40),
        (hdl(when="2026-06-01T23:00:00-08:00"), 60),
        (hdl(when="2026-03-02T15:00:00+02:00"), 40),
        (hdl(when="2026-03-02T08:00:00-08:00"), 60),
        (hdl(when="2025"), 40),
        (hdl(when=None, effectivePeriod={"start": LATER}), 60),
        (hdl(when=None, effectiveInstant=LATER), 60),
        (hdl(when=None, effectiveTiming={"event": [LATER]}), 60),
        (hdl(when="2020-01-01", issued=LATER), 40),
        (hdl(when=RECENT, status="corrected"), 60),
        (hdl(1.035, "mmol/L", RECENT), 40),
        (hdl(subject={"reference": "Patient/p12"}), 40),
        (hdl(subject={"reference": "https://ehr.example/fhir/Patient/p1/_history/3"}), 60),
        (hdl(code=concept(LOINC, "2571-8", text="HDL cholesterol")), 40),
        (hdl(code=concept("http://lab.example", "2085-9")), 40),
        (hdl(None, None, dataAbsentReason={"text": "not done"}), 40),
        (hdl(when=None, effectiveTiming={"event": ["2020-01-01", LATER]}), 60),
        (hdl(**quantity(61, "mg/dL", unit="milligrams per decilitre")), 61),
        (hdl(1.5, "mmol/L"), 58.005),
        (hdl(0.55, "g/L"), 55),
        (hdl(None, None, valueQuantity={"value": 61, "unit": "MG/DL"}), 61),
    ],
)
def test_the_latest_valid_value_is_taken(ascvd, added, value):
    for found in (resources(added), resources(added)[::-1]):
        assert extracted(ascvd, found).instance["hdl"] == pytest.approx(value, rel=1e-3)


@pytest.mark.parametrize(
    ("added", "name", "code"),
    [
        (hdl(unit="furlongs"), "hdl", "unknown_unit"),
        (hdl(unit="%"), "hdl", "unknown_unit"),
        (hdl(unit="10*99999999"), "hdl", "unknown_unit"),
        (hdl(None, None, valueQuantity={"value": 61}), "hdl", "unknown_unit"),
        (hdl(**quantity(20, "mg/dL", comparator="<")), "hdl", "value_is_a_limit"),
        (hdl(None, None, valueString="haemolysed"), "hdl", "value_unreadable"),
        (hdl(float("nan")), "hdl", "value_unreadable"),
        (hdl(1.2), "hdl", "value_out_of_range"),
        (hdl(status="F"), "hdl", "value_unreadable"),
        (order("312961", status="current"), "statin_treated", "value_not_final"),
        (hdl(when=RECENT), "hdl", "values_conflict"),
        (pressure(120, id="again"), "systolic_bp", "values_conflict"),
        (hdl(**quantity(61, "mg/dL", unit="mg/L")), "hdl", "unknown_unit"),
        (observation("2160-0", 30, "mg/dL", LATER), "egfr", "value_out_of_range"),
        (condition("44054006", abatementDateTime="2021-01-01"), "diabetes", "value_not_final"),
        (condition("44054006", verificationStatus={"text": "?"}), "diabetes", "value_not_final"),
        (
            order("197361", id="s", resourceType="MedicationStatement", status="not-taken"),
            "bp_treated",
            "value_not_final",
        ),
        (
            order(None, medicationCodeableConcept={"text": "Lipitor"}),
            "statin_treated",
            "value_unreadable",
        ),
        (
            order(None, medicationCodeableConcept=concept("http://pharmacy.example", "7")),
            "statin_treated",
            "value_unreadable",
        ),
        (hdl(when=RECENT[:10]), "hdl", "values_conflict"),
        (pressure(150, when="2023-01-01"), "systolic_bp", "value_too_old"),
        (smoking("266927001"), "smoker", "value_unreadable"),
        (PATIENT | {"gender": "other"}, "sex", "value_unreadable"),
        (condition("44054006", verified="provisional"), "diabetes", "value_not_final"),
        (
            order(None, medicationReference={"reference": "Medication/m9"}),
            "statin_treated",
            "value_unreadable",
        ),
    ],
)
def test_what_cannot_be_trusted_is_reported_and_not_guessed(ascvd, added, name, code):
    found = extracted(ascvd, resources(added))
    assert (found.missing, [w.code for w in found.warnings if w.feature == name]) == (
        [name],
        [code],
    )


@pytest.mark.parametrize(
    ("added", "name", "value"),
    [
        ([condition("44054006")], "diabetes", True),
        ([condition("E11.9", system=ICD)], "diabetes", True),
        ([condition("15777000")], "diabetes", False),
        ([condition("44054006", verified="refuted")], "diabetes", False),
        ([condition("44054006", "resolved")], "diabetes", False),
        (
            [
                condition(
                    "44054006", verificationStatus={"coding": [{"code": "R"}, {"code": "refuted"}]}
                )
            ],
            "diabetes",
            False,
        ),
        (
            [
                PATIENT | {"link": [{"type": "replaces", "other": {"reference": "Patient/old"}}]},
                condition("44054006", subject={"reference": "Patient/old"}),
            ],
            "diabetes",
            True,
        ),
        ([condition("44054006", "resolved", abatementDateTime="2027-01")], "diabetes", True),
        ([condition("44054006", onsetDateTime="2026-07-01")], "diabetes", False),
        ([condition("22298006", "resolved")], "known_cvd", True),
        ([condition("22298006", verified="entered-in-error")], "known_cvd", False),
        ([order("316672")], "statin_treated", True),
        ([order("312961", status="stopped")], "statin_treated", False),
        ([order("312961", doNotPerform=True)], "statin_treated", False),
        ([order("312961", intent="proposal")], "statin_treated", False),
        ([order("312961", authoredOn="2026-08-01")], "statin_treated", False),
        ([order("312961", resourceType="MedicationStatement")], "statin_treated", True),
        (
            [order(None, medicationReference={"reference": "Medication/m1"}), STATIN],
            "statin_treated",
            True,
        ),
        (
            [order(None, medicationReference={"reference": "#m1"}, contained=[STATIN])],
            "statin_treated",
            True,
        ),
        ([smoking("8517006")], "smoker", False),
        ([PATIENT | {"birthDate": "1964-06-02"}], "age", 61),
    ],
)
def test_conditions_drugs_and_answers(ascvd, added, name, value):
    assert extracted(ascvd, resources(*added)).instance == INSTANCE | {name: value}


def test_absent_is_no_only_if_that_kind_was_fetched(ascvd):
    found = resources(without=["38341003", "197361"])
    assert extracted(ascvd, found).missing == [
        "diabetes",
        "bp_treated",
        "statin_treated",
        "known_cvd",
    ]
    assert extracted(ascvd, found, fetched=["Condition"]).missing == [
        "bp_treated",
        "statin_treated",
    ]
    page = bundle(resources(), link=[{"relation": "next", "url": "more"}])
    assert extracted(ascvd, page).missing == ["diabetes", "statin_treated", "known_cvd"]
    assert extracted(ascvd, resources(without=["72166-2"])).missing == ["smoker"]


def test_a_smoker_by_condition_who_never_smoked_is_a_conflict(ascvd, cvd):
    record = resources(condition("449868002"), smoking("266919005"))
    found = extracted(ascvd, record)
    assert (found.missing, found.warnings[0].code) == (["smoker"], "values_conflict")
    assert "ever_smoked" in extracted(cvd, record).missing


def test_a_drug_or_a_condition_that_cannot_be_placed_is_named(ascvd):
    drug = order(None, medicationCodeableConcept={"text": "Lipitor"})
    found = extracted(ascvd, resources(drug, condition("x") | {"code": {"text": "Sugar trouble"}}))
    named = [w.message.split(": ")[1] for w in found.warnings if w.feature is None]
    assert named == ["Lipitor.", "Sugar trouble."]
    assert found.missing == ["diabetes", "statin_treated", "known_cvd"]


@pytest.mark.parametrize(
    "added",
    [
        condition("38341003", system="http://hospital.example/problems"),
        condition("38341003", subject={"reference": "Patient/p2"}),
        condition("44054006", subject={"display": "The patient"}),
    ],
    ids=["no readable code", "only a stranger's", "one about nobody"],
)
def test_conditions_that_cannot_be_read_rule_nothing_out(ascvd, added):
    found = extracted(ascvd, resources(added), fetched=["Condition"])
    assert found.missing == ["diabetes", "known_cvd"]


@pytest.mark.parametrize(
    "entry",
    [
        {"resource": condition("44054006", resourceType="CONDITION")},
        {"resource": condition("44054006", resourceType=None)},
        condition("44054006"),
    ],
)
def test_an_entry_that_is_no_resource_rules_nothing_out(ascvd, entry):
    whole = bundle(resources())
    found = extracted(ascvd, whole | {"entry": [*whole["entry"], entry]})
    assert ("diabetes" in found.missing, found.warnings[0].code) == (True, "record_incomplete")


def test_a_condition_that_is_over_is_not_called_unrecorded(ascvd):
    found = extracted(ascvd, resources(condition("44054006", "resolved")))
    assert found.sources["diabetes"].note == "44054006 is recorded as over"


@pytest.mark.parametrize(
    "metas",
    [({"versionId": "9"}, {"versionId": "10"}), ({"lastUpdated": RECENT}, {"lastUpdated": LATER})],
)
def test_only_the_latest_version_of_a_resource_counts(ascvd, metas):
    history = [*resources(hdl(meta=metas[0])), hdl(meta=metas[1], status="entered-in-error")]
    assert [extracted(ascvd, h).instance["hdl"] for h in (history, history[::-1])] == [40, 40]


def test_a_subject_may_be_a_uuid_that_identifies_the_patient(ascvd):
    name = "0f8fad5b-d9cb-469f-a165-70867728950e"
    patient = PATIENT | {"identifier": [{"system": "https://ehr.example/ids", "value": name}]}
    found = extracted(ascvd, resources(patient, hdl(subject={"reference": f"urn:uuid:{name}"})))
    assert found.instance["hdl"] == 60


def test_a_long_id_is_given_whole(ascvd):
    found = extracted(ascvd, resources(order("312961", id="x" * 88)))
    assert found.sources["statin_treated"].resource == f"MedicationRequest/{'x' * 88}"


@pytest.mark.parametrize(
    "unit",
    ["mL/min/1.73m*2", "mL/min/1.73 sq m", "ml/min/{1.73}m2", "mL/min/1.73 m²", "mL/min/(1.73.m2)"],
)
def test_the_many_spellings_of_the_unit_of_egfr(ascvd, unit):
    assert extracted(ascvd, resources(observation("33914-3", 48, unit))).instance["egfr"] == 48


@pytest.mark.parametrize(("value", "unit"), [(1.5, "mg/dL"), (132.6, "umol/L"), (132.6, "µmol/L")])
def test_egfr_comes_from_creatinine(ascvd, value, unit):
    """The worked example is that of a woman of 43 with 1.5 mg/dL, whose eGFR is 44."""
    woman, creatinine = (
        PATIENT | {"gender": "female", "birthDate": "1983-01-01"},
        observation("2160-0", value, unit),
    )
    alone = extracted(ascvd, resources(woman, creatinine, without=["33914-3"]))
    assert (round(alone.instance["egfr"]), alone.sources["egfr"].unit) == (44, unit)
    both = extracted(ascvd, resources(woman, creatinine))
    assert (round(both.instance["egfr"]), both.warnings[0].code) == (44, "values_conflict")


def test_pounds_inches_and_the_other_scale_of_hba1c(cvd):
    sizes = observation("29463-7", 200, "[lb_av]"), observation("8302-2", 70, "[in_i]")
    found = extracted(
        cvd, resources(*sizes, observation("4548-4", 48, "mmol/mol"), without=["39156-5"])
    )
    values = [found.instance[name] for name in ("bmi", "height_cm", "hba1c")]
    assert values == pytest.approx([703.07 * 200 / 70**2, 177.8, 6.5], abs=0.05)


def test_several_patients_need_a_choice(ascvd):
    both = resources(PATIENT | {"id": "p2", "gender": "female"})
    with pytest.raises(nextbest.RequestError, match="several patients"):
        extracted(ascvd, both)
    assert extracted(ascvd, both, patient="p2").instance == {"age": 62, "sex": "female"}


@pytest.mark.slow
def test_no_shape_of_json_crashes_it(ascvd):
    rng, junk = (
        random.Random(0),
        [None, [], {}, "", "x\ud800", 1e400, 10**400, True, [[1]], SUBJECT],
    )

    def spoil(node):
        if rng.random() < 0.02:
            return rng.choice(junk)
        if isinstance(node, dict):
            return {key: spoil(value) for key, value in node.items()}
        return list(map(spoil, node)) if isinstance(node, list) else node

    whole = bundle(resources(observation("2160-0", 1, "mg/dL"), condition("44054006"), STATIN))
    for _ in range(300):
        found = extracted(ascvd, whole | {"entry": [whole["entry"][0], spoil(whole["entry"][1:])]})
        assert len(found.instance) + len(found.missing) == len(INSTANCE)
        assert json.loads(found.model_dump_json())["model"] == "ascvd"


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ({"fhir": {}}, "nowhere to look"),
        ({"fhir": {"observation": {"lonic": "1-8"}}}, "no code system"),
        ({"fhir": {"observation": {"loinc": "1-8"}}}, "needs the unit"),
        ({"fhir": {"condition": {"snomed": [1]}}}, "must be a boolean"),
        ({"fhir": {"patient": "sex", "cards_from_age": 30}}, "needs patient"),
        ({"fhir": {"formula": "y"}}, "fhir.formula"),
    ],
)
def test_a_bad_mapping_is_refused(feature, message):
    with pytest.raises(nextbest.SpecError, match=message):
        nextbest.train({"name": "x", "recommend": {"formula": "x"}, "features": {"x": feature}})


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the public sample records")
@pytest.mark.parametrize(
    ("name", "values", "missing"),
    [
        ("synthea-emery", {"systolic_bp": 164.5, "diabetes": True, "bp_treated": True}, []),
        ("synthea-kirsten", {"known_cvd": True, "statin_treated": True, "diabetes": False}, []),
        ("synthea-reyna", {"ldl": 103.9, "smoker": False}, []),
        ("synthea-trey", {"egfr": 79}, ["smoker"]),
    ],
)
def test_public_sample_records(ascvd, name, values, missing):
    found = extracted(ascvd, json.loads((SAMPLES / f"{name}.json").read_text()), date(2021, 6, 1))
    assert ({key: found.instance[key] for key in values}, found.missing) == (
        pytest.approx(values, abs=0.1),
        missing,
    )


def test_an_older_creatinine_does_not_stand_in_for_a_newer_limit(ascvd):
    limit = observation("33914-3", when=LATER, **quantity(15, "mL/min/{1.73_m2}", comparator="<"))
    found = extracted(ascvd, resources(limit, observation("2160-0", 0.9, "mg/dL", "2024-01-01")))
    assert found.missing == ["egfr"]


@pytest.mark.parametrize(
    ("comparator", "limit", "when", "missing", "codes"),
    [
        (">", 60, RECENT, [], ["value_is_a_limit"]),
        ("<", 15, RECENT, ["egfr"], ["value_is_a_limit"]),
        ("<", 15, "2025-01-01", [], []),
    ],
)
def test_a_creatinine_must_agree_with_a_limit_of_its_day(
    ascvd, comparator, limit, when, missing, codes
):
    given = observation("33914-3", when=when, **quantity(limit, "mL/min", comparator=comparator))
    found = extracted(ascvd, resources(given, observation("2160-0", 0.9, "mg/dL")))
    assert (found.missing, [warning.code for warning in found.warnings]) == (missing, codes)


def test_a_newer_egfr_counts_whatever_its_equation(ascvd):
    newer = observation("48642-3", 12, "mL/min/{1.73_m2}", LATER)
    assert extracted(ascvd, resources(newer)).instance["egfr"] == 12


def test_a_new_height_does_not_make_an_old_weight_new(ascvd):
    added = observation("29463-7", 70, "kg", "2023-09-01"), observation("8302-2", 175, "cm", LATER)
    assert extracted(ascvd, resources(*added)).instance["bmi"] == 29


@pytest.mark.parametrize(
    ("added", "feature"),
    [
        (condition("E11.9", system="urn:oid:2.16.840.1.113883.6.90"), "diabetes"),
        (condition("I252", system=ICD), "known_cvd"),
        (condition("e11.9", system=ICD), "diabetes"),
        (order("312961", status="Active"), "statin_treated"),
        (condition("E11.9", system=ICD, abatementDateTime=None), "diabetes"),
        (
            order(
                "312961",
                dosageInstruction=[{"timing": {"repeat": {"boundsPeriod": {"end": "2024"}}}}, {}],
            ),
            "statin_treated",
        ),
    ],
)
def test_what_is_written_in_a_less_usual_way_still_counts(ascvd, added, feature):
    assert extracted(ascvd, resources(added)).instance[feature] is True


@pytest.mark.parametrize("sign", [{"total": 500}, {"link": [{"relation": "previous", "url": "x"}]}])
def test_a_bundle_that_lacks_matches_rules_nothing_out(ascvd, sign):
    assert "diabetes" in extracted(ascvd, bundle(resources(), **sign)).missing
