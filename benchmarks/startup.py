"""Seconds from `nextbest serve` to ready, and then to its first answers."""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

from benchmarks.timing import print_table
from tests.service.running import running


def start(home: Path) -> list[str]:
    caches = {"NEXTBEST_CACHE_DIR": str(home / "models"), "NUMBA_CACHE_DIR": str(home / "kernels")}
    moments = [time.perf_counter()]
    with running(home, **caches) as client:
        person = client.get("/models/cvd").json()["example"]
        moments.append(time.perf_counter())
        for _ in range(2):
            client.post("/recommend", json={"instance": person}).raise_for_status()
            client.post("/diagnose", json={}).raise_for_status()
            moments.append(time.perf_counter())
    return [f"{later - earlier:.3f}" for earlier, later in pairwise(moments)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        print_table(
            ["Start", "Ready, s", "First plan and step, s", "Second, s"],
            ([name, *start(Path(home))] for name in ("first", "later")),
        )
