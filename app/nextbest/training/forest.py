"""Training a random forest, alone or blended, for a spec that brings no estimator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from nextbest.arrays import Floats, Ints
from nextbest.errors import SpecError, suggestion
from nextbest.fitted.smooth import SmoothModel
from nextbest.fitted.trees import TreeEnsemble
from nextbest.spec.features import SIGNS, Feature
from nextbest.spec.model_toml import RecommendSpec
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices
from nextbest.training.blend import blend, out_of_bag
from nextbest.training.data.dataset import Dataset
from nextbest.training.estimators.flatten import flatten
from nextbest.training.estimators.from_sklearn import read_forest
from nextbest.training.smooth import fit_smooth

# Many trees and large leaves smooth out noise that a search would exploit.
_DEFAULTS = {"n_estimators": 500, "random_state": 0, "n_jobs": -1}
_LEAF_SIZE = 10
_ROWS_PER_UNIT_OF_LEAF_SIZE = 30  # A table of fewer than 300 rows gets smaller leaves.
# A large table gets larger leaves and not more of them, so that a plan takes no longer.
_MOST_LEAVES = 320
_MOST_ROWS_A_TREE = 50_000
_DRAWS_OF_PEOPLE = 100
_SET_BY_THE_SPEC = {"monotonic_cst", "categorical_features"}


@dataclass(frozen=True)
class Input:
    """One of the columns that the trees are fitted on."""

    column: int
    """The schema's column that it comes from."""
    indicator: Floats | None = None
    """For a category, shape (levels,): 1 at the level that this input stands for, and else 0."""


@dataclass(frozen=True)
class FittedForest:
    forest: TreeEnsemble
    left_out: Floats
    """Shape (rows,): each row's risk from the parts that never saw it, or else NaN."""
    smooth: SmoothModel | None = None
    """The posterior of the smooth part, if it has one."""


def fit_forest(
    data: Dataset, settings: RecommendSpec, avoid: int, progress: Callable[[str], None]
) -> FittedForest:
    """Train the forest that `settings` describe. `avoid` is the position of the risk's class."""
    inputs, signs = one_hot_inputs(data.schema), risk_signs(data.schema, settings)
    estimator = _estimator(settings, int(data.persons.max()) + 1)
    if isinstance(estimator.class_weight, dict):
        try:
            position = Choices(data.classes).position
            estimator.class_weight = {position(c): w for c, w in estimator.class_weight.items()}
        except ValueError as error:
            raise SpecError(f"recommend.forest.class_weight: each key {error}") from None
    if settings.monotone or signs.any():
        if len(data.classes) != 2:
            key = "recommend.monotone" if settings.monotone else "a feature's direction"
            raise SpecError(f"{key}: scikit-learn offers it for two classes only")
        # scikit-learn constrains the probability of the second class.
        sign = 1 if avoid == 1 else -1
        estimator.monotonic_cst = [sign * signs[each.column] for each in inputs]
    progress(f"Training a forest of {estimator.n_estimators} trees")
    try:
        forest, bags = grow(estimator, data, avoid)
    except (ValueError, TypeError, OverflowError) as error:
        raise SpecError(f"recommend.forest: {error}") from None

    if not settings.blend:
        rows, votes = np.arange(len(data.rows)), forest.node_values[:, avoid]
        encoded = encode(data.imputed_rows(), inputs)
        return FittedForest(forest, out_of_bag(estimator, bags, forest.roots, votes, encoded, rows))
    progress("Fitting the smooth model, and blending the two")
    smooth, left_out = fit_smooth(data, avoid, signs), np.full(len(data.rows), np.nan)
    seen = data.subset(smooth.fitted_rows)
    forest, risks = blend(
        estimator, bags, forest, smooth, seen, encode(seen.imputed_rows(), inputs)
    )
    left_out[smooth.fitted_rows] = risks
    return FittedForest(forest, left_out, smooth.posterior)


def risk_signs(schema: Schema, settings: RecommendSpec) -> Ints:
    """For each feature, 1 or -1 if the risk must rise or fall with it, and else 0."""
    implied = [settings.monotone * _risk_slope(feature, schema) for feature in schema]
    return np.array([SIGNS.get(f.direction or "", s) for f, s in zip(schema, implied, strict=True)])


def grow(estimator: Any, data: Dataset, avoid: int) -> tuple[TreeEnsemble, Sequence[Ints]]:
    """Fit a scikit-learn forest, in place, on the one-hot encoded rows, and flatten it.

    Also returns the rows that each tree saw.
    """
    encoding = OneHotEncoding(data.schema)
    inputs = encode(data.imputed_rows(), encoding.inputs)
    if data.people is not None and estimator.bootstrap:
        bags = _grow_by_person(estimator, inputs, data)
    else:
        estimator.fit(inputs, data.labels, None if data.weights is None else data.row_weights)
        bags = estimator.estimators_samples_
    # A fold of the table may lack a rare class, so the forest may know fewer than the model has.
    classes = estimator.classes_, len(data.classes)
    return flatten(read_forest(estimator), encoding, *classes, avoid), bags


