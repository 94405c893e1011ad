"""The routes for health records: /fhir, and the services of CDS Hooks."""

import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Body, Request, Response
from pydantic import BaseModel

from nextbest.api import Faults
from nextbest.errors import Fault, RequestError, UnknownModelError, listed, quoted
from nextbest.fhir import hooks
from nextbest.fhir.cards import cards
from nextbest.fhir.elements import Json
from nextbest.fhir.estimate import Review
from nextbest.fhir.extract import Extractor
from nextbest.fhir.messages import AssessmentRequest, Extraction, RecordRequest, today
from nextbest.fhir.record import Record
from nextbest.fhir.risk_assessment import risk_assessment
from nextbest.model import Model, check_version
from nextbest.service import audit, problems
from nextbest.service.fhir_client import Fetcher
from nextbest.service.json_body import RECORD_DEPTH, documented_as, json_router, parse_fields
from nextbest.service.pools import Pools
from nextbest.service.routes import served
from nextbest.service.smart import own_address

_Result = TypeVar("_Result")
_Message = TypeVar("_Message", bound=BaseModel)
_Asked = TypeVar("_Asked", bound=RecordRequest)
_LARGE_RECORD_BYTES = 3 * 2**19

discovery, posts = APIRouter(tags=["Health records"]), json_router("Health records")


@posts.post("/fhir/extract", response_model=Extraction)
async def fhir_extract(
    request: Request, body: Annotated[bytes, Body(), documented_as(RecordRequest)]
) -> Response:
    """A model's values from a FHIR R4 bundle, each with its source, and what is missing."""

    def answer(_: RecordRequest, review: Review) -> tuple[str, Json | None]:
        return review.found.model_dump_json(), None

    return await _from_bundle(request, body, RecordRequest, answer, "application/json")


@posts.post(
    "/fhir/risk-assessment",
    response_model=dict[str, Any],
    responses={200: {"content": {"application/fhir+json": {}}}},
)
async def fhir_risk_assessment(
    request: Request, body: Annotated[bytes, Body(), documented_as(AssessmentRequest)]
) -> Response:
    """The risk and the plan for a FHIR R4 bundle, as a RiskAssessment."""

    def answer(asked: AssessmentRequest, review: Review) -> tuple[str, Json | None]:
        return json.dumps(risk_assessment(review, asked.impute)), review.basis()

    return await _from_bundle(request, body, AssessmentRequest, answer, "application/fhir+json")


@discovery.get("/cds-services")
async def cds_services(request: Request) -> hooks.Discovery:
    """A `patient-view` service for each model whose spec maps its features to FHIR."""
    return hooks.Discovery(services=list(map(hooks.service, served(request).extractors.values())))


@posts.post("/cds-services/{id}", response_model=hooks.Cards, responses=problems.responses(412))
async def cds_service(
    request: Request, body: Annotated[bytes, Body(), documented_as(hooks.HookCall)], id: str
) -> Response:
    """The card for the patient whose chart has been opened."""
    (model, extractor), settings = _mapped(request, id), request.app.state.settings
    fields = await _on_a_thread(request, body, lambda: parse_fields(body, RECORD_DEPTH))
    call = _parsed(hooks.HookCall, fields)
    extension, patient = call.extension or hooks.HookExtension(), call.context.patient_id
    as_of, server = extension.as_of or today(), call.fhir_server or extension.server
    home = settings.public_url or extension.service or own_address(request)
    token = call.fhir_authorization.access_token if call.fhir_authorization else None
    fetcher = Fetcher(call.fhir_server, token, settings.fhir_servers, settings.fhir_seconds)
    templates = hooks.prefetch_templates(extractor.mappings, as_of)
    fetched = await fetcher.completed(patient, call.prefetch or {}, templates, as_of)

    def answer() -> str:
        bundle = fetched.bundle
        if "patient" not in fetched.data:
            bundle["entry"].append({"resource": {"resourceType": "Patient", "id": patient}})
        review = Review(model, extractor, Record(bundle, as_of, patient, fetched.kinds, server))
        found = hooks.Cards(cards=cards(review, call.hook_instance, home))
        if all(card.indicator != "critical" for card in found.cards):
            fetched.raise_any()  # A red flag gets through, however little else could be read.
        # The trail keeps the fetched data and the date, so a replay needs no server and no token.
        asked = {key: fields[key] for key in ("hook", "hookInstance", "context")}
        kept = {hooks.AS_OF: str(as_of), hooks.SERVER: server, hooks.SERVICE: home}
        asked |= {"prefetch": fetched.data, "extension": kept}
        # A record system cannot add a key of its own, so its id for the patient stands in.
        asked["subject"] = patient if call.subject is None else call.subject
        reply = found.model_dump_json(by_alias=True)
        audit.record(request, asked, reply, review.basis())
        return reply

    return Response(await _on_a_thread(request, body, answer), media_type="application/json")


@posts.post("/cds-services/{id}/feedback", response_model=dict[str, Any])
async def cds_feedback(
    request: Request, body: Annotated[bytes, Body(), documented_as(hooks.Feedback)], id: str
) -> Response:
    """What became of a card. It is kept in the audit trail, if there is one."""
    _mapped(request, id)

    def keep() -> None:
        fields = parse_fields(body)
        _parsed(hooks.Feedback, fields)
        audit.record(request, fields, "{}")

    await _on_a_thread(request, body, keep)
    return Response("{}", media_type="application/json")


async def _from_bundle(
    request: Request,
    body: bytes,
    kind: type[_Asked],
    answer: Callable[[_Asked, Review], tuple[str, Json | None]],
    media_type: str,
) -> Response:
    def work() -> str:
        fields = parse_fields(body, RECORD_DEPTH)
        if "resourceType" in fields:
            raise RequestError([Fault("/bundle", 'is required; send {"bundle": ...}')])
        asked = _parsed(kind, fields)
        model, extractor = _mapped(request, asked.model)
        check_version(model.name, model.version, asked.model_version)
        as_of = asked.as_of or today()
        record = Record(asked.bundle, as_of, asked.patient, asked.fetched, asked.server)
        reply, basis = answer(asked, Review(model, extractor, record))
        audit.record(request, fields | {"model": model.name, "as_of": str(as_of)}, reply, basis)
        return reply

    return Response(await _on_a_thread(request, body, work), media_type=media_type)


async def _on_a_thread(request: Request, body: bytes, work: Callable[[], _Result]) -> _Result:
    pools: Pools = request.app.state.pools
    pool = pools.slow if len(body) > _LARGE_RECORD_BYTES else pools.quick
    return await pool.run(work, request, len(body))


def _parsed(kind: type[_Message], fields: dict[str, Any]) -> _Message:
    faults = Faults()
    message = faults.parse(kind, fields)
    faults.raise_any()
    return message


def _mapped(request: Request, name: str | None) -> tuple[Model, Extractor]:
    """The model that is named, or else the only one that maps its features to FHIR."""
    models = served(request)
    if name is None and len(models.extractors) > 1:
        raise RequestError([Fault("/model", f"is needed; use one of {listed(models.extractors)}")])
    if (name := name or next(iter(models.extractors), None)) is None:
        raise UnknownModelError("no model here maps its features to FHIR")
    model = models.named(name)
    if name not in models.extractors:
        raise UnknownModelError(f"the spec of {quoted(name)} does not map its features to FHIR")
    request.scope["info"].note_model(model)
    return model, models.extractors[name]
