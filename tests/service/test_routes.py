import asyncio
import base64
import json
import pickle
import re

import pytest
from starlette.exceptions import HTTPException
from starlette.requests import Request

from nextbest.service.json_body import read_body
from nextbest.system import shipped

EXAMPLES = sorted(shipped("openapi_examples").rglob("*.json"))


def route_of(example):
    return f"/{example.parent.relative_to(shipped('openapi_examples')).as_posix()}"


def assert_problem(response, status, pointers=None):
    assert (response.status_code, response.json()["status"]) == (status, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["detail"]
    if pointers is not None:
        assert {error["pointer"] for error in response.json()["errors"]} == pointers


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{route_of(path)}/{path.stem}")
def test_each_example_is_shown_and_answered(client, path):
    example, route = json.loads(path.read_text()), route_of(path)
    body = client.get("/openapi.json").json()["paths"][route.replace("ascvd", "{id}")]["post"][
        "requestBody"
    ]
    assert body["content"]["application/json"]["examples"][path.stem] == example
    response = client.post(route, json=example["value"])
    assert response.status_code == 200, response.text
    if route == "/fhir/risk-assessment":
        assert example["value"]["model"] in response.json()["method"]["text"]
    else:
        assert response.json().get("model") == example["value"].get("model")


def test_the_schema_is_whole_and_docs_need_no_cdn(client):
    response = client.get("/openapi.json")
    document = response.json()
    assert (
        set(re.findall(r'#/components/schemas/([\w-]+)"', response.text))
        <= document["components"]["schemas"].keys()
    )
    posts = {path.format(id="ascvd") for path, item in document["paths"].items() if "post" in item}
    assert posts == set(map(route_of, EXAMPLES))
    assets = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert assets
    assert all(asset.startswith("/") and client.get(asset).is_success for asset in assets)


def test_a_patient_gets_the_librarys_plan_and_predict_agrees(client, cvd):
    person = client.get("/models/cvd").json()["example"]
    plan = client.post("/recommend", json={"instance": person}).json()
    assert plan == cvd.recommend(person).model_dump()
    assert plan["risk_after"] < plan["risk_before"]
    assert (
        client.post("/predict", json={"instance": plan["instance_after"]}).json()["risk"]
        == plan["risk_after"]
    )


def test_an_interview_reaches_a_class(client):
    patient, observed = client.get("/models/chest_pain").json()["example"], {}
    patient["known_coronary_disease"] = False
    while (step := client.post("/diagnose", json={"observed": observed}).json())["feature"]:
        observed[step["feature"]] = patient[step["feature"]]
    assert (step["action"], step["diagnosis"]) == ("classify", "disease")
    assert 0 < len(observed) < len(patient)


def test_models_and_health(client):
    listing = client.get("/models").json()["models"]
    assert {m["name"]: m["routes"] for m in listing} == {
        "ascvd": ["predict", "recommend"],
        "chest_pain": ["diagnose"],
        "cvd": ["predict", "recommend"],
        "heart": ["diagnose"],
    }
    assert client.get("/health/live").json() == {"status": "live"}
    assert_problem(client.get("/models/lung"), 404)
    assert_problem(client.get("/nowhere"), 404)
    assert_problem(client.get("/recommend"), 405)


@pytest.mark.parametrize("path", ["/diagnose", "/diagnose/"])
@pytest.mark.parametrize("kind", [None, "text/plain", "application/x-www-form-urlencoded"])
def test_any_body_is_read_as_json_with_or_without_a_trailing_slash(client, chest_pain, path, kind):
    body = b'{"observed": {"age": 63}}'
    for content, observed in [
        (b"", {}),
        (body, {"age": 63}),
        (b"\xef\xbb\xbf" + body, {"age": 63}),
        (body + b" " * 300_000, {"age": 63}),
    ]:
        reply = client.post(path, content=content, headers={"Content-Type": kind} if kind else {})
        assert reply.json() == chest_pain.diagnose(observed).model_dump()


def test_a_post_route_says_what_it_takes(client):
    response = client.get("/recommend/")
    assert_problem(response, 405)
    assert response.headers["allow"] == "POST"


@pytest.mark.parametrize(
    ("path", "operation_id", "request_class", "reply_class"),
    [
        ("/recommend", "recommend", "RecommendRequest", "Plan"),
        ("/recommend/frontier", "frontier", "FrontierRequest", "Frontier"),
        ("/recommend/batch", "recommend_batch", "BatchRequest", "Batch"),
        ("/recommend/worklist", "worklist", "WorklistRequest", "Worklist"),
        ("/recommend/table", "read_table", "TableRequest", "TableRows"),
        ("/predict", "predict", "PredictRequest", "Prediction"),
        ("/diagnose", "diagnose", "DiagnoseRequest", "Step"),
    ],
)
def test_the_schema_names_each_routes_classes(
    client, path, operation_id, request_class, reply_class
):
    def classes(part):
        return {kind: c["schema"]["$ref"].split("/")[-1] for kind, c in part["content"].items()}

    operation = client.get("/openapi.json").json()["paths"][path]["post"]
    assert operation["operationId"] == operation_id
    assert classes(operation["requestBody"]) == {"application/json": request_class}
    assert classes(operation["responses"].pop("200")) == {"application/json": reply_class}
    assert {status: classes(reply) for status, reply in operation["responses"].items()} == {
        str(status): {"application/problem+json": "Problem"}
        for status in (400, 401, 404, 408, 409, 413, 422, 500, 503)
    }


def test_every_bad_field_is_listed_at_once(client, cvd):
    person = cvd.describe().example | {"age": "old", "hdl": None, "shoe": 9}
    body = {"instance": person, "budget": -1, "self": 1, "features": {"fiber_g": {"cost_down": 1}}}
    pointers = {"/instance/age", "/instance/hdl", "/instance/shoe", "/budget", "/self"}
    assert_problem(
        client.post("/recommend", json=body), 422, pointers | {"/features/fiber_g/cost_down"}
    )


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('{"model": "lung"}', 404),
        ('{"model": "cvd"}', 422),
        ('{"model": 7}', 422),
        ('{"model_version": "old"}', 409),
        ('{"observed": {"age": NaN}}', 422),
        ('{"error_cost": Infinity}', 422),
        ('{"observed": {"\\ud800": "\\ud800"}, "\\udc00": 1}', 422),
        ('{"observed": {"sex": "\\ud800"}}', 422),
        ('{"observed": {"age": 40, "age": 70}}', 400),
        ('{"observed": {"age": ' + "9" * 5000 + "}}", 400),
        ("[" * 100_000, 400),
        ('{"observed": ' + "[" * 16 + "]" * 16 + "}", 400),
        ('{"observed": {"age": 1e39}, "budget_left": 1e39}', 422),
        ('{"policy": ["auto"]}', 422),
        ("[]", 400),
        ("{", 400),
        (b'{"a": "\xff"}', 400),
        (" " * 9_000_000, 413),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_body_is_a_problem_and_never_a_500(client, body, status):
    assert_problem(client.post("/diagnose", content=body), status)


def test_a_flood_of_faults_gets_a_bounded_reply(client):
    response = client.post("/diagnose", json={"observed": dict.fromkeys(map(str, range(10**5)), 1)})
    assert (response.status_code, len(response.json()["errors"])) == (422, 1001)


def test_a_remembered_step_repeats_this_patients_values_and_warnings(client, heart):
    patient = heart.describe().example
    for known in (patient, {"age": 63}):
        for age in (76, 77, 110, 76):
            observed = known | {"age": age}
            fresh = pickle.loads(pickle.dumps(heart)).diagnose(observed)
            reply = client.post("/diagnose", json={"model": "heart", "observed": observed})
            assert reply.json() == fresh.model_dump()
            assert heart.diagnose(observed) == fresh
            assert fresh.applies == (age != 110)


def test_cors_is_closed_by_default(client):
    response = client.get("/models", headers={"Origin": "https://ward.example"})
    assert "access-control-allow-origin" not in response.headers


def test_an_offer_of_http2_is_declined_and_the_body_kept(client, heart):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}
    patient = heart.describe().example
    body = json.dumps({"model": "heart", "observed": patient}).encode()
    for content in (body, iter([body[:9], body[9:]]), body):
        reply = client.post("/diagnose", content=content, headers=offer)
        assert reply.json() == heart.diagnose(patient).model_dump()


