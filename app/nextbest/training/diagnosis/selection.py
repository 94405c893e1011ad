"""Choosing the class model of `auto`: naive Bayes, a mixture, or a logistic regression.

Hyperparameters are cross-validated as they will be used: by the log loss of the posteriors along
interviews of held-out rows. The planner would be too slow for that, so these interviews are
greedy: they always ask for the most informative test, whatever its price.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.diagnose.class_model import Bins, LatentClassModel
from nextbest.diagnose.messages import BeliefQuality
from nextbest.diagnose.planning.information import synergies
from nextbest.errors import SpecError
from nextbest.training.data.dataset import Dataset
from nextbest.training.diagnosis.binning import Binning, fit_bins
from nextbest.training.diagnosis.latent_traits import fit_latent_traits, is_affordable
from nextbest.training.diagnosis.logistic import Ridge, fit_regression
from nextbest.training.diagnosis.mixture import Hyperparameters, fit_mixture
from nextbest.training.diagnosis.stated import with_stated, without_stated

_INTERVIEW_LENGTH = 12
_MAX_SEARCH_ROWS = 6000
_MAX_MIXTURE_ROWS = 40_000
_MAX_REGRESSION_ROWS = 20_000
_MAX_HELD_OUT_ROWS = 1000  # In each fold.
_MAX_FEATURES_FOR_FULL_POSTERIOR = 150
_PENALTIES = (0.1, 0.4, 1.5, 5, 15, 50)
_SHRINKAGE_GRID = np.append(0, np.geomspace(1e-3, 0.5, 28))
_PROBABILITY_FLOOR = 1e-4  # It bounds the log loss, so that no single row decides a comparison.


@dataclass(frozen=True)
class Choice:
    """All that is needed to fit a class model on any rows."""

    params: Hyperparameters | Ridge
    prior_shrinkage: float = 0.0

    def fit(self, data: Dataset) -> LatentClassModel:
        params, data = self.params, without_stated(data)
        if isinstance(params, Ridge):
            rows = data.sample(_MAX_REGRESSION_ROWS)
        else:
            rows = data if params.components == 1 else data.sample(_MAX_MIXTURE_ROWS)
        model = with_stated(_fit(rows, fit_bins(data, params.binning), params), data)
        return replace(model, prior_shrinkage=self.prior_shrinkage, synergy=synergies(model))


NAIVE_BAYES = Choice(Hyperparameters())


def _fit(data: Dataset, bins: Bins, params: Hyperparameters | Ridge) -> LatentClassModel:
    if isinstance(params, Ridge):
        return fit_latent_traits(data, fit_regression(data, bins, params))
    return fit_mixture(data, bins, params)


def _greedy_posteriors(class_model: LatentClassModel, answers: Ints) -> Floats:
    """Interview all rows at once, and return the posteriors, (steps, rows, classes).

    `answers` is (rows, features), with -1 for an empty cell, which is never asked for. There is a
    step for each test asked. If that leaves features out, and they are not too many, the posterior
    given all of them follows twice, so that it has the weight of two steps.
    """
    rows, features = np.arange(len(answers)), answers.shape[1]
    first_answer, class_starts = class_model.bins.first_answer, class_model.first_component[1:-1]
    # The answer -1 picks this last row of ones, which leaves the weights as they are.
    likelihood = np.vstack([class_model.likelihood, np.ones(len(class_model.prior))])
    likelihood_by_class = np.split(class_model.likelihood.T.astype(np.float32), class_starts)
    weights = np.tile(class_model.prior, (len(answers), 1))
    is_done = answers < 0
    posteriors = []
    for _ in range(min(_INTERVIEW_LENGTH, features)):
        # Tiny weights are zeroed, since they would turn subnormal in float32, which is slow.
        flushed = (weights * (weights > 1e-20)).astype(np.float32)
        weights_by_class = np.split(flushed, class_starts, axis=1)
        mass, entropy = np.zeros((2, len(answers), first_answer[-1]), np.float32)
        for class_weights, table in zip(weights_by_class, likelihood_by_class, strict=True):
            joint = class_weights @ table + np.float32(1e-30)
            mass += joint
            entropy -= joint * np.log(joint)
        # The expected entropy of the class after each test, (rows, features).
        entropy = np.add.reduceat(entropy + mass * np.log(mass), first_answer[:-1], axis=1)
        asked = np.where(is_done, np.inf, entropy).argmin(axis=1)
        weights = weights * likelihood[np.where(is_done[rows, asked], -1, answers[rows, asked])]
        weights /= weights.sum(axis=1, keepdims=True)
        is_done[rows, asked] = True
        posteriors.append(class_model.sum_by_class(weights))
    if _INTERVIEW_LENGTH < features <= _MAX_FEATURES_FOR_FULL_POSTERIOR:
        # A greedy interview misses features that matter only in combination. The planner does not.
        given_all = [class_model.component_weights(row[row >= 0].tolist()) for row in answers]
        posteriors += [class_model.sum_by_class(np.array(given_all))] * 2
    return np.array(posteriors)


@dataclass(frozen=True)
class _Score:
    """How one set of hyperparameters did in cross-validation."""

    params: Any
    prior_shrinkage: float
    """The shrinkage that suited them best, at which `losses` are taken."""
    losses: Floats
    """(held-out rows,). Each row's log loss, averaged over its interview."""
    accuracy: float
    """After the last test of the interviews."""

    def beats(self, other: "_Score", standard_errors: float) -> bool:
        """Whether its loss is lower by that many standard errors of the paired difference."""
        return _is_clear(other.losses - self.losses, standard_errors)


