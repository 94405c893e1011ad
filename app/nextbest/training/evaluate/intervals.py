"""Figures with 95% intervals, by the Bayesian bootstrap. It resamples people, and not rows."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from nextbest.arrays import Bools, Floats, Ints

FEWEST_ROWS = 5
_DRAWS, _DRAWS_OF_A_RATE = 400, 4000
_EXTRA_ROWS = 0.5  # Without these, no misses among ten cases would give an interval of no width.


class Rate(BaseModel):
    """A share or a mean, with its 95% interval."""

    estimate: float
    low: float
    high: float


def rate(holds: Bools, weights: Floats) -> Rate | None:
    """The weighted share of rows for which something holds.

    The Bayesian bootstrap gives each row a random exponential weight. Their sum over a set of rows
    has a gamma distribution, so each draw costs the same however many rows there are.
    """
    if not weights.sum():
        return None
    rng, totals = np.random.default_rng(0), []
    for own in (weights[holds], weights[~holds]):
        typical = own if own.sum() else weights
        scale = np.sum(typical**2) / typical.sum()
        totals.append(rng.gamma(own.sum() / scale + _EXTRA_ROWS, scale, _DRAWS_OF_A_RATE))
    low, high = np.quantile(totals[0] / (totals[0] + totals[1]), [0.025, 0.975])
    estimate = float(np.average(holds, weights=weights))
    return Rate(estimate=estimate, low=min(low, estimate), high=max(high, estimate))


def mean(values: Floats | Bools, weights: Floats, persons: Ints | None = None) -> Rate | None:
    if len(values) < FEWEST_ROWS or np.isnan(values).any():
        return None
    return bootstrapped(lambda drawn: float(values @ drawn / drawn.sum()), weights, persons)


def auc(
    happened: Bools, scores: Floats, weights: Floats, persons: Ints | None = None
) -> Rate | None:
    if min(happened.sum(), (~happened).sum()) < FEWEST_ROWS:
        return None
    return bootstrapped(auc_by_weights(happened, scores), weights, persons)


def auc_by_weights(happened: Bools, scores: Floats) -> Callable[[Floats], float]:
    """The AUC for any weights. It sorts the scores once, where scikit-learn would for each draw."""
    ranks = np.unique(scores, return_inverse=True)[1]

    def figure(weights: Floats) -> float:
        cases, others = (np.bincount(ranks, weights * side) for side in (happened, ~happened))
        return float(cases @ (others.cumsum() - others / 2) / cases.sum() / others.sum())

    return figure


def bootstrapped(
    figure: Callable[[Floats], float], weights: Floats, persons: Ints | None = None
) -> Rate:
    rng, estimate = np.random.default_rng(0), figure(weights)
    owners = np.arange(len(weights)) if persons is None else persons
    draws = [
        figure(weights * rng.exponential(size=owners.max() + 1)[owners]) for _ in range(_DRAWS)
    ]
    low, high = np.quantile(draws, [0.025, 0.975])
    return Rate(estimate=estimate, low=min(low, estimate), high=max(high, estimate))


def shown(figure: Rate | None, form: str = ".1%") -> str:
    if figure is None:
        return "none"
    return f"{figure.estimate:{form}} ({figure.low:{form}} to {figure.high:{form}})"
