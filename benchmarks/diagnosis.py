"""Accuracy against tests and money on held-out rows, as `nextbest evaluate` measures it."""

import sys

import pandas as pd

from benchmarks import data
from benchmarks.timing import print_table
from nextbest.training.evaluate.diagnosis import evaluate_diagnosis
from nextbest.training.evaluate.sections import diagnosis_sections


def mll_folds() -> list[data.Split]:
    split = data.mll()
    return list(data.five_folds(split.spec, pd.concat([split.train, split.test])))


def cleveland() -> tuple[dict, pd.DataFrame]:
    """The table with Turney's prices, but none of what `heart` adds to it from elsewhere."""
    spec, table = data.bundled("heart")
    features = {name: f | {"likelihood": None} for name, f in spec["features"].items()}
    return spec | {"features": features, "rules": {}, "diagnose": {"currency": "CAD"}}, table


SETS = {
    "spambase": (data.spambase, [30, 40, 50, 60, 300, 1000, 3000]),
    "mll": (lambda: [data.mll()], [5, 10, 20, 30, 50, 100]),
    "mll-folds": (mll_folds, [10, 30, 100]),
    "thyroid": (lambda: [data.thyroid()], [500, 1000, 2000, 3000]),
    "cleveland": (
        lambda: list(data.five_folds(*cleveland())),
        [300, 1000, 2000, 3000, 4000, 5000],
    ),
    "digits": (data.digits, [100, 300]),
    "led": (data.led, [100, 300]),
    "clusters": (data.clusters, [50, 100]),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        load, error_costs = SETS[name]
        splits = load()
        parts = [split.both_parts() for split in splits]
        result = evaluate_diagnosis(splits[0].parsed()[0], parts, error_costs, lambda _: None)
        table = diagnosis_sections(result, str)[0].table
        print_table([name, *table.header[1:5]], (row[:5] for row in table.rows))
