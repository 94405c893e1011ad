"""Hill climbing with local search (Algorithm 3)."""

from typing import Self

from pydantic import model_validator

from nextbest.messages import Strict
from nextbest.recommend.problem import Problem, Solution
from nextbest.recommend.solvers.local_search import Iterations, Population, check_work, local_search


class Options(Strict):
    max_iters: Iterations = 300
    population: Population = 15

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        check_work(self.max_iters * self.population)
        return self


def solve(problem: Problem, options: Options) -> Solution:
    best = problem.feasible.start[None]
    for _ in range(options.max_iters):
        best = local_search(problem, best, options.population)
    return Solution(best[0])