def _is_clear(gains: Floats, standard_errors: float) -> bool:
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)) + 1e-9)


class _CrossValidation:
    """Scores hyperparameters on fixed folds, and fits no bins or model twice."""

    def __init__(self, data: Dataset) -> None:
        folds = data.folds(5)
        if len(data.rows) > 1500:  # Three large folds tell enough.
            folds = folds[:3]
        self._training = [training for training, _ in folds]
        self._held_out = [held_out.sample(_MAX_HELD_OUT_ROWS) for _, held_out in folds]
        self._labels = np.concatenate([rows.labels for rows in self._held_out])
        self._weights = np.concatenate([rows.row_weights for rows in self._held_out])
        totals = np.bincount(data.labels, data.row_weights, minlength=len(data.classes))
        self._prior = totals / len(data.labels)
        self._bins = cache(self._fit_bins)
        self.score = cache(self._score)

    def _fit_bins(self, binning: Binning) -> list[Bins]:
        return [fit_bins(rows, binning) for rows in self._training]

    def best_ridge(self, signs: tuple[int, ...]) -> Ridge | None:
        """By the log loss with every finding known. None if the table is too wide for one."""
        data = self._training[0]
        if len(data.schema) > _MAX_FEATURES_FOR_FULL_POSTERIOR or not is_affordable(
            data, self._bins("fine")[0]
        ):
            return None
        best = {}
        for by_rank in (False, True):
            ridges = (Ridge(penalty, by_rank, signs=signs) for penalty in _PENALTIES)
            losses = {ridge: self._ridge_losses(ridge) for ridge in ridges}
            best[by_rank] = min(losses.items(), key=lambda item: item[1].mean())
        # Ranks make little of an extreme result, so they must be clearly better.
        return best[_is_clear(best[False][1] - best[True][1], standard_errors=1.5)][0]

    def _ridge_losses(self, ridge: Ridge) -> Floats:
        folds = zip(self._training, self._held_out, self._bins(ridge.binning), strict=True)
        logs = np.vstack(
            [fit_regression(a, bins, ridge).log_posterior(b.rows) for a, b, bins in folds]
        )
        return np.asarray(-logs[np.arange(len(logs)), self._labels] * self._weights)

    def _score(self, params: Hyperparameters | Ridge) -> _Score:
        folds = zip(self._training, self._held_out, self._bins(params.binning), strict=True)
        posteriors = np.concatenate(
            [
                _greedy_posteriors(_fit(training, bins, params), bins.answers(held_out.rows))
                for training, held_out, bins in folds
            ],
            axis=1,
        )
        # The probability of the true class, (steps, rows), and then with each shrinkage.
        of_true_class = posteriors[:, np.arange(len(self._labels)), self._labels]
        shrinkage = _SHRINKAGE_GRID[:, None, None]
        shrunk = (1 - shrinkage) * of_true_class + shrinkage * self._prior[self._labels]
        losses = -np.log(shrunk + _PROBABILITY_FLOOR).mean(axis=1) * self._weights
        # Shrinkage is one more parameter, so by Akaike's criterion it must save one nat in all.
        best = int((losses.sum(axis=1) + (_SHRINKAGE_GRID > 0)).argmin())
        is_right = posteriors[:_INTERVIEW_LENGTH][-1].argmax(axis=1) == self._labels
        accuracy = np.average(is_right, weights=self._weights)
        return _Score(params, float(_SHRINKAGE_GRID[best]), losses[best], float(accuracy))


