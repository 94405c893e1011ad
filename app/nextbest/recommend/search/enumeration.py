"""Listing every plan on a grid that the budget and `max_changes` allow."""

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
        steps, count = self._first[:-1].copy(), _BATCH
        while count == _BATCH:
            points = np.empty((_BATCH, len(steps)))
            if count := self._advance(steps, _BATCH, points):
                yield points[:count]

    def _advance(self, steps: Ints, count: int, points: Floats) -> int:
        limits = self._feasible.allowance, self._feasible.max_changes
        return _next_plans(self._first, self._values, self._costs, *limits, steps, count, points)


def scored(problem: Problem, enumeration: Enumeration) -> Iterator[tuple[Floats, Floats]]:
    """Batches of plans with their true risks, beginning with the plan that changes nothing."""
    start, objective = problem.feasible.start[None], problem.objective
    yield start, objective(start)
    for points in enumeration.batches():
        yield points, objective.risk_model.risk(objective.rows(points))


@lean
def _next_plans(
    first: Ints,
    values: Floats,
    costs: Floats,
    allowance: float,
    max_changes: int,
    steps: Ints,
    count: int,
    points: Floats,
) -> int:
    """Advance `steps`, one step for each lever, by up to `count` plans. Returns how many it passed.

    It counts like an odometer, and carries as soon as a lever's next step costs too much. Each plan
    is written into `points`, (plans, levers), if that has room.
    """
    for done in range(count):
        for lever in range(len(steps) + 1):
            if lever == len(steps):
                return done
            steps[lever] += 1
            if steps[lever] < first[lever + 1]:
                cost, changes = 0.0, 0
                for j in range(lever, len(steps)):
                    cost += costs[steps[j]]
                    changes += steps[j] != first[j]
                if cost <= allowance and changes <= max_changes:
                    break
            steps[lever] = first[lever]
        if done < len(points):
            for j in range(len(steps)):
                points[done, j] = values[steps[j]]
    return count
