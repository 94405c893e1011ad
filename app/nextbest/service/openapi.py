"""The parts of the OpenAPI document that FastAPI cannot infer: the questions, examples and keys."""

import json
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from nextbest.model.description import ModelInfo
from nextbest.service.guard import is_open
from nextbest.service.problems import MEDIA_TYPE, Problem
from nextbest.service.questions import QUESTIONS, Question
from nextbest.service.registry import Catalogue, LiveCatalogue
from nextbest.system import shipped

_REFERENCE = "#/components/schemas/{model}"
_REFUSALS = {
    "400": "The body is not a JSON object, or is nested too deeply.",
    "401": "The API key is missing or wrong.",
    "404": "No such model.",
    "408": "The body came too slowly.",
    "409": "The model is no longer the version that the request pins.",
    "413": "The body is too large.",
    "422": "Some fields are wrong; `errors` lists them all.",
    "503": "The service cannot answer now; see Retry-After.",
}


def document_questions(app: FastAPI, models: LiveCatalogue, is_guarded: bool) -> None:
    document = app.openapi()
    kinds: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Problem, "serialization")]
    for question in QUESTIONS.values():
        kinds += [(question.request, "validation"), (question.reply, "serialization")]
    _, found = models_json_schema(kinds, ref_template=_REFERENCE)
    schemas = document["components"]["schemas"]
    schemas.update(found["$defs"])
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    posts = {path: {"post": _operation(question)} for path, question in QUESTIONS.items()}
    paths = document["paths"] = posts | document["paths"]
    paths["/models/{name}"]["get"]["responses"].pop("422", None)
    paths["/models/{name}"]["get"]["responses"]["404"] = _refusal("404")
    paths["/health/ready"]["get"]["responses"]["503"] = _refusal("503")
    if is_guarded:
        _require_keys(document)

    def with_todays_examples() -> dict[str, Any]:
        for path, item in posts.items():
            content = item["post"]["requestBody"]["content"]["application/json"]
            content["examples"] = _examples(path, models.catalogue, is_guarded)
        return document

    app.openapi = with_todays_examples  # type: ignore[method-assign]


def _operation(question: Question) -> dict[str, Any]:
    def as_json(kind: type[BaseModel]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": _reference(kind)}}}

    return {
        "operationId": question.method,
        "tags": ["Diagnose" if question.route == "diagnose" else "Recommend"],
        "summary": question.meaning,
        "requestBody": {"required": True} | as_json(question.request),
        "responses": {"200": {"description": "The answer."} | as_json(question.reply)}
        | {status: _refusal(status) for status in _REFUSALS},
    }


def _require_keys(document: dict[str, Any]) -> None:
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, item in document["paths"].items():
        for operation in () if is_open(path) else item.values():
            operation["security"] = [{"key": []}]
            operation["responses"]["401"] = _refusal("401")


def _examples(path: str, catalogue: Catalogue, is_guarded: bool) -> dict[str, Any]:
    """The shipped examples where a bundled model is served, and a typical person for any other.

    The schema needs no key, so with keys it tells nothing of the operator's own models.
    """
    files = sorted(shipped("openapi_examples").glob(f"{path.strip('/')}/*.json"))
    written = {file.stem: json.loads(file.read_bytes()) for file in files}
    examples: dict[str, Any] = {}
    for name, info in catalogue.descriptions.items():
        if QUESTIONS[path].route in info.routes:
            fitting = {key: e for key, e in written.items() if _fits(e["value"], info)}
            own = {"summary": info.title, "value": {"model": name} | _own_example(path, info)}
            examples |= fitting if fitting or is_guarded else {name: own}
    return examples


def _fits(body: dict[str, Any], info: ModelInfo) -> bool:
    person = body.get("instance") or body.get("observed") or body.get("instances", [{}])[0]
    known = {*info.example, *body.get("identifiers", [])}
    return bool(body["model"] == info.name and person.keys() <= known)


def _own_example(path: str, info: ModelInfo) -> dict[str, Any]:
    bodies: dict[str, dict[str, Any]] = {
        "/diagnose": {"observed": {}},
        "/recommend/batch": {"instances": [info.example]},
        "/recommend/frontier": {"instance": info.example, "budgets": [0.5, 1, 2, 4]},
    }
    return bodies.get(path, {"instance": info.example})


def _reference(kind: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=kind.__name__)}


def _refusal(status: str) -> dict[str, Any]:
    return {
        "description": _REFUSALS[status],
        "content": {MEDIA_TYPE: {"schema": _reference(Problem)}},
    }
