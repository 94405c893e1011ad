"""API keys. Everything needs one, unless it is listed here."""

import hmac
from collections.abc import Sequence

from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from nextbest.service.problems import problem

_OPEN = {"/", "/health/live", "/health/ready", "/docs", "/openapi.json"}
_OPEN_FOLDERS = ("/static-offline-docs/", "/dashboard/")


def is_open(path: str) -> bool:
    return path in _OPEN or path.startswith(_OPEN_FOLDERS)


class Guard:
    def __init__(self, app: ASGIApp, keys: Sequence[SecretStr]) -> None:
        self._app, self._keys = app, [key.get_secret_value().encode() for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and not (is_open(scope["path"]) or self._has_key(scope)):
            detail = "this needs a valid API key, in the header `Authorization: Bearer KEY`"
            app = problem(401, detail, headers={"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)

    def _has_key(self, scope: Scope) -> bool:
        scheme, _, sent = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        matches = [hmac.compare_digest(sent.strip(), key) for key in self._keys]
        return scheme.lower() == b"bearer" and any(matches)
