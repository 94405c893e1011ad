"""Turns errors into replies, in the "problem details" format of RFC 9457."""

import json
from collections.abc import Mapping, Sequence
from http.client import responses as status_phrases
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from nextbest.api import Notice, only_if_set
from nextbest.errors import (
    EstimatorError,
    Fault,
    ModelChangedError,
    RequestError,
    UnknownModelError,
)

MEDIA_TYPE = "application/problem+json"
EXPECTED_ERRORS = (RequestError, UnknownModelError, ModelChangedError, HTTPException)
CLIENT_CLOSED_REQUEST = 499
"""nginx's status for a client that left before its reply. Only the log and the metrics see it."""

MEANINGS = {
    400: "The body is not a JSON object, or is nested too deeply.",
    401: "The API key is missing or wrong.",
    404: "No such model.",
    408: "The body came too slowly.",
    409: "The model is no longer the version that the request pins.",
    412: "The patient's data are not in the prefetch, and cannot be fetched.",
    413: "The body is too large.",
    422: "Some fields are wrong, or they ask for too much work; `errors` lists them all.",
    500: "The service, or the model's own estimator, failed. The log has the cause.",
    503: "The service cannot answer now; see Retry-After.",
}
_FAULTS_IN_DETAIL = 3


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault]
    warnings: list[Notice] | None = only_if_set("Critical rules that fire on the sound values.")


def responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Documents these statuses in the OpenAPI schema, as a route's `responses` argument."""
    return {status: {"model": Problem, "description": MEANINGS[status]} for status in statuses}


def problem(
    status: int,
    detail: str,
    faults: Sequence[Fault] = (),
    headers: Mapping[str, str] | None = None,
    warnings: Sequence[Notice] = (),
) -> Response:
    body = Problem(
        title=status_phrases.get(status, ""),
        status=status,
        detail=detail,
        errors=list(faults),
        warnings=list(warnings) or None,
    )
    # A pointer may quote a key with a lone surrogate. json.dumps escapes it; pydantic would raise.
    return Response(json.dumps(body.model_dump()), status, headers, MEDIA_TYPE)


def expected_error(request: Request, error: Exception) -> Response:
    """The reply to any of EXPECTED_ERRORS."""
    if isinstance(error, EstimatorError):
        raise error  # It is a crash, to be logged and answered like any other.
    if isinstance(error, RequestError):
        detail = str(RequestError(error.faults[:_FAULTS_IN_DETAIL]))
        if (more := len(error.faults) - _FAULTS_IN_DETAIL) > 0:
            detail += f"; and {more} more, listed in errors"
        return problem(422, detail, error.faults, warnings=error.warnings)
    if isinstance(error, UnknownModelError):
        is_in_body = request.method == "POST" and not request.path_params
        return problem(404, str(error), [Fault("/model", str(error))] if is_in_body else [])
    if isinstance(error, HTTPException):
        faults = [Fault("", error.detail)] if error.status_code in (400, 422) else []
        return problem(error.status_code, error.detail, faults, error.headers)
    return problem(409, str(error), [Fault("/model_version", str(error))])


def internal_error() -> Response:
    return problem(500, "the service failed; its log has the cause, under this X-Request-ID")
