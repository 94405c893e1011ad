"""Cutting each feature into the few answers that matter for the class."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextbest.arrays import Floats, Ints


@dataclass(frozen=True)
class Bins:
    """Answers are numbered across all features; feature f has `first[f]` up to `first[f + 1]`."""

    first: Ints
    upper_edges: Floats
    """The greatest value of each answer; infinity for a feature's last."""

    @classmethod
    def from_cuts(cls, cuts: list[Floats]) -> "Bins":
        first = np.cumsum([0, *(len(c) + 1 for c in cuts)], dtype=np.int64)
        return cls(first, np.concatenate([np.append(c, np.inf) for c in cuts]))

    @cached_property
    def counts(self) -> Ints:
        return np.diff(self.first)

    @cached_property
    def _as_lists(self) -> tuple[list[int], list[float]]:
        return self.first.tolist(), self.upper_edges.tolist()

    def cuts(self, column: int) -> Floats:
        return self.upper_edges[self.first[column] : self.first[column + 1] - 1]

    def answer(self, column: int, value: float) -> int:
        first, edges = self._as_lists
        return bisect_left(edges, value, first[column], first[column + 1] - 1)

    def answers(self, rows: Floats) -> Ints:
        """The answer in each cell, and -1 in an empty one."""
        columns = [self.first[c] + self.cuts(c).searchsorted(v) for c, v in enumerate(rows.T)]
        return np.where(np.isnan(rows), -1, np.column_stack(columns))
