"""Where a feature lives in a FHIR R4 record: the [features.NAME.fhir] table of model.toml."""

import csv
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from nextbest.api import Count, Strict, Value
from nextbest.errors import listed, quoted

SYSTEMS = {
    "loinc": r"http://loinc\.org|2\.16\.840\.1\.113883\.6\.1",
    "snomed": r"http://snomed\.info/sct(/\d+.*)?|2\.16\.840\.1\.113883\.6\.96",
    "rxnorm": r"http://www\.nlm\.nih\.gov/research/umls/rxnorm|2\.16\.840\.1\.113883\.6\.88",
    "atc": r".*/atc(-\w+)?|2\.16\.840\.1\.113883\.6\.73",
    "icd10": r".*/icd-?10(?!-?pcs)[\w-]*|2\.16\.840\.1\.113883\.6\.(3(\.\d+)?|90)"
    r"|1\.3\.6\.1\.4\.1\.12559\.11\.10\.1\.3\.1\.44\.2",
}
"""The short name of each common code system, and a pattern of its addresses and OIDs.

National editions of ICD-10 and ATC have their own addresses, but keep the international codes.
"""
KINDS = {
    "condition": "Condition",
    "medication": "MedicationRequest",
    "allergy": "AllergyIntolerance",
    "procedure": "Procedure",
}
"""By a mapping's key, the kind of resource whose presence makes the feature true."""


def _as_texts(codes: Any) -> Any:
    """A long list is easier to read as one text, and a code of digits may be typed as a number."""
    if isinstance(codes, str):
        return codes.replace(",", " ").split()
    return [str(c) if type(c) is int else c for c in codes] if isinstance(codes, list) else codes


def _with_files(codes: Any, info: ValidationInfo) -> Any:
    """The key `file` names lists beside the spec. A trained model holds their codes itself."""
    if not isinstance(codes, dict) or "file" not in codes:
        return codes
    merged = {system: _as_texts(own) for system, own in codes.items() if system != "file"}
    for name in codes["file"] if isinstance(codes["file"], list) else [codes["file"]]:
        if not isinstance(home := info.context, Path):
            raise ValueError("a file of codes can only be named in a spec")
        try:
            with (home / str(name)).open(encoding="utf-8-sig", newline="") as file:
                for row in csv.DictReader(file, restval=""):
                    if code := row["code"].strip():
                        merged.setdefault(row["system"].strip(), []).append(code)
        except OSError as error:
            raise ValueError(f"cannot read {home / str(name)}: {error.strerror}") from None
        except (KeyError, AttributeError, UnicodeDecodeError, csv.Error):
            detail = "must be UTF-8 text with commas, and the columns system and code"
            raise ValueError(f"{name} {detail}") from None
    return merged


def _is_a_pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"is no regular expression: {error}") from None
    return text


def _known_systems(codes: dict[str, list[str]]) -> dict[str, list[str]]:
    for system in codes:
        if system not in SYSTEMS and ":" not in system:
            raise ValueError(f"{quoted(system)} is no code system; use a URI, or {listed(SYSTEMS)}")
    return codes


Codes = Annotated[
    dict[str, Annotated[list[str], Field(min_length=1), BeforeValidator(_as_texts)]],
    Field(min_length=1),
    BeforeValidator(_with_files),
    AfterValidator(_known_systems),
]
"""Codes by their system. One that ends in * stands for all that begin so."""
_Pattern = Annotated[str, AfterValidator(_is_a_pattern)]


class CodedValue(Strict):
    codes: Codes
    value: Value
    max_age_days: Count | None = None


class FhirMapping(Strict):
    patient: Literal["age", "sex"] | None = None
    cards_from_age: Count | None = None
    observation: Codes | None = None
    panels: Codes | None = None
    outdated: Codes | None = None
    unit: str | None = None
    unit_is_implied: bool = False
    other_units: dict[str, str] = Field(default_factory=dict)
    answers: list[CodedValue] = Field(default_factory=list)
    max_age_days: Count | None = None
    condition: Codes | None = None
    ever: bool = False
    medication: Codes | None = None
    allergy: Codes | None = None
    procedure: Codes | None = None
    lasts_days: Count | None = None
    partial: list[str] = Field(default_factory=list)
    resembles: _Pattern | None = None
    unless: _Pattern | None = None
    ended_by: Codes | None = None
    hints: "FhirMapping | None" = None
    formula: str | None = None
    inputs: dict[str, "FhirMapping"] = Field(default_factory=dict)

    @property
    def searched_codes(self) -> list[str]:
        lists = (self.observation, self.outdated, self.panels)
        return [code for codes in lists for own in (codes or {}).values() for code in own]

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        places = ("patient", "observation", *KINDS, "formula")
        if not (given := [key for key in places if getattr(self, key)]):
            raise ValueError(f"says nowhere to look; give it one of {listed(places)}")
        if self.patient and len(given) > 1:
            raise ValueError(f"patient cannot go with {given[1]}")
        if self.cards_from_age and self.patient != "age":
            raise ValueError('cards_from_age needs patient = "age"')
        needs = dict.fromkeys(
            ["panels", "outdated", "unit", "answers", "max_age_days"], "observation"
        )
        needs |= {"other_units": "unit", "ever": "condition", "inputs": "formula"}
        needs |= {"unit_is_implied": "unit", "unless": "resembles"}
        for key, needed in needs.items():
            if getattr(self, key) and not getattr(self, needed):
                raise ValueError(f"{key} needs {needed}")
        if any(
            not (each.observation and each.unit) or each.formula for each in self.inputs.values()
        ):
            raise ValueError("each of inputs must be an observation with a unit, and no formula")
        if self.hints and (self.hints.observation or self.hints.patient or self.hints.formula):
            raise ValueError(f"hints can only be {listed(KINDS)}")
        if any("*" in code for code in self.searched_codes):
            raise ValueError("observations are searched for by their codes, so * cannot be used")
        return self
