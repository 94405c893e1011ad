"""Adds to FastAPI's OpenAPI schema what it cannot infer: error types, API keys and examples."""

import csv
import io
import json
from base64 import b64encode
from typing import Any

from fastapi import FastAPI

from nextbest.description import ModelInfo
from nextbest.service import problems
from nextbest.service.callers import is_public
from nextbest.service.registry import ModelRegistry, ServedModels
from nextbest.system import shipped

_Json = dict[str, Any]


def extend_openapi(app: FastAPI, registry: ModelRegistry, has_api_keys: bool) -> None:
    document = app.openapi()
    _describe_errors_as_problems(document)
    if has_api_keys:
        _require_keys(document)

    def with_current_examples() -> _Json:
        """The served models can change, so the examples are chosen anew each time."""
        names = list(registry.current.descriptions)
        if has_api_keys or "ascvd" in names:
            names = [name for name in names if name == "ascvd"]
        for path, item in document["paths"].items():
            if "post" in item:
                content = item["post"]["requestBody"]["content"]["application/json"]
                content["examples"] = _examples(path, registry.current, has_api_keys)
            for parameter in (p for each in item.values() for p in each.get("parameters", [])):
                parameter["examples"] = {name: {"value": name} for name in names}
        return document

    app.openapi = with_current_examples  # type: ignore[method-assign]


def _describe_errors_as_problems(document: _Json) -> None:
    # FastAPI documents its own 422 for any route with a parameter, but every name is valid here.
    del document["paths"]["/models/{name}"]["get"]["responses"]["422"]
    for unused in ("HTTPValidationError", "ValidationError"):
        del document["components"]["schemas"][unused]
    # It also gives a route's errors the media type of its successful reply.
    for item in document["paths"].values():
        for operation in item.values():
            for status in operation["responses"].keys() - {"200"}:
                operation["responses"][status] = _problem_response(int(status))


def _require_keys(document: _Json) -> None:
    """Keys are checked by middleware, which FastAPI's schema knows nothing about."""
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, item in document["paths"].items():
        if is_public(path):
            continue
        for operation in item.values():
            operation["security"] = [{"key": []}]
            operation["responses"]["401"] = _problem_response(401)


def _problem_response(status: int) -> _Json:
    return {
        "description": problems.MEANINGS[status],
        "content": {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }


def _examples(path: str, served: ServedModels, has_api_keys: bool) -> _Json:
    """The shipped examples for a bundled model, and a typical person for any other model.

    Anyone may read the schema. So when the service has keys, the operator's own models are left
    out of it.
    """
    files = sorted(
        shipped("openapi_examples").glob(f"{path.strip('/').replace('{id}', 'ascvd')}/*.json")
    )
    written = {file.stem: json.loads(file.read_bytes()) for file in files}
    if path.startswith(("/fhir", "/cds-services")):
        return written if "ascvd" in served.extractors else {}
    route = path.split("/")[1]  # A model that serves /recommend also serves the paths below it.
    examples: _Json = {}
    for name, info in served.descriptions.items():
        if route in info.routes:
            fitting = {key: e for key, e in written.items() if _fits(e["value"], info)}
            typical = {"summary": info.title, "value": {"model": name} | _typical_body(path, info)}
            examples |= fitting if fitting or has_api_keys else {name: typical}
    return examples


def _fits(body: _Json, info: ModelInfo) -> bool:
    """Whether the example is for this model, and not for another that has the same name."""
    person = body.get("instance") or body.get("observed") or body.get("instances", [{}])[0]
    known = {*info.example, *body.get("identifiers", [])}
    return bool(body["model"] == info.name and person.keys() <= known)


def _as_csv(person: _Json) -> bytes:
    csv.writer(text := io.StringIO()).writerows([person, person.values()])
    return text.getvalue().encode()


def _typical_body(path: str, info: ModelInfo) -> _Json:
    bodies: dict[str, _Json] = {
        "/diagnose": {"observed": {}},
        "/recommend/batch": {"instances": [info.example]},
        "/recommend/worklist": {"instances": [info.example], "capacity": 1},
        "/recommend/table": {"content": b64encode(_as_csv(info.example)).decode()},
        "/recommend/frontier": {"instance": info.example, "budgets": [0.5, 1, 2, 4]},
    }
    return bodies.get(path, {"instance": info.example})
