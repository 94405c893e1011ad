"""A forest as flat arrays, and the compiled walk through it."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Part, Records, frozen
from nextbest.compiled import compiled
from nextbest.spec.schema import Schema

LEAF = -1
NO_SUBSET = -1
NODE = np.dtype(
    [("threshold", "<f8"), ("column", "<i4"), ("subset", "<i4"), ("left", "<i4"), ("right", "<i4")]
)


class Terms(NamedTuple):
    """A class's score: `constant`, plus each tree's weight times its leaf's `shares[column]`."""

    column: int
    weights: Floats
    constant: float


@dataclass(frozen=True)
class Forest:
    """Trees that split on the schema's own columns, whatever encoding they were fitted on.

    A row goes left if its value is at most `threshold`. A split on a category or named ordinal
    has a `subset` instead, and the row goes left if `members[subset + value]`.

    Searches work on a score that is a sum over the trees and rises with the risk. For a forest
    that is the risk itself.
    """

    roots: Ints
    nodes: Records
    members: Bools
    shares: Floats
    """For each node, the probability of each class."""

    @property
    def is_additive(self) -> bool:
        """Whether `terms` hold everywhere, and not just near their row."""
        return True

    def probabilities(self, rows: Floats) -> Floats:
        totals = np.zeros((len(rows), self.shares.shape[1]))
        trees = self.roots, self.nodes, self.members, self.shares
        sum_of_leaves(*trees, self._no_offsets, frozen(rows), totals)
        totals /= len(self.roots)
        return totals

    def terms(self, klass: int, row: Floats) -> Terms:
        return Terms(klass, np.full(len(self.roots), 1 / len(self.roots)), 0.0)

    def to_score(self, risk: float) -> float:
        return risk

    def to_risk(self, score: float) -> float:
        return score

    def to_part(self) -> Part:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_part(cls, part: Part, schema: Schema, classes: int) -> Self:
        return cls(*checked_arrays(part, schema, classes))

    @cached_property
    def _no_offsets(self) -> Ints:
        return frozen(np.zeros(len(self.roots), np.int64))


def checked_arrays(part: Part, schema: Schema, width: int) -> tuple[Ints, Records, Bools, Floats]:
    """Compiled code follows the indices blindly, so each is checked here."""
    roots, nodes, members, shares = (frozen(part[field.name]) for field in fields(Forest))
    if nodes.dtype != NODE or shares.shape != (len(nodes), width) or not len(roots):
        raise ValueError("the forest's arrays have the wrong shape")
    at = np.flatnonzero(nodes["column"] != LEAF)
    splits = nodes[at]
    choices = np.array([len(f.levels) if f.is_coded else 0 for f in schema])
    subsets = splits[splits["subset"] != NO_SUBSET]
    if not (
        np.all((roots >= 0) & (roots < len(nodes)))
        and all(np.all((splits[s] > at) & (splits[s] < len(nodes))) for s in ("left", "right"))
        and np.all((splits["column"] >= 0) & (splits["column"] < len(schema)))
        and np.all((subsets["subset"] >= 0) & (choices[subsets["column"]] > 0))
        and np.all(subsets["subset"] + choices[subsets["column"]] <= len(members))
    ):
        raise ValueError("a node of the forest points outside it")
    return roots, nodes, members, shares


@compiled
def sum_of_leaves(
    roots: Ints,
    nodes: Records,
    members: Bools,
    shares: Floats,
    offsets: Ints,
    rows: Floats,
    totals: Floats,
) -> None:
    """Add each row's leaves to its line of `totals`, each tree's from its own offset on."""
    # Tree by tree: the rows of a search are alike, so they reuse the cache and the branches.
    for tree in range(len(roots)):
        for i in range(len(rows)):
            at = roots[tree]
            while nodes[at].column != LEAF:
                node = nodes[at]
                value = rows[i, node.column]
                if node.subset == NO_SUBSET:
                    at = node.left if value <= node.threshold else node.right
                else:
                    at = node.left if members[node.subset + int(value)] else node.right
            for k in range(shares.shape[1]):
                totals[i, offsets[tree] + k] += shares[at, k]


@dataclass(frozen=True)
class BoostedTrees(Forest):
    """`shares` has one column: what each leaf adds to the score of its tree's class."""

    tree_class: Ints
    classes: int

    @property
    def is_additive(self) -> bool:
        return self.classes == 2

    def probabilities(self, rows: Floats) -> Floats:
        scores = self._scores(rows)
        odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def terms(self, klass: int, row: Floats) -> Terms:
        """The log odds. With three classes or more, their tangent at `row`.

        The log odds are concave in the scores, so the tangent never understates a risk.
        """
        weights, constant = -np.ones(self.classes), 0.0
        if not self.is_additive:
            scores, is_rival = self._scores(row[None])[0], np.arange(self.classes) != klass
            rivals = np.logaddexp.reduce(scores[is_rival])
            weights[is_rival] = -np.exp(scores[is_rival] - rivals)
            constant = -rivals - weights[is_rival] @ scores[is_rival]
        weights[klass] = 1
        return Terms(0, weights[self.tree_class], constant)

    def to_score(self, risk: float) -> float:
        if not 0 < risk < 1:
            return math.inf if risk >= 1 else -math.inf
        return math.log(risk) - math.log1p(-risk)

    def to_risk(self, score: float) -> float:
        return float(np.exp(-np.logaddexp(0, -score)))

    @classmethod
    def from_part(cls, part: Part, schema: Schema, classes: int) -> Self:
        tree_class = frozen(part["tree_class"])
        if len(tree_class) != len(part["roots"]) or not set(tree_class) <= set(range(classes)):
            raise ValueError("a boosted tree belongs to no class")
        return cls(*checked_arrays(part, schema, 1), tree_class, classes)

    def _scores(self, rows: Floats) -> Floats:
        scores = np.zeros((len(rows), self.classes))
        trees = self.roots, self.nodes, self.members, self.shares
        sum_of_leaves(*trees, self.tree_class, frozen(rows), scores)
        return scores
