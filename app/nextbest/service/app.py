"""Assembles the application from its routes, error handlers and middleware."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from nextbest.service import audit, problems, records, routes, smart
from nextbest.service.callers import CallerMiddleware, HostMiddleware
from nextbest.service.dashboard import add_dashboard
from nextbest.service.monitoring import Metrics, MonitoringMiddleware
from nextbest.service.openapi import extend_openapi
from nextbest.service.pools import Pools
from nextbest.service.registry import ModelRegistry
from nextbest.service.settings import Settings

_DESCRIPTION = """
What should this person change, and what should we ask next?

The figures are a model's predictions. They are associations, not proven effects, and nextbest is
not a medical device.
"""


async def _refused(request: Request, error: Exception) -> Response:
    reply = problems.expected_error(request, error)
    await audit.record_failure(request, reply.status_code, error)
    return reply


async def _crashed(request: Request, error: Exception) -> Response:
    await audit.record_failure(request, 500, error)
    return problems.internal_error()


def create_app(
    settings: Settings, registry: ModelRegistry, metrics: Metrics, private_folder: Path
) -> ASGIApp:
    api: FastAPI = FastAPIOffline(
        title="nextbest",
        version=version("nextbest"),
        description=_DESCRIPTION,
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI's own traces would record paths, queries and the messages of exceptions.
        telemetry=dict.fromkeys(["tracing", "metrics", "logs", "auto_configure"], False),
        exception_handlers=dict.fromkeys([*problems.EXPECTED_ERRORS], _refused)
        | {Exception: _crashed},
    )
    api.state.settings = settings
    api.state.registry = registry
    api.state.metrics = metrics
    api.state.pools = Pools(settings, metrics)
    # `include_router` would add a layer that every request passes through twice.
    for router in (routes.posts, records.posts, records.discovery, smart.router, routes.status):
        api.router.routes.extend(router.routes)
    add_dashboard(api)
    extend_openapi(api, registry, has_api_keys=settings.is_guarded)

    # The layers are added from the inside out. `add_middleware` would put them inside FastAPI's
    # handler of crashes, and a 500 would then lack its request id and its CORS headers.
    app: ASGIApp
    if settings.is_guarded:
        app = CallerMiddleware(api, settings, private_folder)
    else:
        app = HostMiddleware(api, settings)
    if settings.cors_origins:
        app = CORSMiddleware(
            app,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "X-Request-ID"],
            expose_headers=["Retry-After", "X-Request-ID"],
        )
    return MonitoringMiddleware(app, metrics)
