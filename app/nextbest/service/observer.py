"""What every request gets: an id, safe headers, a line in the log, and a count."""

import re
import secrets
import time
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nextbest.service import problems
from nextbest.service.logs import log, trace_of
from nextbest.service.metrics import Metrics

# Any other id might be a name or a record number.
_OPAQUE_ID = re.compile(rb"[0-9a-fA-F]{8}-?([0-9a-fA-F]{4}-?){3}[0-9a-fA-F]{12}")
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


@dataclass(slots=True)
class Facts:
    """What a route finds out, for the log and the metrics. It is at `scope["facts"]`."""

    route: str = ""
    model: str = ""
    model_version: str = ""
    solver: str = ""


@dataclass(frozen=True)
class Observer:
    app: ASGIApp
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, request_id, status = time.perf_counter(), _request_id(scope), 0
        facts = scope["facts"] = Facts()
        failure: dict[str, object] = {}

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id), *_HEADERS]
            await send(message)

        try:
            await self.app(scope, receive, send_marked)
        except Exception as error:
            failure = trace_of(error)
            if not status:
                await (await problems.failure())(scope, receive, send_marked)
        seconds = time.perf_counter() - started
        route = facts.route or getattr(scope.get("route"), "path", "other")
        self.metrics.count(route, facts.model, facts.solver, status, seconds)
        return log(
            "error" if failure else "info",
            "request",
            request_id=request_id.decode(),
            route=route,
            status=status,
            model=facts.model or None,
            model_version=facts.model_version or None,
            solver=facts.solver or None,
            duration_ms=round(1000 * seconds, 2),
            **failure,
        )


def _request_id(scope: Scope) -> bytes:
    for name, value in scope["headers"]:
        if name == b"x-request-id" and _OPAQUE_ID.fullmatch(value):
            return bytes(value)
    return secrets.token_hex(16).encode()
