"""Additive kernel regression: each indirect feature is a sum of curves, one for each input.

A change to one direct feature then shifts the indirect ones by the same amount, whatever else
changes. So a search can tabulate those shifts exactly, and the model needs no training rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Part, frozen
from nextbest.compiled import lean
from nextbest.effects.model import Approximation, EffectModel, IndirectMode, Moves, PersonEffects
from nextbest.spec.schema import Schema

_ROUNDING = 1e-12


@dataclass(frozen=True)
class AdditiveKernelRegression(EffectModel):
    """A curve is straight between its knots and flat beyond them, plus a slope that a spec states.

    The curves on feature f have the knots from `first_knot[f]` up to `first_knot[f + 1]`.
    """

    part_name = "curves"

    output_columns: Ints
    intercepts: Floats
    """The outputs for a row of zeros."""
    first_knot: Ints
    knots: Floats
    heights: Floats
    """(knots, outputs)."""
    slopes: Floats
    """(features, outputs)."""
    limits: Floats
    """(2, outputs): the least and the greatest possible value of each."""
    direct_columns: Ints

    def curves(self) -> Iterator[tuple[int, Floats, Floats]]:
        for column in self.direct_columns.tolist():
            knots = self.knots[self.first_knot[column] : self.first_knot[column + 1]]
            starts = np.full(len(knots), knots[0])
            yield column, knots, self.shifts(np.full(len(knots), column), starts, knots)

    def shifts(self, columns: Ints, starts: Floats, ends: Floats) -> Floats:
        """What moving each column from its start to its end adds: (moves, outputs)."""
        result = np.zeros((len(columns), len(self.output_columns)))
        _add_each_shift(*self._curves, frozen(columns), frozen(starts), frozen(ends), result)
        return result

    def expected(self, rows: Floats) -> Floats:
        origin = np.zeros(rows.shape[1])
        return self.intercepts + self.total_shifts(np.arange(len(origin)), origin, rows)

    def total_shifts(self, columns: Ints, start: Floats, rows: Floats) -> Floats:
        """What going from the row `start` to each of `rows` adds, in these columns alone."""
        result = np.zeros((len(rows), len(self.output_columns)))
        _add_row_shifts(*self._curves, frozen(columns), frozen(start), frozen(rows), result)
        return result

    def for_person(self, row: Floats, mode: IndirectMode) -> PersonEffects:
        return _AdditiveEffects(self, row, mode)

    def to_part(self) -> Part:
        return {
            "output_columns": self.output_columns,
            "intercepts": self.intercepts,
            "first_knot": self.first_knot,
            "knots": self.knots,
            "heights": self.heights,
            "slopes": self.slopes,
        }

    @classmethod
    def from_part(cls, part: Part, schema: Schema) -> Self:
        model = cls(
            output_columns=frozen(part["output_columns"]),
            intercepts=frozen(part["intercepts"]),
            first_knot=frozen(part["first_knot"]),
            knots=frozen(part["knots"]),
            heights=frozen(part["heights"]),
            slopes=frozen(part["slopes"]),
            limits=schema.bounds[:, part["output_columns"]],
            direct_columns=schema.with_role("direct"),
        )
        first, outputs = model.first_knot, len(model.output_columns)
        if not (
            np.array_equal(model.output_columns, schema.with_role("indirect"))
            and (len(first), first[0], first[-1]) == (len(schema) + 1, 0, len(model.knots))
            and np.all(np.diff(first) > 0)
            and model.heights.shape == (len(model.knots), outputs)
            and model.slopes.shape == (len(schema), outputs)
        ):
            raise ValueError("the curves do not fit the features")
        return model

    @property
    def _curves(self) -> tuple[Ints, Floats, Floats, Floats]:
        return self.first_knot, self.knots, self.heights, self.slopes


class _AdditiveEffects(PersonEffects):
    def __init__(self, model: AdditiveKernelRegression, row: Floats, mode: IndirectMode) -> None:
        self._model, self.followers = model, model.output_columns
        self._anchor = row[self.followers] if mode == "anchored" else model.expected(row[None])[0]
        self.unchanged = row.copy()
        self.unchanged[self.followers] = self._after(np.zeros(len(self.followers)))

    def bounds(self, moves: Moves) -> tuple[Floats, Floats]:
        """A curve's extremes along a move, and its steepest secants, are at knots or at the end."""
        model = self._model
        peaks, slopes = np.zeros((2, len(moves.end), 2 * len(self.followers)))
        _measure_moves(
            *model._curves,
            frozen(moves.column),
            frozen(moves.start),
            frozen(moves.end),
            frozen(moves.is_jump),
            np.empty(len(self.followers)),
            peaks,
            slopes,
        )
        reach = np.minimum(moves.reach(slopes), moves.total(peaks)).reshape(2, -1)
        fall, rise = reach + _ROUNDING * (reach.sum(axis=0) + np.abs(self._anchor)) * (reach > 0)
        return self._after(-fall), self._after(rise)

    def approximate(self, moves: Moves) -> Approximation:
        def shifts(columns: Ints, values: Floats) -> Floats:
            return self._model.shifts(columns, self.unchanged[columns], values)

        # If the anchor lies beyond a limit, the first part of a shift does not show.
        is_exact = self._anchor == self.unchanged[self.followers]
        return Approximation(*self.bounds(moves), shifts, is_sure=True, is_exact=is_exact)

    def follow(self, rows: Floats) -> None:
        change = self._model.total_shifts(self._model.direct_columns, self.unchanged, rows)
        rows[:, self.followers] = self._after(change)

    def _after(self, change: Floats) -> Floats:
        low, high = self._model.limits
        return np.asarray(np.minimum(np.maximum(self._anchor + change, low), high))


