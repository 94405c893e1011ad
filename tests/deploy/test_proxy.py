"""The shipped nginx and Prometheus configurations, in front of two real servers."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest
import yaml

from tests.deploy.peers import proxy_before, rewritten
from tests.programs import program
from tests.service.running import free_port, running, samples, wait_for

pytestmark = pytest.mark.slow
HOSTS, KEYS = ["127.0.0.2", "127.0.0.3"], "first,second"
AUTHORISED = {"Authorization": "Bearer second"}


@pytest.fixture
def replicas(cache, tmp_path):
    port, settings = free_port(), {"NEXTBEST_API_KEYS": KEYS, "TMPDIR": str(tmp_path)}
    with ExitStack() as stack:
        clients = [
            stack.enter_context(
                running(tmp_path, "--models", cache / "bundled", host=host, port=port, **settings)
            )
            for host in HOSTS
        ]
        for client in clients:
            client.headers.update(AUTHORISED)
        yield clients


@pytest.fixture
def proxy(replicas, tmp_path):
    with proxy_before(HOSTS, replicas[0].base_url.port, tmp_path) as client:
        yield client


def test_a_frozen_replica_costs_a_retry_and_no_request(replicas, proxy, cvd):
    def ask(path):
        body = {"instance": cvd.describe().example}
        return proxy.post(path, json=body, headers=AUTHORISED).status_code

    replicas[0].process.send_signal(signal.SIGSTOP)
    try:
        # nginx picks a replica at random, so it takes many requests to be sure of the frozen one.
        with ThreadPoolExecutor(48) as pool:
            assert set(pool.map(ask, ["/recommend", "/predict"] * 24)) == {200}
    finally:
        replicas[0].process.send_signal(signal.SIGCONT)
    assert '"upstream_status":"504, 200"' in proxy.log()


def test_killing_a_replica_under_load_loses_only_a_reply_that_it_had_begun(replicas, proxy, cvd):
    done, cut_short = threading.Event(), []
    bodies = {"/diagnose": {}, "/recommend": {"instance": cvd.describe().example}}

    def keep_asking(path):
        statuses = set()
        while not done.is_set():
            try:
                statuses.add(proxy.post(path, json=bodies[path], headers=AUTHORISED).status_code)
            except httpx.RemoteProtocolError:
                cut_short.append(path)
        return statuses

    def answered(replica):
        return sum(samples(replica, "nextbest_requests_total", route="/recommend", status="200"))

    with ThreadPoolExecutor(8) as pool:
        askers = [pool.submit(keep_asking, path) for path in [*bodies] * 4]
        try:
            wait_for(lambda: min(map(answered, replicas)) > 20)
            replicas[0].process.kill()
            before = answered(replicas[1])
            wait_for(lambda: answered(replicas[1]) > before + 100)
        finally:
            done.set()
        assert [asker.result() for asker in askers] == [{200}] * 8
    assert len(cut_short) <= 1  # nginx cannot retry once it has had a reply's headers.
    assert '"upstream_status":"502, 200"' in proxy.log()
    batch = {"instances": [cvd.describe().example | {"id": "x" * 2**20}] * 2, "identifiers": ["id"]}
    assert proxy.post("/recommend/batch", json=batch, headers=AUTHORISED).is_success

    replicas[1].process.kill()
    for path in bodies:
        assert proxy.post(f"{path}?who=Mustermann", content=" " * 9**8).json()["status"] == 413
        refused = proxy.post(f"{path}?who=Mustermann")
        assert (refused.json()["status"], refused.headers["retry-after"]) == (503, "2")
    assert "Mustermann" not in proxy.log()


def test_prometheus_scrapes_with_keys_on(replicas, tmp_path):
    program("prometheus")
    key, address = {"/tmp/": f"{tmp_path}/"}, f"127.0.0.1:{free_port()}"
    # Prometheus asks the system's resolver, so here the replicas are listed.
    config = rewritten("prometheus.yml", tmp_path, key | {"10s": "1s"})
    settings = yaml.safe_load(config.read_text())
    del (job := settings["scrape_configs"][0])["dns_sd_configs"]
    job["static_configs"] = [{"targets": [client.base_url.netloc.decode() for client in replicas]}]
    config.write_text(yaml.safe_dump(settings))

    def models_seen():
        with suppress(httpx.TransportError, KeyError, ValueError):
            url = f"http://{address}/api/v1/query?query=nextbest_model_loaded"
            return len(httpx.get(url, trust_env=False).json()["data"]["result"])

    command = ["sh", rewritten("prometheus.sh", tmp_path, key), f"--config.file={config}"]
    command += [f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]
    with subprocess.Popen(command, env=os.environ | {"NEXTBEST_API_KEYS": KEYS}) as prometheus:
        try:
            wait_for(lambda: models_seen() == 8, seconds=60)
        finally:
            prometheus.terminate()
