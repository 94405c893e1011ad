"""Local variable perturbation (section 3.3): push one feature at a time as far as it will go."""

from collections.abc import Callable

import numpy as np

from nextbest.arrays import Floats
from nextbest.recommend.options import SolverOptions
from nextbest.recommend.problem import Problem, Solution


def best_improvement(problem: Problem, _: SolverOptions) -> Solution:
    return _push_levers(problem, lambda risks, current: int(risks.argmin()))


def first_improvement(problem: Problem, _: SolverOptions) -> Solution:
    return _push_levers(problem, lambda risks, current: int(np.argmax(risks < current)))


def _push_levers(problem: Problem, choose: Callable[[Floats, float], int]) -> Solution:
    feasible = problem.feasible
    point = feasible.start
    for _ in range(feasible.max_changes):
        left = feasible.allowance - feasible.cost(point)
        candidates = [
            np.where(np.arange(feasible.size) == lever, value, point)
            for lever in problem.rng.permutation(np.flatnonzero(point == feasible.start))
            for value in feasible.extremes(lever, max(left, 0.0))
        ]
        if not candidates:
            break
        risks, current = problem.objective(np.array(candidates)), problem.objective.at(point)
        if risks.min() >= current:
            break
        point = candidates[choose(risks, current)]
    return Solution(point)
