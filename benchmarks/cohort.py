"""`nextbest recommend` and `worklist` on a made-up panel for `ascvd`, from file to file.

Time is set against pandas reading and writing the output, and memory against the rows.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import nextbest
from benchmarks.timing import print_table, run_to_its_end
from nextbest.service.warmup import warm_up
from nextbest.system import shipped
from tests.cohorts.panel import panel


def measure(home: Path, rows: int, verb: str, *options: str) -> tuple[float, int]:
    command = [sys.executable, "-m", "nextbest", verb, "model", f"{rows}.csv"]
    command += ["--out", f"{verb}-{rows}.csv", *options]
    return run_to_its_end(command, home)


LIMITS = ["--limit", "statin=900", "--limit", "pressure_drug=1200", "--total-cost", "5000"]
RUNS = {
    "10,000 plans": (10_000, "recommend", "--jobs", "1"),
    "20,000 plans": (20_000, "recommend", "--jobs", "1"),
    "100,000 plans": (100_000, "recommend", "--jobs", "1"),
    "The same on two cores": (100_000, "recommend", "--jobs", "2"),
    "A worklist of 2,000 of them": (100_000, "worklist", "--capacity", "2000", *LIMITS),
    "One with no capacity": (100_000, "worklist", *LIMITS),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        model = nextbest.train(shipped("models") / "ascvd" / "model.toml", home / "model")
        warm_up(model)
        model.recommend_table(panel(200))
        for rows in (10_000, 20_000, 100_000):
            panel(rows).rename_axis("id").to_csv(home / f"{rows}.csv")
        runs = {name: measure(home, *run) for name, run in RUNS.items()}
        started = time.perf_counter()
        pd.read_csv(home / "recommend-20000.csv").to_csv(home / "copy.csv", index=False)
        runs["pandas, for 20,000"] = (baseline := time.perf_counter() - started), 0
    lines = (
        [name, f"{s:.1f}", f"{s / baseline:.1f}", f"{b / 1e6:.0f}"] for name, (s, b) in runs.items()
    )
    print_table(["Run", "Seconds", "Against pandas", "Peak memory, MB"], lines)
