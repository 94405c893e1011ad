"""The solvers, by the names that requests use."""

from nextbest.recommend.problem import Solver
from nextbest.recommend.request import SolverName
from nextbest.recommend.solvers import auto, exact, genetic, hill_climbing, lvp

SOLVERS: dict[SolverName, Solver] = {
    "auto": Solver(auto.solve, is_the_papers=False, solve_budgets=auto.solve_budgets),
    "exact": Solver(exact.solve, is_the_papers=False),
    "hc_ls": Solver(hill_climbing.solve, hill_climbing.Options),
    "ga": Solver(genetic.with_mutation, genetic.MutationOptions),
    "ga_ls": Solver(genetic.with_local_search, genetic.LocalSearchOptions),
    "lvp_bi": Solver(lvp.best_improvement),
    "lvp_fi": Solver(lvp.first_improvement),
}
