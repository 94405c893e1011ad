"""The surrogate's score at every step of one lever, from a single pass down the trees."""

from typing import NamedTuple

import numpy as np

from nextbest.arrays import Bools, Floats, Ints
from nextbest.compiled import compiled, lean
from nextbest.recommend.search.grid import Grid
from nextbest.risk.reduction import ReducedTrees, reduced_scores
from nextbest.risk.trees import LEAF, NO_SUBSET


class SurrogateArrays(NamedTuple):
    """The surrogate as compiled code takes it.

    A plan is one step of the grid for each lever. Its values in the trees' columns are `offset`
    plus the `shifts` of its steps.
    """

    trees: ReducedTrees
    grid: Grid
    shifts: Floats
    """(steps, columns)."""
    offset: Floats
    has_levels: Bools
    touches: Bools
    """(levers, trees): whether moving the lever can change the tree's leaf."""


class Position(NamedTuple):
    """A plan that is being changed, with scratch space."""

    steps: Ints
    values: Floats
    """Its value in each of the trees' columns."""
    score: Floats
    """The plan's score. It is an array of one number, so that it can be changed in place."""
    scores: Floats
    """The score at each step of the grid, where `score_line` has filled it in."""
    stack: Ints


@compiled
def position_at(arrays: SurrogateArrays, start: Ints) -> Position:
    steps, values = np.zeros(len(start), np.int64), np.zeros((1, len(arrays.offset)))
    for column in range(len(arrays.offset)):
        values[0, column] = arrays.offset[column]
        for lever in range(len(start)):
            steps[lever] = start[lever]
            values[0, column] += arrays.shifts[start[lever], column]
    size = len(arrays.grid.values)
    stack = np.zeros((size, 3), np.int64)
    return Position(
        steps, values[0], reduced_scores(arrays.trees, values), np.zeros(size + 1), stack
    )


@compiled
def single_moves(arrays: SurrogateArrays, start: Ints) -> Floats:
    """For each step of the grid, the score if its lever alone moves there from `start`."""
    here, scores = position_at(arrays, start), np.zeros(len(arrays.grid.values))
    for lever in range(len(start)):
        first, last = score_line(arrays, here, lever, np.inf)
        for step in range(first, last + 1):
            scores[step] = here.scores[step]
    return scores


@lean
def move_to(arrays: SurrogateArrays, here: Position, lever: int, step: int, score: float) -> None:
    before = here.steps[lever]
    if step != before:
        for column in range(len(here.values)):
            # In this order a lever's own column comes out as exactly the step's value.
            without = here.values[column] - arrays.shifts[before, column]
            here.values[column] = without + arrays.shifts[step, column]
    here.steps[lever], here.score[0] = step, score


@lean
def score_line(
    arrays: SurrogateArrays, here: Position, lever: int, spare: float
) -> tuple[int, int]:
    """Fill in `here.scores` for a range of the lever's steps, and return the range's ends.

    It covers home, the present step, and all that cost at most `spare`.
    """
    grid, scores, now = arrays.grid, here.scores, here.steps[lever]
    home = grid.home[lever]
    first, last = min(home, now), max(home, now)
    while first > grid.first[lever] and grid.costs[first - 1] <= spare:
        first -= 1
    while last + 1 < grid.first[lever + 1] and grid.costs[last + 1] <= spare:
        last += 1
    for step in range(first, last + 2):
        scores[step] = 0.0
    low = first
    while low <= last:
        high = low if arrays.has_levels[lever] else home if low < home else last
        _add_differences(arrays, here, lever, low, high)
        low = high + 1
    for step in range(first, last):
        scores[step + 1] += scores[step]
    untouched = here.score[0] - scores[now]
    for step in range(first, last + 1):
        scores[step] += untouched
    return first, last


@lean
def _add_differences(
    arrays: SurrogateArrays, here: Position, lever: int, first: int, last: int
) -> None:
    """Add to `here.scores` how the score changes from each step to the next, `first` to `last`.

    It takes the whole range of steps down each tree, and divides it where a split does. Over the
    range every column must move one way only, so that a split divides it at one place.
    """
    roots, nodes, left_categories, _ = arrays.trees
    shifts, stack, now = arrays.shifts, here.stack, here.steps[lever]
    for tree in range(len(roots)):
        at, low, high, waiting = roots[tree], first, last, 0
        while arrays.touches[lever, tree]:
            node = nodes[at]
            column = node.column
            if column == LEAF:
                here.scores[low] += node.threshold
                here.scores[high + 1] -= node.threshold
                if waiting == 0:
                    break
                waiting -= 1
                at, low, high = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
                continue
            others = here.values[column] - shifts[now, column]
            if node.subset != NO_SUBSET:
                at = (
                    node.left
                    if left_categories[node.subset + int(others + shifts[low, column])]
                    else node.right
                )
                continue
            room = node.threshold - others
            goes_right = shifts[low, column] > room
            if goes_right != (shifts[high, column] > room):
                split = low + 1
                while goes_right == (shifts[split, column] > room):
                    split += 1
                stack[waiting, 0] = node.left if goes_right else node.right
                stack[waiting, 1], stack[waiting, 2] = split, high
                waiting, high = waiting + 1, split - 1
            at = node.right if goes_right else node.left
