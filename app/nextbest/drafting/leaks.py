"""How well one column alone tells the outcome. Too well suggests that it was recorded after it."""

import numpy as np
from scipy.stats import rankdata

from nextbest.arrays import Bools, Floats, Ints

_BINS = 20
_FOLDS = 5


def telling_power(values: Floats, labels: Ints, is_ordered: bool) -> float:
    """The AUC of each class against the rest, averaged by their sizes. Being empty counts too."""
    is_empty = np.isnan(values)
    is_class = labels[:, None] == np.unique(labels)
    codes = np.unique(values, return_inverse=True)[1]
    if is_ordered and codes.max() > max(_BINS, is_class.shape[1]):
        edges = np.quantile(values[~is_empty], np.linspace(0, 1, _BINS + 1)[1:-1])
        codes = np.where(is_empty, _BINS, edges.searchsorted(values))
    areas = _areas(_rates_elsewhere(codes, is_class), is_class)
    if is_ordered and not is_empty.any():
        by_size = _areas(values[:, None], is_class)
        areas = np.maximum(areas, np.maximum(by_size, 1 - by_size))
    return float(areas @ is_class.mean(axis=0))


def _rates_elsewhere(codes: Ints, is_class: Bools) -> Floats:
    """For each row, how much its code favours each class among the rows of the other folds."""
    fold = np.random.default_rng(0).permutation(len(codes)) % _FOLDS
    counts = np.zeros((_FOLDS, codes.max() + 1, is_class.shape[1]))
    np.add.at(counts, (fold, codes), is_class)
    others = (counts.sum(axis=0) - counts)[fold, codes] + is_class.mean(axis=0)
    return np.asarray(others / others.sum(axis=1, keepdims=True))


def _areas(scores: Floats, is_class: Bools) -> Floats:
    members = is_class.sum(axis=0)
    above = (rankdata(scores, axis=0) * is_class).sum(axis=0) - members * (members + 1) / 2
    return np.asarray(above / (members * (len(is_class) - members)))
