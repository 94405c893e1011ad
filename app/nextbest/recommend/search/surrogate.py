"""The surrogate: a stand-in for the objective that is quick enough to search.

It is the trees reduced to one person, with the effect model replaced by a table of shifts. It only
suggests plans, which the true objective then scores. It works in the trees' score, not in risk.
"""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.recommend.feasible import LeverMoves
from nextbest.recommend.problem import Problem
from nextbest.recommend.search.grid import MOST_STEPS, Grid, make_grid
from nextbest.recommend.search.line_search import SurrogateArrays
from nextbest.risk.reduction import ReducedTrees, reduce_trees
from nextbest.risk.trees import LEAF, TreeEnsemble


@dataclass(frozen=True)
class Surrogate:
    arrays: SurrogateArrays
    columns: Ints
    """For each column of the reduced trees, its index in a row: the levers, then some followers."""
    ensemble: TreeEnsemble
    follower_range: tuple[Floats, Floats]

    @property
    def grid(self) -> Grid:
        return self.arrays.grid

    def centred_on(self, problem: Problem, point: Floats) -> tuple[SurrogateArrays, Ints]:
        """The arrays, corrected so that they are exact at this plan, and the plan's steps."""
        arrays, row = self.arrays, problem.objective.row_at(point)
        steps = arrays.grid.steps_at(point)
        offset = row[self.columns] - arrays.shifts[steps].sum(axis=0)
        offset[: len(steps)] = 0
        trees = arrays.trees
        if not self.ensemble.has_exact_score:
            trees = reduce_for(problem, self.ensemble, self.follower_range, row)[0]
        return arrays._replace(trees=trees, offset=offset), steps


def make_surrogate(problem: Problem, ensemble: TreeEnsemble) -> Surrogate:
    feasible, effects = problem.feasible, problem.objective.effects
    moves, size = LeverMoves(feasible), feasible.size
    low, high, shifts_along = effects.approximate(moves)
    trees, columns = reduce_for(problem, ensemble, (low, high), effects.unchanged)

    grid = make_grid(feasible, 0 if problem.only_thresholds_matter else MOST_STEPS, trees)
    shifts = np.zeros((len(grid.values), len(effects.unchanged)))
    away = np.flatnonzero(grid.values != feasible.start[grid.lever])
    move = moves.leading_to(grid.lever[away], grid.values[away])
    shifts[away[:, None], effects.followers] = shifts_along(move, grid.values[away])
    shifts[np.arange(len(shifts)), feasible.columns[grid.lever]] = grid.values

    # The extra last row of `touches` stands for the followers, which any lever may move.
    splits = np.flatnonzero(trees.nodes["column"] != LEAF)
    tree_of_split = trees.roots.searchsorted(splits, side="right") - 1
    touches = np.zeros((size + 1, len(trees.roots)), dtype=np.bool_)
    touches[np.minimum(trees.nodes["column"][splits], size), tree_of_split] = True

    arrays = SurrogateArrays(
        trees,
        grid,
        shifts.take(columns, axis=1),
        np.append(np.zeros(size), effects.unchanged[columns[size:]]),
        feasible.has_levels,
        touches[:-1] | touches[-1],
    )
    return Surrogate(arrays, columns, ensemble, (low, high))


def reduce_for(
    problem: Problem,
    ensemble: TreeEnsemble,
    follower_range: tuple[Floats, Floats],
    exact_at: Floats,
) -> tuple[ReducedTrees, Ints]:
    """The trees within the levers' limits and the followers' range, and the columns that they use.

    Those columns are all the levers, and then the followers that some split still depends on.
    """
    feasible, effects = problem.feasible, problem.objective.effects
    columns = np.append(feasible.columns, effects.followers)
    low = np.append(feasible.levers["low"], follower_range[0])
    high = np.append(feasible.levers["high"], follower_range[1])
    trees = reduce_trees(ensemble, effects.unchanged, columns, low, high, exact_at)

    split_on = trees.nodes["column"]
    is_used = np.bincount(split_on[split_on != LEAF], minlength=len(columns)) > 0
    is_used[: feasible.size] = True
    split_on[:] = np.where(split_on == LEAF, LEAF, is_used.cumsum()[split_on] - 1)
    return trees, columns[is_used]
