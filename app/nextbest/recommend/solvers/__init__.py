"""The solvers, by the names that requests use."""

from nextbest.recommend.problem import Solver
from nextbest.recommend.request import SolverName
from nextbest.recommend.solvers import auto, exact, ga, ga_ls, hc_ls, lvp

SOLVERS: dict[SolverName, Solver] = {
    "auto": Solver(auto.solve, is_the_papers=False, solve_budgets=auto.solve_budgets),
    "exact": Solver(exact.solve, is_the_papers=False),
    "hc_ls": Solver(hc_ls.solve, hc_ls.Options),
    "ga": Solver(ga.solve, ga.Options),
    "ga_ls": Solver(ga_ls.solve, ga_ls.Options),
    "lvp_bi": Solver(lvp.best_improvement),
    "lvp_fi": Solver(lvp.first_improvement),
}
