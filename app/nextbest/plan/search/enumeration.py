"""Listing every plan on a grid that the budget and `max_changes` allow."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.compiled import lean
from nextbest.plan.feasible import FeasibleSet
from nextbest.plan.problem import Problem
from nextbest.plan.search.bitvectors import LeafMasks, leaf_masks
from nextbest.plan.search.grid import Grid
from nextbest.plan.search.surrogate import Surrogate
from nextbest.plan.states import States

_BATCH = 2048
_FEWEST_FOR_MASKS = 100


def surely_exceeds(feasible: FeasibleSet, grid: Grid, limit: int) -> bool:
    """A quick test that the grid has over `limit` plans. It counts those whose changes share the
    budget equally.
    """
    if 2 ** len(grid.values) <= limit * 2**feasible.size:
        return False
    changes = min(feasible.max_changes, 4)
    is_cheap = grid.costs <= feasible.allowance / (changes + 1e-9)
    plans = [1] + [0] * changes  # By their number of changes.
    for steps in (np.add.reduceat(is_cheap, grid.first[:-1]) - 1).tolist():
        for count in range(changes, 0, -1):
            plans[count] += steps * plans[count - 1]
    return sum(plans) > limit


class Enumeration:
    def __init__(self, feasible: FeasibleSet, grid: Grid) -> None:
        self._feasible = feasible
        # Each lever's steps from the cheapest, which is home, to the dearest.
        order = np.lexsort((grid.values != feasible.start[grid.lever], grid.costs, grid.lever))
        self._first, self._values, self._costs = grid.first, grid.values[order], grid.costs[order]

    def has_at_most(self, limit: int) -> bool:
        return self._advance(self._first[:-1].copy(), limit, np.empty((0, 0))) < limit

    def batches(self) -> Iterator[Floats]:
        """All the plans, beginning with the one that changes nothing."""
        steps, count, filled = self._first[:-1].copy(), _BATCH, 1
        while count == _BATCH:
            points = np.empty((_BATCH, len(steps)))
            points[:filled] = self._feasible.start
            if count := filled + self._advance(steps, _BATCH - filled, points[filled:]):
                yield points[:count]
            filled = 0

    def _advance(self, steps: Ints, count: int, points: Floats) -> int:
        limits = self._feasible.allowance, self._feasible.max_changes
        return _next_plans(self._first, self._values, self._costs, *limits, steps, count, points)


class Scorer:
    """Finds the risk of every plan of an enumeration, on the reduced trees where that is sound."""

    def __init__(self, problem: Problem, surrogate: Surrogate | None) -> None:
        self._problem, self._surrogate = problem, surrogate

    def scored(self, enumeration: Enumeration) -> Iterator[tuple[Floats, Floats]]:
        """Batches of plans with their risks, beginning with the plan that changes nothing.

        Plans that break a rule are left out.
        """
        feasible = self._problem.feasible
        for batch, points in enumerate(enumeration.batches()):
            states = feasible.states(points)
            if feasible.has_rules:
                is_kept = feasible.keep_rules(points, states)
                points, states = points[is_kept], states.only(is_kept)
            if len(points):
                risks = self._risks(states)
                if not batch:  # A sum over masks rounds differently from the risk today.
                    risks[0] = self._problem.known.setdefault(points[0].tobytes(), risks[0])
                yield points, risks

    def _risks(self, states: States) -> Floats:
        objective, rows = self._problem.objective, states.rows
        if len(rows) < _FEWEST_FOR_MASKS or not self._masks:
            return objective.risks(states)
        assert self._surrogate
        masks, columns = self._masks
        risks = self._surrogate.ensemble.to_risks(masks.scores(rows.take(columns, axis=1)))
        # These sums round differently, which must not decide whether a plan reaches the target.
        is_close = np.abs(risks - self._problem.target) < 1e-9
        if is_close.any():
            risks[is_close] = objective.risks(states.only(is_close))
        return risks

    @cached_property
    def _masks(self) -> tuple[LeafMasks, Ints] | None:
        """The masks, and the columns of a row that they take. The followers change most often."""
        if self._surrogate is None or not self._surrogate.is_sure:
            return None
        columns, feasible = self._surrogate.columns, self._problem.feasible
        order = np.roll(np.arange(len(columns)), -feasible.size)
        grid = self._surrogate.grid
        is_listed = feasible.has_levels[grid.lever]
        listed = grid.lever[is_listed], grid.values[is_listed]
        masks = leaf_masks(self._surrogate.trees, order, listed)
        return masks and (masks, columns[order])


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
