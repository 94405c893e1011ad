"""Compiling the user's trees, with the steps in front of them, and proving the result on rows."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from nextbest.arrays import Floats
from nextbest.errors import RequestError, listed
from nextbest.risk.estimator import BatchedEstimator
from nextbest.risk.importers import from_lightgbm, from_sklearn, from_xgboost, preprocessing
from nextbest.risk.importers.categories import encoded_columns
from nextbest.risk.importers.source_trees import NotCompilableError, SourceTrees, kind_of
from nextbest.risk.importers.splits import restate, unfold
from nextbest.risk.importers.tracing import Tracer, listed_values
from nextbest.risk.trees import LEAF, NO_SUBSET, BoostedTrees, Forest
from nextbest.spec.schema import Schema

_FAR = 1000
# By exact type, because a subclass may predict in a way of its own.
_READERS: dict[str, Callable[[Any, Any], SourceTrees]] = {
    "sklearn.DecisionTreeClassifier": from_sklearn.read_forest,
    "sklearn.ExtraTreeClassifier": from_sklearn.read_forest,
    "sklearn.RandomForestClassifier": from_sklearn.read_forest,
    "sklearn.ExtraTreesClassifier": from_sklearn.read_forest,
    "sklearn.GradientBoostingClassifier": from_sklearn.read_gradient_boosting,
    "sklearn.HistGradientBoostingClassifier": from_sklearn.read_histogram_boosting,
    "xgboost.XGBClassifier": from_xgboost.read_trees,
    "xgboost.XGBRFClassifier": from_xgboost.read_trees,
    "lightgbm.LGBMClassifier": from_lightgbm.read_trees,
}


def translate(batched: BatchedEstimator, schema: Schema, rows: Floats) -> Forest:
    """Raises NotCompilableError unless the result agrees with the estimator, on `rows` too."""
    steps, classifier = preprocessing.unwrapped(batched.estimator)
    if kind_of(classifier) not in _READERS:
        raise NotCompilableError(f"{type(classifier).__name__} is not a tree model known here")
    markers = preprocessing.markers(steps)
    # Tracing tries absurdly large values, about which a step may warn.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        sample = preprocessing.prepared(steps, batched.table(rows[:1]))
        foreign = _READERS[kind_of(classifier)](classifier, sample)

        def view(rows: Floats) -> Floats:
            return foreign.sees(preprocessing.prepared(steps, batched.table(rows)))

        forest = _traced(foreign, view, batched, schema, markers)
        _check(forest, batched, np.vstack([rows, borderline_rows(forest, schema, rows)]), foreign)
    return forest


def _traced(
    foreign: SourceTrees,
    view: Callable[[Floats], Floats],
    batched: BatchedEstimator,
    schema: Schema,
    markers: list[float],
) -> Forest:
    """Over all possible values or, if a step overflows on those, far around the training range."""
    encoded = encoded_columns(batched.estimator, [argument.name for argument in batched.arguments])
    marked = _marked(batched, schema, markers, encoded)
    sizes = [1 + max(abs(f.training_min or 0), abs(f.training_max or 0)) for f in schema]
    far = np.clip(np.outer([-_FAR, _FAR], sizes), *schema.bounds)
    for limits in (schema.bounds, far):
        with suppress(ValueError):
            return _assemble(foreign, Tracer(view, schema, marked, limits), batched.class_order)
    numbers = [f.name for f in schema if f.is_numeric and f.name in encoded]
    remedy = f"give {listed(numbers)} the type category" if numbers else "set min and max"
    raise NotCompilableError(f"a step refuses some values that the spec allows; {remedy}")


def _marked(
    batched: BatchedEstimator, schema: Schema, markers: list[float], encoded: dict[str, list[Any]]
) -> dict[int, list[float]]:
    marked = {}
    for argument in batched.arguments:
        numbers = [v for v in encoded.get(argument.name, []) if isinstance(v, int | float)]
        low, high = schema[argument.column].bounds
        possible = [number for number in markers + numbers if low <= number <= high]
        if possible and not listed_values(schema[argument.column]):
            marked[argument.column] = possible
    return marked


def _assemble(foreign: SourceTrees, tracer: Tracer, class_order: list[int]) -> Forest:
    splits, schema = restate(foreign, tracer), tracer.schema
    roots, nodes, origins = unfold(splits, schema.bounds)
    values = np.concatenate([tree.values for tree in foreign.trees])[origins]
    part = {"roots": roots, "nodes": nodes, "members": splits.members, "shares": values}
    if foreign.tree_class is None:
        return Forest.from_part(part | {"shares": values[:, class_order]}, schema, len(class_order))
    tree_class = np.argsort(class_order)[list(foreign.tree_class)]
    return BoostedTrees.from_part(part | {"tree_class": tree_class}, schema, len(class_order))


def _check(forest: Forest, batched: BatchedEstimator, rows: Floats, foreign: SourceTrees) -> None:
    try:
        difference = np.abs(forest.probabilities(rows) - batched.probabilities(rows)).max()
    except RequestError:
        raise NotCompilableError("it fails on rows that lie on its own thresholds") from None
    if not difference <= foreign.tolerance:
        raise NotCompilableError(f"its compiled form is off by as much as {difference:.1g}")


_WALKS = 300


def borderline_rows(forest: Forest, schema: Schema, rows: Floats) -> Floats:
    """Rows walk down trees. At each split, copies take the nearest value on either side of it."""
    rng, found = np.random.default_rng(0), []
    for root, row in zip(rng.choice(forest.roots, _WALKS), rng.choice(rows, _WALKS), strict=True):
        node = forest.nodes[root]
        while (column := node["column"]) != LEAF:
            feature, threshold = schema[column], node["threshold"]
            values = [threshold, np.nextafter(threshold, np.inf)]
            if listed_values(feature):
                values = [rng.choice(listed_values(feature))]
            elif feature.type == "integer" and feature.role != "indirect":
                values = [np.floor(threshold), np.floor(threshold) + 1]
            for value in values:
                if feature.bounds[0] <= value <= feature.bounds[1] and abs(value) < 1e30:
                    found.append(np.where(np.arange(len(row)) == column, value, row))
            goes_left = row[column] <= threshold
            if node["subset"] != NO_SUBSET:
                goes_left = forest.members[node["subset"] + int(row[column])]
            node = forest.nodes[node["left" if goes_left else "right"]]
    return np.array(found).reshape(-1, len(schema))
