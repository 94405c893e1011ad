"""Fitting the smooth model: choosing its terms and their priors, and sampling its posterior."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

from nextbest.arrays import Bools, Floats, Ints
from nextbest.fitted.smooth import SmoothModel
from nextbest.training.basis import Basis
from nextbest.training.data.dataset import Dataset
from nextbest.training.spike_and_slab import DRAWS, SIZES, Posterior, Term, sample

_MOST_COLUMNS = 600
_MOST_BENDS = 8
_MOST_ROWS = 100_000
_MOST_CELLS = 15_000_000

# Dirichlet counts for each of `spike_and_slab.SIZES`. A feature that a plan can move is as likely
# as not to do nothing. A fixed one is seldom taken for idle, since a confounder that is left out
# lends its effect to the habits that go with it.
_MOVABLE = (2.0, 0.1, 0.3, 0.6, 0.5, 0.3, 0.15, 0.05)
_FIXED = (0.3, 0.5, 0.6, 0.6, 0.5, 0.3, 0.15, 0.05)

# A curve is straight, a little bent, much bent, a step at an unknown place, or straight in ranks.
_STEP, _BY_RANK, KIND_COUNTS = 3, 4, np.array([1.3, 0.8, 0.4, 0.7, 1.0])
_SHARES_OF_BENDS = np.array([0, 0.15, 0.6])
_STEPS = 10

_EXPECTED_PRODUCTS = 1.5
_MOST_PRODUCTS = 8
_LEAST_ODDS_OF_A_PRODUCT = 0.03
_MOST_LEVELS_IN_A_PRODUCT = 8
_TYPICAL_SIZE = 0.16
_PRODUCT_SIZES = np.array([0.05, 0.3, 0.4, 0.2, 0.04, 0.009, 0.001])
_NOT_LEARNED = 1e6  # Dirichlet counts this large leave the prior as it is.


class Curve(NamedTuple):
    """A function of one feature, which is straight between its knots and flat beyond them."""

    column: int
    knots: Floats
    heights: Floats


@dataclass(frozen=True)
class FittedSmooth:
    """The posterior, and its mean as an intercept plus `curves` plus `products`."""

    posterior: SmoothModel
    intercept: float
    curves: list[Curve]
    products: list[tuple[Curve, Curve]]
    fitted_rows: Ints
    """The positions of the rows that it was fitted on. A very large table is sampled."""
    left_out: Floats
    """The log odds of each of those rows, about as if it had been left out."""


def fit_smooth(data: Dataset, avoid: int, signs: Ints) -> FittedSmooth:
    """`signs` has 1 or -1 for each feature whose curve must rise or fall, and else 0."""
    schema = data.schema
    bends = int(np.clip(_MOST_COLUMNS // len(schema) - 1, 0, _MOST_BENDS))
    most = min(_MOST_ROWS, _MOST_CELLS // (len(schema) * (1 + bends + _STEPS)))
    kept = np.sort(np.random.default_rng(0).permutation(len(data.rows))[: max(most, 2000)])
    fitter = _Fitter(data.subset(kept), avoid, bends)

    posterior = fitter.sample([])
    # A product could reverse a curve's direction for some people.
    pairs, products = fitter.likely_products(posterior, may_take_part=signs == 0)
    if products:
        posterior = fitter.sample(products)
    drawn = fitter.drawn_curves(posterior, signs)
    weights = np.reshape(posterior.coefficients[len(fitter.functions) :], (len(pairs), DRAWS))
    intercepts = posterior.intercepts - fitter.offset
    return FittedSmooth(
        as_model(intercepts, drawn, pairs, weights),
        float(intercepts.mean()),
        [curve._replace(heights=curve.heights.mean(axis=1)) for curve in drawn],
        [
            (first, second._replace(heights=weight * second.heights))
            for (first, second), weight in zip(pairs, weights.mean(axis=1), strict=True)
        ],
        kept,
        posterior.left_out - fitter.offset,
    )


class _Fitter:
    def __init__(self, data: Dataset, avoid: int, bends: int) -> None:
        rows, schema = data.imputed_rows(), data.schema
        self._outcomes = 1.0 * (data.labels == avoid)
        self._weights, self.offset = informative_weights(data, avoid)
        self._persons = data.persons
        self._bases = [Basis(*each, bends) for each in zip(rows.T, schema, strict=True)]
        self._is_movable = np.array([feature.role != "fixed" for feature in schema])
        self.functions: dict[int, Floats] = {}
        """By feature: the functions of its term, (knots, columns)."""
        self._terms = []
        has_room = len(schema) * (1 + bends) + self._is_movable.sum() * _STEPS <= _MOST_COLUMNS
        for column in self._screened():
            basis, is_movable = self._bases[column], self._is_movable[column]
            functions, shapes, kinds = shapes_of(basis, has_steps=has_room and is_movable)
            self.functions[column], counts = functions, _MOVABLE if is_movable else _FIXED
            self._terms.append(Term(basis.at_rows(functions), shapes, kinds, counts))

    def sample(self, products: list[Term]) -> Posterior:
        return sample(
            self._terms + products, KIND_COUNTS, self._outcomes, self._weights, self._persons
        )

    def drawn_curves(self, posterior: Posterior, signs: Ints) -> list[Curve]:
        """A curve for each feature, whose heights are (knots, draws)."""
        heights = [np.zeros((len(basis.knots), DRAWS)) for basis in self._bases]
        for (column, functions), drawn in zip(
            self.functions.items(), posterior.coefficients, strict=False
        ):
            heights[column] += functions @ drawn
        for column in np.flatnonzero(signs).tolist():
            weights, rises = self._bases[column].weights, signs[column] > 0
            for draw in heights[column].T:
                draw[:] = isotonic_regression(draw, weights=weights, increasing=rises).x
        return [Curve(c, basis.knots, heights[c]) for c, basis in enumerate(self._bases)]

    def likely_products(
        self, additive: Posterior, may_take_part: Bools
    ) -> tuple[list[tuple[Curve, Curve]], list[Term]]:
        """The pairs of factors that a score test finds promising, and the term that each makes.

        The prior shares out a few expected products among all the pairs that are tried, so that the
        best of many is not believed just for being the best. Features that matter alone get more.
        """
        importance = np.zeros(len(self._bases))
        factors = []
        for (column, functions), drawn in zip(
            self.functions.items(), additive.coefficients, strict=True
        ):
            curve = functions @ drawn.mean(axis=1)
            size = np.sqrt(self._bases[column].weights @ curve**2)
            importance[column] = np.clip(size / _TYPICAL_SIZE, 0.1, 1)
            factors += self._factors(column, curve) if may_take_part[column] else []
        if not factors:
            return [], []
        columns, is_movable = np.array([factor.column for factor in factors]), self._is_movable
        is_tried = (columns[:, None] < columns) & (is_movable[columns, None] | is_movable[columns])
        shares = is_tried * np.outer(importance[columns], importance[columns])
        chances = np.minimum(_EXPECTED_PRODUCTS * shares / (shares.sum() or 1), 0.3)

        values = np.hstack([self._bases[f.column].at_rows(f.heights[:, None]) for f in factors])
        risks = expit(additive.log_odds)
        scores = (values.T * (self._weights * (self._outcomes - risks))) @ values
        information = (values.T**2 * (self._weights * risks * (1 - risks))) @ values**2
        inflation = 1 + information * _TYPICAL_SIZE**2
        log_bayes_factors = ((scores * _TYPICAL_SIZE) ** 2 / inflation - np.log(inflation)) / 2
        odds = chances * np.exp(np.minimum(log_bayes_factors, 500))

        pairs, terms = [], []
        for best in np.argsort(-odds, axis=None)[:_MOST_PRODUCTS].tolist():
            a, b = divmod(best, len(factors))
            if odds[a, b] > _LEAST_ODDS_OF_A_PRODUCT:
                prior = np.append(1 - chances[a, b], chances[a, b] * _PRODUCT_SIZES)
                pairs.append((factors[a], factors[b]))
                product = values[:, [a]] * values[:, [b]]
                terms.append(Term(product, *one_shape(1), tuple(_NOT_LEARNED * prior)))
        return pairs, terms

    def _factors(self, column: int, curve: Floats) -> list[Curve]:
        """Each level of a small category. For a number, its `curve` or, if that is flat, a line."""
        basis = self._bases[column]
        if (count := basis.groups[0].shape[1]) > _MOST_LEVELS_IN_A_PRODUCT:
            return []
        # Of two levels, the one says all that the other does.
        functions = basis.groups[0][:, : 1 if count == 2 else count]
        if count == 1:
            line = functions[:, 0]
            curve = curve + np.copysign(SIZES[1], basis.weights @ (line * curve)) * line
            functions = curve[:, None] / np.sqrt(basis.weights @ curve**2)
        functions = np.clip(functions, -2.5, 2.5)
        functions = functions - basis.weights @ functions
        functions /= np.sqrt(np.maximum(basis.weights @ functions**2, 0.01))
        return [Curve(int(column), basis.knots, heights) for heights in functions.T]

    def _screened(self) -> list[int]:
        """All the features or, of a very wide table, those that go most with the outcome."""
        sizes = np.array([basis.functions.shape[1] for basis in self._bases])
        rate = np.average(self._outcomes, weights=self._weights)
        errors = self._weights * (self._outcomes - rate)
        strengths = [np.sum((basis.binned(errors) @ basis.functions) ** 2) for basis in self._bases]
        order = np.lexsort((-np.array(strengths), ~self._is_movable))
        order = order[(sizes[order] > 0) & (sizes[order] <= _MOST_COLUMNS)]
        return sorted(order[sizes[order].cumsum() <= 2 * _MOST_COLUMNS].tolist())


def informative_weights(data: Dataset, avoid: int) -> tuple[Floats, float]:
    """Row weights that add up to what the rows tell, and how much they raise the log odds.

    Uneven weights tell less than as many equal ones, so they must widen the posterior. Each outcome
    is scaled apart, since weighting one against the other moves only the intercept.
    """
    weights, factors = data.row_weights.copy(), []
    for rows in (data.labels == avoid, data.labels != avoid):
        factors.append(data.subset(rows).effective_rows / weights[rows].sum() if rows.any() else 1)
        weights[rows] *= factors[-1]
    return weights * data.shares, float(np.log(factors[0] / factors[1]))


def shapes_of(basis: Basis, *, has_steps: bool) -> tuple[Floats, Floats, Ints]:
    """A feature's functions at its knots, and the `shapes` and `kinds` of its `Term`."""
    functions, rank = basis.functions, basis.functions.shape[1]
    if len(basis.groups) == 1:
        return functions, *one_shape(rank)
    shapes = [np.diag(np.sqrt([1 - share, *[share] * (rank - 1)])) for share in _SHARES_OF_BENDS]
    if not has_steps:
        return functions, np.array(shapes), np.arange(_STEP)

    # Each step is a ramp across a tenth of the people, so that one of them fits any threshold.
    ranks = basis.weights.cumsum() - basis.weights / 2
    steps = np.unique(np.clip(ranks[:, None] * _STEPS - np.arange(_STEPS), 0, 1), axis=1)
    # An intake has a long tail, and mostly matters less and less along it.
    steps = np.column_stack([steps, (basis.axis + ranks) / 2])
    steps -= basis.weights @ steps
    spreads = np.sqrt(basis.weights @ steps**2)
    is_kept = np.append(spreads[:-1] > 0.1, True)
    steps = steps[:, is_kept] / spreads[is_kept]
    count = steps.shape[1]
    all_shapes = np.zeros((_STEP + count, rank + count, rank))
    all_shapes[:_STEP, :rank], all_shapes[_STEP:, rank:, 0] = shapes, np.eye(count)
    kinds = np.append(np.minimum(np.arange(_STEP + count - 1), _STEP), _BY_RANK)
    return np.hstack([functions, steps]), all_shapes, kinds


def one_shape(columns: int) -> tuple[Floats, Ints]:
    return np.eye(columns)[None], np.zeros(1, np.int64)


def as_model(
    intercepts: Floats, drawn: list[Curve], pairs: list[tuple[Curve, Curve]], weights: Floats
) -> SmoothModel:
    factors = [pair[side] for side in (0, 1) for pair in pairs]
    heights = [np.pad(curve.heights, [(0, 0), (0, len(factors))]) for curve in drawn]
    for output, factor in enumerate(factors, start=DRAWS):
        heights[factor.column][:, output] = factor.heights
    at_zero = np.pad(intercepts, (0, len(factors)))
    for curve, outputs in zip(drawn, heights, strict=True):
        at_zero += [np.interp(0, curve.knots, output) for output in outputs.T]
    part = {
        "intercepts": at_zero,
        "first_knot": np.cumsum([0, *(len(curve.knots) for curve in drawn)]),
        "knots": np.concatenate([curve.knots for curve in drawn]),
        "heights": np.vstack(heights),
        "slopes": np.zeros((len(drawn), len(at_zero))),
        "product_weights": weights,
    }
    return SmoothModel.from_part(part, len(drawn))
