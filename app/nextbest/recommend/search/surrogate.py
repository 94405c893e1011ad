"""One person's own forest, with a straight-line stand-in for the kernel regression.

A sketch is quick enough to search, and only suggests: plans are scored by the true objective.
Without indirect features it is exact, unless it stands for boosting with three classes or more.
Its "risks" are the forest's scores, which rise with the risk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.recommend.problem import Problem
from nextbest.recommend.search.annealing import Aim
from nextbest.recommend.search.directions import Directions
from nextbest.recommend.search.grid import MOST_STEPS, Grid, make_grid
from nextbest.recommend.search.line_search import Landscape
from nextbest.risk.reduction import ReducedTrees, cut
from nextbest.risk.trees import LEAF, Forest

_MARGIN = 1.25  # H bends, so it may go somewhat beyond the reach of its secants.


@dataclass(frozen=True)
class Surrogate:
    land: Landscape
    """Its columns are the levers, then the indirect features that its trees split on."""
    columns: Ints
    """Where each of those stands in a whole row."""
    forest: Forest
    cut_at: Callable[[Floats], tuple[ReducedTrees, Ints]]
    """The same cut, with the forest's terms taken at another row."""

    def aim(self, problem: Problem) -> Aim:
        return Aim.of(problem.feasible, self.forest.to_score(problem.target))

    def anchored(self, problem: Problem, point: Floats) -> tuple[Landscape, Ints]:
        """The landscape, moved so that it is exact at this point, and the point's steps."""
        land, row = self.land, problem.objective.row_at(point)
        steps = land.grid.steps_at(point)
        offset = row[self.columns] - land.shifts[steps].sum(axis=0)
        offset[: len(steps)] = 0
        trees = land.forest if self.forest.is_additive else self.cut_at(row)[0]
        return land._replace(forest=trees, offset=offset), steps


def cut_for(
    problem: Problem, forest: Forest, fall: Floats, rise: Floats, row: Floats
) -> tuple[ReducedTrees, Ints]:
    """The forest within the levers' limits, if H falls and rises by no more than this.

    Its terms are taken at `row`. Also returns the columns that still matter: all levers, then
    some indirect features.
    """
    outlook, size = problem.objective.outlook, problem.feasible.size
    columns, low, high = (problem.feasible.levers[field] for field in ("column", "low", "high"))
    if kernel := outlook.predictor.kernel:
        columns = np.append(columns, kernel.output_columns)
        low = np.append(low, outlook.indirect_after(-fall))
        high = np.append(high, outlook.indirect_after(rise))
    terms = forest.terms(outlook.predictor.avoid, row)
    small = cut(forest, terms, outlook.unchanged, columns, low, high)
    split_on = small.nodes["column"]
    is_used = np.bincount(split_on[split_on != LEAF], minlength=len(columns)) > 0
    is_used[:size] = True
    split_on[:] = np.where(split_on == LEAF, LEAF, is_used.cumsum()[split_on] - 1)
    return small, columns[is_used]


def make_surrogate(problem: Problem, forest: Forest) -> Surrogate:
    feasible, outlook = problem.feasible, problem.objective.outlook
    kernel, size = outlook.predictor.kernel, feasible.size
    fall = rise = np.zeros(0)
    if kernel:
        directions = Directions.of(feasible)
        pushes = _secants(problem, directions)
        both_ways = np.hstack([-pushes[:, kernel.output_columns], pushes[:, kernel.output_columns]])
        fall, rise = _MARGIN * directions.reach(both_ways).reshape(2, -1)
    cut_at = partial(cut_for, problem, forest, fall, rise)
    small, columns = cut_at(outlook.unchanged)

    splits = np.flatnonzero(small.nodes["column"] != LEAF)
    trees = small.roots.searchsorted(splits, side="right") - 1
    # The last line stands for the indirect features, which every lever moves.
    touches = np.zeros((size + 1, len(small.roots)), dtype=np.bool_)
    touches[np.minimum(small.nodes["column"][splits], size), trees] = True

    grid = make_grid(feasible, MOST_STEPS if kernel else 0, small)
    shifts = np.zeros((len(grid.values), len(columns)))
    shifts[np.arange(len(shifts)), grid.lever] = grid.values
    if kernel:
        shifts[:, size:] = _along(directions, grid, pushes[:, columns[size:]])
    offset = np.append(np.zeros(size), outlook.unchanged[columns[size:]])
    land = Landscape(small, grid, shifts, offset, feasible.has_levels, touches[:-1] | touches[-1])
    return Surrogate(land, columns, forest, cut_at)


def _secants(problem: Problem, directions: Directions) -> Floats:
    """What going to the end of each direction adds to a row, judged by the true H halfway there."""
    feasible, lever = problem.feasible, directions.lever
    share = np.where(feasible.has_levels[lever], 1.0, 0.5)
    points = np.tile(feasible.start, (len(lever), 1))
    points[np.arange(len(lever)), lever] = directions.end * share + feasible.start[lever] * (
        1 - share
    )
    return (problem.objective.rows(points) - problem.objective.outlook.unchanged) / share[:, None]


def _along(directions: Directions, grid: Grid, pushes: Floats) -> Floats:
    """For each step, its part of the push in its direction."""
    feasible = directions.feasible
    moves = grid.values - feasible.start[grid.lever]
    lengths = directions.end - feasible.start[directions.lever]
    is_that_way = np.where(
        feasible.has_levels[directions.lever],
        moves[:, None] == lengths,
        moves[:, None] * lengths > 0,
    )
    direction = (is_that_way & (grid.lever[:, None] == directions.lever)).argmax(axis=1)
    shifts: Floats = pushes[direction] * (moves / lengths[direction])[:, None]
    return shifts
