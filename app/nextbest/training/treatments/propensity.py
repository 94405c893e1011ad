"""Who was treated: each row's chance of it, where both arms have people, and how alike they are."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from nextbest.arrays import Bools, Floats
from nextbest.fitted.trees import BoostedTrees
from nextbest.training.data.censoring import design_of
from nextbest.training.data.dataset import Dataset
from nextbest.training.estimators.flatten import flatten
from nextbest.training.estimators.from_sklearn import read_histogram_boosting
from nextbest.training.forest import OneHotEncoding, encode, one_hot_inputs

_FOLDS, _MOST_TREES = 3, 150
_ALMOST_NEVER = 0.05
_EDGE = 1e-4


class Propensity(NamedTuple):
    chances: Floats
    """(rows,): for weighting."""
    trees: BoostedTrees
    overlap: Floats
    has_overlap: Bools
    """(rows,)."""


def cross_fitted(data: Dataset, happened: Bools) -> tuple[Floats, int]:
    """Boosting's log odds for each row from the other folds, and the number of trees that is best.

    Trees find the sharp edges of a prescribing rule, such as an age limit, that a curve would blur.
    """
    inputs = encode(data.imputed_rows(), one_hot_inputs(data.schema))
    staged, weights = np.zeros((_MOST_TREES, len(happened)), np.float32), data.row_weights
    for side in replace(data, labels=1 * happened).held_out_sides(_FOLDS):
        model = _boosting(_MOST_TREES).fit(inputs[~side], happened[~side], weights[~side])
        staged[:, side] = list(model.staged_decision_function(inputs[side]))
    best = int(((np.logaddexp(0, staged) - happened * staged) @ weights).argmin())
    return staged[best].astype(np.float64), best + 1


def fit_propensity(data: Dataset, is_treated: Bools, others: Floats) -> Propensity:
    """`others` is (rows, columns): the other treatments, which may have decided this one."""
    unseen, count = cross_fitted(data, is_treated)
    encoding, rows = OneHotEncoding(data.schema), data.imputed_rows()
    booster = _boosting(count).fit(encode(rows, encoding.inputs), is_treated, data.row_weights)
    trees = flatten(read_histogram_boosting(booster, None), encoding, np.arange(2), 2, 1)
    assert isinstance(trees, BoostedTrees)

    # A treatment that is rare for everyone alike still has its controls, and the reverse.
    own = trees.risk(rows)
    low = min(_ALMOST_NEVER, np.median(own[is_treated]) / 3)
    high = 1 - min(_ALMOST_NEVER, np.median(1 - own[~is_treated]) / 3)
    # A last regression evens out what the trees left of each feature's mean.
    design = np.column_stack([design_of(data.schema, rows), others, unseen])
    has_overlap, chances = (low <= own) & (own <= high), expit(unseen)
    if len(np.unique(is_treated[has_overlap])) == 2:
        line = LogisticRegression(max_iter=1000)
        line.fit(design[has_overlap], is_treated[has_overlap], data.row_weights[has_overlap])
        chances[has_overlap] = line.predict_proba(design[has_overlap])[:, 1]
    return Propensity(chances.clip(_EDGE, 1 - _EDGE), trees, np.array([low, high]), has_overlap)


def balance(data: Dataset, is_treated: Bools, weights: Floats) -> dict[str, tuple[float, float]]:
    """By feature, the difference between the arms in standard deviations, before and after
    `weights`. A category has that of the level that differs most.
    """
    inputs, found = one_hot_inputs(data.schema), dict[str, tuple[float, float]]()
    values = encode(data.imputed_rows(), inputs)
    spreads = (
        np.sqrt((values[is_treated].var(axis=0) + values[~is_treated].var(axis=0)) / 2) + 1e-12
    )
    gaps = [
        np.subtract(*(np.average(values[arm], 0, w[arm]) for arm in (is_treated, ~is_treated)))
        for w in (data.row_weights, weights)
    ]
    for each, before, after in zip(inputs, *np.abs(gaps / spreads).round(3).tolist(), strict=True):
        earlier = found.get(name := data.schema[each.column].name, (0.0, 0.0))
        found[name] = max(before, earlier[0]), max(after, earlier[1])
    return found


def _boosting(trees: int) -> Any:
    return HistGradientBoostingClassifier(
        max_iter=trees, max_depth=3, l2_regularization=1, early_stopping=False, random_state=0
    )
