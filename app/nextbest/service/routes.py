"""The API's routes, except those for health records. A route's docstring is its description."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from nextbest.description import ModelInfo, ModelSummary, Route
from nextbest.diagnose.messages import DiagnoseRequest, PolicyName, Step
from nextbest.errors import Fault, RequestError
from nextbest.model import Model
from nextbest.plan.replies import Batch, Frontier, Plan, Prediction, TableRows, Worklist
from nextbest.plan.request import (
    MOST_PEOPLE,
    BatchRequest,
    FrontierRequest,
    PredictRequest,
    RecommendRequest,
    TableRequest,
    WorklistRequest,
)
from nextbest.plan.solvers import SOLVERS
from nextbest.service import audit, problems
from nextbest.service.json_body import Fields, documented_as, json_router, parse_fields
from nextbest.service.registry import ServedModels
from nextbest.spec.model_toml import TableSpec

# A larger body is parsed only once it has a thread, since parsing multiplies its size.
_LARGE_BODY_BYTES = 256 * 1024
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"

status, posts = APIRouter(), json_router()


def served(request: Request) -> ServedModels:
    models: ServedModels = request.app.state.registry.current
    return models


@posts.post("/recommend", response_model=Plan, tags=["Recommend"])
async def recommend(
    request: Request, body: Annotated[bytes, Body(), documented_as(RecommendRequest)]
) -> Response:
    """The changes that lower a person's predicted risk most within a budget of effort."""
    return await _answer(request, body, "recommend", Model.recommend)


@posts.post("/recommend/frontier", response_model=Frontier, tags=["Recommend"])
async def frontier(
    request: Request, body: Annotated[bytes, Body(), documented_as(FrontierRequest)]
) -> Response:
    """Risk against budget: a plan for each budget, never worse for a larger one."""
    return await _answer(request, body, "recommend", Model.frontier)


@posts.post("/recommend/batch", response_model=Batch, tags=["Recommend"])
async def recommend_batch(
    request: Request, body: Annotated[bytes, Body(), documented_as(BatchRequest)]
) -> Response:
    """A plan for each of up to 1,000 people, in order. A bad instance gets its own `errors`."""
    return await _answer(request, body, "recommend", Model.recommend_batch)


@posts.post("/recommend/worklist", response_model=Worklist, tags=["Recommend"])
async def worklist(
    request: Request, body: Annotated[bytes, Body(), documented_as(WorklistRequest)]
) -> Response:
    """Whom of up to 1,000 people to see first, and for what, for the most events prevented."""

    def answer(model: Model, /, **fields: Any) -> Worklist:
        if isinstance(people := fields.get("instances"), list) and len(people) > MOST_PEOPLE:
            detail = f"has more than {MOST_PEOPLE:,} people; `nextbest worklist` takes any number"
            raise RequestError([Fault("/instances", detail)])
        return model.worklist(**fields)

    return await _answer(request, body, "recommend", answer)


@posts.post("/recommend/table", response_model=TableRows, tags=["Recommend"])
async def read_table(
    request: Request, body: Annotated[bytes, Body(), documented_as(TableRequest)]
) -> Response:
    """The instances in a table of up to 1,000 people, for a worklist or a batch."""

    def answer(model: Model, /, **fields: Any) -> TableRows:
        from nextbest.tables.upload import people_in  # Serving starts sooner without pandas.

        asked, faults = model.parse(TableRequest, fields)
        faults.raise_any()
        settings = TableSpec(encoding=asked.encoding, decimal=asked.decimal)
        people = people_in(asked.content, settings, model.schema, MOST_PEOPLE)
        return TableRows(model=model.name, model_version=model.version, people=people)

    return await _answer(request, body, "recommend", answer)


@posts.post("/predict", response_model=Prediction, tags=["Recommend"])
async def predict(
    request: Request, body: Annotated[bytes, Body(), documented_as(PredictRequest)]
) -> Response:
    """A person's predicted risk, and the probability of each class."""
    return await _answer(request, body, "predict", Model.predict)


@posts.post("/diagnose", response_model=Step, tags=["Diagnose"])
async def diagnose(
    request: Request, body: Annotated[bytes, Body(), documented_as(DiagnoseRequest)]
) -> Response:
    """The next test that is worth its price, or a final class. Send all findings each time."""
    return await _answer(request, body, "diagnose", Model.diagnose)


async def _answer(
    request: Request, body: bytes, route: Route, method: Callable[..., BaseModel]
) -> Response:
    """Call the method, and serialise its reply, on a worker thread.

    Given the reply object, FastAPI would validate it again and serialise it on the event loop.
    """
    pools, info = request.app.state.pools, request.scope["info"]

    def read() -> tuple[Model, Fields]:
        fields = parse_fields(body)
        model = served(request).for_request(route, fields.get("model"))
        info.note_model(model)
        if route == "recommend":
            info.solver = _known_name(fields.get("solver", "auto"), SOLVERS)
        elif route == "diagnose":
            info.solver = _known_name(fields.get("policy", "auto"), get_args(PolicyName))
        return model, fields

    def answer(model: Model, fields: Fields) -> str:
        started = time.thread_time()
        try:
            reply = method(model, **fields).model_dump_json()
        except RequestError as error:
            # A slip in one field must not hide an emergency in another.
            if isinstance(person := fields.get("instance") or fields.get("observed"), dict):
                with suppress(RequestError):
                    error.warnings = model.rules.red_flags(person)
            raise
        if route == "recommend":
            pools.record(model.name, fields, time.thread_time() - started)
        audit.record(request, fields | {"model": model.name}, reply)
        return reply

    if len(body) > _LARGE_BODY_BYTES:
        reply = await pools.slow.run(lambda: answer(*read()), request, len(body))
    else:
        model, fields = read()
        pool = pools.choose(model.name, fields) if route == "recommend" else pools.quick
        reply = await pool.run(lambda: answer(model, fields), request)
    return Response(reply, media_type="application/json")


def _known_name(sent: object, names: Collection[str]) -> str:
    return sent if isinstance(sent, str) and sent in names else "unknown"


class ModelList(BaseModel):
    models: list[ModelSummary]


class Health(BaseModel):
    status: Literal["live", "ready"]


@status.get("/models", tags=["Models"])
async def list_models(request: Request) -> ModelList:
    """The models being served, and the routes that each answers."""
    return ModelList(models=list(served(request).descriptions.values()))


@status.get("/models/{name}", tags=["Models"], responses=problems.responses(404))
def describe_model(request: Request, name: str) -> ModelInfo:
    """A model's features with every default filled in, its settings and its measured quality."""
    models = served(request)
    request.scope["info"].note_model(models.named(name))
    return models.descriptions[name]


@status.get("/health/live", tags=["Health"])
async def live() -> Health:
    """The process is running."""
    return Health(status="live")


@status.get("/health/ready", tags=["Health"], responses=problems.responses(503))
async def ready(request: Request) -> Health:
    """The service can answer. It listens only once its models are loaded, checked and compiled."""
    if not served(request).descriptions:
        raise HTTPException(503, "every model has been withdrawn", {"Retry-After": "10"})
    return Health(status="ready")


@status.get("/metrics", tags=["Health"], response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """The metrics in Prometheus's format, added up over all worker processes."""
    return Response(request.app.state.metrics.report(), media_type=_METRICS_TYPE)
