"""The ways in which one lever alone can move, and how far a budget can go along several."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Ints, frozen
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.projection import move_costs


@dataclass(frozen=True)
class Directions:
    """Toward each limit of a lever with steps, and to each listed value of any other."""

    feasible: FeasibleSet
    lever: Ints
    end: Floats

    @classmethod
    def of(cls, feasible: FeasibleSet) -> "Directions":
        fields = feasible.levers[["start", "low", "high", "first_level", "end_level"]].tolist()
        found = [
            (lever, end)
            for lever, (start, low, high, first, last) in enumerate(fields)
            for end in feasible.levels[first:last].tolist() or [low, high]
            if low <= end <= high and end != start
        ]
        return cls(feasible, *(np.array(part) for part in zip(*found, strict=True)))

    def reach(self, pushes: Floats) -> Floats:
        """An upper bound on how high a feasible plan can drive each of several quantities.

        `pushes` has a line for each direction: what going to its end adds to each quantity.
        Going part of the way must add that part.
        """
        feasible, pushes = self.feasible, np.maximum(pushes, 0)
        costs = move_costs(frozen(feasible.levers[self.lever]), self.end[None], feasible.power)
        is_free = costs[0] == 0
        paid, shares = pushes[~is_free], costs[0, ~is_free, None] / feasible.allowance
        if feasible.power == 2:
            by_budget = np.sqrt((paid**2 / shares).sum(axis=0))
        else:
            by_budget = (paid / shares).max(axis=0, initial=0)
        by_count = np.sort(pushes, axis=0)[-feasible.max_changes :].sum(axis=0)
        bound: Floats = np.minimum(by_budget + pushes[is_free].sum(axis=0), by_count)
        return bound
