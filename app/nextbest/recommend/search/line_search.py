"""The risk on a sketch at every step of one lever, from one pass down the trees that it touches."""

from typing import NamedTuple

import numpy as np

from nextbest.arrays import Bools, Floats, Ints
from nextbest.compiled import compiled, lean
from nextbest.recommend.search.grid import Grid
from nextbest.risk.reduction import ReducedTrees, cut_risks
from nextbest.risk.trees import LEAF, NO_SUBSET


class Landscape(NamedTuple):
    """A plan's values in the forest's columns are `offset` plus the `shifts` of its steps."""

    forest: ReducedTrees
    grid: Grid
    shifts: Floats
    offset: Floats
    has_levels: Bools
    touches: Bools
    """By lever and tree: whether the one can change the other's leaf."""


class Position(NamedTuple):
    """A plan that is being changed, with room to work in."""

    steps: Ints
    values: Floats
    risk: Floats
    """One number."""
    risks: Floats
    """By step; `line` fills it in."""
    stack: Ints


@compiled
def position_at(land: Landscape, start: Ints) -> Position:
    steps, values = np.zeros(len(start), np.int64), np.zeros((1, len(land.offset)))
    for column in range(len(land.offset)):
        values[0, column] = land.offset[column]
        for lever in range(len(start)):
            steps[lever] = start[lever]
            values[0, column] += land.shifts[start[lever], column]
    size = len(land.grid.values)
    stack = np.zeros((size, 3), np.int64)
    return Position(steps, values[0], cut_risks(land.forest, values), np.zeros(size + 1), stack)


@compiled
def single_moves(land: Landscape, start: Ints) -> Floats:
    """For each step of the grid, the risk if its lever alone moves there from `start`."""
    here, risks = position_at(land, start), np.zeros(len(land.grid.values))
    for lever in range(len(start)):
        first, last = line(land, here, lever, np.inf)
        for step in range(first, last + 1):
            risks[step] = here.risks[step]
    return risks


@lean
def shift_to(land: Landscape, here: Position, lever: int, step: int, risk: float) -> None:
    before = here.steps[lever]
    if step != before:
        for column in range(len(here.values)):
            # In this order a lever's own column comes out as exactly the step's value.
            without = here.values[column] - land.shifts[before, column]
            here.values[column] = without + land.shifts[step, column]
    here.steps[lever], here.risk[0] = step, risk


@lean
def line(land: Landscape, here: Position, lever: int, spare: float) -> tuple[int, int]:
    """Fill in `here.risks` for a range of the lever's steps, and return the range's ends.

    It covers home, the present step, and all that cost at most `spare`.
    """
    grid, risks, now = land.grid, here.risks, here.steps[lever]
    home = grid.home[lever]
    first, last = min(home, now), max(home, now)
    while first > grid.first[lever] and grid.costs[first - 1] <= spare:
        first -= 1
    while last + 1 < grid.first[lever + 1] and grid.costs[last + 1] <= spare:
        last += 1
    for step in range(first, last + 2):
        risks[step] = 0.0
    low = first
    while low <= last:
        high = low if land.has_levels[lever] else home if low < home else last
        _add_rises(land, here, lever, low, high)
        low = high + 1
    for step in range(first, last):
        risks[step + 1] += risks[step]
    untouched = here.risk[0] - risks[now]
    for step in range(first, last + 1):
        risks[step] += untouched
    return first, last


@lean
def _add_rises(land: Landscape, here: Position, lever: int, first: int, last: int) -> None:
    """Add to `here.risks` how the risk changes from each step to the next, `first` to `last`.

    Over those steps every column must move one way, so that a split parts them at one place.
    """
    roots, nodes, members, _ = land.forest
    shifts, stack, now = land.shifts, here.stack, here.steps[lever]
    for tree in range(len(roots)):
        at, low, high, waiting = roots[tree], first, last, 0
        while land.touches[lever, tree]:
            node = nodes[at]
            column = node.column
            if column == LEAF:
                here.risks[low] += node.threshold
                here.risks[high + 1] -= node.threshold
                if waiting == 0:
                    break
                waiting -= 1
                at, low, high = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
                continue
            others = here.values[column] - shifts[now, column]
            if node.subset != NO_SUBSET:
                at = (
                    node.left
                    if members[node.subset + int(others + shifts[low, column])]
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
