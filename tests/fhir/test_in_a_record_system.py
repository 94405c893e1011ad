"""Cards, fetching and risk assessments, on a real server beside a small FHIR server."""

import asyncio
import json
import runpy
import subprocess
import sys
import time
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from nextbest.fhir.record import Record
from nextbest.service.fhir_client import Fetcher
from tests.fhir.records import (
    AS_OF,
    INSTANCE,
    PATIENT,
    STATIN,
    bundle,
    condition,
    hook_call,
    observation,
    order,
    pressure,
    resources,
)
from tests.fhir.server import HOOK, PUBLIC, fetching, fhir_server
from tests.programs import program

DOCS = Path(__file__).parents[2] / "docs"


def cards(client, found, path=HOOK):
    return client.post(path, json=hook_call(found)).raise_for_status().json()["cards"]


def test_discovery(client):
    services = {each["id"]: each for each in client.get("/cds-services").json()["services"]}
    assert services.keys() == {"ascvd", "cvd", "heart"}
    assert client.get("/cds-services/").json()["services"] == list(services.values())
    assert "85354-9" in services["ascvd"]["prefetch"]["observations"]
    assert "&date=ge" in services["ascvd"]["prefetch"]["observations"]
    assert "status" not in services["ascvd"]["prefetch"]["medications"]
    assert services["heart"]["prefetch"].keys() == {"patient", "observations"}


def test_feedback_with_very_many_parts_is_refused_before_it_is_parsed(client):
    reply = client.post(
        f"{HOOK}/feedback", json={"feedback": [{"acceptedSuggestions": [1] * 200_000}]}
    )
    assert (reply.status_code, len(reply.json()["errors"])) == (422, 1)
    assert "more than 100,000" in reply.json()["detail"]


def test_the_example_in_the_docs_gives_the_card_that_they_show(client):
    reply = client.post(HOOK, content=(DOCS / "patient-view.json").read_bytes())
    assert reply.json()["cards"][0]["summary"] in (DOCS / "records.md").read_text(encoding="utf-8")


def test_the_card_has_the_plan_that_recommend_gives(client, ascvd):
    (card,), plan = cards(client, resources()), ascvd.recommend(INSTANCE)
    assert f"{plan.risk_before:.1%} today, {plan.risk_after:.1%} with a plan" in card["summary"]
    assert {s["label"] for s in card["suggestions"]} == {action.label for action in plan.actions}
    assert {s["actions"][0]["resource"]["status"] for s in card["suggestions"]} == {"draft"}
    assert (card["indicator"], card["selectionBehavior"]) == ("info", "any")
    assert [s["isRecommended"] for s in card["suggestions"]] == [True, False, False, False, False]
    assert card["source"]["topic"]["code"] == card["links"][0]["appContext"] == "ascvd"
    assert card["links"][0]["url"] == f"{PUBLIC}/smart/launch"


@pytest.mark.parametrize(
    "added",
    [
        [PATIENT | {"birthDate": "2020-01-01"}],
        [PATIENT | {"deceasedDateTime": "2026-04-01"}],
    ],
    ids=["a child", "dead"],
)
def test_only_a_living_adult_gets_a_card(client, added):
    assert cards(client, resources(*added)) == []


def test_someone_with_known_disease_gets_steps_and_no_figure(client):
    record = resources(condition("22298006"))
    (card,) = cards(client, record)
    assert (card["indicator"], "does not apply" in card["summary"]) == ("warning", True)
    assert "%" not in card["summary"] + card["detail"]
    assert any("statin" in suggestion["label"] for suggestion in card["suggestions"])
    assessed = assessment(client, record).json()
    assert ("prediction" in assessed, "statin" in assessed["mitigation"]) == (False, True)
    assert "%" not in json.dumps(assessed)


def test_the_other_models_give_cards_too(client):
    assert "Obtain" in cards(client, resources(), "/cds-services/cvd")[0]["detail"]
    assert "Chest pain" in cards(client, resources(), "/cds-services/heart")[0]["summary"]


def test_record_text_stays_text(client):
    name = "<b>x</b> [a](b) *c* `d` | ![e](f)\n# g http://h.example"
    (card,) = cards(client, resources(order(None, medicationCodeableConcept={"text": name})))
    tokens = MarkdownIt("commonmark").enable("table").parse(card["detail"])
    lines = [token.children for token in tokens if "h.example" in token.content]
    assert lines
    for line in lines:
        assert {child.type for child in line} <= {"text", "strong_open", "strong_close"}
        assert " ".join(name.split()) in line[-1].content.replace("\u2060", "")


