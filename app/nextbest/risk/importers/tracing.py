"""Tracing the trees' inputs back to the features, by running the real preprocessing.

Nothing is recomputed from a scaler's parameters, so its rounding is matched to the last bit.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.spec.features import Feature
from nextbest.spec.schema import Schema

CONSTANT = -1
_MOST_LISTED = 30
_CELLS_AT_ONCE = 2_000_000
_SIGN = np.int64(-(2**63))


def listed_values(feature: Feature) -> list[float]:
    """All that the feature can be, or nothing if it can be any number in a range."""
    low, high = feature.bounds
    if feature.role != "indirect" and feature.type == "integer" and high - low <= _MOST_LISTED:
        return [float(whole) for whole in range(math.ceil(low), math.floor(high) + 1)]
    return [] if feature.role == "indirect" else feature.levels


class Tracer:
    """`view` gives what the trees see of rows.

    `marked` has, by column, the numbers at which the view may leave its otherwise rising course.
    Values are tried between the two lines of `limits`.
    """

    def __init__(
        self,
        view: Callable[[Floats], Floats],
        schema: Schema,
        marked: Mapping[int, Sequence[float]],
        limits: Floats,
    ) -> None:
        self._view, self.schema, self._limits = view, schema, limits
        self._usual = schema.typical_row()
        self._marked = {column: sorted(set(numbers)) for column, numbers in marked.items()}
        self._samples = [
            listed_values(feature) or [*self._marked.get(column, []), *limits[:, column]]
            for column, feature in enumerate(schema)
        ]
        depth = max(map(len, self._samples))
        varied = np.column_stack([np.resize(samples, depth) for samples in self._samples])
        self._seen = view(varied)
        self.sources = self._sources(varied)
        """For each input, the column that it follows, or CONSTANT."""

    def known_points(self, input_: int) -> tuple[Floats, Floats]:
        """The listed or marked values of the input's feature, and what the trees see of each."""
        column = self.sources[input_]
        if column == CONSTANT:
            return np.zeros(1), self._seen[:1, input_]
        values = listed_values(self.schema[column]) or self._marked.get(column, [])
        return np.array(values, dtype=np.float64), self._seen[: len(values), input_]

    def thresholds(self, inputs: Ints, limits: Floats) -> Floats:
        """For each pair, the largest value of the feature at which the input is within the limit.

        Infinity if all are, and minus infinity if none is.
        """
        pairs, back = np.unique(np.column_stack([inputs, limits]), axis=0, return_inverse=True)
        inputs, limits = pairs[:, 0].astype(np.int64), pairs[:, 1]
        # One row tries a value for each column at once.
        order = np.argsort(self.sources[inputs], kind="stable")
        columns = self.sources[inputs][order]
        rows = np.empty(len(order), np.int64)
        rows[order] = np.arange(len(order)) - columns.searchsorted(columns)
        batch, result = 1 + _CELLS_AT_ONCE // max(self._seen.shape[1], len(self.schema)), limits * 0
        for first in np.unique(rows // batch):
            some = rows // batch == first
            result[some] = self._bisect(rows[some] % batch, inputs[some], limits[some])
        return result[back.ravel()]

    def _sources(self, varied: Floats) -> Ints:
        """Each trial varies the columns with one bit set in their number, counted from one."""
        usual, numbers = self._view(self._usual[None]), np.arange(1, len(self.schema) + 1)
        sources = np.zeros(usual.shape[1], np.int64)
        for bit in range(len(self.schema).bit_length()):
            seen = self._view(np.where(numbers >> bit & 1, varied, self._usual))
            is_same = (seen == usual) | (np.isnan(seen) & np.isnan(usual))
            sources += ~is_same.all(axis=0) << bit
        return sources - 1

    def _bisect(self, rows: Ints, inputs: Ints, limits: Floats) -> Floats:
        columns = self.sources[inputs]

        def is_within(ranks: Ints) -> Ints:
            trial = np.tile(self._usual, (rows.max() + 1, 1))
            trial[rows, columns] = _float_of(ranks)
            for column, marked in self._marked.items():
                values = trial[:, column]
                values[:] = np.where(np.isin(values, marked), np.nextafter(values, np.inf), values)
            return np.asarray(self._view(trial)[rows, inputs] <= limits)

        low, high = (_rank_of(bounds[columns]) for bounds in self._limits)
        none, every = ~is_within(low), is_within(high)
        while np.any(low + 1 < high):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            within = is_within(middle)
            low, high = np.where(within, middle, low), np.where(within, high, middle)
        return np.where(none, -np.inf, np.where(every, np.inf, _float_of(low)))


def _rank_of(numbers: Floats) -> Ints:
    """Whole numbers in the order of the floats, with neighbours one apart."""
    bits = np.ascontiguousarray(numbers).view(np.int64)
    return np.where(bits < 0, _SIGN - np.minimum(bits, -1), bits)


def _float_of(ranks: Ints) -> Floats:
    return np.where(ranks < 0, _SIGN - np.minimum(ranks, -1), ranks).view(np.float64)
