"""The paper's hill climbing (Algorithm 3), and the local search that it repeats (Algorithm 2)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from nextbest.arrays import Floats, Records
from nextbest.compiled import compiled
from nextbest.messages import NotBoolean
from nextbest.recommend.problem import Problem, Solution
from nextbest.recommend.request import SolverOptions

Iterations = Annotated[int, Field(ge=1, le=10_000), NotBoolean]
Population = Annotated[int, Field(ge=1, le=1_000), NotBoolean]


class Options(SolverOptions):
    max_iters: Iterations = 300
    population: Population = 15

    @property
    def evaluations(self) -> int:
        return self.max_iters * self.population


def solve(problem: Problem, options: Options) -> Solution:
    best = problem.feasible.start[None]
    for _ in range(options.max_iters):
        best = local_search(problem, best, options.population)
    return Solution(best[0])


def perturb(problem: Problem, points: Floats) -> Floats:
    """Move one random lever of each of (points, levers) by a normal draw (3.8), in place.

    The result still has to be projected onto the feasible set.
    """
    count = len(points)
    _move_one_lever(
        problem.feasible.levers,
        points,
        problem.rng.random((count, 2)),
        problem.rng.standard_normal(count),
    )
    return points


def local_search(problem: Problem, points: Floats, tries: int) -> Floats:
    """For each of (points, levers), the best of `tries` feasible neighbours, or else itself."""
    neighbours = problem.feasible.project(perturb(problem, np.repeat(points, tries, axis=0)))
    # Each point leads its own group, so that it wins a tie.
    groups = np.concatenate([points[:, None], neighbours.reshape(len(points), tries, -1)], axis=1)
    risks = problem.objective(groups.reshape(-1, points.shape[1])).reshape(len(points), -1)
    best: Floats = groups[np.arange(len(points)), risks.argmin(axis=1)]
    return best


@compiled
def _move_one_lever(levers: Records, points: Floats, uniform: Floats, normal: Floats) -> None:
    for i in range(len(points)):
        j = int(uniform[i, 0] * len(levers))
        if levers[j].is_category:
            choices = levers[j].end_level - levers[j].first_level
            points[i, j] = (points[i, j] + 1 + int(uniform[i, 1] * (choices - 1))) % choices
        else:
            points[i, j] += normal[i] * levers[j].spread
