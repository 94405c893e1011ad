"""Training a random forest for a spec that brings no estimator."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from nextbest.arrays import Floats
from nextbest.errors import SpecError, suggestion
from nextbest.risk.trees import LEAF, NO_SUBSET, NODE, Forest
from nextbest.spec.features import Feature
from nextbest.spec.model_toml import RecommendSpec
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices
from nextbest.tables.dataset import Dataset

# Many trees and large leaves leave a search less noise to find; see docs/trust.md.
_DEFAULTS = {"n_estimators": 500, "random_state": 0, "n_jobs": -1}
_LEAF = 10
_ROWS_PER_LEAF_ROW = 30  # A table of fewer than 300 rows gets smaller leaves.
_SET_BY_THE_SPEC = {"monotonic_cst", "categorical_features"}


@dataclass(frozen=True)
class FittedForest:
    forest: Forest
    out_of_bag: Floats | None
    """Each training row's probabilities from the trees that never saw it; NaN if all did."""


def fit_forest(
    data: Dataset, settings: RecommendSpec, avoid: int, progress: Callable[[str], None]
) -> FittedForest:
    inputs = one_hot_inputs(data.schema)
    estimator = _estimator(settings, len(data.rows))
    if isinstance(estimator.class_weight, dict):
        try:
            position = Choices(data.classes).position
            estimator.class_weight = {position(c): w for c, w in estimator.class_weight.items()}
        except ValueError as error:
            raise SpecError(f"recommend.forest.class_weight: each key {error}") from None
    if settings.monotone:
        if len(data.classes) != 2:
            raise SpecError("recommend.monotone: scikit-learn offers it for two classes only")
        # The constraint speaks of the second class's probability.
        sign = 1 if avoid == 1 else -1
        estimator.monotonic_cst = [sign * _risk_slope(data.schema[i.column]) for i in inputs]
    progress(f"Training a forest of {estimator.n_estimators} trees")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
            forest = grow(estimator, data)
    except (ValueError, TypeError, OverflowError) as error:
        raise SpecError(f"recommend.forest: {error}") from None
    if not estimator.oob_score or len(estimator.classes_) < len(data.classes):
        return FittedForest(forest, None)
    votes = estimator.oob_decision_function_
    return FittedForest(forest, np.where(votes.sum(axis=1, keepdims=True) > 0, votes, np.nan))


def grow(estimator: Any, data: Dataset) -> Forest:
    inputs = one_hot_inputs(data.schema)
    estimator.fit(encode(data.imputed_rows(), inputs), data.labels)
    # A part of a table may lack a rare class.
    present = estimator.classes_.tolist()
    order = [present.index(c) if c in present else None for c in range(len(data.classes))]
    return compile_trees(estimator.estimators_, inputs, order, data.schema)


def one_hot_inputs(schema: Schema) -> list["Input"]:
    """A column for each value of a category, and one for any other feature."""
    inputs = []
    for column, feature in enumerate(schema):
        if feature.type == "category":
            inputs += [Input(column, indicator) for indicator in np.eye(len(feature.levels))]
        else:
            inputs.append(Input(column))
    return inputs


def encode(rows: Floats, inputs: list["Input"]) -> Floats:
    return np.column_stack(
        [
            rows[:, i.column]
            if i.by_position is None
            else i.by_position[rows[:, i.column].astype(int)]
            for i in inputs
        ]
    )


def _estimator(settings: RecommendSpec, rows: int) -> Any:
    known = sorted(set(RandomForestClassifier().get_params()) - _SET_BY_THE_SPEC)
    for key in settings.forest:
        if key in _SET_BY_THE_SPEC:
            raise SpecError(f"recommend.forest.{key}: the features' types and `monotone` set this")
        if key not in known:
            raise SpecError(f"recommend.forest.{key}: is not a parameter; {suggestion(key, known)}")
    out_of_bag = {"oob_score": settings.forest.get("bootstrap", True) is True}
    leaf = {"min_samples_leaf": max(1, min(_LEAF, rows // _ROWS_PER_LEAF_ROW))}
    return RandomForestClassifier(**_DEFAULTS | leaf | out_of_bag | settings.forest)


def _risk_slope(feature: Feature) -> int:
    """+1 where advice only lowers the value, so that risk must rise with it; -1 the other way."""
    return (feature.cost_down is not None) - (feature.cost_up is not None)


@dataclass(frozen=True)
class Input:
    """One of the columns that a tree was fitted on."""

    column: int
    """The schema's column that it comes from."""
    by_position: Floats | None = None
    """For a category or named ordinal, the number that the tree sees for each of its values."""


def compile_trees(
    trees: Sequence[Any], inputs: Sequence[Input], class_order: Sequence[int | None], schema: Schema
) -> Forest:
    """`class_order` gives, for each of our classes, its position among the trees', if any."""
    arrays = [tree.tree_ for tree in trees]
    sizes = [tree.node_count for tree in arrays]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int64)
    offsets = np.repeat(roots, sizes)

    def joined(name: str) -> Any:
        return np.concatenate([getattr(tree, name) for tree in arrays])

    is_split, fitted_on = joined("children_left") >= 0, joined("feature")
    nodes = np.zeros(sum(sizes), NODE)
    nodes["column"], nodes["subset"] = LEAF, NO_SUBSET
    nodes["column"][is_split] = np.array([i.column for i in inputs])[fitted_on[is_split]]
    nodes["left"] = np.where(is_split, joined("children_left") + offsets, 0)
    nodes["right"] = np.where(is_split, joined("children_right") + offsets, 0)
    nodes["threshold"] = _float64_thresholds(joined("threshold"))

    members: list[bool] = []
    for position, source in enumerate(inputs):
        if source.by_position is not None:
            at = np.flatnonzero(is_split & (fitted_on == position))
            thresholds, which = np.unique(nodes["threshold"][at], return_inverse=True)
            nodes["subset"][at] = len(members) + which * len(source.by_position)
            members.extend((source.by_position <= thresholds[:, None]).ravel())

    shares = joined("value")[:, 0]
    part = {
        "roots": roots,
        "nodes": nodes,
        "members": np.array(members, dtype=np.bool_),
        "shares": np.column_stack(
            [np.zeros(len(nodes)) if c is None else shares[:, c] for c in class_order]
        ),
    }
    return Forest.from_part(part, schema, len(class_order))


def _float64_thresholds(thresholds: Floats) -> Floats:
    """The largest float64 that still goes left once scikit-learn has rounded it to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        middle = (below.astype(np.float64) + above) / 2
        rounds_down = middle.astype(np.float32) == below
        return np.where(rounds_down, middle, np.nextafter(middle, -np.inf))
