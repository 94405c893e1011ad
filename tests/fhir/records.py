"""A made-up patient's FHIR record, and ways to vary it."""

import os
from datetime import date
from pathlib import Path

from nextbest.fhir.extract import Extractor
from nextbest.fhir.hooks import SEARCHES
from nextbest.fhir.record import Record

SAMPLES = Path(os.environ.get("FHIR_SAMPLES", Path(__file__).parents[3] / "shared" / "fhir"))
AS_OF, RECENT = date(2026, 6, 1), "2026-03-02T09:30:00-05:00"
SUBJECT = {"subject": {"reference": "Patient/p1"}}
PATIENT = {"resourceType": "Patient", "id": "p1", "gender": "male", "birthDate": "1964-02-10"}
LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
RXNORM, ICD = "http://www.nlm.nih.gov/research/umls/rxnorm", "http://hl7.org/fhir/sid/icd-10-cm"
TERMS = "http://terminology.hl7.org/CodeSystem/"
INSTANCE = {"age": 62, "sex": "male", "total_cholesterol": 230, "hdl": 40, "ldl": 150, "egfr": 75}
INSTANCE |= {"systolic_bp": 152, "bmi": 29, "diabetes": False, "smoker": True}
INSTANCE |= {"bp_treated": True, "statin_treated": False, "known_cvd": False}


def concept(system, code, **others):
    return {"coding": [{"system": system, "code": code}], **others}


STATIN = {"resourceType": "Medication", "id": "m1", "code": concept(RXNORM, "312961")}


def quantity(value, unit, /, **others):
    return {
        "valueQuantity": {
            "value": value,
            "system": "http://unitsofmeasure.org",
            "code": unit,
            **others,
        }
    }


def observation(code, /, value=None, unit=None, when=RECENT, **others):
    found = {"resourceType": "Observation", "id": code, "status": "final", **SUBJECT}
    found |= {"code": concept(LOINC, code)} | ({"effectiveDateTime": when} if when else {})
    return found | (quantity(value, unit) if unit else {}) | others


def pressure(systolic, **others):
    parts = {"8462-4": 88, "8480-6": systolic}
    components = [{"code": concept(LOINC, c), **quantity(v, "mm[Hg]")} for c, v in parts.items()]
    return observation("85354-9", component=components, **others)


def smoking(code):
    return observation("72166-2", valueCodeableConcept=concept(SNOMED, code))


def condition(code, status="active", verified="confirmed", system=SNOMED, **others):
    found = {"resourceType": "Condition", "id": code, "code": concept(system, code), **SUBJECT}
    found["clinicalStatus"] = concept(f"{TERMS}condition-clinical", status)
    found["verificationStatus"] = concept(f"{TERMS}condition-ver-status", verified)
    return found | {"onsetDateTime": "2020-01-05"} | others


def order(code, **others):
    found = {
        "resourceType": "MedicationRequest",
        "id": code or "order",
        "status": "active",
        **SUBJECT,
    }
    found |= {"medicationCodeableConcept": concept(RXNORM, code)} if code else {}
    return found | {"intent": "order", "authoredOn": "2024-04-01"} | others


def allergy(code, **others):
    found = {"resourceType": "AllergyIntolerance", "id": "allergy", "code": code}
    return found | {"patient": SUBJECT["subject"]} | others


def resources(*added, without=()):
    """An added resource takes the place of the usual one with its id."""
    usual = [
        PATIENT,
        *(
            observation(c, v, "mg/dL")
            for c, v in {"2093-3": 230, "2085-9": 40, "18262-6": 150}.items()
        ),
        observation("33914-3", 75, "mL/min/{1.73_m2}"),
        observation("39156-5", 29, "kg/m2"),
        pressure(152),
        smoking("449868002"),
        condition("38341003"),
        order("197361"),
    ]
    by_id = {resource["id"]: resource for resource in [*usual, *added]}
    return [resource for name, resource in by_id.items() if name not in without]


def bundle(found, **others):
    entries = {"entry": [{"resource": resource} for resource in found]} if found else {}
    return {"resourceType": "Bundle", "type": "searchset"} | entries | others


def extracted(model, whole, as_of=AS_OF, patient=None, fetched=()):
    whole = bundle(whole) if isinstance(whole, list) else whole
    return Extractor(model.describe()).extract(Record(whole, as_of, patient, fetched))


def hook_call(found):
    def search(*kinds):
        return bundle([resource for resource in found if resource["resourceType"] in kinds])

    prefetch = {key: search(kind) for key, (_, kind) in SEARCHES.items()}
    prefetch["medications"] = search("MedicationRequest", "Medication")
    prefetch["observations"] = search("Observation")
    return {
        "hook": "patient-view",
        "hookInstance": "7d3f6c0e-52a1-4b8e-9c47-0a6e1f2b3c4d",
        "context": {"userId": "Practitioner/u1", "patientId": "p1"},
        "extension": {"nextbest.as_of": str(AS_OF)},
        "prefetch": {"patient": found[0]} | prefetch,
    }
