"""Pruning a plan: taking back any change, or part of one, that does not lower the risk."""

from collections.abc import Iterator

import numpy as np

from nextbest.arrays import Bools, Floats, Ints
from nextbest.recommend.problem import NEGLIGIBLE, Problem
from nextbest.recommend.projection import step_beside
from nextbest.recommend.search.annealing import Constraints, descend
from nextbest.recommend.search.grid import MOST_STEPS, Grid, steps_across
from nextbest.recommend.search.line_search import single_moves
from nextbest.recommend.search.surrogate import Surrogate

_MOST_ROUNDS = 500


def prune(
    problem: Problem, point: Floats, grid: Grid, surrogate: Surrogate | None, checks: int
) -> Floats:
    """Drop or shrink changes, one at a time, while that costs no risk.

    The true objective always scores the plan without each change. It also scores reductions that
    the surrogate finds harmless, and the `checks` others that the surrogate rates best.
    """
    while surrogate:
        arrays, steps = surrogate.centred_on(problem, point)
        descend(arrays, Constraints.of(problem, surrogate), steps)
        before, point = point, problem.best_of(np.array([point, grid.values[steps]]))
        if np.array_equal(before, point):
            break
    for _ in range(_MOST_ROUNDS):
        level = max(problem.objective.at(point), problem.target)
        # Rounding must not lift a plan that reaches its target above it.
        level += 0 if problem.reaches_target(point) else NEGLIGIBLE
        for levers, values in _smaller_moves(problem, point, grid, surrogate, level, checks):
            smaller = np.tile(point, (len(levers), 1))
            smaller[np.arange(len(levers)), levers] = values
            smaller = smaller[problem.feasible.holds(smaller)]
            risks = problem.objective(smaller)
            if np.any(risks <= level):
                point = problem.best_of(smaller[risks <= level])
                break
        else:
            break
    return point


def _smaller_moves(
    problem: Problem,
    point: Floats,
    grid: Grid,
    surrogate: Surrogate | None,
    level: float,
    checks: int,
) -> Iterator[tuple[Ints, Floats]]:
    """Batches of levers, each with a value nearer to its start. The most promising come first."""
    feasible = problem.feasible
    start, end = feasible.start[grid.lever], point[grid.lever]
    is_between = (np.minimum(start, end) < grid.values) & (grid.values < np.maximum(start, end))
    between = np.flatnonzero(is_between & ~feasible.levers["is_category"][grid.lever])
    changed = np.flatnonzero(point != feasible.start)
    steps = np.append(grid.home[changed], between)
    if surrogate:
        guesses = single_moves(*surrogate.centred_on(problem, point))
        likely = steps[guesses[steps] <= surrogate.ensemble.to_score(level)]
        yield grid.lever[likely], grid.values[likely]
        # Of steps that the surrogate rates alike, the farthest from the plan is the least sure.
        doubtful = between[np.lexsort((grid.costs[between], guesses[between].round(12)))[:checks]]
        steps = np.append(grid.home[changed], doubtful)
    yield grid.lever[steps], grid.values[steps]

    if surrogate is None or not problem.only_thresholds_matter:
        for lever in changed[steps_across(feasible)[changed] > MOST_STEPS]:
            values = _steps_back(problem, lever, point[lever])
            yield np.full(len(values), lever), values


def _steps_back(problem: Problem, lever: int, value: float) -> Floats:
    """The values one step back, two, four and so on, for a lever too fine for the grid to hold."""
    record, levels = problem.feasible.levers[lever], problem.feasible.levels
    step, move = record["step_units"] / record["step_divisor"], value - record["start"]
    lengths = step * (2.0 ** np.arange(60) - 0.5)
    side = -int(np.sign(move))
    values = np.array(
        [step_beside(record, levels, value + side * n, side) for n in lengths[lengths < abs(move)]]
    )
    is_between: Bools = (side * (values - value) > 0) & (side * (record["start"] - values) > 0)
    return values[is_between]
