"""Putting the service together."""

from dataclasses import dataclass
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from nextbest.service import problems
from nextbest.service.dashboard import add_dashboard
from nextbest.service.guard import Guard
from nextbest.service.lanes import Lane
from nextbest.service.metrics import Metrics
from nextbest.service.observer import Observer
from nextbest.service.openapi import document_questions
from nextbest.service.questions import QUESTIONS, Desk
from nextbest.service.registry import LiveCatalogue
from nextbest.service.routes import router
from nextbest.service.settings import Settings

_DESCRIPTION = """
What should this person change, and what should we ask next?

The figures are a model's predictions. They are associations, not proven effects, and nextbest is
not a medical device.
"""
# Threads share one interpreter, so more of them add no speed; they let a short request overtake.
_QUICK_THREADS, _SLOW_THREADS = 3, 2


def create_app(settings: Settings, models: LiveCatalogue, metrics: Metrics) -> ASGIApp:
    quick = Lane("quick", _QUICK_THREADS, settings.queue_size, metrics)
    slow = Lane("slow", _SLOW_THREADS, settings.queue_size, metrics)
    app: ASGIApp = _QuestionsFirst(Desk(models, quick, slow), _pages(settings, models, metrics))
    if settings.api_keys:
        app = Guard(app, settings.api_keys)
    if settings.cors_origins:
        app = CORSMiddleware(
            app,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "X-Request-ID"],
            expose_headers=["Retry-After", "X-Request-ID"],
        )
    return Observer(app, metrics)


@dataclass(frozen=True)
class _QuestionsFirst:
    """The POST routes skip FastAPI, whose layers take longer than a remembered step does."""

    desk: Desk
    others: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removesuffix("/")
        if path not in QUESTIONS:
            return await self.others(scope, receive, send)
        scope["facts"].route, request = path, Request(scope, receive)
        try:
            if request.method != "POST":
                raise HTTPException(405, f"{path} takes POST", {"Allow": "POST"})
            response = await self.desk.answer(QUESTIONS[path], request)
        except problems.REFUSALS as error:
            response = await problems.refusal(request, error)
        return await response(scope, receive, send)


def _pages(settings: Settings, models: LiveCatalogue, metrics: Metrics) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="nextbest",
        version=version("nextbest"),
        description=_DESCRIPTION,
        redoc_url=None,
        # FastAPI's own traces would record paths, queries and the messages of exceptions.
        telemetry=dict.fromkeys(["tracing", "metrics", "logs", "auto_configure"], False),
        exception_handlers=dict.fromkeys([*problems.REFUSALS], problems.refusal)
        | {Exception: problems.failure},
    )
    app.state.models, app.state.metrics = models, metrics
    app.include_router(router)
    add_dashboard(app)
    document_questions(app, models, is_guarded=bool(settings.api_keys))
    return app
