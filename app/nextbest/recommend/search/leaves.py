"""A cut forest as lists of leaves, each with the steps that lead to it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats
from nextbest.predict.cut import CutForest
from nextbest.predict.forest import LEAF, NO_SUBSET
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.search.grid import make_grid

Leaf = tuple[float, dict[int, int]]
"""Its term of the risk, and for each column on its path, the bit set of steps that get there."""


@dataclass(frozen=True)
class Column:
    values: Floats
    costs: Floats
    home: int | None
    """None for an indirect feature, which may take any of its values for free."""


def columns_of(forest: CutForest, feasible: FeasibleSet, count: int) -> list[Column]:
    """One value for each cell between the forest's thresholds: for a lever, the cheapest."""
    grid = make_grid(feasible, 0, forest)
    columns = [
        Column(grid.values[first:end], grid.costs[first:end], int(home - first))
        for first, end, home in zip(grid.first, grid.first[1:], grid.home, strict=False)
    ]
    for column in range(feasible.size, count):
        thresholds = np.unique(forest.nodes["threshold"][forest.nodes["column"] == column])
        columns.append(Column(np.append(thresholds, np.inf), np.zeros(len(thresholds) + 1), None))
    return columns


def reachable_leaves(
    forest: CutForest, columns: list[Column], feasible: FeasibleSet
) -> Iterator[list[Leaf]]:
    """For each tree, the leaves that some feasible plan could reach."""
    nodes = forest.nodes.tolist()
    by_cost = [sorted(zip(c.costs.tolist(), range(len(c.costs)), strict=True)) for c in columns]

    def is_affordable(path: dict[int, int]) -> bool:
        cost, changes = 0.0, 0
        for column, steps in path.items():
            cost += next((c for c, step in by_cost[column] if steps >> step & 1), math.inf)
            changes += (home := columns[column].home) is not None and not steps >> home & 1
        return cost <= feasible.allowance and changes <= feasible.max_changes

    for root in forest.roots.tolist():
        leaves: list[Leaf] = []
        waiting: list[tuple[int, dict[int, int]]] = [(root, {})]
        while waiting:
            at, path = waiting.pop()
            threshold, column, subset, left, right = nodes[at]
            if column == LEAF:
                leaves.append((threshold, path))
                continue
            values = columns[column].values
            if subset == NO_SUBSET:
                goes_left = (1 << int(values.searchsorted(threshold, side="right"))) - 1
            else:
                members = forest.members[subset + values.astype(int)]
                goes_left = sum(1 << step for step in np.flatnonzero(members).tolist())
            open_steps = path.get(column, (1 << len(values)) - 1)
            for child, steps in ((left, open_steps & goes_left), (right, open_steps & ~goes_left)):
                onward = path if steps == open_steps else path | {column: steps}
                if is_affordable(onward):
                    waiting.append((child, onward))
        yield leaves
