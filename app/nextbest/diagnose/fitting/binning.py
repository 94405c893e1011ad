"""Where to cut a number into bins.

Supervised cuts split where the classes part, while a split pays for its description (Fayyad and
Irani). Quantile cuts ignore the classes, so they cannot overfit, and they keep what a feature tells
only beside another.
"""

import heapq
import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy.special import xlogy

from nextbest.arrays import Floats, Ints
from nextbest.diagnose.class_model import Bins
from nextbest.tables.dataset import Dataset

MAX_BINS = 8
Binning = Literal["supervised", "mixed"] | int
"""A number asks for that many quantile bins. "mixed" adds quartiles to the supervised cuts."""


def fit_bins(data: Dataset, binning: Binning) -> Bins:
    cuts = []
    for feature, column in zip(data.schema, data.rows.T, strict=True):
        values, labels = column[~np.isnan(column)], data.labels[~np.isnan(column)]
        if feature.levels:
            cuts.append(_midpoints(np.array(feature.levels)))
        elif isinstance(binning, int):
            cuts.append(quantile_cuts(values, binning))
        else:
            found = supervised_cuts(values, labels, len(data.classes))
            cuts.append(_with_quartiles(found, values) if binning == "mixed" else found)
    return Bins.from_cuts(cuts)


def quantile_cuts(values: Floats, bins: int) -> Floats:
    """Each cut shares out what is left, so that a pile of zeros takes only one bin."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins:
        return _midpoints(distinct)
    below, chosen, start = counts.cumsum()[:-1], [], 0
    for left in range(bins, 1, -1):
        if start < len(below):
            done = below[start - 1] if start else 0
            start += int(np.abs(below[start:] - done - (len(values) - done) / left).argmin()) + 1
            chosen.append(start - 1)
    return _midpoints(distinct)[chosen]


def _with_quartiles(cuts: Floats, values: Floats) -> Floats:
    """A quartile is left out if a cut lies within a tenth of the rows."""
    quartiles, ordered = quantile_cuts(values, 4), np.sort(values)
    gaps = np.abs(ordered.searchsorted(quartiles)[:, None] - ordered.searchsorted(cuts))
    return np.union1d(cuts, quartiles[np.all(gaps > len(values) / 10, axis=1)])


def supervised_cuts(values: Floats, labels: Ints, classes: int) -> Floats:
    """The first cut is always made, so that no column that varies collapses into one bin."""
    distinct, positions = np.unique(values, return_inverse=True)
    below = np.zeros((len(distinct) + 1, classes))
    np.add.at(below, (positions + 1, labels), 1)
    below = below.cumsum(axis=0)

    chosen: list[int] = []
    queue = list(_best_split(below, 0, len(distinct), forced=True))
    while queue and len(chosen) < MAX_BINS - 1:
        _, start, split, end = heapq.heappop(queue)
        chosen.append(split - 1)
        for candidate in (*_best_split(below, start, split), *_best_split(below, split, end)):
            heapq.heappush(queue, candidate)
    return _midpoints(distinct)[sorted(chosen)]


def _best_split(
    below: Floats, start: int, end: int, forced: bool = False
) -> Iterator[tuple[float, int, int, int]]:
    """Yields the negated gain and the place of the best split, if there is one worth making."""
    if end - start < 2:
        return
    whole = below[end] - below[start]
    left = below[start + 1 : end] - below[start]
    gains = _nats(whole) - _nats(left) - _nats(whole - left)
    best = int(gains.argmax())
    if forced or gains[best] > _description_length(whole, left[best]):
        yield -float(gains[best]), start, start + 1 + best, end


def _description_length(whole: Floats, left: Floats) -> float:
    def spread(counts: Floats) -> float:
        return float(np.count_nonzero(counts) * _nats(counts) / counts.sum())

    ways = math.log(3 ** int(np.count_nonzero(whole)) - 2)
    return math.log(whole.sum() - 1) + ways - spread(whole) + spread(left) + spread(whole - left)


def _nats(counts: Floats) -> Floats:
    """The entropy of class counts, times their total."""
    total = counts.sum(axis=-1)
    nats: Floats = xlogy(total, total) - xlogy(counts, counts).sum(axis=-1)
    return nats


def _midpoints(values: Floats) -> Floats:
    # Between two neighbouring floats the midpoint could round up to the larger.
    return np.minimum((values[:-1] + values[1:]) / 2, np.nextafter(values[1:], -np.inf))
