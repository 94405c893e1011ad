"""The POST routes. Each finds the request's model and calls the `Model` method of its own name."""

from collections.abc import Callable, Collection
from typing import Annotated, get_args

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from nextbest import (
    Batch,
    BatchRequest,
    DiagnoseRequest,
    Frontier,
    FrontierRequest,
    Model,
    Plan,
    Prediction,
    PredictRequest,
    RecommendRequest,
    Step,
)
from nextbest.diagnose.messages import PolicyName
from nextbest.model.description import Route
from nextbest.recommend.solvers import SOLVERS
from nextbest.service import problems
from nextbest.service.middleware import labels_of
from nextbest.service.pools import pools_of
from nextbest.service.routes.json_body import Fields, JsonRoute, documented_as

router = APIRouter(
    route_class=JsonRoute,
    responses={200: {"description": "The answer."}} | problems.responses(*problems.MEANINGS),
    generate_unique_id_function=lambda route: route.name,
)


@router.post(
    "/recommend",
    response_model=Plan,
    tags=["Recommend"],
    summary="The changes that lower a person's predicted risk most within a budget of effort.",
)
async def recommend(
    request: Request, fields: Annotated[Fields, documented_as(RecommendRequest)]
) -> Response:
    model = _find_model(request, "recommend", fields)
    return await _answer(request, model.recommend, fields)


@router.post(
    "/recommend/frontier",
    response_model=Frontier,
    tags=["Recommend"],
    summary="Risk against budget: a plan for each budget, never worse for a larger one.",
)
async def frontier(
    request: Request, fields: Annotated[Fields, documented_as(FrontierRequest)]
) -> Response:
    model = _find_model(request, "recommend", fields)
    return await _answer(request, model.frontier, fields)


@router.post(
    "/recommend/batch",
    response_model=Batch,
    tags=["Recommend"],
    summary=(
        "A plan for each of up to 1,000 people, in order. A bad instance gets its own `errors`."
    ),
)
async def recommend_batch(
    request: Request, fields: Annotated[Fields, documented_as(BatchRequest)]
) -> Response:
    model = _find_model(request, "recommend", fields)
    return await _answer(request, model.recommend_batch, fields)


@router.post(
    "/predict",
    response_model=Prediction,
    tags=["Recommend"],
    summary="A person's predicted risk, and the probability of each class.",
)
async def predict(
    request: Request, fields: Annotated[Fields, documented_as(PredictRequest)]
) -> Response:
    model = _find_model(request, "predict", fields)
    return await _answer(request, model.predict, fields)


@router.post(
    "/diagnose",
    response_model=Step,
    tags=["Diagnose"],
    summary="The next test that is worth its price, or a final class. Send all findings each time.",
)
async def diagnose(
    request: Request, fields: Annotated[Fields, documented_as(DiagnoseRequest)]
) -> Response:
    model = _find_model(request, "diagnose", fields)
    return await _answer(request, model.diagnose, fields)


def _find_model(request: Request, route: Route, fields: Fields) -> Model:
    """Find the model that the request is for, and note it and the solver for logs and metrics."""
    model: Model = request.app.state.registry.current.for_request(route, fields.get("model"))
    labels = labels_of(request)
    labels.model, labels.model_version = model.name, model.version
    if route == "recommend":
        labels.solver = _known_name(fields.get("solver", "auto"), SOLVERS)
    elif route == "diagnose":
        labels.solver = _known_name(fields.get("policy", "auto"), get_args(PolicyName))
    return model


def _known_name(sent: object, names: Collection[str]) -> str:
    return sent if isinstance(sent, str) and sent in names else "unknown"


async def _answer(request: Request, method: Callable[..., BaseModel], fields: Fields) -> Response:
    """Call the method, and serialise its reply, on a worker thread.

    Given the reply object, FastAPI would validate it again and serialise it on the event loop.
    """
    pool = pools_of(request).choose(fields, len(await request.body()))
    reply = await pool.run(lambda: method(**fields).model_dump_json(), request)
    return Response(reply, media_type="application/json")