@lean
def _locate(first_knot: Ints, knots: Floats, column: int, value: float) -> tuple[int, int, float]:
    """The knots on either side of a value, and the share of the way from the one to the other."""
    below, above = first_knot[column], first_knot[column + 1] - 1
    if value <= knots[below]:
        return below, below, 0.0
    if value >= knots[above]:
        return above, above, 0.0
    while above - below > 1:
        middle = (below + above) // 2
        below, above = (middle, above) if knots[middle] <= value else (below, middle)
    return below, above, (value - knots[below]) / (knots[above] - knots[below])


@lean
def _add_shift(
    first_knot: Ints,
    knots: Floats,
    heights: Floats,
    slopes: Floats,
    column: int,
    start: float,
    end: float,
    totals: Floats,
) -> None:
    """Add to `totals`, (outputs,), what moving one column from `start` to `end` does."""
    a, b, from_share = _locate(first_knot, knots, column, start)
    c, d, to_share = _locate(first_knot, knots, column, end)
    for k in range(len(totals)):
        before = heights[a, k] + from_share * (heights[b, k] - heights[a, k])
        after = heights[c, k] + to_share * (heights[d, k] - heights[c, k])
        totals[k] += after - before + slopes[column, k] * (end - start)


@lean
def _add_each_shift(
    first_knot: Ints,
    knots: Floats,
    heights: Floats,
    slopes: Floats,
    columns: Ints,
    starts: Floats,
    ends: Floats,
    result: Floats,
) -> None:
    for i in range(len(columns)):
        _add_shift(first_knot, knots, heights, slopes, columns[i], starts[i], ends[i], result[i])


@lean
def _add_row_shifts(
    first_knot: Ints,
    knots: Floats,
    heights: Floats,
    slopes: Floats,
    columns: Ints,
    start: Floats,
    rows: Floats,
    result: Floats,
) -> None:
    for i in range(len(rows)):
        for c in columns:
            if rows[i, c] != start[c]:
                _add_shift(first_knot, knots, heights, slopes, c, start[c], rows[i, c], result[i])


@lean
def _measure_moves(
    first_knot: Ints,
    knots: Floats,
    heights: Floats,
    slopes: Floats,
    columns: Ints,
    starts: Floats,
    ends: Floats,
    is_jump: Bools,
    shift: Floats,
    peaks: Floats,
    secants: Floats,
) -> None:
    """Fill in how far each move can take each output, and its steepest secant from the start.

    Both are (moves, 2 * outputs): downward, then upward. A secant is scaled to the whole move.
    """
    outputs = len(shift)
    for m in range(len(columns)):
        column, start, end = columns[m], starts[m], ends[m]
        for knot in range(first_knot[column], first_knot[column + 1] + 1):
            value = end if knot == first_knot[column + 1] else knots[knot]
            share = (value - start) / (end - start)
            if value != end and (is_jump[m] or not 0 < share < 1):
                continue
            for k in range(outputs):
                shift[k] = 0.0
            _add_shift(first_knot, knots, heights, slopes, column, start, value, shift)
            stretch = 1 / share
            for k in range(outputs):
                peaks[m, k] = max(peaks[m, k], -shift[k])
                peaks[m, outputs + k] = max(peaks[m, outputs + k], shift[k])
                secants[m, k] = max(secants[m, k], -shift[k] * stretch)
                secants[m, outputs + k] = max(secants[m, outputs + k], shift[k] * stretch)