def _best_mixture(
    score: Callable[[Hyperparameters], _Score], has_numbers: bool, progress: Callable[[str], None]
) -> _Score:
    """Tune one topic at a time, starting from naive Bayes."""
    best = naive_bayes = score(Hyperparameters())

    def tune(topic: str, changes: list[dict[str, Any]]) -> None:
        nonlocal best
        progress(f"Cross-validating {topic}")
        rivals = [score(replace(best.params, **change)) for change in changes]
        rival = min(rivals, key=lambda each: each.losses.mean(), default=best)
        # Naive Bayes is simple and quick, so it stays unless it is clearly beaten.
        if rival.beats(best, standard_errors=1.0 if best is naive_bayes else 0.0):
            best = rival

    # Supervised bins alone would hide a feature that matters only together with another.
    binning = "mixed" if has_numbers else "supervised"
    tune(
        "mixtures against naive Bayes",
        [
            {"binning": binning, "components": 48, "init": "trees"},
            {"binning": binning, "components": 4, "init": "rows"},
        ],
    )
    if has_numbers:
        binnings = [("supervised", 0.0), ("mixed", 0.0), (3, 0.0), (4, 0.1), (6, 0.15)]
        tune("the bins", [{"binning": b, "neighbour_smoothing": s} for b, s in binnings])
    sizes = [(12, "trees"), (48, "trees"), (24, "rows")] if best.params.components > 1 else []
    tune("the groups", [{"components": count, "init": init} for count, init in sizes])
    shares = [0.0, 0.06, 0.2] if has_numbers else []
    tune("the smoothing", [*({"neighbour_smoothing": s} for s in shares), {"pseudocount": 0.3}])
    return best


@dataclass(frozen=True)
class Selection:
    best: _Score
    naive_bayes: _Score

    @property
    def choice(self) -> Choice:
        return Choice(self.best.params, self.best.prior_shrinkage)

    def quality(self, model: LatentClassModel) -> BeliefQuality:
        """`model` is the choice, fitted on the whole table."""
        best, is_logistic = self.best, isinstance(self.best.params, Ridge)
        binning = best.params.binning
        return BeliefQuality(
            kind="logistic" if is_logistic else "mixture" if model.is_mixture else "naive_bayes",
            components=len(model.prior),
            bins=f"{binning} quantiles" if isinstance(binning, int) else binning,
            prior_shrinkage=round(best.prior_shrinkage, 4),
            accuracy=round(best.accuracy, 4),
            log_loss=round(best.losses.mean(), 4),
            log_loss_of_naive_bayes=round(self.naive_bayes.losses.mean(), 4),
        )


def _has_sizes(data: Dataset) -> bool:
    ordered = data.rows.T[[feature.type != "category" for feature in data.schema]]
    return any(len(np.unique(values[~np.isnan(values)])) > 2 for values in ordered)


def choose(data: Dataset, progress: Callable[[str], None], signs: tuple[int, ...]) -> Selection:
    """With any of `Ridge.signs`, it must be the regression, since only that keeps to them."""
    validation = _CrossValidation(without_stated(data.sample(_MAX_SEARCH_ROWS)))
    has_numbers = any(feature.is_numeric for feature in data.schema)
    best = _best_mixture(validation.score, has_numbers, progress)
    progress("Cross-validating logistic regression")
    ridge = validation.best_ridge(signs)
    if any(signs):
        if ridge is None:
            raise SpecError("a feature's direction: [diagnose] cannot keep it in so wide a table")
        best = validation.score(ridge)
    elif ridge:
        logistic = validation.score(ridge)
        # The best of many mixtures is flattered by chance, and its coarse bins hide the size of a
        # result. So where results have sizes, it must win clearly.
        if _has_sizes(data):
            best = best if best.beats(logistic, standard_errors=2.0) else logistic
        elif logistic.beats(best, standard_errors=1.0):
            best = logistic
    return Selection(best, validation.score(Hyperparameters()))
