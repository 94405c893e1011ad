"""Who may call: an API key, or the signed JWT of a record system, as CDS Hooks describes it.

A service that has neither checks only the name by which it is called.
"""

import asyncio
import hashlib
import hmac
import json
import re
import sqlite3
import time
from contextlib import closing
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import jwt
from starlette.types import ASGIApp, Receive, Scope, Send

from nextbest.service.fhir_client import Download, FetchError
from nextbest.service.monitoring import log
from nextbest.service.problems import problem
from nextbest.service.settings import Settings

_PUBLIC_PATHS = {"/", "/health/live", "/health/ready", "/docs", "/openapi.json"}
_PUBLIC_PREFIXES = ("/static-offline-docs/", "/dashboard/", "/smart/")
"""A browser that starts a SMART launch has no key. The record system decides what it may read."""
_ALGORITHMS = [f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)]
_SET_BY_PROXIES = (b"forwarded", b"x-forwarded-for", b"x-real-ip", b"via")
_CLOCK_SKEW_SECONDS = 30
_KEYS_LAST_SECONDS, _REFETCH_SECONDS = 300, 10
# No public DNS answers for these, so a page on the internet cannot have one as its origin.
_PRIVATE_HOST = re.compile(
    r"""
    [0-9.]+ | \[[0-9a-f:.]+\]                      # An address.
    | [^.]*                                        # A name of one label, such as localhost.
    | .+ \. (localhost | internal | cluster\.local)
    """,
    re.VERBOSE,
)


def is_public(path: str) -> bool:
    """Whether the path needs no API key. A new route needs one unless it is listed here."""
    return path in _PUBLIC_PATHS or path.startswith(_PUBLIC_PREFIXES)


def _host_name(scope: Scope) -> str:
    host = dict(scope["headers"]).get(b"host", b"").decode("latin-1").lower()
    return re.sub(r"\.?(:\d*)?$", "", host)


def _is_from_nearby(scope: Scope) -> bool:
    """Whether the call comes straight from a private network, and not through a proxy."""
    is_relayed = any(name in _SET_BY_PROXIES for name, _ in scope["headers"])
    is_private = scope["client"] and not ip_address(scope["client"][0]).is_global
    return bool(is_private and not is_relayed and _PRIVATE_HOST.fullmatch(_host_name(scope)))


class HostMiddleware:
    """Keeps web pages away from a service that has no keys.

    A page can point its own name at this machine (DNS rebinding), and the browser then lets it read
    the replies. Its requests still carry that name in their Host header.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._own_names = {settings.host.lower(), urlsplit(settings.public_url or "").hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        # Health checks reveal nothing, and a load balancer may send them under any name.
        if not scope["path"].startswith("/health/"):
            name = _host_name(scope)
            if name not in self._own_names and not _PRIVATE_HOST.fullmatch(name):
                app = problem(
                    400,
                    "the Host header names another site; set NEXTBEST_PUBLIC_URL to the address "
                    "by which this service is called, or set NEXTBEST_API_KEYS",
                )
        await app(scope, receive, send)


class CallerMiddleware:
    """Answers 401 unless the path is public or the caller is known. It notes the caller's name."""

    def __init__(self, app: ASGIApp, settings: Settings, private_folder: Path) -> None:
        self._app, self._keys = app, settings.named_keys
        self._tokens = TokenChecker(settings, private_folder) if settings.jwt_issuers else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        # Prometheus cannot sign its calls, so with no key to give it, it needs another way in.
        is_scrape = scope["path"] == "/metrics" and not self._keys and _is_from_nearby(scope)
        if not (is_scrape or is_public(scope["path"])):
            try:
                scope["info"].caller = await self._caller(scope)
            except jwt.PyJWTError as error:
                app = problem(401, str(error), headers={"WWW-Authenticate": "Bearer"})
            except _KeysUnreadableError:
                detail = "the issuer's keys cannot be read just now, so the token cannot be checked"
                app = problem(503, detail, headers={"Retry-After": str(_REFETCH_SECONDS)})
        await app(scope, receive, send)

    async def _caller(self, scope: Scope) -> str:
        scheme, _, sent = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        # Every key is compared, in constant time, so that timing reveals nothing about them.
        names = [name for name, key in self._keys if hmac.compare_digest(sent.strip(), key)]
        if scheme.lower() == b"bearer":
            if names:
                return names[0]
            is_for_hooks = f"{scope['path']}/".startswith("/cds-services/")
            if self._tokens and is_for_hooks and sent.count(b".") == 2:
                return await self._tokens.issuer_of(sent.strip(), scope["path"])
        raise jwt.PyJWTError(
            "this needs a valid API key, in the header `Authorization: Bearer KEY`"
        )


