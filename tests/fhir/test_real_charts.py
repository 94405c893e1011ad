"""What vendors and patient summaries really send: the right value, or none, but no wrong no."""

import pytest

import nextbest
from tests.fhir.records import (
    ICD,
    INSTANCE,
    LOINC,
    PATIENT,
    SNOMED,
    STATIN,
    SUBJECT,
    allergy,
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

LATER = "2026-05-01"
US_CORE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-"
NEVER = {"valueCodeableConcept": concept(SNOMED, "266919005")}


def drug(system, code, **others):
    return order(None, id="197361", medicationCodeableConcept=concept(system, code, **others))


def ending(day):
    return {"dosageInstruction": [{"timing": {"repeat": {"boundsPeriod": {"end": day}}}}]}


@pytest.mark.parametrize(
    ("added", "values"),
    [
        (
            condition("E11.90", system="http://fhir.de/CodeSystem/bfarm/icd-10-gm"),
            {"diabetes": True},
        ),
        (condition("I21.9", system="http://hl7.org/fhir/sid/icd-10-nl"), {"known_cvd": True}),
        (condition("429993008"), {"known_cvd": True}),
        (condition("1") | {"code": concept(SNOMED, "1", text="Family history of stroke")}, {}),
        (
            {"resourceType": "Procedure", "id": "x", "status": "completed", **SUBJECT}
            | {"code": concept(SNOMED, "232717009")},
            {"known_cvd": True},
        ),
        (drug("http://fhir.de/CodeSystem/bfarm/atc", "C09AA03"), {}),
        (drug(SNOMED, "108575001"), {}),
        (drug(SNOMED, "787481004"), {"bp_treated": False}),
        (order("197361", **ending("2025-01-01")), {"bp_treated": False}),
        (order("476349"), {"statin_treated": True, "takes_ezetimibe": True}),
        (pressure(148, id="again"), {"systolic_bp": 150}),
        (
            observation(
                "96607-7",
                when=LATER,
                component=[{"code": concept(LOINC, "96608-5"), **quantity(139, "mm[Hg]")}],
            ),
            {"systolic_bp": 139},
        ),
        (observation("11367-0", when=LATER, **NEVER), {"smoker": False}),
        (
            observation("s", when=LATER, code=concept(SNOMED, "229819007"), **NEVER),
            {"smoker": False},
        ),
        (smoking("451371000124109"), {"smoker": False}),
        (
            observation("18262-6", valueQuantity={"value": "170", "unit": "mg/dL (calc)"}),
            {"ldl": 170},
        ),
        (observation("39156-5", valueString="27.3"), {"bmi": 27.3}),
        (observation("2085-9", valueString="44 mg/dL"), {"hdl": 44}),
        (observation("48643-1", 92, "mL/min"), {}),
        (
            PATIENT
            | {"gender": "unknown"}
            | {
                "extension": [
                    {"url": f"{US_CORE}individual-sex", "valueCoding": {"code": "248153007"}}
                ]
            },
            {},
        ),
    ],
)
def test_it_is_read(ascvd, added, values):
    assert extracted(ascvd, resources(added)).instance == INSTANCE | values


@pytest.mark.parametrize(
    ("added", "missing"),
    [
        (condition("999991000124109"), ["diabetes", "known_cvd"]),
        (condition("1") | {"code": concept(SNOMED, "1", text="Lacunar stroke")}, ["known_cvd"]),
        (condition("410.9", system="http://hl7.org/fhir/sid/icd-9-cm"), ["diabetes", "known_cvd"]),
        (drug(SNOMED, "1"), ["bp_treated", "statin_treated"]),
        (order("312961", status="completed", **ending("2027-01-01")), ["statin_treated"]),
        (observation("2085-9", valueString="44"), ["hdl"]),
        (observation("2085-9", valueString="1,2 mmol/L"), ["hdl"]),
        (smoking("228511006"), ["smoker"]),
        (
            observation("72166-2", when=None, effectivePeriod={"end": "2026-06-01"}, **NEVER)
            | {"issued": "2012-08-05T05:00:00Z"},
            ["smoker"],
        ),
    ],
)
def test_it_is_unknown(ascvd, added, missing):
    assert extracted(ascvd, resources(added)).missing == missing


def test_a_creatinine_outranks_an_egfr_with_a_factor_for_race(ascvd):
    added = observation("88293-6", 61, "mL/min"), observation("2160-0", 1.5, "mg/dL")
    assert round(extracted(ascvd, resources(*added, without=["33914-3"])).instance["egfr"]) == 52


def test_a_result_under_a_laboratorys_own_number_is_named(ascvd):
    own = observation("70012", 240, "mg/dL") | {"code": concept(LOINC, "70012", text="Cholesterol")}
    (warning,) = extracted(ascvd, resources(own)).warnings
    assert (warning.code, warning.message.endswith("Cholesterol.")) == ("unknown_result", True)


@pytest.mark.parametrize(
    ("category", "missing"), [("Medical History", ["diabetes", "known_cvd"]), ("Genomics", [])]
)
def test_a_search_with_entries_held_back_rules_nothing_out(ascvd, category, missing):
    issue = {"severity": "warning", "code": "suppressed", "diagnostics": f"Condition - {category}"}
    search = bundle([condition("38341003"), {"resourceType": "OperationOutcome", "issue": [issue]}])
    assert extracted(ascvd, [*resources(without=["38341003"]), search]).missing == missing


def test_what_a_search_includes_does_not_count_toward_its_total(ascvd):
    search = bundle([order("197361"), STATIN], total=2)
    assert extracted(ascvd, [*resources(without=["197361"]), search]).missing == ["statin_treated"]


def on(server, found):
    return [{"fullUrl": f"{server}/{r['resourceType']}/{r['id']}", "resource": r} for r in found]


def test_one_id_on_two_servers_is_two_people(ascvd):
    other = resources(
        PATIENT | {"gender": "female"}, condition("44054006"), pressure(190, when=LATER)
    )
    both = bundle([], entry=on("https://a.example", resources()) + on("https://b.example", other))
    with pytest.raises(nextbest.RequestError, match="several patients"):
        extracted(ascvd, both, patient="p1")
    assert extracted(ascvd, both, patient="https://a.example/Patient/p1").instance == INSTANCE


def test_a_reference_to_another_servers_patient_is_left_out(ascvd):
    stranger = condition("44054006", subject={"reference": "https://b.example/Patient/p1"})
    entries = [{"resource": PATIENT}, *on("https://a.example", resources(stranger)[1:])]
    found = extracted(ascvd, bundle([], entry=entries))
    assert (found.instance, found.warnings[0].code) == (INSTANCE, "other_patient")


def test_a_list_of_codes_beside_the_spec_goes_into_the_trained_model(tmp_path):
    (tmp_path / "model.toml").write_text(
        'name = "x"\nrecommend.formula = "0.1 + 0.1 * ill"\n[features.ill]\ntype = "boolean"\n'
        'fhir.condition = {file = "ill.csv", icd10 = "J45*"}'
    )
    with pytest.raises(nextbest.SpecError, match=r"fhir.condition: cannot read .*ill.csv"):
        nextbest.train(tmp_path / "model.toml")
    (tmp_path / "ill.csv").write_text("system,code,source\r\nsnomed,38341003,x\r\n", "utf-8-sig")
    nextbest.train(tmp_path / "model.toml").save(tmp_path / "trained")
    (tmp_path / "ill.csv").unlink()
    assert extracted(nextbest.load(tmp_path / "trained"), resources()).instance == {"ill": True}


def problem(code, words="", **others):
    found = condition(code, system=ICD, onsetDateTime=LATER) | others
    return found | {"code": concept(ICD, code, text=words)}


WOMAN = PATIENT | {"gender": "female", "birthDate": "1988-02-10"}
NOT_PREGNANT = observation(
    "82810-3", when="2026-05-10", valueCodeableConcept=concept(SNOMED, "60001007")
)
STOPPED = order("312961", status="stopped", statusReason={"text": "Muscle side effects"})
SOON = {"dosageInstruction": [{"timing": {"repeat": {"boundsPeriod": {"start": "2026-06-02"}}}}]}


@pytest.mark.parametrize(
    ("added", "in_doubt"),
    [
        ([allergy({"text": "Other: statins"})], ["statin_intolerant"]),
        ([allergy({"text": "Livalo"})], ["statin_intolerant"]),
        ([allergy({"text": "Nystatin"})], []),
        ([allergy(STATIN["code"], clinicalStatus=concept("s", "inactive"))], ["statin_intolerant"]),
        ([STOPPED], ["statin_intolerant"]),
        ([problem("Z53.09", "Statin contraindicated")], ["statin_intolerant"]),
        ([problem("Z79.899", "On statin therapy")], []),
        ([problem("Z88.8", "Allergy to ezetimibe")], ["ezetimibe_intolerant"]),
        ([order("312961", **SOON)], ["statin_treated"]),
        ([problem("Z79.4")], ["diabetes"]),
        ([problem("I85.11")], ["liver_disease"]),
        ([problem("Z98.89", "Coronary angiogram with stent")], ["known_cvd"]),
        ([problem("Z82.49", "Father had a heart attack")], []),
        ([problem("M79.6", "Heel pad pain")], []),
        ([problem("Z51.5", onsetDateTime="2024-07-01")], ["palliative"]),
        ([smoking("266919005"), problem("Z72.0")], ["smoker"]),
        ([smoking("266919005"), problem("Z72.0", onsetDateTime="2019")], []),
        ([WOMAN, NOT_PREGNANT, problem("O99.21", onsetDateTime="2026-05-25")], ["pregnant"]),
        ([WOMAN, NOT_PREGNANT, problem("O99.21", onsetDateTime="2025-12-25")], []),
        ([observation("85354-9", id="b", when=LATER, valueString="210/120")], ["systolic_bp"]),
    ],
)
def test_a_hint_casts_doubt_and_nothing_else_does(ascvd, added, in_doubt):
    found = extracted(ascvd, resources(*added))
    assert found.missing + found.doubtful == in_doubt


def test_a_birth_ends_a_pregnancy(ascvd):
    late = problem("Z3A.38", onsetDateTime="2025-09-01")
    born = problem("Z37.0", onsetDateTime="2025-09-10")
    assert extracted(ascvd, resources(WOMAN, late)).instance["pregnant"]
    assert "pregnant" not in extracted(ascvd, resources(WOMAN, late, born)).instance


def test_dialysis_gets_no_risk_without_an_egfr(ascvd):
    found = extracted(ascvd, resources(problem("Z99.2"), without=["33914-3"]))
    assert not ascvd.recommend(found.instance, impute=True).applies
