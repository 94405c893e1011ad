"""Schemathesis against a running service."""

import json
import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


def fitted_to(model, document):
    """The schema with the model's own features, so that valid cases reach the solvers."""
    features, schemas = model.describe().features, document["components"]["schemas"]
    person = _closed({feature.name: _values(feature) for feature in features})
    amount = {"type": "number", "minimum": 0, "maximum": 1e12}
    override = _closed({"locked": {"type": "boolean"}, "cost_up": amount})
    fitting = {
        **dict.fromkeys(["instance", "observed"], person),
        "instances": {"type": "array", "items": person, "minItems": 1, "maxItems": 2},
        "impute": {"const": True},
        "model": {"const": model.name},
        "model_version": {"const": model.version},
        "features": _closed({f.name: override for f in features if f.cost_up}),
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
        schema["required"] = sorted(
            {*schema.get("required", []), *fields.keys() & {"impute", "time_limit"}}
        )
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


def _values(feature):
    if feature.values or feature.type == "boolean":
        return {"enum": feature.values or [True, False]}
    return {"type": feature.type, "minimum": feature.bounds[0], "maximum": feature.bounds[1]}
