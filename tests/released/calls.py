"""Making a recorded call, in the same way when it is recorded and when it is replayed."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import pandas as pd

import nextbest
from tests.cli.running import run

HERE = Path(__file__).parent
ENVIRONMENT = {"PYTHONPATH": str(HERE.parents[1])}


def lay_out(release, folder):
    """Copy a release's stored files, so that no test can change the originals."""
    shutil.copytree(release, folder, dirs_exist_ok=True)
    # A pickled estimator is refused under another scikit-learn, but this one does not use it.
    path = folder / "trained" / "batched" / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["libraries"]["scikit-learn"] = version("scikit-learn")
    path.write_text(json.dumps(manifest))
    return folder


def over_http(client, call):
    response = client.request(call["method"], call["path"], content=call.get("body"))
    return {
        "status": response.status_code,
        "type": response.headers["content-type"],
        "body": response.json(),
    }


def in_python(folder, call):
    """The call is one expression, which may use each stored model by its name."""
    names = {place.name: nextbest.load(place) for place in (folder / "trained").iterdir()}
    names |= {"nextbest": nextbest, "folder": folder, "table": pd.read_csv(folder / "people.csv")}
    names["people"] = names["table"].drop(columns="id").to_dict("records")
    try:
        result = eval(call["expression"], names)
    except nextbest.NextbestError as error:
        faults = [fault.pointer for fault in getattr(error, "faults", [])]
        return {"raises": type(error).__name__, "faults": faults}
    if isinstance(result, pd.DataFrame):
        return json.loads(result.to_json(orient="records", double_precision=15))
    return result.model_dump(mode="json") if hasattr(result, "model_dump") else result


def as_a_command(folder, call):
    result = run(folder, *call["arguments"], typed=call.get("typed", ""), **ENVIRONMENT)
    found = {"status": result.returncode}
    if call.get("shows"):
        found["stdout"] = result.stdout
    if written := call.get("writes"):
        found["written"] = _read(folder / written)
    return found


def _read(path):
    if path.suffix == ".csv":
        return json.loads(pd.read_csv(path).to_json(orient="records", double_precision=15))
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines()]
    if path.is_dir():
        return {child.name: True for child in path.iterdir() if child.suffix != ".joblib"}
    return path.is_file()
