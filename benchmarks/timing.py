"""Timing a function over cases, and printing the results as a Markdown table."""

import argparse
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil


def timed(function: Callable, cases: Sequence) -> tuple[list, float]:
    """The function's result for each case, and the mean seconds a case."""
    started = time.perf_counter()
    results = [function(case) for case in cases]
    return results, (time.perf_counter() - started) / len(cases)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def people_argument(description: str, default: int) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--people", type=int, default=default, help="spread evenly over the positives"
    )
    return parser.parse_args().people


def run_to_its_end(command: list[str], home: Path) -> tuple[float, int]:
    """Seconds from start to end, and the peak of all its processes' resident bytes together."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as p:
        while p.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [p, *p.children()]))
            time.sleep(0.25)
    assert p.returncode == 0
    return time.perf_counter() - started, peak
