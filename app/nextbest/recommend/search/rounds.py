"""Rounds of annealing on a sketch, each scored by the true objective and anchored at the best."""

import math
from typing import NamedTuple

import numpy as np

from nextbest.arrays import Floats
from nextbest.recommend.problem import Problem
from nextbest.recommend.search.annealing import Schedule, walk
from nextbest.recommend.search.line_search import single_moves
from nextbest.recommend.search.surrogate import Surrogate
from nextbest.risk.trees import LEAF

# Temperatures are in units of what a typical lever can gain alone.
_COLD = 0.03


class Round(NamedTuple):
    turns: int
    """For every 20 levers or fewer."""
    heat: float
    finalists: int


class Annealer:
    """It keeps the price of effort that it has learned, for the next budget."""

    def __init__(self, sketch: Surrogate, problem: Problem) -> None:
        self._sketch = sketch
        grid = sketch.land.grid
        risks = single_moves(sketch.land, grid.home)
        gains = risks[grid.home] - np.minimum.reduceat(risks, grid.first[:-1])
        # Levers may gain only together; then a typical leaf sets the scale.
        self._unit = max(gains.mean(), np.ptp(risks) / 20, _leaf_scale(sketch))
        self._price = gains.sum() / (4 * max(problem.feasible.allowance, 1e-9))

    def improve(self, problem: Problem, best: Floats, rounds: list[Round]) -> Floats:
        feasible, rng = problem.feasible, problem.rng
        aim = self._sketch.aim(problem)
        # With few changes allowed, each gains more than the typical lever does.
        unit = self._unit * math.sqrt(feasible.size / feasible.max_changes)
        for turns, heat, finalists in rounds:
            turns = max(turns, turns * feasible.size // 20)
            schedule = Schedule(
                levers=rng.permutation(feasible.size)[np.arange(turns) % feasible.size],
                temperatures=unit * heat * (_COLD / heat) ** (np.arange(turns) / turns),
                draws=rng.random((turns, 2)),
            )
            land, steps = self._sketch.anchored(problem, best)
            found, self._price = walk(land, aim, steps, self._price, schedule, finalists)
            points = land.grid.values[found.steps[np.isfinite(found.risks)]]
            best = problem.best_of(np.vstack([best, points]))
        return best


def _leaf_scale(sketch: Surrogate) -> float:
    nodes = sketch.land.forest.nodes
    leaves = nodes["threshold"][nodes["column"] == LEAF]
    return max(float(leaves.std()) / 4 if len(leaves) else 0.0, 1e-9)
