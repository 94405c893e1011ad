"""The messages of CDS Hooks 2.0, and the queries by which a service asks for a patient's data."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from nextbest.api import Severity, Subject, only_if_set
from nextbest.fhir.elements import Json
from nextbest.fhir.extract import Extractor
from nextbest.fhir.messages import Day, today
from nextbest.spec.fhir import FhirMapping

PATIENT_TOKEN = "{{context.patientId}}"
AS_OF = "nextbest.as_of"
SERVER, SERVICE = "nextbest.server", "nextbest.service"
SEARCHES = {
    "conditions": ("condition", "Condition"),
    "medications": ("medication", "MedicationRequest"),
    "medicationStatements": ("medication", "MedicationStatement"),
    "allergies": ("allergy", "AllergyIntolerance"),
    "procedures": ("procedure", "Procedure"),
}
"""By prefetch key, the key of a mapping that calls for the search, and its kind of resource."""

_PAGE_SIZE = 200  # Oracle Health allows no more.
_INTENTS = "order,plan,original-order,instance-order,reflex-order,filler-order"
PatientId = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9_.-]*[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=200)
]
AccessToken = Annotated[str, Field(pattern=r"^[!-~]+$")]


class Service(BaseModel):
    hook: Literal["patient-view"]
    id: str
    title: str
    description: str
    prefetch: dict[str, str]


class Discovery(BaseModel):
    services: list[Service]


class HookContext(BaseModel):
    patient_id: PatientId = Field(alias="patientId")


class FhirAuthorization(BaseModel):
    access_token: AccessToken


class HookExtension(BaseModel):
    as_of: Day | None = Field(default=None, alias=AS_OF, description="Answer as on this day.")
    server: str | None = Field(
        default=None, alias=SERVER, description="For a replay: the fhirServer."
    )
    service: str | None = Field(
        default=None,
        alias=SERVICE,
        pattern=r"^https?://\S+$",
        description="For a replay: our own address.",
    )


class HookCall(BaseModel):
    """The fields that are read. The standard has more, and those are ignored."""

    hook: Literal["patient-view"]
    hook_instance: str = Field(alias="hookInstance", min_length=1, max_length=200)
    context: HookContext
    prefetch: dict[str, dict[str, Any] | None] | None = None
    fhir_server: str | None = Field(None, alias="fhirServer")
    fhir_authorization: FhirAuthorization | None = Field(None, alias="fhirAuthorization")
    extension: HookExtension | None = None
    subject: Subject = None


class SuggestedAction(BaseModel):
    type: Literal["create"]
    description: str
    resource: Json


class Suggestion(BaseModel):
    label: str
    uuid: str
    is_recommended: bool = Field(serialization_alias="isRecommended")
    actions: list[SuggestedAction]


class CardSource(BaseModel):
    label: str
    topic: dict[str, str] = Field(description="A Coding. Epic shows no card without its code.")


class Link(BaseModel):
    label: str
    url: str
    type: Literal["smart"] = "smart"
    app_context: str = Field(serialization_alias="appContext")
    auto_launchable: bool = Field(default=False, serialization_alias="autoLaunchable")


class Card(BaseModel):
    uuid: str
    summary: str
    detail: str
    indicator: Severity
    source: CardSource
    links: list[Link]
    suggestions: list[Suggestion] | None = only_if_set("Drafts, which a clinician must accept.")
    selection_behavior: Literal["any"] | None = Field(
        None, serialization_alias="selectionBehavior", exclude_if=lambda value: value is None
    )


class Cards(BaseModel):
    cards: list[Card]


class CardFeedback(BaseModel):
    card: str
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: datetime = Field(alias="outcomeTimestamp")
    accepted_suggestions: list[Json] | None = Field(None, alias="acceptedSuggestions")

    @model_validator(mode="after")
    def _says_what_was_accepted(self) -> Self:
        if self.outcome == "accepted" and not self.accepted_suggestions:
            raise ValueError("needs acceptedSuggestions, since its outcome is accepted")
        return self


class Feedback(BaseModel):
    feedback: list[CardFeedback] = Field(max_length=1000)
    subject: Subject = None


def service(extractor: Extractor) -> Service:
    info = extractor.info
    does = "the risk, and the changes that lower it most" if info.recommend else "the next test"
    return Service(
        hook="patient-view",
        id=info.name,
        title=info.title,
        description=f"{info.title}: {does}, from the values in the record.",
        prefetch=prefetch_templates(extractor.mappings, today()),
    )


def prefetch_templates(mappings: Sequence[FhirMapping], day: date) -> dict[str, str]:
    """Only what the mappings read on that day, or a later one. A component comes with its panel."""
    whose, templates = f"patient={PATIENT_TOKEN}", {"patient": f"Patient/{PATIENT_TOKEN}"}
    if codes := sorted({code for mapping in mappings for code in mapping.searched_codes}):
        templates["observations"] = f"Observation?{whose}&code={','.join(codes)}"
        oldest = max(m.max_age_days or day.toordinal() for m in mappings if m.observation)
        if oldest < day.toordinal():
            templates["observations"] += f"&date=ge{day - timedelta(oldest)}"
    for key, (needs, kind) in SEARCHES.items():
        if any(getattr(mapping, needs) for mapping in mappings):
            templates[key] = f"{kind}?{whose}"
            # An order of any status may be taken, and athenahealth refuses a search with no intent.
            templates[key] += f"&intent={_INTENTS}" if kind == "MedicationRequest" else ""
            templates[key] += f"&_include={kind}:medication" if needs == "medication" else ""
    # A server's usual page of about 20 would cost a long record many round trips.
    return {key: f"{t}&_count={_PAGE_SIZE}" if "?" in t else t for key, t in templates.items()}
