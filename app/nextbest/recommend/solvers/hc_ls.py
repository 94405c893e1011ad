"""Hill climbing with local search (Algorithm 3)."""

from nextbest.recommend.options import SolverOptions
from nextbest.recommend.problem import Problem, Solution
from nextbest.recommend.solvers.local_search import Iterations, Population, local_search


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