def test_a_stalled_body_is_given_up(monkeypatch):
    monkeypatch.setattr("nextbest.service.json_body.MAX_SECONDS", 0.01)
    with pytest.raises(HTTPException, match="408"):
        asyncio.run(read_body(Request({"type": "http", "headers": []}, asyncio.Event().wait)))


def test_a_table_is_read_as_users_save_it_and_a_bad_cell_stays_bad(client):
    text = "Name;AGE;hdl;ldl\nZoë;61;41,5;\nBo;62;<5;1.234\nCy;63\n"
    content = base64.b64encode(text.encode("utf-8-sig")).decode()
    first, second, third = client.post(
        "/recommend/table", json={"model": "ascvd", "content": content}
    ).json()["people"]
    assert (first["identifiers"], first["instance"]) == ({"Name": "Zoë"}, {"age": 61, "hdl": 41.5})
    assert (second["instance"]["hdl"], second["errors"][0]["pointer"]) == ("<5", "/instance/hdl")
    assert (third["row"], third["instance"]) == (4, None)
    reply = client.post("/recommend/table", json={"model": "ascvd", "content": "AAEC"})
    assert (reply.status_code, "/tmp" in reply.text) == (422, False)


def test_a_refusal_still_names_an_emergency(client):
    reply = client.post(
        "/predict", json={"model": "ascvd", "instance": {"age": "6o", "systolic_bp": 230}}
    )
    assert (reply.status_code, reply.json()["warnings"][0]["severity"]) == (422, "critical")
