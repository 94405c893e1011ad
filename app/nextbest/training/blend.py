"""Blending a random forest with the smooth model, as a weighted mean of their log odds.

A forest finds thresholds and interactions unaided, but it is noisy, and it credits a habit for what
goes with it. The smooth model adjusts for the other features properly, but knows fewer shapes.

The smooth model's curves become fine staircases, and a staircase is a tree. So the blend is one sum
of trees, and every search and every proof works on it as on a forest.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, logit

from nextbest.arrays import Bools, Floats, Ints
from nextbest.fitted.trees import LEAF, NO_SUBSET, NODE, BlendedForest, TreeEnsemble
from nextbest.spec.schema import Schema
from nextbest.training.data.dataset import Dataset
from nextbest.training.smooth import Curve, FittedSmooth

_SHRINKAGE = 40  # A split of this many rows counts for half.
_FOREST_WEIGHTS = (0.05, 0.9)
# A forest's steps make neighbours' benefits differ, so it must earn its weight, in nats.
_PRICE_OF_WEIGHT = 3.0
_STAIR_HEIGHT = 0.005  # In log odds, so it is at most half a percent of the risk.
_MOST_STAIRS = 128
_MOST_STAIRS_IN_A_FACTOR = 16


def blend(
    estimator: Any,
    bags: Sequence[Ints],
    forest: TreeEnsemble,
    smooth: FittedSmooth,
    data: Dataset,
    inputs: Floats,
) -> tuple[BlendedForest, Floats]:
    """Blend the `forest` that was flattened from `estimator`, by how well each part predicts.

    `data` and its encoded `inputs` are the smooth model's `fitted_rows`. Also returns the blend's
    risk for each of those rows as if it had been left out, or NaN if every tree saw it.
    """
    schema, outcomes, weights = (
        data.schema,
        data.labels == forest.avoid,
        data.row_weights * data.shares,
    )
    counts = np.concatenate([tree.tree_.weighted_n_node_samples for tree in estimator.estimators_])
    values = np.clip(_shrunk_shares(forest, counts), 1e-6, 1 - 1e-6)
    log_odds = logit(values[:, forest.avoid])
    unseen = out_of_bag(estimator, bags, forest.roots, log_odds, inputs, smooth.fitted_rows)
    is_scored = ~np.isnan(unseen)
    offset, slope, weight = _weigh(
        unseen[is_scored], smooth.left_out[is_scored], outcomes[is_scored], weights[is_scored]
    )
    values[:, forest.avoid] = weight * slope * log_odds / len(forest.roots)

    stairs = _Staircases(schema, first_node=len(values))
    stairs.add_constant(weight * offset / (1 - weight) + smooth.intercept)
    for curve in smooth.curves:
        stairs.add_curve(curve)
    for first, second in smooth.products:
        stairs.add_product(first, second)
    stair_values = np.zeros((len(stairs.nodes), values.shape[1]))
    stair_values[:, forest.avoid] = (1 - weight) * np.array(stairs.heights)
    part = {
        "roots": np.append(forest.roots, stairs.roots),
        "nodes": np.append(forest.nodes, np.array(stairs.nodes, NODE)),
        "left_categories": forest.left_categories,
        "node_values": np.vstack([values, stair_values]),
    }
    left_out = weight * (offset + slope * unseen) + (1 - weight) * smooth.left_out
    return BlendedForest.from_part(part, schema, values.shape[1], forest.avoid), expit(left_out)


def _shrunk_shares(forest: TreeEnsemble, counts: Floats) -> Floats:
    """(nodes, classes): each node's class shares, drawn toward those of its ancestors.

    This is hierarchical shrinkage (Agarwal and others, 2022): a split counts for less the fewer
    rows it divides. It keeps the shares away from 0 and 1, so that they have log odds.
    """
    shares, nodes, level = forest.node_values.copy(), forest.nodes, forest.roots
    while len(level := level[nodes["column"][level] != LEAF]):
        trust = (counts[level] / (counts[level] + _SHRINKAGE))[:, None]
        children = nodes["left"][level], nodes["right"][level]
        for child in children:
            change = forest.node_values[child] - forest.node_values[level]
            shares[child] = shares[level] + trust * change
        level = np.concatenate(children)
    return shares


def out_of_bag(
    estimator: Any, bags: Sequence[Ints], roots: Ints, values: Floats, inputs: Floats, rows: Ints
) -> Floats:
    """For each of the training `rows`, the mean value of its leaves in the trees that lack it."""
    totals, votes = np.zeros((2, len(rows)))
    rounded = np.ascontiguousarray(inputs, np.float32)
    for root, tree, bag in zip(roots, estimator.estimators_, bags, strict=True):
        is_unseen = ~np.isin(rows, bag, kind="table")
        totals += is_unseen * values[root + tree.tree_.apply(rounded)]
        votes += is_unseen
    return np.asarray(np.divide(totals, votes, np.full(len(rows), np.nan), where=votes > 0))


def _weigh(
    forest: Floats, smooth: Floats, outcomes: Bools, weights: Floats
) -> tuple[float, float, float]:
    """The offset and the slope that calibrate the forest's log odds, and then its weight.

    Weak priors decide where there are few rows, or none: no correction, and little forest.
    """

    def loss(log_odds: Floats) -> float:
        return float(weights @ (np.logaddexp(0, log_odds) - outcomes * log_odds))

    offset, slope = minimize(
        lambda line: loss(line[0] + line[1] * forest) + line[0] ** 2 / 8 + (line[1] - 1) ** 2,
        x0=[0, 1],
        bounds=[(None, None), (0.1, None)],
    ).x
    weight = minimize_scalar(
        lambda w: loss(w * (offset + slope * forest) + (1 - w) * smooth) + _PRICE_OF_WEIGHT * w,
        bounds=_FOREST_WEIGHTS,
    ).x
    return offset, slope, weight


class _Staircases:
    """Balanced trees that follow curves. Their nodes are numbered from `first_node` on."""

    def __init__(self, schema: Schema, first_node: int) -> None:
        self._schema, self._first = schema, first_node
        self.roots: list[int] = []
        self.nodes: list[tuple[float, int, int, int, int]] = []
        self.heights: list[float] = []

    def add_constant(self, height: float) -> None:
        self.roots.append(self._leaf(height))

    def add_curve(self, curve: Curve) -> None:
        self.roots.append(self._tree(*self._stairs(curve, _MOST_STAIRS), self._leaf))

    def add_product(self, first: Curve, second: Curve) -> None:
        """Each stair of the first factor leads to a staircase of the second."""
        column, edges, heights = self._stairs(second, _MOST_STAIRS_IN_A_FACTOR)
        outer = self._stairs(first, max(len(heights), 4))
        self.roots.append(
            self._tree(
                *outer, lambda factor: self._tree(column, edges, factor * heights, self._leaf)
            )
        )

    def _stairs(self, curve: Curve, most: int) -> tuple[int, Floats, Floats]:
        """The curve's column, the upper edge of each stair but the last, and their heights."""
        column, knots, heights = curve
        climbed = np.append(0, np.abs(np.diff(heights)).cumsum())
        feature = self._schema[column]
        if feature.levels and not feature.is_fractional and climbed[-1]:
            return column, knots[:-1], heights
        count = min(int(climbed[-1] / _STAIR_HEIGHT) + 1, most)
        middles = np.unique(np.interp(np.linspace(0, climbed[-1], count), climbed, knots))
        return column, (middles[1:] + middles[:-1]) / 2, np.interp(middles, knots, heights)

    def _tree(
        self, column: int, edges: Floats, heights: Floats, below: Callable[[float], int]
    ) -> int:
        """Returns the root. `below` makes the node for a stair of a given height."""
        if not len(edges):
            return below(heights[0])
        root, half = self._leaf(0.0), len(edges) // 2
        left = self._tree(column, edges[:half], heights[: half + 1], below)
        right = self._tree(column, edges[half + 1 :], heights[half + 1 :], below)
        self.nodes[root - self._first] = (edges[half], column, NO_SUBSET, left, right)
        return root

    def _leaf(self, height: float) -> int:
        self.nodes.append((0.0, LEAF, NO_SUBSET, 0, 0))
        self.heights.append(height)
        return self._first + len(self.nodes) - 1
