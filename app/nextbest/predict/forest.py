"""A forest as flat arrays, and the compiled walk through it."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Part, Records, frozen
from nextbest.compiled import compiled
from nextbest.features.schema import Schema

LEAF = -1
NO_SUBSET = -1
NODE = np.dtype(
    [("threshold", "<f8"), ("column", "<i4"), ("subset", "<i4"), ("left", "<i4"), ("right", "<i4")]
)


@dataclass(frozen=True)
class Forest:
    """Trees that split on the schema's own columns, whatever encoding they were fitted on.

    A row goes left if its value is at most `threshold`. A split on a category or named ordinal
    has a `subset` instead, and the row goes left if `members[subset + value]`.
    """

    roots: Ints
    nodes: Records
    members: Bools
    shares: Floats
    """For each node, the probability of each class."""

    def probabilities(self, rows: Floats) -> Floats:
        return _mean_of_leaves(self.roots, self.nodes, self.members, self.shares, frozen(rows))

    def to_part(self) -> Part:
        return dict(vars(self))

    @classmethod
    def from_part(cls, part: Part, schema: Schema, classes: int) -> "Forest":
        """Compiled code follows the indices blindly, so each is checked here."""
        forest = cls(**{name: frozen(array) for name, array in part.items()})
        nodes, roots = forest.nodes, forest.roots
        if nodes.dtype != NODE or forest.shares.shape != (len(nodes), classes) or not len(roots):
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
            and np.all(subsets["subset"] + choices[subsets["column"]] <= len(forest.members))
        ):
            raise ValueError("a node of the forest points outside it")
        return forest


@compiled
def _mean_of_leaves(
    roots: Ints, nodes: Records, members: Bools, shares: Floats, rows: Floats
) -> Floats:
    totals = np.zeros((len(rows), shares.shape[1]))
    # Tree by tree: the rows of a search are alike, so they reuse the cache and the branches.
    for root in roots:
        for i in range(len(rows)):
            at = root
            while nodes[at].column != LEAF:
                node = nodes[at]
                value = rows[i, node.column]
                if node.subset == NO_SUBSET:
                    at = node.left if value <= node.threshold else node.right
                else:
                    at = node.left if members[node.subset + int(value)] else node.right
            for k in range(shares.shape[1]):
                totals[i, k] += shares[at, k]
    for i in range(len(rows)):
        for k in range(shares.shape[1]):
            totals[i, k] /= len(roots)
    return totals
