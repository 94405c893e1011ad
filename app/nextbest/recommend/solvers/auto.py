"""The default solver: try every plan if they are few, else search; then tidy the best."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nextbest.arrays import Floats
from nextbest.recommend.options import SolverOptions
from nextbest.recommend.problem import Problem, Solution
from nextbest.recommend.search import batched
from nextbest.recommend.search.enumeration import Enumeration, scored
from nextbest.recommend.search.grid import MOST_STEPS, Grid, make_grid, steps_across
from nextbest.recommend.search.pruning import tidy
from nextbest.recommend.search.rounds import Annealer, Round
from nextbest.recommend.search.surrogate import make_surrogate
from nextbest.risk.trees import Forest

# Work is set as the evaluations that would take about this many seconds, not by the clock.
_ENUMERATION = 0.05
_CHECKS = 2e-4
_TRUE_SWEEP = 5e-3

_LARGEST_GRID = 2_000_000
_MOST_SWEEPS = 5
_BATCHED_STEPS = 24


class Search:
    """What is worked out once for a person, and serves every budget up to the problem's."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._outlook = problem.objective.outlook
        model = self._outlook.predictor.risk_model
        self.sketch = make_surrogate(problem, model) if isinstance(model, Forest) else None
        self.grid = (
            self.sketch.land.grid if self.sketch else make_grid(problem.feasible, MOST_STEPS)
        )
        self._checks = max(4, self._outlook.evaluations_in(_CHECKS))
        self.enumeration_limit = self._outlook.evaluations_in(_ENUMERATION)

    def enumeration(self, problem: Problem, limit: int) -> Enumeration | None:
        """The plans among which an optimum is sure to be, if they are at most `limit`."""
        grid, steps = self.grid, steps_across(problem.feasible)
        if steps.max() > MOST_STEPS and (self.sketch is None or self._outlook.predictor.kernel):
            if steps.sum() > min(limit, _LARGEST_GRID):
                return None
            grid = make_grid(problem.feasible, limit)
        enumeration = Enumeration(problem.feasible, grid)
        return enumeration if enumeration.has_at_most(limit) else None

    def improve(self, problem: Problem, best: Floats, *, briefly: bool = False) -> Floats:
        """`briefly` is for a start that is already good, such as the plan for a smaller budget."""
        if self.sketch is None:
            return batched.improve(problem, self._coarse_grid, best)
        finalists = min(self._checks, 24)
        # A few large changes bend H the most, so the sketch ranks such plans less surely.
        is_few = problem.feasible.max_changes < problem.feasible.size
        first = min(3 * finalists, 32) if is_few else finalists
        rounds = [Round(1200, 0.18, first), Round(500, 0.1, finalists)]
        if briefly:
            rounds = [Round(300, 0.15, first if is_few else first // 2)]
        elif problem.target > 0 or not self._outlook.predictor.kernel:
            rounds *= 2  # Cost is harder to settle than risk; without H, turns are cheap.
        best = self._annealer.improve(problem, best, rounds)
        # Where H is cheap, it gets the last word on every single move, since it may bend sharply.
        can_check = len(self.grid.values) <= self._outlook.evaluations_in(_TRUE_SWEEP)
        for _ in range(
            _MOST_SWEEPS if self._outlook.predictor.kernel and can_check and not briefly else 0
        ):
            moves = self.grid.neighbours(best)
            moved = problem.best_of(np.vstack([best, moves[problem.feasible.holds(moves)]]))
            if np.array_equal(moved, best):
                break
            best = self._annealer.improve(problem, moved, rounds[-1:])
        return best

    def tidy(self, problem: Problem, point: Floats) -> Floats:
        return tidy(problem, point, self.grid, self.sketch, self._checks)

    def solve(
        self, problem: Problem, best: Floats, limit: int, *, briefly: bool = False
    ) -> Solution:
        if enumeration := self.enumeration(problem, limit):
            return self.best_listed(problem, *_all_scored(problem, enumeration))
        return Solution(self.tidy(problem, self.improve(problem, best, briefly=briefly)))

    def best_listed(self, problem: Problem, points: Floats, risks: Floats) -> Solution:
        """The optimum, given all plans."""
        within = problem.feasible.holds(points)
        return Solution.proved(
            problem, self.tidy(problem, problem.best_of(points[within], risks[within]))
        )

    @cached_property
    def _annealer(self) -> Annealer:
        assert self.sketch
        return Annealer(self.sketch, self._problem)

    @cached_property
    def _coarse_grid(self) -> Grid:
        return make_grid(self._problem.feasible, _BATCHED_STEPS)


def solve(problem: Problem, _: SolverOptions) -> Solution:
    search = Search(problem)
    return search.solve(problem, problem.feasible.start, search.enumeration_limit)


def solve_budgets(problem: Problem, budgets: Sequence[float]) -> list[Solution]:
    search = Search(problem)
    if enumeration := search.enumeration(problem, search.enumeration_limit):
        points, risks = _all_scored(problem, enumeration)
        return [search.best_listed(problem.with_budget(b), points, risks) for b in budgets]
    solutions, best, reached = [], problem.feasible.start, 0.0
    for budget in budgets:
        is_near = budget <= 2.5 * reached
        limit = search.enumeration_limit // (10 * len(budgets))
        solutions.append(search.solve(problem.with_budget(budget), best, limit, briefly=is_near))
        best, reached = solutions[-1].point, budget
    return solutions


def _all_scored(problem: Problem, enumeration: Enumeration) -> tuple[Floats, Floats]:
    points, risks = zip(*scored(problem, enumeration), strict=True)
    return np.vstack(points), np.concatenate(risks)
