"""Reading a request's JSON. The library checks the fields, so that it can list all faults."""

import json
from collections import Counter
from typing import Any

from fastapi import HTTPException, Request

from nextbest.errors import listed

MAX_BODY_BYTES = 8 * 2**20


async def read_fields(request: Request) -> dict[str, Any]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES:,} bytes")
    try:
        fields = json.loads(body or b"{}", object_pairs_hook=_without_repeats)
    except RecursionError:
        raise HTTPException(400, "the body is nested too deeply") from None
    except UnicodeError:
        raise HTTPException(400, "the body is not UTF-8 text") from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise HTTPException(400, "the body must be a JSON object; /docs has examples")
    return fields


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
        raise HTTPException(400, f"the body gives {listed(repeated)} twice; keep one value")
    return fields
