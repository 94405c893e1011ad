"""The plans that one request allows: the paper's Delta_D (3.5), on the grid of steps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextbest.arrays import Bools, Floats, Records, frozen
from nextbest.recommend import projection

POWERS = {"linear": 1, "quadratic": 2}
_ROUNDING = 1e-12  # So that costs of 0.1 and 0.2 fit a budget of 0.3.


@dataclass(frozen=True)
class FeasibleSet:
    """Only levers that can move are kept, with limits drawn in to what the budget reaches."""

    levers: Records
    levels: Floats
    allowance: float
    """The budget, with room for rounding."""
    power: int
    max_changes: int

    @classmethod
    def within(
        cls, levers: Records, levels: Floats, budget: float, power: int, max_changes: int | None
    ) -> "FeasibleSet":
        allowance, levers = budget * (1 + _ROUNDING), levers.copy()
        projection.narrow_to_reach(levers, levels, allowance, power)
        levers = levers[(levers["low"] < levers["high"]) & (max_changes != 0)]
        limit = len(levers) if max_changes is None else min(max_changes, len(levers))
        return cls(frozen(levers), levels, allowance, power, limit)

    @property
    def size(self) -> int:
        return len(self.levers)

    @cached_property
    def start(self) -> Floats:
        return np.array(self.levers["start"])

    @cached_property
    def has_levels(self) -> Bools:
        """Which levers take listed values in place of steps."""
        return np.asarray(self.levers["end_level"] > self.levers["first_level"])

    def with_budget(self, budget: float) -> "FeasibleSet":
        return replace(self, allowance=budget * (1 + _ROUNDING))

    def costs(self, points: Floats) -> Floats:
        """By point and lever."""
        return projection.move_costs(self.levers, points, self.power)

    def cost(self, point: Floats) -> float:
        return float(self.costs(point[None]).sum())

    def holds(self, points: Floats) -> Bools:
        """Which of these points, all on steps within the limits, are feasible."""
        is_few = (points != self.start).sum(axis=1) <= self.max_changes
        return np.asarray(is_few & (self.costs(points).sum(axis=1) <= self.allowance))

    def project(self, wishes: Floats) -> Floats:
        """Algorithm 1, followed by rounding to steps. Overwrites the wishes."""
        return projection.make_feasible(
            self.levers, self.levels, wishes, self.allowance, self.power, self.max_changes
        )

    def extremes(self, lever: int, budget: float) -> list[float]:
        """The farthest values that a budget buys for one lever; for a category, all others."""
        record = self.levers[lever]
        low, high = (
            projection.farthest(record, self.levels, s, budget, self.power) for s in (-1, 1)
        )
        values = np.arange(low, high + 1).tolist() if record["is_category"] else [low, high]
        return [value for value in values if value != record["start"]]
