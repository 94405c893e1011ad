"""The basis of one input's curve: a straight line and a few smooth bends.

The bends are the leading eigenvectors of a Matérn kernel on that input. So a ridge penalty on their
coefficients is a Gaussian process prior, with far fewer columns than there are rows.
"""

import numpy as np

from nextbest.arrays import Floats, eigen
from nextbest.spec.features import Feature

_KERNEL_WIDTH = 0.5
"""The kernel's length scale, on an axis from 0 to 1 that is half value and half rank."""

_KNOTS = 20
_TAIL = 0.003  # A curve is flat beyond these shares of the rows, so outliers cannot tilt it.


class Basis:
    """One input's knots, and its basis functions at those knots.

    `functions` is (knots, columns). Over the training rows each column has mean zero, and the
    columns of one group share a prior variance.
    """

    def __init__(self, values: Floats, feature: Feature, bends: int) -> None:
        self.is_known = ~np.isnan(values)
        known = values[self.is_known]
        self.knots = np.array(feature.levels) if feature.levels else _knots(known)
        position = np.interp(known, self.knots, np.arange(len(self.knots)))
        self._below = position.astype(np.int64)
        self._above = np.minimum(self._below + 1, len(self.knots) - 1)
        self._share = position - self._below
        # A knot that no row is near still gets a little weight, so that the curve is defined.
        self.weights = self.binned(np.ones(len(values))) + 1e-6
        self.weights /= self.weights.sum()
        is_category = feature.type == "category"
        self.groups = self._by_level() if is_category else self._line_and_bends(bends)
        self.functions = np.hstack([np.zeros((len(self.knots), 0)), *self.groups])

    @property
    def axis(self) -> Floats:
        """Ranks spread out the values where most people are, and set a pile of zeros apart."""
        knots, weights = self.knots, self.weights
        return np.asarray(((knots - knots[0]) / np.ptp(knots) + weights.cumsum() - weights / 2) / 2)

    def at_rows(self, at_knots: Floats) -> Floats:
        """From (knots, columns) to (rows, columns), with zeros where the input is unknown."""
        result = np.zeros((len(self.is_known), at_knots.shape[1]))
        below, above = at_knots[self._below], at_knots[self._above]
        result[self.is_known] = below + self._share[:, None] * (above - below)
        return result

    def binned(self, amounts: Floats) -> Floats:
        """From an amount for each row to their totals by knot, shared between the nearest two."""
        amounts, size = amounts[self.is_known], len(self.knots)
        totals = np.bincount(self._below, amounts * (1 - self._share), size)
        return np.asarray(totals + np.bincount(self._above, amounts * self._share, size))

    def _by_level(self) -> list[Floats]:
        return [np.eye(len(self.knots)) - self.weights] if len(self.knots) > 1 else []

    def _line_and_bends(self, count: int) -> list[Floats]:
        knots, weights = self.knots, self.weights
        if len(knots) < 2:
            return []
        line = knots - weights @ knots
        line /= np.sqrt(weights @ line**2)
        if (count := min(count, len(knots) - 2)) < 1:
            return [line[:, None]]
        distances = np.sqrt(3) * np.abs(self.axis[:, None] - self.axis) / _KERNEL_WIDTH
        without_line = np.eye(len(knots)) - weights - np.outer(line, line * weights)
        kernel = without_line @ ((1 + distances) * np.exp(-distances)) @ without_line.T
        variances, vectors = eigen(kernel)
        bends = (vectors * np.sqrt(np.abs(variances)))[:, -count:]
        return [line[:, None], bends / np.sqrt((weights @ bends**2).sum())]


def _knots(values: Floats) -> Floats:
    """Every value if there are few, and otherwise quantiles together with an even spread."""
    distinct = np.unique(values)
    if len(distinct) <= 2 * _KNOTS:
        return distinct if len(distinct) else np.zeros(1)
    quantiles = np.quantile(values, np.linspace(_TAIL, 1 - _TAIL, _KNOTS), method="nearest")
    # A rare first value past a pile, such as one cigarette a day, needs a knot too.
    among_distinct = distinct[(distinct >= quantiles[0]) & (distinct <= quantiles[-1])]
    spread = np.quantile(among_distinct, np.linspace(0, 1, _KNOTS // 2), method="nearest")
    even = np.linspace(quantiles[0], quantiles[-1], _KNOTS // 2)
    return np.unique([*quantiles, *spread, *among_distinct[:2], *even])
