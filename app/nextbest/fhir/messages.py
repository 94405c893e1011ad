"""The public JSON of the /fhir routes."""

import math
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from nextbest.api import Notice, Reply, Request, Value, only_if_set

Kind = Literal[
    "Condition", "MedicationRequest", "MedicationStatement", "AllergyIntolerance", "Procedure"
]


def today() -> date:
    return datetime.now(UTC).date()


def _written_out(value: object) -> object:
    if not isinstance(value, date) and not (isinstance(value, str) and "-" in value[1:]):
        raise ValueError("must be a date, such as 2025-12-31")
    return value


Day = Annotated[date, BeforeValidator(_written_out)]


class RecordRequest(Request):
    bundle: dict[str, Any] = Field(description="A FHIR R4 Bundle.")
    as_of: Day | None = Field(None, description="Nothing later counts. Default: today, in UTC.")
    patient: str | None = Field(None, description="The Patient's id or full URL, among several.")
    server: str | None = Field(None, description="The base URL that the bundle came from.")
    fetched: list[Kind] = Field(
        default_factory=list,
        description="Kinds of resource that were searched for, though the bundle has none.",
    )


class AssessmentRequest(RecordRequest):
    impute: bool = Field(False, description="Answer with a range, though values are missing.")


class Source(BaseModel):
    resource: str = Field(description="A reference or, if nothing was found, the kind searched.")
    date: str
    unit: str | None = Field(None, description="As it was recorded.")
    value: Value | None = Field(None, description="As it was recorded, in that unit.")
    note: str | None = only_if_set("How the value follows, if it was not simply read.")
    inputs: list["Source"] | None = only_if_set("What it was computed from.")


class Extraction(Reply):
    as_of: date
    instance: dict[str, Value]
    sources: dict[str, Source]
    missing: list[str]
    doubtful: list[str] = Field(
        description='Features whose default the record puts in doubt. Send "unknown" for each.'
    )
    warnings: list[Notice]
    disputed: SkipJsonSchema[dict[str, tuple[Value, ...]]] = Field(exclude=True)
    """For a feature that has no value, those that the record suggests. It is not sent."""


class Reading(NamedTuple):
    value: Value
    source: Source
    remarks: tuple[Notice, ...] = ()


class UnusableError(Exception):
    """The record has something for a feature, but no value can be taken from it."""

    day: date | None = None
    """When the result was measured, if it is a dated one."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    """What a result such as "> 60" does say of the value."""

    def __init__(self, *, code: str, detail: str, values: tuple[Value, ...] = ()) -> None:
        """`values` are those that the record suggests, such as two results that conflict."""
        self.notice, self.values = Notice(code=code, message=detail), values
