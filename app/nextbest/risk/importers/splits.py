"""Restating each foreign split as a test on the feature itself."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Records
from nextbest.errors import quoted
from nextbest.risk.importers.source_trees import NotCompilableError, SourceTrees
from nextbest.risk.importers.tracing import CONSTANT, Tracer, listed_values
from nextbest.risk.trees import LEAF, NO_SUBSET, NODE


@dataclass(frozen=True)
class Splits:
    roots: Ints
    nodes: Records
    members: Bools
    edges: dict[int, list[float]]
    """For a node whose side changes more than once along its feature: the values after which.

    Below the first of them, a row goes left.
    """


def restate(foreign: SourceTrees, tracer: Tracer) -> Splits:
    return _Restater(foreign, tracer).splits()


class _Restater:
    def __init__(self, foreign: SourceTrees, tracer: Tracer) -> None:
        self._tracer, self._blanks, trees = tracer, np.array(foreign.blanks), foreign.trees
        sizes = [len(tree.left) for tree in trees]
        self._roots = np.cumsum([0, *sizes[:-1]], dtype=np.int64)
        left, right, inputs, self._limits, self._missing_left = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("left", "right", "input", "threshold", "missing_left")
        )
        self._inputs = np.where(left >= 0, inputs, -1)
        self._subsets = {
            root + node: subset
            for root, tree in zip(self._roots.tolist(), trees, strict=True)
            for node, subset in tree.subsets.items()
        }
        self._nodes = np.zeros(len(left), NODE)
        self._nodes["column"], self._nodes["subset"] = LEAF, NO_SUBSET
        for side, children in (("left", left), ("right", right)):
            self._nodes[side] = np.where(left >= 0, children + np.repeat(self._roots, sizes), 0)
        self._members: list[bool] = []
        self._edges: dict[int, list[float]] = {}

    def splits(self) -> Splits:
        tracer, ranged = self._tracer, {}
        for input_ in np.unique(self._inputs[self._inputs >= 0]).tolist():
            at, column = np.flatnonzero(self._inputs == input_), tracer.sources[input_]
            self._nodes["column"][at] = max(column, 0)
            values, seen = tracer.known_points(input_)
            if column != CONSTANT and not listed_values(tracer.schema[column]):
                ranged[input_] = at
            elif column != CONSTANT and tracer.schema[column].is_coded:
                self._by_subset(at, self._goes_left(at, seen))
            else:
                self._by_edges(at, (values[:-1] + values[1:]) / 2, self._goes_left(at, seen))
        if ranged:
            self._by_threshold(ranged)
        return Splits(self._roots, self._nodes, np.array(self._members, np.bool_), self._edges)

    def _goes_left(self, at: Ints, seen: Floats) -> Bools:
        """By node, and by each of the numbers that it may see."""
        is_missing, missing_left = np.isnan(seen), self._missing_left[at, None]
        is_blank = is_missing | np.isin(seen, self._blanks)
        sides = np.where(is_blank, missing_left, seen <= self._limits[at, None])
        codes = np.where(is_missing, 0, seen)
        for line, node in enumerate(at.tolist()):
            if node in self._subsets:
                inside = self._subsets[node](codes.astype(np.int64))
                sides[line] = np.where(is_missing, missing_left[line], inside)
        return sides

    def _by_subset(self, at: Ints, sides: Bools) -> None:
        distinct, which = np.unique(sides, axis=0, return_inverse=True)
        self._nodes["subset"][at] = len(self._members) + which.ravel() * sides.shape[1]
        self._members += distinct.ravel().tolist()

    def _by_edges(self, at: Ints, borders: Floats, sides: Bools) -> None:
        """`sides` says where each stretch between the borders goes."""
        nodes, changes = self._nodes, sides[:, :-1] != sides[:, 1:]
        turned = at[~sides[:, 0]]
        nodes["left"][turned], nodes["right"][turned] = (
            nodes["right"][turned],
            nodes["left"][turned],
        )
        nodes["threshold"][at] = np.where(changes, borders, np.inf).min(axis=1, initial=np.inf)
        for line in np.flatnonzero(changes.sum(axis=1) > 1):
            self._edges[int(at[line])] = borders[changes[line]].tolist()

    def _by_threshold(self, ranged: dict[int, Ints]) -> None:
        tracer, at = self._tracer, np.concatenate(list(ranged.values()))
        for node in self._subsets.keys() & set(at.tolist()):
            name = tracer.schema[self._nodes["column"][node]].name
            raise NotCompilableError(
                f"it takes {quoted(name)} for a category; give that feature the type category"
            )
        self._nodes["threshold"][at] = tracer.thresholds(self._inputs[at], self._limits[at])
        around_blanks = np.column_stack([np.nextafter(self._blanks, -np.inf), self._blanks]).ravel()
        stretches = np.zeros((len(ranged), 0, 2))
        if len(around_blanks):
            inputs = np.repeat(list(ranged), len(around_blanks))
            ends = tracer.thresholds(inputs, np.tile(around_blanks, len(ranged)))
            stretches = ends.reshape(len(ranged), -1, 2)
        for (input_, nodes), blank in zip(ranged.items(), stretches, strict=True):
            values, seen = tracer.known_points(input_)
            points = np.column_stack([np.nextafter(values, -np.inf), values])
            self._with_exceptions(nodes, np.vstack([blank, points]), np.append(self._blanks, seen))

    def _with_exceptions(self, at: Ints, stretches: Floats, seen: Floats) -> None:
        """Above the start of each stretch and up to its end, the trees see that one number."""
        if not len(stretches):
            return
        feature = self._tracer.schema[self._nodes["column"][at[0]]]
        thresholds, there = self._nodes["threshold"][at], self._goes_left(at, seen)
        if feature.type == "integer" and feature.role != "indirect":
            # No stretch is left between two whole numbers, where nobody can be.
            stretches, thresholds = np.floor(stretches) + 0.5, np.floor(thresholds) + 0.5
        for line, threshold in enumerate(thresholds):
            tops = np.unique([threshold, *stretches.ravel(), np.inf])
            tops = tops[tops > -np.inf]
            sides = tops <= threshold
            for (start, end), side in zip(stretches, there[line], strict=True):
                sides[(start < tops) & (tops <= end)] = side
            self._by_edges(at[line : line + 1], tops[:-1], sides[None])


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
