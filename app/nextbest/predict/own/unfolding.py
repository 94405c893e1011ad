"""Turning a split with several edges, such as "is it exactly 5?", into plain splits.

Its subtrees are copied for each stretch, less the branches that the stretch cannot reach.
"""

import math
from bisect import bisect_left

import numpy as np

from nextbest.arrays import Floats, Ints, Records
from nextbest.predict.forest import LEAF, NO_SUBSET, NODE
from nextbest.predict.own.foreign import NotCompilableError
from nextbest.predict.own.splits import Splits

_MOST_NEW_NODES = 3_000_000


def unfold(splits: Splits, bounds: Floats) -> tuple[Ints, Records, Ints]:
    """The roots and the nodes, and for each node the one that it copies."""
    if not splits.edges:
        return splits.roots, splits.nodes, np.arange(len(splits.nodes))
    old, whole = splits.nodes.tolist(), bounds.T.tolist()
    roots: list[int] = []
    nodes: list[tuple[float, int, int, int, int]] = []
    origins: list[int] = []
    for root in splits.roots.tolist():
        roots.append(len(nodes))
        # Breadth first: each entry becomes the node at its own place in the line.
        line: list[tuple[int, dict[int, tuple[float, float]]]] = [(root, {})]
        for at, box in line:
            while (node := old[at])[1] != LEAF and node[2] == NO_SUBSET:
                threshold, column, _, left, right = node
                low, high = box.get(column, whole[column])
                edges = splits.edges.get(at, [threshold])
                first, end = bisect_left(edges, low), bisect_left(edges, high)
                if first < end:
                    break
                at = right if first % 2 else left
            _, column, subset, left, right = node
            edge, child = 0.0, roots[-1] + len(line)
            if subset != NO_SUBSET:
                line += [(left, box), (right, box)]
            elif column != LEAF:
                edge = edges[(first + end) // 2]
                halves = (low, edge), (math.nextafter(edge, math.inf), high)
                line += [(at, box | {column: half}) for half in halves]
            nodes.append((edge, column, subset, child, child + 1))
            origins.append(at)
            if len(nodes) > len(old) + _MOST_NEW_NODES:
                raise NotCompilableError(
                    "it singles out values of a number too often; make that feature a category"
                )
    return np.array(roots), np.array(nodes, NODE), np.array(origins)
