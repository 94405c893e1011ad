"""Training a random forest for a spec that brings no estimator."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from nextbest.arrays import Floats
from nextbest.errors import SpecError, suggestion
from nextbest.features.dataset import Dataset
from nextbest.features.feature import Feature
from nextbest.features.schema import Schema
from nextbest.features.spec import RecommendSpec
from nextbest.features.values import Choices
from nextbest.predict.compile_trees import Input, compile_trees
from nextbest.predict.forest import Forest

DEFAULTS = {"n_estimators": 100, "min_samples_leaf": 5, "random_state": 0, "n_jobs": -1}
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
    estimator = _estimator(settings)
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
    matrix = encode(data.imputed_rows(), inputs)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
            estimator.fit(matrix, data.labels)
    except (ValueError, TypeError, OverflowError) as error:
        raise SpecError(f"recommend.forest: {error}") from None
    forest = compile_trees(estimator.estimators_, inputs, range(len(data.classes)), data.schema)
    if not estimator.oob_score:
        return FittedForest(forest, None)
    votes = estimator.oob_decision_function_
    return FittedForest(forest, np.where(votes.sum(axis=1, keepdims=True) > 0, votes, np.nan))


def one_hot_inputs(schema: Schema) -> list[Input]:
    """A column for each value of a category, and one for any other feature."""
    inputs = []
    for column, feature in enumerate(schema):
        if feature.type == "category":
            inputs += [Input(column, indicator) for indicator in np.eye(len(feature.levels))]
        else:
            inputs.append(Input(column))
    return inputs


def encode(rows: Floats, inputs: list[Input]) -> Floats:
    return np.column_stack(
        [
            rows[:, i.column]
            if i.by_position is None
            else i.by_position[rows[:, i.column].astype(int)]
            for i in inputs
        ]
    )


def _estimator(settings: RecommendSpec) -> Any:
    known = sorted(set(RandomForestClassifier().get_params()) - _SET_BY_THE_SPEC)
    for key in settings.forest:
        if key in _SET_BY_THE_SPEC:
            raise SpecError(f"recommend.forest.{key}: the features' types and `monotone` set this")
        if key not in known:
            raise SpecError(f"recommend.forest.{key}: is not a parameter; {suggestion(key, known)}")
    out_of_bag = {"oob_score": settings.forest.get("bootstrap", True) is True}
    return RandomForestClassifier(**DEFAULTS | out_of_bag | settings.forest)


def _risk_slope(feature: Feature) -> int:
    """+1 where advice only lowers the value, so that risk must rise with it; -1 the other way."""
    return (feature.cost_down is not None) - (feature.cost_up is not None)
