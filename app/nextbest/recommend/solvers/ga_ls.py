"""The genetic algorithm with local search in place of mutation (Algorithm 5)."""

from nextbest.arrays import Floats
from nextbest.recommend.problem import Problem, Solution
from nextbest.recommend.solvers.genetic import EvolutionOptions, evolve
from nextbest.recommend.solvers.local_search import Iterations, Population, local_search


class Options(EvolutionOptions):
    max_iters: Iterations = 150
    local_tries: Population = 6
    """The paper's xi."""

    @property
    def evaluations(self) -> int:
        return self.max_iters * self.population * (self.local_tries + 1)


def solve(problem: Problem, options: Options) -> Solution:
    def improve(children: Floats) -> Floats:
        return local_search(problem, problem.feasible.project(children), options.local_tries)

    return evolve(problem, options, improve)
