"""Timing a function over cases, and printing the results as a Markdown table."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence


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
