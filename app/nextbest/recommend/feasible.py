"""The feasible set: the plans that one request allows. It is the paper's Delta_D (3.5), on steps.

A plan is a point, which holds one value for each lever.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Records, frozen
from nextbest.recommend import projection

POWERS = {"linear": 1, "quadratic": 2}
_ROUNDING = 1e-12  # This lets costs of 0.1 and 0.2 fit a budget of 0.3.


@dataclass(frozen=True)
class FeasibleSet:
    """It keeps only the levers that can move, with limits narrowed to what the budget can buy."""

    levers: Records
    levels: Floats
    """The listed values of all the levers that have them; see LEVER."""
    allowance: float
    """The budget, with room for rounding."""
    power: int
    """The exponent of the cost function."""
    max_changes: int

    @classmethod
    def within(
        cls, levers: Records, levels: Floats, budget: float, power: int, max_changes: int | None
    ) -> Self:
        allowance, levers = budget * (1 + _ROUNDING), levers.copy()
        projection.narrow_to_reach(levers, levels, allowance, power)
        levers = levers[(levers["low"] < levers["high"]) & (max_changes != 0)]
        limit = len(levers) if max_changes is None else min(max_changes, len(levers))
        return cls(frozen(levers), levels, allowance, power, limit)

    @property
    def size(self) -> int:
        return len(self.levers)

    @cached_property
    def columns(self) -> Ints:
        return np.array(self.levers["column"])

    @cached_property
    def start(self) -> Floats:
        """The plan that changes nothing, which is always feasible."""
        return np.array(self.levers["start"])

    @cached_property
    def has_levels(self) -> Bools:
        """Which levers take listed values in place of multiples of a step."""
        return np.asarray(self.levers["end_level"] > self.levers["first_level"])

    def with_budget(self, budget: float) -> Self:
        """The same levers and limits, under a budget that is no larger."""
        return replace(self, allowance=budget * (1 + _ROUNDING))

    def holds(self, points: Floats) -> Bools:
        """Which of these plans, (points, levers), may be given. This is the only authority."""
        limits = self.allowance, self.power, self.max_changes
        return projection.are_feasible(self.levers, self.levels, points, *limits)

    def costs(self, points: Floats) -> Floats:
        """From (points, levers) to the cost of each lever's move, in the same shape."""
        return projection.move_costs(self.levers, points, self.power)

    def cost(self, point: Floats) -> float:
        return float(self.costs(point[None]).sum())

    def project(self, proposals: Floats) -> Floats:
        """A nearby plan for each of (points, levers), which is overwritten.

        This is the paper's Algorithm 1, followed by rounding to steps.
        """
        limits = self.allowance, self.power, self.max_changes
        return projection.make_feasible(self.levers, self.levels, proposals, *limits)

    def extremes(self, lever: int, budget: float) -> list[float]:
        """The farthest values that a budget buys for one lever, or a category's other values."""
        record = self.levers[lever]
        low, high = (
            projection.farthest(record, self.levels, side, budget, self.power) for side in (-1, 1)
        )
        values = np.arange(low, high + 1).tolist() if record["is_category"] else [low, high]
        return [value for value in values if value != record["start"]]


class LeverMoves:
    """The feasible set as an effect model sees it; this implements `effects.model.Moves`.

    A lever with steps has a move to each of its limits, and any other has one to each listed value.
    """

    def __init__(self, feasible: FeasibleSet) -> None:
        self._feasible = feasible
        fields = feasible.levers[["start", "low", "high", "first_level", "end_level"]].tolist()
        found = [
            (lever, end)
            for lever, (start, low, high, first, last) in enumerate(fields)
            for end in feasible.levels[first:last].tolist() or [low, high]
            if low <= end <= high and end != start
        ]
        self.lever, self.end = (np.array(each) for each in zip(*found, strict=True))
        self.column, self.start = feasible.columns[self.lever], feasible.start[self.lever]
        self.is_jump = feasible.has_levels[self.lever]

    def leading_to(self, lever: Ints, values: Floats) -> Ints:
        """For each pair of a lever and a value other than its start, the move that gets there."""
        changes, lengths = (values - self._feasible.start[lever])[:, None], self.end - self.start
        is_that_way = np.where(self.is_jump, changes == lengths, changes * lengths > 0)
        return np.asarray((is_that_way & (lever[:, None] == self.lever)).argmax(axis=1))

    def reach(self, pushes: Floats) -> Floats:
        """The smaller of two bounds: one from the budget, and one from `max_changes`."""
        feasible, pushes = self._feasible, np.maximum(pushes, 0)
        levers = frozen(feasible.levers[self.lever])
        costs = projection.move_costs(levers, self.end[None], feasible.power)[0]
        is_free = costs == 0
        paid, shares = pushes[~is_free], costs[~is_free, None] / feasible.allowance
        if feasible.power == 2:  # This is the Cauchy-Schwarz inequality.
            by_budget = np.sqrt((paid**2 / shares).sum(axis=0))
        else:
            by_budget = (paid / shares).max(axis=0, initial=0)
        by_count = np.sort(pushes, axis=0)[-feasible.max_changes :].sum(axis=0)
        return np.asarray(np.minimum(by_budget + pushes[is_free].sum(axis=0), by_count))