class TokenChecker:
    def __init__(self, settings: Settings, private_folder: Path) -> None:
        self._settings, self._used = settings, private_folder / "used-tokens.sqlite"
        self._key_sets = {name: _KeySet(place) for name, place in settings.jwt_issuers.items()}

    async def issuer_of(self, token: bytes, path: str) -> str:
        """Raises PyJWTError, with the reason, unless the token is good for this call."""
        header = jwt.get_unverified_header(token)
        unchecked = jwt.decode(token, options={"verify_signature": False})
        if not isinstance(issuer := unchecked.get("iss"), str) or issuer not in self._key_sets:
            raise jwt.InvalidIssuerError("the token's issuer is not in NEXTBEST_JWT_ISSUERS")
        keys = self._key_sets[issuer]
        # Keys come only from where the operator says, and never from where the token does.
        names_other_keys = keys.is_remote and header.get("jku", keys.place) != keys.place
        if header.get("typ") != "JWT" or names_other_keys:
            raise jwt.InvalidTokenError("the token's typ must be JWT, and its jku the issuer's own")
        key = await keys.find(header.get("kid"))
        try:
            claims = jwt.decode(
                token,
                key.key,
                _ALGORITHMS,
                options={"require": ["iss", "aud", "exp", "iat", "jti"]},
                audience=f"{self._settings.public_url}{path}",
                leeway=_CLOCK_SKEW_SECONDS,
            )
        except (TypeError, ValueError, OverflowError):
            raise jwt.InvalidTokenError("the token does not suit its key") from None
        await asyncio.to_thread(self._use_once, claims)
        return issuer

    def _use_once(self, claims: dict[str, Any]) -> None:
        """The workers of one replica share this database, so none takes a token twice."""
        name = hashlib.sha256(ascii((claims["iss"], claims["jti"])).encode()).hexdigest()
        with closing(sqlite3.connect(self._used)) as database, database:
            database.execute("pragma synchronous = off")
            database.execute("create table if not exists used (name primary key, expires)")
            database.execute("create index if not exists by_end on used (expires)")
            database.execute(
                "delete from used where expires < ?", [time.time() - _CLOCK_SKEW_SECONDS]
            )
            values = name, float(min(int(claims["exp"]), 2**53)) + 1
            if not database.execute("insert or ignore into used values (?, ?)", values).rowcount:
                raise jwt.InvalidTokenError("the token has been used before")


class _KeysUnreadableError(Exception):
    """The token may be good, so the client should try again."""


class _KeySet:
    """An issuer's public keys. They are read again now and then, so that they can be replaced."""

    def __init__(self, place: str) -> None:
        self.place, self.is_remote = place, place.startswith(("http://", "https://"))
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._read_at, self._lock = -float("inf"), asyncio.Lock()
        self._is_current = False

    async def find(self, name: object) -> jwt.PyJWK:
        async with self._lock:
            lasts = _KEYS_LAST_SECONDS if name in list(self._keys) else _REFETCH_SECONDS
            if time.monotonic() - self._read_at > lasts:
                await self._read()
        if not isinstance(name, str) or name not in self._keys:
            if isinstance(name, str) and not self._is_current:
                raise _KeysUnreadableError
            raise jwt.InvalidKeyError("the token's kid is not among its issuer's keys")
        return self._keys[name]

    async def _read(self) -> None:
        """If the keys cannot be read, the earlier ones stay in use."""
        try:
            if self.is_remote:
                download = Download({})
                async with download.client, asyncio.timeout(5):
                    document = await download.get(self.place)
            else:
                document = json.loads(Path(self.place).read_bytes())
            # An issuer withdraws its last key by publishing an empty set, which PyJWT refuses.
            keys = [] if document.get("keys") == [] else jwt.PyJWKSet.from_dict(document).keys
            self._keys, self._is_current = {key.key_id: key for key in keys}, True
        except (FetchError, OSError, ValueError, AttributeError, jwt.PyJWTError) as error:
            kind, self._is_current = type(error).__name__, False
            log("error", "an issuer's keys cannot be read", place=self.place, error=kind)
        self._read_at = time.monotonic()
