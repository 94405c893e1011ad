"""Schemathesis against a running service."""

import json
import subprocess
import sys

from tests.fhir.records import AS_OF, hook_call, resources

CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"
_ALWAYS_SENT = {"model", "impute", "time_limit", "as_of"}


def fitted_to(model, document):
    """The schema with the model's own features, so that valid cases reach the solvers."""
    info, schemas = model.describe(), document["components"]["schemas"]
    features = [feature for feature in info.features if feature.role != "derived"]
    person = _closed({feature.name: _values(feature) for feature in features})
    if not (has_table := features[0].typical is not None):
        person["required"] = [feature.name for feature in features if feature.usual is None]
    amount = {"type": "number", "minimum": 0, "maximum": 1e12}
    override = _closed({"locked": {"type": "boolean"}, "cost_up": amount})
    fitting = {
        **dict.fromkeys(["instance", "observed"], person),
        "instances": {"type": "array", "items": person, "minItems": 1, "maxItems": 2},
        "impute": {"enum": [True, "likely"] if has_table else [True]},
        "model": {"const": model.name},
        "model_version": {"const": model.version},
        "features": _closed({f.name: override for f in features if f.cost_up}),
        "actions": _closed(
            {
                name: _closed({"locked": {"type": "boolean"}, "cost": amount})
                for name in info.actions
            }
        ),
        "bundle": _bundle(resources()),
        "as_of": {"const": str(AS_OF)},
        "patient": {"const": None},
        "prices": _closed({feature.name: amount for feature in features}),
        "unavailable": {"type": "array", "items": {"enum": [f.name for f in features]}},
        # No case may hold up the run.
        "options": _closed({"max_iters": {"type": "integer", "minimum": 1, "maximum": 9}}),
        "time_limit": amount | {"maximum": 0.1},
        "max_alternatives": {"enum": [0, 1]},
        "budgets": {"type": "array", "items": amount, "minItems": 1, "maxItems": 3},
    }
    for schema in (schema for name, schema in schemas.items() if name.endswith("Request")):
        fields = schema["properties"]
        fields |= {name: fitting[name] for name in fields.keys() & fitting.keys()}
        schema["required"] = sorted({*schema.get("required", []), *fields.keys() & _ALWAYS_SENT})
    call = hook_call(resources())
    prefetch = {
        key: _bundle([entry["resource"] for entry in sent["entry"]])
        if "entry" in sent
        else {"const": sent}
        for key, sent in call["prefetch"].items()
    }
    prefetch = _whole(prefetch)
    schemas["HookCall"] = _whole(
        {k: {"const": v} for k, v in call.items()} | {"prefetch": prefetch}
    )
    for operation in (each for item in document["paths"].values() for each in item.values()):
        for parameter in operation.get("parameters", []):
            parameter["schema"] = {"type": "string", "enum": [model.name]}
    return document


def fuzz(client, document, folder, examples, seed):
    (folder / "openapi.json").write_text(json.dumps(document, sort_keys=True))
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", "openapi.json", "--url", str(client.base_url), "--seed", str(seed)]
    command += ["--max-examples", str(examples), "--phases", "fuzzing", "--checks", CHECKS]
    command += ["--suppress-health-check", "all", "--request-timeout", "700", "--no-color"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def _closed(properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _whole(properties):
    return _closed(properties) | {"required": list(properties)}


def _bundle(sound):
    """These resources, followed by up to two copies with any of their parts damaged."""
    entries = {
        "type": "array",
        "prefixItems": [{"const": {"resource": resource}} for resource in sound],
        "items": _whole({"resource": {"anyOf": list(map(_damaged, sound))}}),
        "minItems": len(sound),
        "maxItems": len(sound) + 2,
    }
    kind = {"resourceType": {"const": "Bundle"}, "type": {"const": "searchset"}}
    return _whole(kind | {"entry": entries})


def _damaged(value):
    if isinstance(value, list):
        return {"type": "array", "items": _damaged(value[0]), "maxItems": 2}
    if not isinstance(value, dict):
        return {"type": ["string", "number", "boolean", "null"]}
    parts = {
        k: {"anyOf": [{"const": v}, _damaged(v), {"enum": [[], {}]}]} for k, v in value.items()
    }
    return _whole(parts | {k: {"const": v} for k, v in value.items() if k == "resourceType"})


def _values(feature):
    if feature.values or feature.type == "boolean":
        return {"enum": feature.values or [True, False]}
    return {"type": feature.type, "minimum": feature.bounds[0], "maximum": feature.bounds[1]}
