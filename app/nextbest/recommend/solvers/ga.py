"""The genetic algorithm (Algorithm 4)."""

from nextbest.arrays import Floats
from nextbest.messages import Probability
from nextbest.recommend.problem import Problem, Solution
from nextbest.recommend.solvers.genetic import EvolutionOptions, evolve
from nextbest.recommend.solvers.local_search import Iterations, perturb


class Options(EvolutionOptions):
    max_iters: Iterations = 300
    mutation_rate: Probability = 0.3
    """Table 1's alpha."""

    @property
    def evaluations(self) -> int:
        return self.max_iters * self.population


def solve(problem: Problem, options: Options) -> Solution:
    def mutate(children: Floats) -> Floats:
        mutants = problem.rng.random(len(children)) < options.mutation_rate
        children[mutants] = perturb(problem, children[mutants])
        return problem.feasible.project(children)

    return evolve(problem, options, mutate)
