"""How time and memory grow with ten times the training rows, or ten times the trees, on NHANES."""

import tempfile
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np

import nextbest
from benchmarks import data
from benchmarks.timing import people_argument, print_table, timed
from nextbest.model.warmup import warm_up


def measure(split: data.Split, at_most: int) -> np.ndarray:
    """Seconds a plan, and the peak bytes from loading the model through all the plans."""
    model = split.fit()
    warm_up(model)
    people = split.positives(model, at_most)
    _, seconds = timed(model.recommend, people)
    with tempfile.TemporaryDirectory() as home:
        model.save(Path(home))
        tracemalloc.start()
        loaded = nextbest.load(home)
        for person in people[:5]:
            loaded.recommend(person)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return np.array([seconds, peak])


if __name__ == "__main__":
    at_most, split = people_argument(__doc__, default=50), data.nhanes()
    base = measure(split, at_most)
    fewer_rows = measure(replace(split, train=split.train[::10]), at_most)
    forest = data.PAPER_FOREST | {"n_estimators": 1000}
    more_trees = measure(split.with_settings("recommend", forest=forest), at_most)
    growth = {"802 to 8,014 rows": base / fewer_rows, "100 to 1,000 trees": more_trees / base}
    print_table(
        ["Growth", "Time a plan", "Peak memory"],
        ([name, *(f"{ratio:.1f} times" for ratio in ratios)] for name, ratios in growth.items()),
    )
