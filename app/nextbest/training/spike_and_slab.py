"""Bayesian logistic regression in which each term may have no effect at all.

A term is a group of columns, such as the basis of one feature's curve. Its coefficients have a
Gaussian prior with one of `SIZES`, and one of several shapes. How common each size and each kind of
shape is gets learned from all the terms. So where few habits matter, a chance association shrinks
to nothing, and where many do, a weak one is believed.

The likelihood is replaced by its Gaussian approximation, which takes one pass over the rows. Gibbs
sampling then needs no rows, and runs many chains side by side, each of which gives one draw.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from nextbest.arrays import Floats, Ints

SIZES = np.array([0, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56])
"""The standard deviations that a term of the log odds may have."""
DRAWS = 200

_SWEEPS = (5, 5, 16)  # The approximation is centred again before each of these runs.
_NEWTON_STEPS = 6
_LARGEST_STEP = 1.0  # In root mean square log odds. A longer Newton step may overshoot.
_STARTING_SIZE = 0.2


class Term(NamedTuple):
    columns: Floats
    """(rows, columns)."""
    shapes: Floats
    """(shapes, columns, rank). Each times its transpose is a prior covariance of size 1."""
    kinds: Ints
    """(shapes,): the kind of each shape, as a position in the `kind_counts` of `sample`."""
    size_counts: tuple[float, ...]
    """Dirichlet counts for `SIZES`. Terms with the same counts learn their sizes together."""


@dataclass(frozen=True)
class Posterior:
    intercepts: Floats
    """(draws,)."""
    coefficients: list[Floats]
    """For each term, (columns, draws)."""
    log_odds: Floats
    """(rows,): the posterior mean for each training row."""
    left_out: Floats
    """(rows,): about what that would be if its person had been left out."""


def sample(
    terms: list[Term], kind_counts: Floats, outcomes: Floats, weights: Floats, persons: Ints
) -> Posterior:
    """Fit `outcomes`, which are 0 or 1. Each row counts as `weights` observations."""
    rng = np.random.default_rng(0)
    design = np.hstack([np.ones((len(outcomes), 1)), *(term.columns for term in terms)])
    mean, draws = _ridge_start(design, outcomes, weights, rng)
    chains = _Chains(terms, kind_counts, draws, rng)
    for sweeps in _SWEEPS:
        chains.run(*_gaussian(design, outcomes, weights, mean), sweeps)
        mean = mean + _damped(design, draws.mean(axis=1) - mean)

    each = design @ draws
    log_odds, variance = each.mean(axis=1), each.var(axis=1)
    risks = expit(log_odds)
    leverage = np.minimum(np.bincount(persons, weights * risks * (1 - risks) * variance), 0.9)
    # A person's pull on a row is the covariance of its log odds with their log likelihood.
    each -= log_odds[:, None]
    pulls = csr_array((weights * (outcomes - risks), (persons, np.arange(len(persons))))) @ each
    left_out = log_odds - (each * pulls[persons]).mean(axis=1) / (1 - leverage[persons])
    return Posterior(draws[0], [draws[block] for block in chains.blocks], log_odds, left_out)


def _gaussian(
    design: Floats, outcomes: Floats, weights: Floats, coefficients: Floats
) -> tuple[Floats, Floats]:
    """X'WX and X'Wz of iteratively reweighted least squares, around these coefficients."""
    log_odds = design @ coefficients
    risks = expit(log_odds)
    curvature = weights * np.maximum(risks * (1 - risks), 1e-4)
    scaled = design * np.sqrt(curvature)[:, None]
    return scaled.T @ scaled, (curvature * log_odds + weights * (outcomes - risks)) @ design


def _damped(design: Floats, step: Floats) -> Floats:
    return step / max(float(np.sqrt(np.mean((design @ step) ** 2))) / _LARGEST_STEP, 1)


def _ridge_start(
    design: Floats, outcomes: Floats, weights: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mode under a plain ridge prior, and draws around it, (columns, draws)."""
    penalty = np.diag(np.append(1e-6, np.full(design.shape[1] - 1, _STARTING_SIZE**-2)))
    mean = np.zeros(design.shape[1])
    mean[0] = np.log((weights @ outcomes + 0.5) / (weights @ (1 - outcomes) + 0.5))
    for _ in range(_NEWTON_STEPS):
        gram, moments = _gaussian(design, outcomes, weights, mean)
        mean += _damped(design, np.linalg.solve(gram + penalty, moments) - mean)
    noise = rng.normal(size=(len(mean), DRAWS))
    return mean, mean[:, None] + np.linalg.solve(np.linalg.cholesky(gram + penalty).T, noise)


