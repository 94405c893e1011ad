"""Every feasible plan on a grid, like an odometer that skips what the budget cannot pay for."""

from collections.abc import Iterator

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.compiled import lean
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.problem import Problem
from nextbest.recommend.search.grid import Grid

_BATCH = 512


class Enumeration:
    def __init__(self, feasible: FeasibleSet, grid: Grid) -> None:
        self._feasible = feasible
        # Each lever's steps from the cheapest, which is home, to the dearest.
        order = np.lexsort((grid.values != feasible.start[grid.lever], grid.costs, grid.lever))
        self._first, self._values, self._costs = grid.first, grid.values[order], grid.costs[order]

    def has_at_most(self, limit: int) -> bool:
        return self._advance(self._first[:-1].copy(), limit, np.empty((0, 0))) < limit

    def batches(self) -> Iterator[Floats]:
        """All plans but the one that changes nothing."""
        dials, count = self._first[:-1].copy(), _BATCH
        while count == _BATCH:
            points = np.empty((_BATCH, len(dials)))
            if count := self._advance(dials, _BATCH, points):
                yield points[:count]

    def _advance(self, dials: Ints, turns: int, points: Floats) -> int:
        limits = self._feasible.allowance, self._feasible.max_changes
        return _turn(self._first, self._values, self._costs, *limits, dials, turns, points)


def scored(problem: Problem, enumeration: Enumeration) -> Iterator[tuple[Floats, Floats]]:
    """Batches of plans with their true risks, beginning with the plan that changes nothing."""
    start, objective = problem.feasible.start[None], problem.objective
    yield start, objective(start)
    for points in enumeration.batches():
        yield points, objective.outlook.risks(objective.rows(points))


@lean
def _turn(
    first: Ints,
    values: Floats,
    costs: Floats,
    allowance: float,
    max_changes: int,
    dials: Ints,
    turns: int,
    points: Floats,
) -> int:
    """Move the dials on by up to `turns` plans, noting each if there are `points` to fill."""
    for turn in range(turns):
        for lever in range(len(dials) + 1):
            if lever == len(dials):
                return turn
            dials[lever] += 1
            if dials[lever] < first[lever + 1]:
                cost, changes = 0.0, 0
                for j in range(lever, len(dials)):
                    cost += costs[dials[j]]
                    changes += dials[j] != first[j]
                if cost <= allowance and changes <= max_changes:
                    break
            dials[lever] = first[lever]
        if turn < len(points):
            for j in range(len(dials)):
                points[turn, j] = values[dials[j]]
    return turns
