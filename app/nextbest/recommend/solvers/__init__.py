"""The solvers, by the names that requests use."""

from nextbest.recommend.request import SolverName
from nextbest.recommend.solvers import ga, ga_ls, hc_ls, lvp
from nextbest.recommend.solvers.base import Solver

SOLVERS: dict[SolverName, Solver] = {
    "hc_ls": Solver(hc_ls.solve, hc_ls.Options),
    "ga": Solver(ga.solve, ga.Options),
    "ga_ls": Solver(ga_ls.solve, ga_ls.Options),
    "lvp_bi": Solver(lvp.best_improvement),
    "lvp_fi": Solver(lvp.first_improvement),
}
