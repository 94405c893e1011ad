"""The SMART EHR launch of the dashboard, with PKCE.

The service keeps no state. A launch's secret waits in a cookie, and the access token lives only
while the record is fetched. The page gets the record, and never the token.
"""

import asyncio
import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from nextbest.fhir import hooks
from nextbest.fhir.elements import Json, objects, text
from nextbest.fhir.messages import today
from nextbest.service.fhir_client import Download, Fetcher, FetchError, trust
from nextbest.service.json_body import parse_fields, read_body
from nextbest.service.routes import served
from nextbest.service.settings import Settings, encrypted

_COOKIE, _COOKIE_SECONDS = "nextbest-launch-", 600
_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
_AGAIN = "open it again from the record system"

router = APIRouter(include_in_schema=False)  # These are for browsers, and not for programs.


class _Grant(BaseModel):
    access_token: hooks.AccessToken
    patient: hooks.PatientId
    model: Any = Field(None, alias="appContext")


@dataclass
class _Server:
    """What fhirclient asks of a server. Its own has no time limit, and follows redirects."""

    seconds: float
    desired_scope: str = ""
    launch_token: str | None = None

    def should_save_state(self) -> None:
        """The state is saved once, after the address has been made."""

    def post_as_form(self, url: str, form: dict[str, str], _: None) -> httpx.Response:
        reply = httpx.post(url, data=form, timeout=self.seconds, verify=trust(), trust_env=False)
        return reply.raise_for_status()


def own_address(request: Request) -> str:
    public: str | None = request.app.state.settings.public_url
    return public or str(request.base_url).rstrip("/")


@router.get("/smart/launch")
async def smart_launch(request: Request, iss: str = "", launch: str = "") -> Response:
    """Starts a SMART EHR launch, which ends on the dashboard with the patient's values."""
    settings: Settings = request.app.state.settings
    if not (iss and launch):
        raise HTTPException(400, f"a launch needs iss and launch; {_AGAIN}")
    auth = await _authorization(request, iss.rstrip("/"))
    kinds = {query.partition("?")[0].partition("/")[0] for query in _templates(request).values()}
    kinds |= {"Medication"} if "MedicationRequest" in kinds else set()
    scope = " ".join(["launch", *(f"patient/{kind}.read" for kind in sorted(kinds))])
    address = auth.authorize_uri(_Server(settings.fhir_seconds, scope, launch))
    reply, home = RedirectResponse(address, 302, _PRIVATE), urlsplit(own_address(request))
    # Each launch has its own cookie, so that two charts opened at once cannot be mixed up.
    reply.set_cookie(
        _COOKIE + auth.auth_state,
        urlencode({"iss": auth.aud, "verifier": auth.code_verifier}),
        _COOKIE_SECONDS,
        path=f"{home.path}/smart",
        secure=home.scheme == "https",
        httponly=True,
    )
    return reply


@router.get("/smart/callback")
async def smart_callback(request: Request) -> Response:
    """The code goes on to the page in a fragment, which browsers send to no server."""
    kept = {key: request.query_params.get(key, "") for key in ("state", "code")}
    return RedirectResponse(f"{own_address(request)}/#{urlencode(kept)}", 303, _PRIVATE)


@router.post("/smart/record")
async def smart_record(request: Request) -> Response:
    """The launched patient's record. The page sends it to /fhir/extract, which is audited."""
    settings: Settings = request.app.state.settings
    fields = parse_fields(await read_body(request))
    state, code = (text(fields, key) or "" for key in ("state", "code"))
    kept = dict(parse_qsl(request.cookies.get(_COOKIE + state, "")))
    if not kept.keys() >= {"iss", "verifier"}:
        raise HTTPException(400, f"this launch has expired, or began in another browser; {_AGAIN}")
    auth = await _authorization(request, kept["iss"])
    auth.auth_state, auth.code_verifier = state, kept["verifier"]
    callback, server = (
        f"?{urlencode({'state': state, 'code': code})}",
        _Server(settings.fhir_seconds),
    )
    try:
        context = await asyncio.to_thread(auth.handle_callback, callback, server)
        grant = _Grant.model_validate(context | {"access_token": auth.access_token})
    except Exception:  # fhirclient raises plain exceptions, and their text may hold a secret.
        raise HTTPException(
            403, f"the record system gave no access to a patient; {_AGAIN}"
        ) from None
    fetcher = Fetcher(auth.aud, grant.access_token, settings.fhir_servers, settings.fhir_seconds)
    fetched = await fetcher.completed(grant.patient, {}, _templates(request), today())
    fetched.raise_any()
    record = {"bundle": fetched.bundle, "patient": grant.patient, "fetched": fetched.kinds}
    found = {"model": grant.model, "request": record | {"server": auth.aud}}
    reply = Response(json.dumps(found), headers=_PRIVATE, media_type="application/json")
    reply.delete_cookie(_COOKIE + state, f"{urlsplit(own_address(request)).path}/smart")
    return reply


def _templates(request: Request) -> dict[str, str]:
    mappings = [m for extractor in served(request).extractors.values() for m in extractor.mappings]
    return hooks.prefetch_templates(mappings, today())


async def _authorization(request: Request, issuer: str) -> Any:
    """A cookie can be altered, so each step checks the issuer and reads its addresses."""
    from fhirclient.auth import FHIROAuth2Auth  # It is slow to import, and few services need it.

    settings: Settings = request.app.state.settings
    if issuer not in settings.fhir_servers:
        raise HTTPException(403, "this record system is not in NEXTBEST_FHIR_SERVERS")
    download = Download({"Accept": "application/json"})
    try:
        async with download.client, asyncio.timeout(settings.fhir_seconds):
            authorize, token = map(_checked, await _endpoints(download, issuer))
    except (FetchError, TimeoutError, ValueError):
        raise HTTPException(502, "the record system gives no usable SMART configuration") from None
    state = {"app_id": settings.smart_client_id, "aud": issuer, "token_uri": token}
    callback = f"{own_address(request)}/smart/callback"
    return FHIROAuth2Auth(state | {"authorize_uri": authorize, "redirect_uri": callback})


def _checked(address: str) -> str:
    if not address.startswith(("https://", "http://")):
        raise ValueError("it is no web address")
    return encrypted(address)


async def _endpoints(download: Download, issuer: str) -> list[str]:
    """Servers from before SMART 2 name them only in their CapabilityStatement."""
    try:
        found: Json = await download.get(f"{issuer}/.well-known/smart-configuration")
        return [text(found, f"{name}_endpoint") or "" for name in ("authorization", "token")]
    except FetchError:
        named = objects(
            await download.get(f"{issuer}/metadata"), "rest.security.extension.extension"
        )
        found = {text(each, "url") or "": each for each in named}
        return [text(found.get(name), "valueUri") or "" for name in ("authorize", "token")]
