"""Errors as RFC 9457 problem details."""

import json
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from nextbest.errors import Fault, ModelChangedError, RequestError, UnknownModelError

MEDIA_TYPE = "application/problem+json"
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
        title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(faults)
    )
    # json.dumps escapes the broken text that a user's own keys may bring into a pointer.
    return Response(json.dumps(body.model_dump()), status, headers, MEDIA_TYPE)


def answer_errors_with_problems(app: FastAPI) -> None:
    @app.exception_handler(RequestError)
    async def bad_fields(_: Request, error: RequestError) -> Response:
        detail = str(RequestError(error.faults[:_FAULTS_IN_DETAIL]))
        if (more := len(error.faults) - _FAULTS_IN_DETAIL) > 0:
            detail += f"; and {more} more, listed in errors"
        return problem(422, detail, error.faults)

    @app.exception_handler(UnknownModelError)
    async def unknown_model(request: Request, error: UnknownModelError) -> Response:
        return problem(404, str(error), [Fault("/model", str(error))] * (request.method == "POST"))

    @app.exception_handler(ModelChangedError)
    async def model_changed(_: Request, error: ModelChangedError) -> Response:
        return problem(409, str(error), [Fault("/model_version", str(error))])

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        faults = [Fault("", error.detail)] * (error.status_code == 400)
        return problem(error.status_code, error.detail, faults, error.headers)

    @app.exception_handler(Exception)
    async def failed(_: Request, error: Exception) -> Response:
        return problem(500, "the service failed on this request; its log has the cause")
