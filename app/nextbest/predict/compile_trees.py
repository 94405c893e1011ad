"""Translating the trees that we train into a Forest that gives the same probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.arrays import Floats
from nextbest.features.schema import Schema
from nextbest.predict.forest import LEAF, NO_SUBSET, NODE, Forest


@dataclass(frozen=True)
class Input:
    """One of the columns that a tree was fitted on."""

    column: int
    """The schema's column that it comes from."""
    by_position: Floats | None = None
    """For a category or named ordinal, the number that the tree sees for each of its values."""


def compile_trees(
    trees: Sequence[Any], inputs: Sequence[Input], class_order: Sequence[int | None], schema: Schema
) -> Forest:
    """`class_order` gives, for each of our classes, its position among the trees', if any."""
    arrays = [tree.tree_ for tree in trees]
    sizes = [tree.node_count for tree in arrays]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int64)
    offsets = np.repeat(roots, sizes)

    def joined(name: str) -> Any:
        return np.concatenate([getattr(tree, name) for tree in arrays])

    is_split, fitted_on = joined("children_left") >= 0, joined("feature")
    nodes = np.zeros(sum(sizes), NODE)
    nodes["column"], nodes["subset"] = LEAF, NO_SUBSET
    nodes["column"][is_split] = np.array([i.column for i in inputs])[fitted_on[is_split]]
    nodes["left"] = np.where(is_split, joined("children_left") + offsets, 0)
    nodes["right"] = np.where(is_split, joined("children_right") + offsets, 0)
    nodes["threshold"] = _float64_thresholds(joined("threshold"))

    members: list[bool] = []
    for position, source in enumerate(inputs):
        if source.by_position is not None:
            at = np.flatnonzero(is_split & (fitted_on == position))
            thresholds, which = np.unique(nodes["threshold"][at], return_inverse=True)
            nodes["subset"][at] = len(members) + which * len(source.by_position)
            members.extend((source.by_position <= thresholds[:, None]).ravel())

    shares = joined("value")[:, 0]
    part = {
        "roots": roots,
        "nodes": nodes,
        "members": np.array(members, dtype=np.bool_),
        "shares": np.column_stack(
            [np.zeros(len(nodes)) if c is None else shares[:, c] for c in class_order]
        ),
    }
    return Forest.from_part(part, schema, len(class_order))


def _float64_thresholds(thresholds: Floats) -> Floats:
    """The largest float64 that still goes left once scikit-learn has rounded it to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        middle = (below.astype(np.float64) + above) / 2
        rounds_down = middle.astype(np.float32) == below
        return np.where(rounds_down, middle, np.nextafter(middle, -np.inf))
