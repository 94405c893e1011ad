"""What a solver is given, and what it returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbest.arrays import Floats
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.objective import NEGLIGIBLE, Objective
from nextbest.recommend.options import SolverOptions


@dataclass(frozen=True)
class Problem:
    """Find the lowest risk in `feasible`, which has at least one lever.

    Risks at or below `target` are as good as each other. Of equally good plans the cheapest wins.
    """

    feasible: FeasibleSet
    objective: Objective
    rng: np.random.Generator
    target: float = -math.inf
    time_limit: float = math.inf

    def with_budget(self, budget: float) -> "Problem":
        """The same levers under a smaller budget."""
        return replace(self, feasible=self.feasible.with_budget(budget))

    def best_of(self, points: Floats, risks: Floats | None = None) -> Floats:
        """The earliest, if several are equal in risk and cost."""
        levels = np.maximum(self.objective(points) if risks is None else risks, self.target)
        least = levels.min()
        # A plan that misses the target by a hair is no tie for one that reaches it.
        tied = points[levels <= least + (0 if least <= self.target else NEGLIGIBLE)]
        best: Floats = tied[self.feasible.costs(tied).sum(axis=1).argmin()]
        return best

    def reaches_target(self, point: Floats) -> bool:
        return self.objective.at(point) <= self.target

    def score(self, point: Floats) -> float:
        """What a lower bound speaks of: the cost if the plan reaches the target, else the risk."""
        return self.feasible.cost(point) if self.reaches_target(point) else self.objective.at(point)


@dataclass(frozen=True)
class Solution:
    point: Floats
    optimal: bool = False
    lower_bound: float | None = None
    timed_out: bool = False

    @classmethod
    def proved(cls, problem: Problem, point: Floats) -> "Solution":
        return cls(point, optimal=True, lower_bound=problem.score(point))


@dataclass(frozen=True)
class Solver:
    solve: Callable[[Problem, Any], Solution]
    options: type[SolverOptions] = SolverOptions
    is_the_papers: bool = True
    """The paper's solvers know no target, and prove nothing."""
    solve_budgets: Callable[[Problem, Sequence[float]], list[Solution]] | None = None
    """For rising budgets up to the problem's own, where that is quicker than one at a time."""
