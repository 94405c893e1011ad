"""Accuracy against the tests asked for, on rows that training never saw."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks import data
from benchmarks.timing import print_table
from nextbest import Model


def interview(model: Model, patient: dict, **fields: object) -> tuple[str, int, float]:
    """The class named, the tests done and the money spent."""
    observed, spent = {}, 0.0
    unavailable = (
        [name for name in model.describe().example if name not in patient]
        if len(patient) < 20
        else []
    )
    while (step := model.diagnose(observed, unavailable=unavailable, **fields)).feature:
        observed[step.feature] = patient[step.feature]
        spent += step.price
    return step.diagnosis, len(observed), spent


def sweep(name: str, splits: list[data.Split], error_costs: list[float]) -> Iterator[list]:
    started = time.perf_counter()
    models = [split.fit() for split in splits]
    training = (time.perf_counter() - started) / len(splits)
    for error_cost in error_costs:
        results = []
        for model, split in zip(models, splits, strict=True):
            for patient, label in split.cases(model):
                said, tests, spent = interview(model, patient, policy="ifco", error_cost=error_cost)
                results.append((said == label, tests, spent))
        accuracy, tests, spent = np.mean(results, axis=0)
        yield [
            name,
            error_cost,
            f"{accuracy:.1%}",
            f"{tests:.2f}",
            f"{spent:.2f}",
            f"{training:.1f}",
        ]


if __name__ == "__main__":
    sweeps = [
        sweep("Spambase", data.spambase(), [10, 30, 100]),
        sweep("MLL", [data.mll()], [10, 100, 1000]),
        sweep("heart", list(data.five_folds(*data.bundled("heart"))), [1000, 5000]),
    ]
    header = ["Data", "error_cost", "Accuracy", "Tests", "Spent", "Training, s"]
    print_table(header, (row for rows in sweeps for row in rows))
