"""The genetic algorithm with local search in place of mutation (Algorithm 5)."""

from typing import Self

from pydantic import model_validator

from nextbest.arrays import Floats
from nextbest.recommend.problem import Problem, Solution
from nextbest.recommend.solvers.evolution import EvolutionOptions, evolve
from nextbest.recommend.solvers.local_search import Iterations, Population, check_work, local_search


class Options(EvolutionOptions):
    max_iters: Iterations = 150
    local_tries: Population = 6
    """The paper's xi."""

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        check_work(self.max_iters * self.population * (self.local_tries + 1))
        return self


def solve(problem: Problem, options: Options) -> Solution:
    def improve(children: Floats) -> Floats:
        return local_search(problem, problem.feasible.project(children), options.local_tries)

    return evolve(problem, options, improve)
