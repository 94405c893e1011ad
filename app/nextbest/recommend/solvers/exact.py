"""The proved optimum over the grid of steps, or the best plan and a lower bound when time runs out.

A forest becomes a mixed-integer programme. Indirect features enter it as free variables within sure
limits, which can only lower its optimum; so with them, the proof is mostly by trying every plan.
"""

import time

import numpy as np

from nextbest.arrays import Floats
from nextbest.recommend.options import SolverOptions
from nextbest.recommend.problem import Problem, Solution
from nextbest.recommend.search.directions import Directions
from nextbest.recommend.search.enclosure import enclose
from nextbest.recommend.search.enumeration import Enumeration, scored
from nextbest.recommend.search.milp import Milp, columns_of, reachable_leaves
from nextbest.recommend.search.surrogate import cut_for
from nextbest.recommend.solvers.auto import Search
from nextbest.risk.trees import LEAF, Forest

_PROOF_TOLERANCE = 1e-9
_MOST_ENUMERATED = 20_000_000
_MOST_NODES = 100_000
_MOST_EXCLUSIONS = 20
_RESTARTS = 20


def solve(problem: Problem, _: SolverOptions) -> Solution:
    deadline = time.monotonic() + problem.time_limit
    outlook, search = problem.objective.outlook, Search(problem)
    found = search.solve(problem, problem.feasible.start, search.enumeration_limit)
    if found.optimal:
        return found
    best, model = found.point, outlook.predictor.risk_model
    relaxation = None
    if isinstance(model, Forest) and model.is_additive:
        relaxation = _Relaxation(problem, model)

    # The count of evaluations is rough, so a grid of up to twice as many gets its chance.
    affordable = min(outlook.evaluations_in(2 * problem.time_limit), _MOST_ENUMERATED)
    is_tight = relaxation is not None and relaxation.is_tight and relaxation.is_small
    if not is_tight and (enumeration := search.enumeration(problem, affordable)):
        best, is_proved = _enumerate(problem, enumeration, best, deadline)
    else:
        for _restart in range(0 if is_tight else _RESTARTS):
            if time.monotonic() < deadline - problem.time_limit / 2:
                best = search.improve(problem, best)
        best, is_proved = relaxation.close_gap(best, deadline) if relaxation else (best, False)

    best = search.tidy(problem, best)
    if is_proved:
        return Solution.proved(problem, best)
    bound = relaxation.bound(best) if relaxation else 0.0
    return Solution(best, lower_bound=float(np.clip(bound, 0, problem.score(best))), timed_out=True)


def _enumerate(
    problem: Problem, enumeration: Enumeration, best: Floats, deadline: float
) -> tuple[Floats, bool]:
    for points, risks in scored(problem, enumeration):
        best = problem.best_of(np.array([best, problem.best_of(points, risks)]))
        if time.monotonic() > deadline:
            return best, False
    return best, True


class _Relaxation:
    """The problem with the indirect features set free within their sure limits."""

    def __init__(self, problem: Problem, forest: Forest) -> None:
        self._problem, self._model, outlook = problem, forest, problem.objective.outlook
        fall = rise = np.zeros(0)
        if neighbourhood := outlook.neighbourhood:
            fall, rise = enclose(neighbourhood, Directions.of(problem.feasible))
        self._forest, self._columns = cut_for(problem, forest, fall, rise, outlook.unchanged)
        self.is_tight = len(self._columns) == problem.feasible.size
        """Whether no indirect feature can matter, so that nothing was relaxed."""
        nodes = self._forest.nodes
        self.is_small = len(nodes) <= _MOST_NODES
        leaves = np.where(nodes["column"] == LEAF, nodes["threshold"], np.inf)
        lowest = np.minimum.reduceat(leaves, self._forest.roots).sum() if len(nodes) else 0.0
        self._risk_bound, self._cost_bound = forest.to_risk(self._forest.constant + lowest), 0.0

    def bound(self, best: Floats) -> float:
        return float(self._cost_bound if self._problem.reaches_target(best) else self._risk_bound)

    def close_gap(self, best: Floats, deadline: float) -> tuple[Floats, bool]:
        """Improve the plan and the bound until they meet."""
        problem, programme = self._problem, self._programme(deadline)
        for _ in range(_MOST_EXCLUSIONS):
            if programme is None or self._is_closed(best):
                break
            for_cost = problem.reaches_target(best)
            if for_cost:
                target = self._model.to_score(problem.target)
                outcome = programme.cheapest(target, problem.score(best), deadline)
            else:
                outcome = programme.safest(deadline)
            if outcome.point is not None and problem.feasible.holds(outcome.point[None])[0]:
                best = problem.best_of(np.array([best, outcome.point]))
            # An excluded plan is no better than `best`, so the bound holds up to that.
            if for_cost:
                self._cost_bound = max(self._cost_bound, outcome.bound)
            else:
                self._risk_bound = max(self._risk_bound, self._model.to_risk(outcome.bound))
            has_new_aim = problem.reaches_target(best) != for_cost
            if not (outcome.finished and (self.is_tight or has_new_aim)) or outcome.point is None:
                break
            programme.exclude(outcome.point)
        return best, self._is_closed(best)

    def _is_closed(self, best: Floats) -> bool:
        score = self._problem.score(best)
        unit = score if self._problem.reaches_target(best) else 1  # Costs come in any size.
        return self.bound(best) >= score - _PROOF_TOLERANCE * unit

    def _programme(self, deadline: float) -> Milp | None:
        if not self.is_small:
            return None
        feasible = self._problem.feasible
        columns = columns_of(self._forest, feasible, len(self._columns))
        programme = Milp(columns, feasible, self._forest.constant)
        for leaves in reachable_leaves(self._forest, columns, feasible):
            programme.add_tree(leaves)
            if time.monotonic() > deadline:
                return None
        return programme
