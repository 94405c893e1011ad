"""Our searches, run by a FHIR server that we did not write."""

import subprocess
from pathlib import Path

import httpx
import pytest

from tests.fhir.records import (
    RXNORM,
    STATIN,
    allergy,
    concept,
    condition,
    hook_call,
    order,
    pressure,
    resources,
)
from tests.fhir.server import HOOK
from tests.programs import program
from tests.service.running import running


@pytest.fixture
def medplum(tmp_path):
    packages = [f"@medplum/{name}@5.2.13" for name in ("core", "definitions", "fhir-router")]
    subprocess.run(
        [program("npm"), "install", "--silent", "--prefix", tmp_path, *packages], check=True
    )
    command = [
        "node",
        "--experimental-websocket",
        "-e",
        Path(__file__).with_name("medplum_server.cjs").read_text(),
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()


@pytest.mark.slow
def test_fetching_from_medplum_gives_the_card_of_the_whole_record(medplum, cache, tmp_path):
    found = resources(
        STATIN,
        order(None, medicationReference={"reference": "Medication/m1"}, intent="plan"),
        order("349556", resourceType="MedicationStatement"),
        order("617311", status="stopped"),
        allergy(concept(RXNORM, "83367")),
        pressure(210, id="old", when="2009-01-01"),
    )
    stranger = condition("44054006", subject={"reference": "Patient/p2"})
    for resource in [*found, stranger]:
        address = f"{medplum}/{resource['resourceType']}/{resource['id']}"
        httpx.put(address, json=resource, trust_env=False).raise_for_status()
    with running(tmp_path, "--models", cache / "bundled", NEXTBEST_FHIR_SERVERS=medplum) as client:
        fetched = client.post(HOOK, json=hook_call(found) | {"prefetch": {}, "fhirServer": medplum})
        assert fetched.json() == client.post(HOOK, json=hook_call(found)).json()
    (card,) = fetched.json()["cards"]
    assert "No statin is started or raised" in card["summary"]
    assert "ezetimibe" not in card["detail"]
