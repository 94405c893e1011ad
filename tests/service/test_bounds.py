"""No call works without end, for nobody, or on a body that is too rich to parse."""

import asyncio
import json
import signal
import socket
from contextlib import ExitStack
from unittest.mock import MagicMock

import httpx
import psutil
import pytest

from nextbest.service.app import create_app
from nextbest.service.pools import Pools
from nextbest.service.registry import ModelRegistry
from nextbest.service.settings import Settings
from tests.service.running import running, samples, wait_for

HARD = {"solver": "exact", "max_changes": None, "budget": 9, "time_limit": 600}


def sent(client, path, body):
    """A connection on which the request has been sent. Closing it abandons the call."""
    content = json.dumps(body).encode()
    connection = socket.create_connection((client.base_url.host, client.base_url.port))
    head = f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {len(content)}\r\n\r\n"
    connection.sendall(head.encode() + content)
    return connection


def long_batch(model):
    instances = [model.describe().example] * 100
    return {"instances": instances, "solver": "ga", "options": {"max_iters": 10_000}}


def refuses_connections(client):
    with socket.socket() as probe:
        return probe.connect_ex((client.base_url.host, client.base_url.port)) != 0


@pytest.mark.slow
def test_abandoned_calls_stop_and_free_their_places(cache, cvd, tmp_path):
    person = cvd.describe().example
    with running(tmp_path, "--models", cache / "bundled") as client:
        with ExitStack() as stack:
            stack.enter_context(sent(client, "/recommend/batch", long_batch(cvd)))
            for _ in range(6):
                stack.enter_context(sent(client, "/recommend", HARD | {"instance": person}))
            wait_for(lambda: samples(client, "nextbest_queue_depth", lane="slow") == [5])
        wait_for(lambda: sum(samples(client, "nextbest_requests_total", status="499")) == 7, 30)
        assert samples(client, "nextbest_queue_depth", lane="slow") == [0]
        assert client.post("/recommend/batch", json={"instances": [person]}).is_success
        children = psutil.Process(client.process.pid).children()
        client.process.terminate()
        assert client.process.wait(30) == 0
        assert psutil.wait_procs(children, 10)[1] == []


def test_every_call_ends_within_the_longest_time(cvd, tmp_path):
    async def calls():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            exact = await client.post("/recommend", json=HARD | {"instance": person})
            frontiers = (client.post("/recommend/frontier", json=body) for _ in range(3))
            return exact, await asyncio.gather(*frontiers)

    cvd.save(tmp_path / "cvd")
    registry, person = ModelRegistry(tmp_path, lambda _: None), cvd.describe().example
    app = create_app(Settings(longest_call_seconds=0.5), registry, MagicMock(), tmp_path)
    body = {"instance": person, "budgets": list(range(1, 201)), "solver": "lvp_bi"}
    body["max_changes"] = None
    exact, frontiers = asyncio.run(calls())
    assert exact.status_code == 422 or not exact.json()["optimal"]
    # The slow pool has two threads, so the third waits for half the limit and is turned away.
    assert [reply.status_code for reply in frontiers] == [422, 422, 503]
    assert "limit of 0.5 seconds" in frontiers[0].text
    assert frontiers[2].headers["retry-after"] == "1"


@pytest.mark.slow
def test_a_batch_that_runs_out_of_time_keeps_the_plans_that_it_has(cache, cvd, tmp_path):
    # A third of the limit is kept for the reply, and a busy machine needs some seconds for that.
    person, settings = cvd.describe().example, {"NEXTBEST_LONGEST_CALL_SECONDS": "12"}
    with running(tmp_path, "--models", cache / "bundled", **settings) as client:
        body = {"instances": [person] * 1000, "max_alternatives": 4, "max_changes": None}
        body |= {"budget": 9, "target_risk": 0.01}
        first, *_, last = client.post("/recommend/batch", json=body).json()["results"]
        assert (first["errors"], "send it again" in last["errors"][0]["detail"]) == ([], True)


def test_work_that_cannot_end_in_time_is_refused_at_once(client, cvd):
    body = {"instances": [cvd.describe().example] * 1000, "solver": "ga"}
    body["options"] = {"max_iters": 10_000, "population": 2}
    assert "seconds of work" in client.post("/recommend/batch", json=body).json()["detail"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"instances": [' + b"[]," * 2_700_000 + b"[]]}", "lists and objects"),
        (b'{"instances": [' + b"1," * 2_000_000 + b"1]}", "values"),
        (b'{"instances": [{}], "identifiers": [' + b"1," * 500_000 + b"1]}", "settings"),
        (json.dumps({"instances": [dict.fromkeys(range(100_001))]}), "100,000 keys"),
        (json.dumps({"features": {"x" * 1001: dict.fromkeys(range(999))}}), "1,000 characters"),
        (json.dumps({"instances": [{}] * 1000, "identifiers": ["x" * 201]}), "200 characters"),
    ],
    ids=["lists", "values", "settings", "keys", "long key", "long identifier"],
)
def test_a_body_of_very_many_parts_is_refused(client, content, message):
    reply = client.post("/recommend/batch", content=content)
    assert (reply.status_code, message in reply.text, len(reply.text) < 1000) == (422, True, True)


def test_a_batch_full_of_faults_gets_a_short_reply(client):
    body = {"instances": [{f"k{i}": 1 for i in range(600)}] * 1000}
    reply = client.post("/recommend/batch", json=body)
    assert all(result["errors"] for result in reply.json()["results"])
    assert len(reply.content) < 1_500_000


def test_the_lane_follows_the_estimated_work():
    pools, frontier = Pools(Settings(), MagicMock()), {"budgets": [1] * 6, "max_alternatives": 2}
    assert pools.choose("m", frontier) is pools.quick
    assert pools.choose("m", frontier | {"max_alternatives": 9}) is pools.slow
    pools.record("m", {}, seconds=0.5)
    assert (pools.choose("m", frontier), pools.choose("m", {})) == (pools.slow, pools.quick)


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
def test_sighup_stops_any_number_of_workers(cache, cvd, tmp_path, workers):
    ignored = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        with running(tmp_path, "--models", cache / "bundled", "--workers", workers) as client:
            with sent(client, "/recommend/batch", long_batch(cvd)):
                client.get("/health/live")
                client.process.send_signal(signal.SIGHUP)
                wait_for(lambda: refuses_connections(client), 30)
                assert client.process.poll() is None, "it goes on with the running call"
            assert client.process.wait(60) == 0
    finally:
        signal.signal(signal.SIGHUP, ignored)
