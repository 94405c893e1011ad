"""A real server on a free loopback port."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(folder, *arguments, **environment):
    port, log = free_port(), folder / "server.log"
    command = [sys.executable, "-m", "nextbest", "serve", "--port", str(port), *arguments]
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=output, stderr=output
        ) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        try:
            deadline = time.monotonic() + 180
            while not _is_ready(client):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield client
        finally:
            server.terminate()


def _is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/health/ready").is_success
