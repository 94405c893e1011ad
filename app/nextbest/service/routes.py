"""The GET routes: what is served, and how the service is doing."""

from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from nextbest.model.description import ModelInfo, ModelSummary
from nextbest.service.metrics import MEDIA_TYPE
from nextbest.service.registry import Catalogue

router = APIRouter()


class ModelList(BaseModel):
    models: list[ModelSummary]


class Health(BaseModel):
    status: Literal["live", "ready"]


def _catalogue(request: Request) -> Catalogue:
    catalogue: Catalogue = request.app.state.models.catalogue
    return catalogue


@router.get("/models", tags=["Models"])
async def list_models(request: Request) -> ModelList:
    """The models being served, and the routes that each answers."""
    return ModelList(models=list(_catalogue(request).descriptions.values()))


@router.get("/models/{name}", tags=["Models"], response_model=ModelInfo)
def describe_model(request: Request, name: str) -> ModelInfo:
    """A model's features with every default filled in, its settings and its measured quality."""
    catalogue = _catalogue(request)
    model, facts = catalogue.named(name), request.scope["facts"]
    facts.model, facts.model_version = model.name, model.version
    return catalogue.descriptions[name]


@router.get("/health/live", tags=["Health"])
async def live() -> Health:
    """The process is running."""
    return Health(status="live")


@router.get("/health/ready", tags=["Health"])
async def ready(request: Request) -> Health:
    """It can answer: a worker listens only once its models are loaded, checked and compiled."""
    if not _catalogue(request).descriptions:
        raise HTTPException(503, "every model has been withdrawn", {"Retry-After": "10"})
    return Health(status="ready")


@router.get("/metrics", tags=["Health"], response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """For Prometheus, added up over all workers."""
    return Response(request.app.state.metrics.report(), media_type=MEDIA_TYPE)
