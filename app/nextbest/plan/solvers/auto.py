"""The default solver: try every plan if there are few, or else search. Then prune the best."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from nextbest.arrays import Floats
from nextbest.plan.feasible import LeverMoves
from nextbest.plan.problem import NEGLIGIBLE, Problem, Solution
from nextbest.plan.request import SolverOptions
from nextbest.plan.search import batched
from nextbest.plan.search.annealing import Annealer, Round
from nextbest.plan.search.enumeration import Enumeration, Scorer, surely_exceeds
from nextbest.plan.search.grid import MOST_STEPS, Grid, make_grid, steps_across
from nextbest.plan.search.pruning import prune
from nextbest.plan.search.surrogate import Surrogate

# `Problem.evaluations_in` turns these into counts, so no clock is read.
_ENUMERATION_SECONDS = 0.05
_RESCORING_SECONDS = 2e-4
_SWEEP_SECONDS = 5e-3

_ROUND, _BRIEF_ROUND = Round(280, 0.15, 2), Round(70, 0.12, 1)
_LARGEST_GRID = 2_000_000
_MOST_SWEEPS = 5
_RESTARTS = 8
_BATCHED_STEPS = 24


def solve(problem: Problem, _: SolverOptions) -> Solution:
    search = Search(problem)
    return search.solve(search.problem, problem.feasible.start, search.enumeration_limit)


def solve_budgets(problem: Problem, budgets: Sequence[float]) -> list[Solution]:
    """One surrogate serves every budget, and each search starts from the plan before."""
    search = Search(problem)
    problem = search.problem
    if enumeration := search.enumeration(problem, search.enumeration_limit):
        points, risks = _undominated(problem, *search.all_scored(enumeration))
        smaller = [problem.with_budget(budget) for budget in budgets]
        fits = [each.feasible.within_limits(points) for each in smaller]
        return [
            search.best_listed(p, points[f], risks[f]) for p, f in zip(smaller, fits, strict=True)
        ]
    solutions, best, reached = [], problem.feasible.start, 0.0
    for budget in budgets:
        is_near = budget <= 2.5 * reached
        limit = search.enumeration_limit // (10 * len(budgets))
        solutions.append(search.solve(problem.with_budget(budget), best, limit, briefly=is_near))
        best, reached = solutions[-1].point, budget
    return solutions


def _undominated(problem: Problem, points: Floats, risks: Floats) -> tuple[Floats, Floats]:
    """The plans, with their risks, that no cheaper plan beats. The best for any budget is one."""
    by_cost = np.argsort(problem.feasible.costs(points).sum(axis=1))
    kept = np.sort(by_cost[risks[by_cost] <= np.minimum.accumulate(risks[by_cost]) + NEGLIGIBLE])
    return points[kept], risks[kept]


class Search:
    """What is worked out once for a person. It serves every budget up to that of `problem`."""

    def __init__(self, problem: Problem) -> None:
        self.surrogate = None
        if ensemble := problem.trees:
            approximation = problem.effects.approximate(LeverMoves(problem.feasible))
            if approximation.is_sure and problem.feasible.has_rules:
                feasible = problem.feasible.without_idle_conditions(approximation[:2])
                problem = replace(problem, feasible=feasible)
            self.surrogate = Surrogate(problem, ensemble, approximation)
        self.problem = problem
        """The same problem, but perhaps quicker to check."""
        self.grid = (
            self.surrogate.grid if self.surrogate else make_grid(problem.feasible, MOST_STEPS)
        )
        self.enumeration_limit = problem.evaluations_in(_ENUMERATION_SECONDS)
        self.scorer = Scorer(problem, self.surrogate)
        self._has_followers = len(problem.effects.followers) > 0
        self._checks = max(4, problem.evaluations_in(_RESCORING_SECONDS))

    def solve(
        self, problem: Problem, best: Floats, limit: int, *, briefly: bool = False
    ) -> Solution:
        """Enumerate if there are at most `limit` plans, and otherwise improve on `best`."""
        if enumeration := self.enumeration(problem, limit):
            return self.best_listed(problem, *self.all_scored(enumeration))
        return Solution(self.prune(problem, self.improve(problem, best, briefly=briefly)))

    def enumeration(self, problem: Problem, limit: int) -> Enumeration | None:
        """The plans among which an optimum is sure to be, if there are at most `limit`."""
        if surely_exceeds(problem.feasible, self.grid, limit):
            return None
        grid, steps = self.grid, steps_across(problem.feasible)
        if steps.max() > MOST_STEPS and not (self.surrogate and problem.only_thresholds_matter):
            if steps.sum() > min(limit, _LARGEST_GRID):
                return None
            grid = make_grid(problem.feasible, limit)
        enumeration = Enumeration(problem.feasible, grid)
        return enumeration if enumeration.has_at_most(limit) else None

    def all_scored(self, enumeration: Enumeration) -> tuple[Floats, Floats]:
        """The plans that keep the rules, (plans, levers), and their risks."""
        points, risks = zip(*self.scorer.scored(enumeration), strict=True)
        return np.concatenate(points), np.concatenate(risks)

    def best_listed(self, problem: Problem, points: Floats, risks: Floats) -> Solution:
        """The proved optimum, given every plan of an enumeration and its risk."""
        best = problem.best_of(points, risks)
        # Of plans that tie the cheapest has won, so only a change that is free can be needless.
        is_free = (problem.feasible.costs(best[None])[0] == 0) & (best != problem.feasible.start)
        return Solution(self.prune(problem, best) if is_free.any() else best, optimal=True)

    def improve(self, problem: Problem, best: Floats, *, briefly: bool = False) -> Floats:
        """A plan that is at least as good as `best`.

        `briefly` is for a start that is already good, such as the plan for a smaller budget.
        """
        best = self._search(problem, best, briefly)
        pairs, start = problem.feasible.linked_pairs, problem.feasible.start
        for sweep in range(_MOST_SWEEPS if pairs else 0):
            # The best plan so far may have spent the budget that a pair of moves needs.
            origins = [best] if sweep else [best, start]
            moves = [batched.linked_moves(problem, self._coarse_grid, o, pairs) for o in origins]
            moved = problem.best_of(np.vstack([best, *moves]))
            if np.array_equal(moved, best):
                break
            best = self._search(problem, moved, briefly=True)
        return best

    def prune(self, problem: Problem, point: Floats) -> Floats:
        return prune(problem, point, self.grid, self.surrogate, self._checks)

    def _search(self, problem: Problem, best: Floats, briefly: bool) -> Floats:
        if self.surrogate is None:
            # The coarse grid differs by budget, so more effort could then find a worse plan.
            return batched.improve(
                problem, self.grid if problem.feasible.action_count else self._coarse_grid, best
            )
        if self.surrogate.is_exact and self._has_followers:
            rounds = [_BRIEF_ROUND] if briefly else [_ROUND] * (2 if problem.target > 0 else 1)
            return self._annealer.improve(problem, best, rounds)

        finalists = min(self._checks, 24)
        # The surrogate is least accurate for a few large changes, so more of those are checked.
        is_few = problem.feasible.max_changes < problem.feasible.size
        first = min(3 * finalists, 32) if is_few else finalists
        rounds = [Round(1200, 0.18, first), Round(500, 0.1, finalists)]
        if briefly:
            rounds = [Round(300, 0.15, first if is_few else first // 2)]
        elif problem.target > 0 or not self._has_followers:
            # The least cost is harder to find than the least risk, and without followers a turn
            # is cheap.
            rounds *= 2
        best = self._annealer.improve(problem, best, rounds)
        if not self.surrogate.ensemble.has_exact_score and not briefly:
            # A tangent sees mostly the rival class that leads where it is taken, so a plan that
            # favours another class is found only from another start.
            feasible = problem.feasible
            limits = feasible.levers["low"], feasible.levers["high"]
            starts = feasible.project(problem.rng.uniform(*limits, (_RESTARTS, feasible.size)))
            starts = starts[feasible.holds(starts)]
            ends = [self._annealer.improve(problem, each, rounds[-1:]) for each in starts]
            best = problem.best_of(np.vstack([best, *ends]))

        # The true effects may bend sharply, so where they are cheap, every single move is checked.
        can_check = len(self.grid.values) <= problem.evaluations_in(_SWEEP_SECONDS)
        for _ in range(_MOST_SWEEPS if self._has_followers and can_check and not briefly else 0):
            moved = problem.best_of(np.vstack([best, self.grid.neighbours(best)]))
            if np.array_equal(moved, best):
                break
            best = self._annealer.improve(problem, moved, rounds[-1:])
        return best

    @cached_property
    def _annealer(self) -> Annealer:
        assert self.surrogate
        return Annealer(self.surrogate, self.problem)

    @cached_property
    def _coarse_grid(self) -> Grid:
        return make_grid(self.problem.feasible, _BATCHED_STEPS)