def test_what_the_prefetch_lacks_is_fetched_page_by_page(client, ehr):
    found = resources(order(None, medicationReference={"reference": "Medication/m1"}), STATIN)
    failed = {"resourceType": "OperationOutcome"}
    reply = client.post(HOOK, json=fetching(ehr, found, conditions=failed))
    assert reply.json()["cards"] == cards(client, found)
    assert sum("Observation" in path for path in ehr.seen) == 4
    assert "Raise the statin" in reply.text


@pytest.mark.parametrize("sign", [{"total": 9}, {"link": [{"relation": "previous", "url": "x"}]}])
def test_a_prefetch_that_lacks_matches_is_fetched_again_or_refused(client, ehr, sign):
    found, call = resources(condition("44054006")), hook_call(resources())
    call["prefetch"]["conditions"] |= sign
    assert client.post(HOOK, json=call).status_code == 412
    reply = client.post(HOOK, json=fetching(ehr, found, **call["prefetch"]))
    assert reply.json()["cards"] == cards(client, found)


@pytest.mark.parametrize("form", ["{base}/Medication/m1", "Medication/m1/_history/2"])
def test_a_medication_is_fetched_however_it_is_named(client, ehr, form):
    named = order(None, medicationReference={"reference": form.format(base=ehr.base)})
    reply = client.post(HOOK, json=fetching(ehr, resources(named, STATIN)))
    assert "Raise the statin" in reply.text


def test_null_in_the_prefetch_is_no_data_and_an_absent_key_is_a_412(client):
    call = hook_call(resources())
    call["prefetch"]["conditions"] = None
    assert client.post(HOOK, json=call).json()["cards"] == cards(client, resources())
    call["prefetch"]["conditions"] = {}
    assert client.post(HOOK, json=call).status_code == 412
    del call["prefetch"]["conditions"]
    assert client.post(HOOK, json=call).status_code == 412
    call = hook_call(resources()) | {"context": {"patientId": "p2"}}
    assert client.post(HOOK, json=call).status_code == 412


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("redirects", "302"),
        ("floods", "limit of"),
    ],
)
def test_a_server_that_misbehaves_is_a_412(client, ehr, fault, message):
    reply = client.post(HOOK, json=fetching(ehr, resources(), fault))
    assert (reply.status_code, message in reply.text) == (412, True)
    assert "/elsewhere" not in ehr.seen


def test_a_server_that_hangs_leaves_its_search_marked_as_cut_short(ehr):
    fetching(ehr, resources(), "hangs")
    fetcher = Fetcher(ehr.base, ehr.token, [ehr.base], seconds=0.2)
    found = asyncio.run(fetcher.completed("p1", {}, {"conditions": "Condition?patient=p1"}, AS_OF))
    assert Record(found.bundle, AS_OF, None, found.kinds).incomplete == {"Condition"}


def test_a_busy_server_is_asked_again_when_it_says(client, ehr):
    times = []

    def busy_once(path):
        times.extend([time.monotonic()] * ("/Condition" in path))
        return (429, {"Retry-After": "1"}) if "/Condition" in path and len(times) == 1 else None

    reply = client.post(HOOK, json=fetching(ehr, resources(), busy_once))
    assert reply.json()["cards"] == cards(client, resources())
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("part", "refusal", "said"),
    [
        ("/Condition", (429, {"Retry-After": "3600"}), "incomplete (Condition)"),
        ("/Medication/", (404, {}), "Takes a statin"),
        ("/AllergyIntolerance", (403, {}), "incomplete (AllergyIntolerance)"),
    ],
)
def test_what_cannot_be_fetched_is_unknown_and_the_rest_is_used(client, ehr, part, refusal, said):
    found = resources(order(None, medicationReference={"reference": "Medication/m1"}), STATIN)
    call = fetching(ehr, found, lambda path: part in path and refusal)
    (card,) = client.post(HOOK, json=call).json()["cards"]
    labels = [suggestion["label"] for suggestion in card["suggestions"]]
    assert (said in card["detail"], "Stop smoking" in labels) == (True, True)
    assert not any("statin" in label for label in labels)


def test_a_red_flag_gets_through_when_nothing_else_does(client, ehr):
    found = resources(pressure(205))
    call = fetching(ehr, found, lambda path: "/Observation" not in path and (404, {}))
    alone = hook_call(found)
    alone["prefetch"] = {"observations": alone["prefetch"]["observations"]}
    for body in (call, alone):
        (card,) = client.post(HOOK, json=body).json()["cards"]
        assert (card["indicator"], "205 mmHg" in card["summary"]) == ("critical", True)


