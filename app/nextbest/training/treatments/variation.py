"""A treatment's log odds ratio: one for everyone, which varies only if left-out rows agree.

The treatment is centred on each row's chance of having it, as in the R-learner (Nie and Wager,
2021). So an error in the model of the outcome, or in that of the chance, matters little alone.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nextbest.arrays import Bools, Floats
from nextbest.fitted.smooth import SmoothModel
from nextbest.training.basis import Basis
from nextbest.training.data.dataset import Dataset
from nextbest.training.smooth import (
    KIND_COUNTS,
    Curve,
    as_model,
    informative_weights,
    one_shape,
    shapes_of,
)
from nextbest.training.spike_and_slab import DRAWS, Posterior, Term, sample

_MOST_MODIFIERS, _MOST_IN_PRODUCTS, _BENDS = 12, 3, 4
# These are shares of `spike_and_slab.SIZES`, with counts so large that they are not learned.
_WIDE = (1e-9,) * 7 + (1e6,)
_MODERATE = tuple(1e6 * np.array([1e-9, 0.3, 0.3, 0.2, 0.1, 0.07, 0.02, 0.01]))
_SIZES_OF_A_MODIFIER = np.array([0.02, 0.08, 0.25, 0.35, 0.22, 0.07, 0.01])
_EXPECTED_MODIFIERS = 0.5
_KEPT_ABOVE = 0.25
_STANDARD_ERRORS = 1.0


class Variation(NamedTuple):
    log_odds_ratio: SmoothModel
    modifiers: list[int]
    effects: Floats
    """(rows,): the mean log odds ratio."""
    untreated: Floats
    """(rows,): the log odds without the treatment."""


def fit_variation(
    data: Dataset, avoid: int, is_treated: Bools, chances: Floats, known: Floats
) -> Variation:
    """`known` is (rows, columns): what other models say of the log odds, and other treatments."""
    fitter = _Fitter(data, avoid, is_treated - chances, np.column_stack([known, chances]))
    plain = fitter.sample([], [])
    tried = fitter.likely_modifiers(plain)
    drawn = fitter.sample(tried, tried).coefficients[-len(tried) :]
    shares = zip(tried, drawn, strict=False)
    kept = [column for column, draws in shares if draws.any(axis=0).mean() > _KEPT_ABOVE]
    if not kept:
        return fitter.variation(plain, [], [])
    varied = fitter.sample(kept, kept)
    if not fitter.is_better(varied, than=fitter.sample(kept, [])):
        return fitter.variation(plain, [], [])
    pairs = list(combinations(fitter.factors(varied, kept)[:_MOST_IN_PRODUCTS], 2))
    within = fitter.within_groups(varied, kept, tried)
    kept, pairs = list(dict.fromkeys([*kept, *(c.column for _, c in within)])), pairs + within
    return fitter.variation(fitter.sample(kept, kept, pairs) if pairs else varied, kept, pairs)


class _Fitter:
    def __init__(self, data: Dataset, avoid: int, centred: Floats, known: Floats) -> None:
        self._outcomes, self._centred, self._persons = (
            1.0 * (data.labels == avoid),
            centred,
            data.persons,
        )
        self._weights, self._offset = informative_weights(data, avoid)
        self._treated = 1.0 * (centred > 0)
        rows, schema = data.imputed_rows(), data.schema
        self._bases = [Basis(*each, _BENDS) for each in zip(rows.T, schema, strict=True)]
        self._shapes = {
            column: shapes_of(basis, has_steps=True)
            for column, basis in enumerate(self._bases)
            if basis.groups
        }
        columns = [centred, *(known - known.mean(axis=0)).T]
        self._always = [Term(each[:, None], *one_shape(1), _WIDE) for each in columns]
        chance = min(_EXPECTED_MODIFIERS / max(len(self._shapes), 1), 0.2)
        self._prior = tuple(1e6 * np.append(1 - chance, chance * _SIZES_OF_A_MODIFIER))

    def sample(
        self,
        alone: list[int],
        modifiers: list[int],
        pairs: Sequence[tuple[Curve, Curve]] = (),
        more: Sequence[Term] = (),
    ) -> Posterior:
        """The terms are the effect, what is known, the curves `alone`, and then the variation."""
        terms = self._always + [self._term(column, 1, _MODERATE) for column in alone]
        terms += [self._term(c, self._centred[:, None], self._prior) for c in modifiers]
        products = (self._centred[:, None] * self._product(pair) for pair in pairs)
        terms += [Term(product, *one_shape(1), self._prior) for product in products]
        return sample([*terms, *more], KIND_COUNTS, self._outcomes, self._weights, self._persons)

    def likely_modifiers(self, plain: Posterior) -> list[int]:
        errors = self._weights * self._centred * (self._outcomes - expit(plain.log_odds))
        strengths = {
            column: np.abs(self._bases[column].binned(errors) @ functions).max()
            for column, (functions, *_) in self._shapes.items()
        }
        return sorted(strengths, key=lambda column: -strengths[column])[:_MOST_MODIFIERS]

    def is_better(self, posterior: Posterior, than: Posterior) -> bool:
        losses = [
            np.logaddexp(0, p.left_out) - self._outcomes * p.left_out for p in (than, posterior)
        ]
        gains = np.bincount(self._persons, self._weights * (losses[0] - losses[1]))
        return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))

    def factors(self, posterior: Posterior, modifiers: list[int]) -> list[Curve]:
        return list(map(self._mean_curve, modifiers, posterior.coefficients[-len(modifiers) :]))

    def within_groups(
        self, varied: Posterior, kept: list[int], tried: list[int]
    ) -> list[tuple[Curve, Curve]]:
        """What matters only on one side of the first modifier is diluted when all are pooled."""
        lead = self.factors(varied, kept)[0]
        sides = [lead._replace(heights=1.0 * ((lead.heights < 0) == s)) for s in (True, False)]
        options = [(side, c) for side in sides for c in tried if c != lead.column]
        at_rows = self._bases[lead.column].at_rows
        terms = [
            self._term(c, self._centred[:, None] * at_rows(side.heights[:, None]), self._prior)
            for side, c in options
        ]
        drawn = self.sample(kept, kept, more=terms).coefficients[-len(terms) :]
        return [
            (side, self._mean_curve(column, draws))
            for (side, column), draws in zip(options, drawn, strict=False)
            if draws.any(axis=0).mean() > _KEPT_ABOVE
        ]

    def _mean_curve(self, column: int, draws: Floats) -> Curve:
        """It is scaled to a spread of 1."""
        basis, heights = self._bases[column], self._shapes[column][0] @ draws.mean(axis=1)
        return Curve(column, basis.knots, heights / np.sqrt(basis.weights @ heights**2 + 1e-12))

    def variation(
        self, posterior: Posterior, modifiers: list[int], pairs: list[tuple[Curve, Curve]]
    ) -> Variation:
        constant, *rest = posterior.coefficients
        varying = rest[len(rest) - len(modifiers) - len(pairs) :]
        effects = np.full(len(self._outcomes), constant.mean())
        curves = [
            Curve(c, b.knots, np.zeros((len(b.knots), DRAWS))) for c, b in enumerate(self._bases)
        ]
        for column, draws in zip(modifiers, varying, strict=False):
            heights = curves[column].heights[:] = self._shapes[column][0] @ draws
            effects += self._bases[column].at_rows(heights.mean(axis=1, keepdims=True))[:, 0]
        weights = np.reshape(varying[len(modifiers) :], (len(pairs), DRAWS))
        for pair, draws in zip(pairs, weights, strict=True):
            effects += draws.mean() * self._product(pair)[:, 0]
        untreated = posterior.log_odds - self._offset - self._treated * effects
        return Variation(
            as_model(constant[0], curves, pairs, weights), modifiers, effects, untreated
        )

    def _term(self, column: int, factor: Floats | int, counts: tuple[float, ...]) -> Term:
        functions, shapes, kinds = self._shapes[column]
        return Term(factor * self._bases[column].at_rows(functions), shapes, kinds, counts)

    def _product(self, pair: tuple[Curve, Curve]) -> Floats:
        first, second = (self._bases[f.column].at_rows(f.heights[:, None]) for f in pair)
        return first * second
