"""The routes. Each finds the model, hands it the request, and returns what it says."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from nextbest.diagnose.request import DiagnoseRequest
from nextbest.diagnose.step import Step
from nextbest.models.catalogue import Catalogue
from nextbest.models.description import ModelInfo, ModelSummary, Route
from nextbest.predict.predictor import Prediction, PredictRequest
from nextbest.recommend.batch import Batch, BatchRequest
from nextbest.recommend.plan import Frontier, Plan
from nextbest.recommend.request import FrontierRequest, RecommendRequest
from nextbest.service.body import read_fields

BODIES: dict[str, type[BaseModel]] = {
    "/recommend": RecommendRequest,
    "/recommend/frontier": FrontierRequest,
    "/recommend/batch": BatchRequest,
    "/predict": PredictRequest,
    "/diagnose": DiagnoseRequest,
}
router = APIRouter()


class ModelList(BaseModel):
    models: list[ModelSummary]


class Health(BaseModel):
    status: Literal["live", "ready"]


def _catalogue(request: Request) -> Catalogue:
    catalogue: Catalogue = request.app.state.catalogue
    return catalogue


async def _ask(request: Request, route: Route, method: str | None = None) -> Response:
    fields = await read_fields(request)
    model = _catalogue(request).for_request(route, fields.get("model"))
    reply = await run_in_threadpool(lambda: getattr(model, method or route)(**fields))
    return Response(reply.model_dump_json(), media_type="application/json")


@router.post("/recommend", response_model=Plan, tags=["Recommend"])
async def recommend(request: Request) -> Response:
    """The changes that lower a person's predicted risk most within a budget of effort."""
    return await _ask(request, "recommend")


@router.post("/recommend/frontier", response_model=Frontier, tags=["Recommend"])
async def frontier(request: Request) -> Response:
    """Risk against budget: a plan for each budget, never worse for a larger one."""
    return await _ask(request, "recommend", "frontier")


@router.post("/recommend/batch", response_model=Batch, tags=["Recommend"])
async def batch(request: Request) -> Response:
    """A plan for each of up to 1,000 people, in order. A bad instance gets its own `errors`."""
    return await _ask(request, "recommend", "recommend_batch")


@router.post("/predict", response_model=Prediction, tags=["Recommend"])
async def predict(request: Request) -> Response:
    """A person's predicted risk, and the probability of each class."""
    return await _ask(request, "predict")


@router.post("/diagnose", response_model=Step, tags=["Diagnose"])
async def diagnose(request: Request) -> Response:
    """The next test that is worth its price, or a final class. Send all findings each time."""
    return await _ask(request, "diagnose")


@router.get("/models", tags=["Models"])
async def list_models(request: Request) -> ModelList:
    """The models being served, and the routes that each answers."""
    return ModelList(models=list(_catalogue(request).descriptions.values()))


@router.get("/models/{name}", tags=["Models"])
async def describe_model(request: Request, name: str) -> ModelInfo:
    """A model's features with every default filled in, its settings and its measured quality."""
    catalogue = _catalogue(request)
    return catalogue.descriptions[catalogue.named(name).name]


@router.get("/health/live", tags=["Health"])
async def live() -> Health:
    """The process is running."""
    return Health(status="live")


@router.get("/health/ready", tags=["Health"])
async def ready() -> Health:
    """It can answer: a worker listens only once its models are loaded, checked and compiled."""
    return Health(status="ready")