class _Axes(NamedTuple):
    """For each shape, directions along which both the prior and the likelihood are independent."""

    axes: Floats
    """(shapes, rank, columns)."""
    information: Floats
    """(shapes, rank): the likelihood's precision along each."""
    rotations: Floats
    """(shapes, rank, rank): from the shape's own directions to these."""


class _Chains:
    """Gibbs sampling of `draws`, (columns, draws), in place. Column 0 is the intercept."""

    def __init__(
        self, terms: list[Term], kind_counts: Floats, draws: Floats, rng: np.random.Generator
    ) -> None:
        self._terms, self._kind_counts, self._draws, self._rng = terms, kind_counts, draws, rng
        ends = np.cumsum([1, *(term.columns.shape[1] for term in terms)]).tolist()
        self.blocks = [slice(*pair) for pair in pairwise(ends)]
        # What each term has in each chain. A term with no effect, or only one shape, has no kind.
        self._sizes, self._kinds = np.full((2, len(terms), DRAWS), -1)

    def run(self, gram: Floats, moments: Floats, sweeps: int) -> None:
        # With the intercept integrated out, it cannot hold back the other coefficients.
        centre, draws = gram[0] / gram[0, 0], self._draws
        precision, pull = gram - np.outer(gram[0], centre), moments - moments[0] * centre
        axes = [
            _principal_axes(term.shapes, precision[block, block])
            for term, block in zip(self._terms, self.blocks, strict=True)
        ]
        for _ in range(sweeps):
            log_kinds = self._log_shares(self._kind_counts, self._kinds)
            log_sizes = {
                counts: self._log_shares(
                    np.array(counts), self._sizes[[t.size_counts == counts for t in self._terms]]
                )
                for counts in dict.fromkeys(term.size_counts for term in self._terms)
            }
            for position, (term, block) in enumerate(zip(self._terms, self.blocks, strict=True)):
                draws[block] = 0
                residual = pull[block, None] - precision[block] @ draws
                shapes_of_kind = np.bincount(term.kinds)[term.kinds, None]
                log_shapes = log_kinds[term.kinds] - np.log(shapes_of_kind)
                log_shapes -= np.logaddexp.reduce(log_shapes)
                log_prior = log_shapes[:, None] + log_sizes[term.size_counts]
                draws[block] = self._draw(position, axes[position], residual, log_prior)
        noise = self._rng.normal(0, gram[0, 0] ** -0.5, DRAWS)
        draws[0] = moments[0] / gram[0, 0] - centre[1:] @ draws[1:] + noise

    def _log_shares(self, counts: Floats, chosen: Ints) -> Floats:
        """(options, draws): a draw of how common each option is, from the terms' choices."""
        seen = (chosen == np.arange(len(counts))[:, None, None]).sum(axis=1)
        return np.asarray(np.log(self._rng.gamma(counts[:, None] + seen) + 1e-300))

    def _draw(self, position: int, principal: _Axes, residual: Floats, log_prior: Floats) -> Floats:
        """One term's coefficients given the others', (columns, draws).

        Its shape and size are drawn first, with the coefficients integrated out, so that a chain
        can leave zero. `log_prior` is (shapes, sizes, draws).
        """
        axes, information, rotations = principal
        signal = axes @ residual
        inflation = 1 + SIZES[:, None] ** 2 * information[:, None]
        variances = SIZES[:, None] ** 2 / inflation
        evidence = variances @ signal**2 - np.log(inflation).sum(axis=2, keepdims=True)
        log_chances = (log_prior + evidence / 2).reshape(-1, DRAWS)
        chances = np.exp(np.maximum(log_chances - log_chances.max(axis=0), -50)).cumsum(axis=0)
        chosen = (chances < self._rng.random(DRAWS) * chances[-1]).sum(axis=0)
        shape, size = np.divmod(chosen, len(SIZES))
        kinds = self._terms[position].kinds
        self._sizes[position] = size
        self._kinds[position] = np.where((size > 0) & (len(kinds) > 1), kinds[shape], -1)

        variance = variances[shape, size]
        along = variance * signal[shape, :, np.arange(DRAWS)]
        # The signs and the order of eigenvectors differ between processors. Rotating the noise with
        # them gives the same draw on every machine.
        noise = self._rng.normal(size=(DRAWS, 1, variance.shape[1])) @ rotations[shape]
        along += np.sqrt(variance) * noise[:, 0]
        return np.asarray((along[:, None] @ axes[shape])[:, 0].T)


def _principal_axes(shapes: Floats, precision: Floats) -> _Axes:
    values, vectors = np.linalg.eigh(shapes.swapaxes(1, 2) @ precision @ shapes)
    return _Axes((shapes @ vectors).swapaxes(1, 2).copy(), np.maximum(values, 0), vectors)
