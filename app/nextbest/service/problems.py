"""Errors as RFC 9457 problem details."""

import json
from collections.abc import Mapping, Sequence
from http.client import responses

from fastapi import Request, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from nextbest.errors import Fault, ModelChangedError, RequestError, UnknownModelError

MEDIA_TYPE = "application/problem+json"
REFUSALS = (RequestError, UnknownModelError, ModelChangedError, HTTPException)
_FAULTS_IN_DETAIL = 3


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault]


def problem(
    status: int, detail: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    body = Problem(
        title=responses.get(status, ""), status=status, detail=detail, errors=list(faults)
    )
    # json.dumps escapes the broken text that a user's own keys may bring into a pointer.
    return Response(json.dumps(body.model_dump()), status, headers, MEDIA_TYPE)


async def refusal(request: Request, error: Exception) -> Response:
    """For any of REFUSALS."""
    if isinstance(error, RequestError):
        detail = str(RequestError(error.faults[:_FAULTS_IN_DETAIL]))
        if (more := len(error.faults) - _FAULTS_IN_DETAIL) > 0:
            detail += f"; and {more} more, listed in errors"
        return problem(422, detail, error.faults)
    if isinstance(error, UnknownModelError):
        return problem(404, str(error), [Fault("/model", str(error))] * (request.method == "POST"))
    if isinstance(error, HTTPException):
        faults = [Fault("", error.detail)] * (error.status_code == 400)
        return problem(error.status_code, error.detail, faults, error.headers)
    return problem(409, str(error), [Fault("/model_version", str(error))])


async def failure(*_: object) -> Response:
    return problem(500, "the service failed; its log has the cause, under this X-Request-ID")