def test_what_vendors_refuse_or_lack_does_not_stop_it(client, ehr):
    def like_a_vendor(path):
        if "/MedicationRequest" in path and "intent=" not in path:
            return 403, {}
        is_refused = "_include" in path or "/Procedure" in path or "/MedicationStatement" in path
        return (400, {}) if is_refused else None

    named = order(None, medicationReference={"reference": "Medication/e..3"})
    found = resources(named, STATIN | {"id": "e..3"})
    reply = client.post(HOOK, json=fetching(ehr, found, like_a_vendor))
    assert reply.json()["cards"] == cards(client, found)


def test_a_client_that_sends_no_allergies_gets_the_plan_and_is_told(client):
    call = hook_call(resources())
    for key in ("allergies", "procedures", "medicationStatements"):
        del call["prefetch"][key]
    (card,) = client.post(HOOK, json=call).json()["cards"]
    assert card["summary"] == cards(client, resources())[0]["summary"]
    assert "Allergies were not read" in card["detail"]
    assert not any(suggestion["isRecommended"] for suggestion in card["suggestions"])


def test_nothing_is_fetched_from_outside_the_list(client, ehr):
    with fhir_server() as other:
        call = fetching(ehr, resources())
        assert client.post(HOOK, json=call | {"fhirServer": other.base}).status_code == 412
        for url in (other.base, f"{ehr.base}2/x", f"{ehr.base}/../keys", f"{ehr.base}/%2e%2e/keys"):
            call["prefetch"] = hook_call(resources())["prefetch"]
            call["prefetch"]["observations"]["link"] = [{"relation": "next", "url": url}]
            assert "incomplete (Observation)" in client.post(HOOK, json=call).text
        assert (
            client.post(HOOK, json=call | {"context": {"patientId": "../keys"}}).status_code == 422
        )
        assert other.seen == ehr.seen == []


def assessment(client, found, model="ascvd", **fields):
    body = {"model": model, "bundle": bundle(found), "as_of": str(AS_OF)} | fields
    return client.post("/fhir/risk-assessment", json=body)


def test_a_risk_assessment_is_in_percent_and_not_imputed_unasked(client, ascvd):
    (prediction,) = assessment(client, resources()).json()["prediction"]
    assert prediction["probabilityDecimal"] == pytest.approx(
        100 * ascvd.predict(INSTANCE).risk, abs=1e-4
    )
    refused = assessment(client, resources(observation("2085-9", 40, "stone")))
    assert (refused.status_code, "'hdl'" in refused.text, "stone" in refused.text) == (
        422,
        True,
        True,
    )


def test_an_imputed_risk_assessment_is_a_preliminary_range(client, ascvd):
    found = assessment(client, resources(without=["72166-2"]), impute=True).json()
    ends = [end["value"] for end in found["prediction"][0]["probabilityRange"].values()]
    risks = [100 * ascvd.predict(INSTANCE | {"smoker": each}).risk for each in (False, True)]
    assert (found["status"], ends) == ("preliminary", pytest.approx(risks, abs=1e-3))


def test_chances_from_a_few_findings_are_preliminary(client):
    found = assessment(client, resources(), "heart").json()
    assert (found["status"], "4 of 13" in found["note"][0]["text"]) == ("preliminary", True)


@pytest.mark.slow
def test_medplum_and_the_cds_hooks_models_of_healthchain_accept_what_we_write(client, tmp_path):
    found = [
        cards(client, resources(), f"/cds-services/{name}")[0] for name in ("ascvd", "cvd", "heart")
    ]
    found += cards(client, resources(pressure(196), without=["18262-6"]))
    written = [assessment(client, resources(), model).json() for model in ("ascvd", "heart")]
    written.append(assessment(client, resources(without=["72166-2"]), impute=True).json())
    written += [s["actions"][0]["resource"] for card in found for s in card.get("suggestions", [])]
    written += json.loads((DOCS / "patient-view.json").read_bytes())["prefetch"].values()
    (tmp_path / "resources.json").write_text(json.dumps(written))
    packages = [f"@medplum/{name}@4.5.2" for name in ("core", "definitions")]
    subprocess.run(
        [program("npm"), "install", "--silent", "--prefix", tmp_path, *packages], check=True
    )
    script = Path(__file__).with_name("validate.cjs").read_text()
    result = subprocess.run(["node", "-e", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.split() == ["valid"] * len(written) + ["refused"], result.stderr

    # Only its models are needed, and they import nothing but pydantic.
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path]
    subprocess.run([*command, "healthchain==0.16.1"], check=True)
    models = runpy.run_path(str(tmp_path / "healthchain/models/responses/cdsresponse.py"))
    for card in found:
        assert (
            models["Card"].model_validate(card).model_dump(mode="json", exclude_none=True) == card
        )
