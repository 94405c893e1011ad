"""A forest cut down to a box of inputs: only the splits that can still go either way."""

from typing import NamedTuple

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Records
from nextbest.compiled import compiled
from nextbest.risk.trees import LEAF, NO_SUBSET, NODE, Forest, Terms


class ReducedTrees(NamedTuple):
    """One class's score inside the box: `constant` plus one leaf of each tree.

    Nodes are as in a Forest, except that a leaf holds its term of that sum in `threshold`, and
    `column` counts among the columns that vary.
    """

    roots: Ints
    nodes: Records
    members: Bools
    constant: float


def cut(
    forest: Forest, terms: Terms, row: Floats, columns: Ints, low: Floats, high: Floats
) -> ReducedTrees:
    """The box is `row`, with `columns` free between `low` and `high`."""
    box = np.array([row, row])
    box[:, columns] = low, high
    renumbered = np.zeros(len(row), np.int64)
    renumbered[columns] = np.arange(len(columns))
    nodes, roots = np.empty(len(forest.nodes), NODE), np.empty(len(forest.roots), np.int64)
    size, trees, constant = _cut(
        forest.roots,
        forest.nodes,
        forest.members,
        forest.shares,
        terms.column,
        terms.weights,
        box,
        renumbered,
        roots,
        nodes,
    )
    return ReducedTrees(
        roots[:trees], nodes[:size].copy(), forest.members, constant + terms.constant
    )


@compiled
def _cut(
    roots: Ints,
    nodes: Records,
    members: Bools,
    shares: Floats,
    klass: int,
    weights: Floats,
    box: Floats,
    renumbered: Ints,
    new_roots: Ints,
    new_nodes: Records,
) -> tuple[int, int, float]:
    """Breadth first: each new node waits in line with, in `left`, the old node that it copies."""
    size, trees, constant = 0, 0, 0.0
    for tree in range(len(roots)):
        first = done = size
        new_nodes[size].left = roots[tree]
        size += 1
        while done < size:
            new, at = new_nodes[done], new_nodes[done].left
            done += 1
            while nodes[at].column != LEAF:
                node = nodes[at]
                low, high = box[0, node.column], box[1, node.column]
                some_left, some_right = low <= node.threshold, high > node.threshold
                if node.subset != NO_SUBSET:
                    some_left = some_right = False
                    for value in range(int(low), int(high) + 1):
                        some_left |= members[node.subset + value]
                        some_right |= not members[node.subset + value]
                if some_left and some_right:
                    break
                at = node.left if some_left else node.right
            node = nodes[at]
            new.subset, new.left, new.right = node.subset, size, size + 1
            if node.column == LEAF:
                new.column, new.threshold = LEAF, shares[at, klass] * weights[tree]
            else:
                new.column, new.threshold = renumbered[node.column], node.threshold
                new_nodes[size].left, new_nodes[size + 1].left = node.left, node.right
                size += 2
        if size == first + 1:
            constant, size = constant + new_nodes[first].threshold, first
        else:
            new_roots[trees] = first
            trees += 1
    return size, trees, constant


@compiled
def cut_risks(forest: ReducedTrees, points: Floats) -> Floats:
    """Each point has a value for each of the columns that vary."""
    roots, nodes, members, constant = forest
    risks = np.full(len(points), constant)
    for root in roots:
        for i in range(len(points)):
            node = nodes[root]
            while node.column != LEAF:
                value = points[i, node.column]
                if node.subset == NO_SUBSET:
                    node = nodes[node.left if value <= node.threshold else node.right]
                else:
                    node = nodes[node.left if members[node.subset + int(value)] else node.right]
            risks[i] += node.threshold
    return risks
