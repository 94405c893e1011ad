"""The parts of the OpenAPI document that FastAPI cannot infer: bodies, examples and problems."""

import json
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from nextbest.models.catalogue import Catalogue
from nextbest.models.description import ModelInfo
from nextbest.resources import shipped
from nextbest.service.problems import MEDIA_TYPE, Problem

_REFERENCE = "#/components/schemas/{model}"
_REFUSALS = {
    "400": "The body is not a JSON object.",
    "404": "No such model.",
    "409": "The model is no longer the version that the request pins.",
    "413": "The body is too large.",
    "422": "Some fields are wrong; `errors` lists them all.",
}


def complete_openapi(
    app: FastAPI, bodies: dict[str, type[BaseModel]], catalogue: Catalogue
) -> None:
    """`bodies` gives the request type of each POST path."""
    document = app.openapi()
    kinds: list[type[BaseModel]] = [*bodies.values(), Problem]
    _, found = models_json_schema([(kind, "validation") for kind in kinds], ref_template=_REFERENCE)
    schemas = document["components"]["schemas"]
    schemas.update(found["$defs"])
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for path, kind in bodies.items():
        operation = document["paths"][path]["post"]
        content = {"schema": _reference(kind), "examples": _examples(path, catalogue)}
        operation["requestBody"] = {"required": True, "content": {"application/json": content}}
        operation["responses"] |= {status: _refusal(status) for status in _REFUSALS}
    responses = document["paths"]["/models/{name}"]["get"]["responses"]
    responses.pop("422", None)
    responses["404"] = _refusal("404")


def _examples(path: str, catalogue: Catalogue) -> dict[str, Any]:
    """The shipped examples where a bundled model is served, and a typical person for any other."""
    files = sorted(shipped("openapi_examples").glob(f"{path.strip('/')}/*.json"))
    written = {file.stem: json.loads(file.read_bytes()) for file in files}
    route = path.split("/")[1]
    examples: dict[str, Any] = {}
    for name, info in catalogue.descriptions.items():
        if route not in info.routes:
            continue
        fitting = {key: e for key, e in written.items() if _fits(e["value"], info)}
        value = {"model": name} | _own_example(path, info)
        examples |= fitting or {name: {"summary": info.title, "value": value}}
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
