"""Evaluating /diagnose: accuracy against tests and money, for the policies and two baselines."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from joblib import Parallel, delayed
from pydantic import BaseModel
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.tree import DecisionTreeClassifier

from nextbest.arrays import Bools, Floats, Ints
from nextbest.evaluate.interviews import Outcomes, interview
from nextbest.model.training import Sources, fit
from nextbest.risk.training import encode, one_hot_inputs
from nextbest.spec.model_toml import Spec
from nextbest.spec.schema import Schema
from nextbest.tables.dataset import Dataset

Method = Literal["auto", "ifco", "tree", "forest"]
_ERROR_COST_FACTORS = (0.01, 0.03, 0.1, 0.3, 1, 3)
"""The default error costs, as multiples of the spec's."""
_TREE_DEPTHS = (1, 2, 3, 4, 6, 8)


class Point(BaseModel):
    """How one method did at one error cost or tree depth. `tests` and `spent` are means."""

    method: Method
    error_cost: float | None
    depth: int | None
    accuracy: float
    recall: dict[str, float | None]
    tests: float
    spent: float
    calibration_error: float


class DiagnosisEvaluation(BaseModel):
    """What is written to diagnose.json."""

    model: str
    rows: int
    splits: int
    points: list[Point]


_Setting = tuple[Method, float | None, int | None]
"""A method, with its error cost if it is a policy, or its depth if it is a tree."""


def evaluate_diagnosis(
    spec: Spec,
    splits: Sequence[tuple[Dataset, Dataset]],
    error_costs: Sequence[float],
    progress: Callable[[str], None],
    jobs: int = -1,
) -> DiagnosisEvaluation:
    """Train on the first part of each split, diagnose the second, and pool the results.

    The policies run once for each of `error_costs`, or for a default sweep if it is empty. A spec's
    table of error costs is scaled so that its mean over all mistakes is that cost.
    """
    spec = spec.model_copy(update={"recommend": None})
    work = Parallel(jobs if len(splits) > 1 else 1, return_as="generator")
    results = []
    progress(f"Training and interviewing, in {len(splits)} splits")
    for result in work(delayed(_one_split)(spec, *split, error_costs) for split in splits):
        results.append(result)
        progress(f"Finished split {len(results)} of {len(splits)}")
    labels = np.concatenate([held_out.labels for _, held_out in splits])
    points = [
        _point(key, [r[key] for r in results], labels, splits[0][0].classes) for key in results[0]
    ]
    return DiagnosisEvaluation(model=spec.name, rows=len(labels), splits=len(splits), points=points)


def calibration_error(confidence: Floats, is_right: Bools) -> float:
    """The expected calibration error, over ten equally wide bins of confidence.

    Args:
        confidence: (rows,), the probability that was given to the predicted class.
        is_right: (rows,), whether that class was the true one.

    Returns:
        The gap between each bin's mean confidence and its accuracy, weighted by its share of rows.
    """
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))


def _one_split(
    spec: Spec, training: Dataset, held_out: Dataset, error_costs: Sequence[float]
) -> dict[_Setting, Outcomes]:
    interviewer = fit(spec, training, Sources(), lambda _: None).interviewer
    matrix = interviewer.error_cost
    mistakes = ~np.eye(len(matrix), dtype=bool)
    typical = float(matrix[mistakes].mean())
    relative_cost = matrix / typical if typical else mistakes.astype(float)
    results: dict[_Setting, Outcomes] = {}
    for name, policy in interviewer.policies.items():
        for cost in sorted(error_costs) or [
            factor * (typical or 1000) for factor in _ERROR_COST_FACTORS
        ]:
            results[name, cost, None] = interview(
                policy, interviewer.schema, held_out.rows, cost * relative_cost
            )
    baselines = Baselines(training, held_out, relative_cost)
    for depth in _TREE_DEPTHS:
        results["tree", None, depth] = baselines.tree(depth)
    results["forest", None, None] = baselines.forest()
    return results


def _point(key: _Setting, parts: list[Outcomes], labels: Ints, classes: list[str]) -> Point:
    """Score the splits' outcomes, joined in order, against the true `labels` of shape (rows,)."""
    predicted, confidence, tests, spent = map(
        np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)
    )
    is_right = predicted == labels
    return Point(
        method=key[0],
        error_cost=key[1],
        depth=key[2],
        accuracy=is_right.mean(),
        recall={
            name: is_right[labels == c].mean() if c in labels else None
            for c, name in enumerate(classes)
        },
        tests=tests.mean(),
        spent=spent.mean(),
        calibration_error=calibration_error(confidence, is_right),
    )


class Baselines:
    """The ordinary classifiers that the policies are compared with, on one split.

    Like the policies, they name the class with the least expected error cost. `error_cost` has
    shape (classes, classes), and is indexed by the true class and then the predicted one.
    """

    def __init__(self, training: Dataset, held_out: Dataset, error_cost: Floats) -> None:
        self._training, self._error_cost = training, error_cost
        self._inputs = one_hot_inputs(training.schema)
        imputer = SimpleImputer(strategy="median", keep_empty_features=True).fit(training.rows)
        self._x_train, self._x_test = (
            encode(imputer.transform(part.rows), self._inputs) for part in (training, held_out)
        )

    def tree(self, depth: int) -> Outcomes:
        """A decision tree, which pays once for each feature on a row's path to its leaf."""
        tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
        paths = tree.fit(self._x_train, self._training.labels).decision_path(self._x_test)
        asked = [
            dict.fromkeys(self._inputs[i].column for i in tree.tree_.feature[nodes] if i >= 0)
            for nodes in np.split(paths.indices, paths.indptr[1:-1])
        ]
        spent = [total_price(self._training.schema, columns) for columns in asked]
        return self._outcomes(tree, [len(columns) for columns in asked], spent)

    def forest(self) -> Outcomes:
        """A random forest, which pays for every feature."""
        forest = RandomForestClassifier(300, random_state=0).fit(
            self._x_train, self._training.labels
        )
        schema, rows = self._training.schema, len(self._x_test)
        return self._outcomes(
            forest, [len(schema)] * rows, [total_price(schema, range(len(schema)))] * rows
        )

    def _outcomes(self, estimator: Any, tests: list[int], spent: list[float]) -> Outcomes:
        posteriors = np.zeros((len(self._x_test), len(self._error_cost)))
        posteriors[:, estimator.classes_] = estimator.predict_proba(self._x_test)
        predicted = (posteriors @ self._error_cost).argmin(axis=1)
        confidence = posteriors[np.arange(len(predicted)), predicted]
        return Outcomes(predicted, confidence, np.array(tests, float), np.array(spent))


def total_price(schema: Schema, columns: Iterable[int]) -> float:
    """The price of these tests in this order. After a group's first, `price_in_group` applies."""
    total, opened = 0.0, set()
    for feature in (schema[column] for column in columns):
        is_cheaper = feature.group is not None and feature.group in opened
        total += (feature.price_in_group or 0.0) if is_cheaper else feature.price
        opened.add(feature.group)
    return total
