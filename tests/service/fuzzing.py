"""Schemathesis against a running service."""

import json
import subprocess
import sys


def with_real_features(client):
    """The schema, with the served features offered too, so that cases reach the solvers."""
    document = client.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    for name, model, field in (
        ("PredictRequest", "cvd", "instance"),
        ("RecommendRequest", "cvd", "instance"),
        ("FrontierRequest", "cvd", "instance"),
        ("BatchRequest", "cvd", "instances"),
        ("DiagnoseRequest", "heart", "observed"),
    ):
        features = client.get(f"/models/{model}").json()["features"]
        person = _closed({feature["name"]: _values(feature) for feature in features})
        fields = schemas[name]["properties"]
        vague = ("model", "model_version", "options", "unavailable", "prices", "features")
        fitting = {key: value for key, value in fields.items() if key not in vague}
        fitting[field] = person if field != "instances" else {"type": "array", "items": person}
        required = schemas[name].get("required", [])
        if "impute" in fields:
            fitting["impute"], required = {"const": True}, [*required, "impute"]
        if "time_limit" in fields:  # A case must not hold up the run for minutes.
            fitting["time_limit"] = {"type": "number", "minimum": 0, "maximum": 0.2}
            required = [*required, "time_limit"]
        if "budgets" in fields:
            fitting["budgets"] = fields["budgets"] | {"maxItems": 4}
        schemas[name] = {"anyOf": [schemas[name], _closed(fitting) | {"required": required}]}
    return document


def fuzz(client, folder, examples, seed):
    (folder / "openapi.json").write_text(json.dumps(with_real_features(client)))
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", "openapi.json", "--url", str(client.base_url), "--seed", str(seed)]
    command += ["--max-examples", str(examples), "--phases", "examples,fuzzing"]
    command += [
        "--checks",
        "not_a_server_error,status_code_conformance,response_schema_conformance",
    ]
    command += ["--suppress-health-check", "all", "--request-timeout", "700", "--no-color"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def _closed(properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _values(feature):
    if feature["values"]:
        return {"enum": feature["values"]}
    limits = {"minimum": feature["min"], "maximum": feature["max"]}
    return {"type": feature["type"]} | {key: v for key, v in limits.items() if v is not None}
