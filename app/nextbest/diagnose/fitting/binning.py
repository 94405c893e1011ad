"""Where to cut a numeric feature into bins.

Supervised cuts separate the classes, and stop by Fayyad and Irani's minimum description length
rule. Quantile cuts ignore the classes, so they cannot overfit, and they keep information that a
feature gives only together with another.

Every function here that returns cuts returns them as an ascending array.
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

MAX_SUPERVISED_BINS = 8
Binning = Literal["supervised", "mixed"] | int
"""A number asks for that many quantile bins. "mixed" adds quartiles to the supervised cuts."""


def _midpoints(values: Floats) -> Floats:
    """A cut between each two neighbours of n distinct ascending values, (n - 1,)."""
    # Between two neighbouring floats the midpoint could round up to the larger.
    return np.minimum((values[:-1] + values[1:]) / 2, np.nextafter(values[1:], -np.inf))


def quantile_cuts(values: Floats, bins: int) -> Floats:
    """Cuts that split `values`, (rows,), into at most `bins` bins of about equal size.

    Each bin takes an equal share of the rows still left. So a very common value, such as zero,
    takes only one bin, where plain quantiles would spend several on it.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins:
        return _midpoints(distinct)
    rows_below = counts.cumsum()[:-1]  # For each possible cut.
    chosen, start = [], 0
    for bins_left in range(bins, 1, -1):
        if start < len(rows_below):
            binned = rows_below[start - 1] if start else 0
            share = (len(values) - binned) / bins_left
            start += int(np.abs(rows_below[start:] - binned - share).argmin()) + 1
            chosen.append(start - 1)
    return _midpoints(distinct)[chosen]


def _total_entropy(counts: Floats) -> Floats:
    """The entropy in nats of class counts, (..., classes), times their total, (...)."""
    total = counts.sum(axis=-1)
    nats: Floats = xlogy(total, total) - xlogy(counts, counts).sum(axis=-1)
    return nats


def _description_length(whole: Floats, left: Floats) -> float:
    """Fayyad and Irani's threshold: the nats that a split must gain to be worth describing.

    `whole` and `left`, (classes,), are the class counts before the split and on one side of it.
    """

    def code_length(counts: Floats) -> float:
        return float(np.count_nonzero(counts) * _total_entropy(counts) / counts.sum())

    position = math.log(whole.sum() - 1)
    class_sides = math.log(3 ** int(np.count_nonzero(whole)) - 2)
    right = whole - left
    return position + class_sides - code_length(whole) + code_length(left) + code_length(right)


def _best_split(
    counts_below: Floats, start: int, end: int, forced: bool = False
) -> Iterator[tuple[float, int, int, int]]:
    """Yield the best split of the distinct values `start:end`, if it is worth making or `forced`.

    `counts_below`, (distinct values + 1, classes), has the class counts below each value. The
    split comes as (-gain, start, split, end), so that a heap gives the greatest gain first.
    """
    if end - start < 2:
        return
    whole = counts_below[end] - counts_below[start]
    left = counts_below[start + 1 : end] - counts_below[start]
    gains = _total_entropy(whole) - _total_entropy(left) - _total_entropy(whole - left)
    best = int(gains.argmax())
    if forced or gains[best] > _description_length(whole, left[best]):
        yield -float(gains[best]), start, start + 1 + best, end


def supervised_cuts(values: Floats, labels: Ints, classes: int) -> Floats:
    """Cuts of `values`, (rows,), that separate the classes in `labels`, (rows,).

    The first cut is always made, so that no column that varies collapses into one bin.
    """
    distinct, positions = np.unique(values, return_inverse=True)
    counts = np.zeros((len(distinct) + 1, classes))
    np.add.at(counts, (positions + 1, labels), 1)
    below = counts.cumsum(axis=0)

    chosen: list[int] = []
    queue = list(_best_split(below, 0, len(distinct), forced=True))
    while queue and len(chosen) < MAX_SUPERVISED_BINS - 1:
        _, start, split, end = heapq.heappop(queue)
        chosen.append(split - 1)
        for candidate in (*_best_split(below, start, split), *_best_split(below, split, end)):
            heapq.heappush(queue, candidate)
    return _midpoints(distinct)[sorted(chosen)]


def _with_quartiles(cuts: Floats, values: Floats) -> Floats:
    """Add each quartile of `values` that is more than a tenth of the rows away from every cut."""
    quartiles, ordered = quantile_cuts(values, 4), np.sort(values)
    gaps = np.abs(ordered.searchsorted(quartiles)[:, None] - ordered.searchsorted(cuts))
    return np.union1d(cuts, quartiles[np.all(gaps > len(values) / 10, axis=1)])


def fit_bins(data: Dataset, binning: Binning) -> Bins:
    """Bins for every feature. One with listed values gets a bin for each, whatever `binning` is."""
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