def _grow_by_person(estimator: Any, inputs: Floats, data: Dataset) -> list[Ints]:
    """scikit-learn draws rows. Here each few trees draw people, with one row of each."""
    persons, rng, trees = data.persons, np.random.default_rng(0), estimator.n_estimators
    sizes, by_person = np.bincount(persons), np.argsort(persons, kind="stable")
    estimator.set_params(warm_start=True, bootstrap=False, max_samples=None, oob_score=False)
    bags: list[Ints] = []
    while len(bags) < trees:
        drawn = rng.integers(len(sizes), size=min(len(sizes), _MOST_ROWS_A_TREE))
        rows = by_person[sizes.cumsum() - 1 - rng.integers(sizes)][drawn]
        estimator.n_estimators = min(len(bags) + 1 + trees // _DRAWS_OF_PEOPLE, trees)
        estimator.fit(
            inputs, data.labels, np.bincount(rows, minlength=len(inputs)) * data.row_weights
        )
        bags += [np.flatnonzero(np.isin(persons, drawn))] * (estimator.n_estimators - len(bags))
    return bags


def one_hot_inputs(schema: Schema) -> list[Input]:
    """An input for each level of a category, and one for any other feature."""
    inputs = []
    for column, feature in enumerate(schema):
        if feature.type == "category":
            inputs += [Input(column, indicator) for indicator in np.eye(len(feature.levels))]
        else:
            inputs.append(Input(column))
    return inputs


def encode(rows: Floats, inputs: list[Input]) -> Floats:
    """Turn complete rows (rows, features) into what the trees are fitted on (rows, inputs)."""
    return np.column_stack(
        [
            rows[:, i.column] if i.indicator is None else i.indicator[rows[:, i.column].astype(int)]
            for i in inputs
        ]
    )


class OneHotEncoding:
    """The `flatten.Encoding` of `encode`, followed by scikit-learn's rounding to float32."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.inputs = schema, one_hot_inputs(schema)
        self.columns = np.array([i.column for i in self.inputs])

    def is_discrete(self, input_: int) -> bool:
        return self.inputs[input_].indicator is not None

    def known_points(self, input_: int) -> tuple[Floats, Floats]:
        if (indicator := self.inputs[input_].indicator) is None:
            return np.zeros(0), np.zeros(0)
        return np.arange(len(indicator), dtype=np.float64), indicator

    def feature_thresholds(self, inputs: Ints, thresholds: Floats) -> Floats:
        # A value goes left if it rounds to at most `below`, the last float32 within the threshold.
        # That holds up to the midpoint to the next float32, which itself may round either way.
        with np.errstate(over="ignore", invalid="ignore"):
            below = thresholds.astype(np.float32)
            below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
            above = np.nextafter(below, np.float32(np.inf))
            middle = (below.astype(np.float64) + above) / 2
            rounds_down = middle.astype(np.float32) == below
            return np.where(rounds_down, middle, np.nextafter(middle, -np.inf))


def _estimator(settings: RecommendSpec, rows: int) -> Any:
    known = sorted(set(RandomForestClassifier().get_params()) - _SET_BY_THE_SPEC)
    for key in settings.forest:
        if key in _SET_BY_THE_SPEC:
            raise SpecError(f"recommend.forest.{key}: the features' types and `monotone` set this")
        if key not in known:
            raise SpecError(f"recommend.forest.{key}: is not a parameter; {suggestion(key, known)}")
    is_bagged = settings.forest.get("bootstrap", True) is True
    drawn = min(rows, _MOST_ROWS_A_TREE)
    distinct = rows * (1 - math.exp(-drawn / rows)) if is_bagged else rows
    leaf = max(
        1, min(_LEAF_SIZE, rows // _ROWS_PER_UNIT_OF_LEAF_SIZE), int(distinct / _MOST_LEAVES)
    )
    by_size = {"min_samples_leaf": leaf}
    if is_bagged and drawn < rows:
        by_size["max_samples"] = drawn
    return RandomForestClassifier(**_DEFAULTS | by_size | settings.forest)


def _risk_slope(feature: Feature, schema: Schema) -> int:
    """+1 if advice can only lower the feature, -1 if it can only raise it, and otherwise 0.

    A monotone forest's risk must follow this slope, so that no allowed move raises it. Advice moves
    an indirect feature one way only if all the signs of its `moves_with` agree on that.
    """
    if not feature.moves_with:
        return (feature.cost_down is not None) - (feature.cost_up is not None)
    slopes = set()
    for name, how in feature.moves_with.items():
        if (cause := schema[schema.columns[name]]).role == "direct" and how != 0:
            sign = SIGNS[how] if isinstance(how, str) else int(np.sign(how))
            slopes.add(sign * _risk_slope(cause, schema))
    return slopes.pop() if len(slopes) == 1 else 0
