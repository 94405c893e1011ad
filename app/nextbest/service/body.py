"""Reading a request's JSON. The library checks the fields, so that it can list all faults."""

import asyncio
import json
from collections import Counter
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from nextbest.errors import listed
from nextbest.service.lanes import CLIENT_GONE

MAX_BODY_BYTES = 8 * 2**20
MAX_DEPTH = 16
MAX_SECONDS = 30


async def read_body(request: Request) -> bytes:
    body, promised = bytearray(), request.headers.get("content-length", "")
    _check_size(int(promised) if promised.isdecimal() else 0)
    try:
        async with asyncio.timeout(MAX_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
    except TimeoutError:
        detail = f"the body did not arrive within {MAX_SECONDS} seconds"
        raise HTTPException(408, detail, {"Connection": "close"}) from None
    except ClientDisconnect:
        raise HTTPException(CLIENT_GONE, "the client left") from None
    return bytes(body)


def parse_fields(body: bytes) -> dict[str, Any]:
    try:
        fields = _DECODER.decode(body.decode("utf-8-sig") or "{}")
    except RecursionError:
        raise _too_deep() from None
    except UnicodeError:
        raise HTTPException(400, "the body is not UTF-8 text") from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise HTTPException(400, "the body must be a JSON object; /docs has examples")
    if body.count(b"{") + body.count(b"[") > MAX_DEPTH:
        _check_depth(fields)
    return fields


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES:,} bytes")


def _check_depth(fields: dict[str, Any]) -> None:
    level: list[Any] = [fields]
    for _ in range(MAX_DEPTH):
        inside = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        level = [value for value in inside if isinstance(value, dict | list)]
    if level:
        raise _too_deep()


def _too_deep() -> HTTPException:
    return HTTPException(400, f"the body is nested deeper than the limit of {MAX_DEPTH} levels")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
        raise HTTPException(400, f"the body gives {listed(repeated)} twice; keep one value")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
