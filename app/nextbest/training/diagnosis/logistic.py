"""Logistic regression on finely binned findings, so that the size of a result counts.

Each answer has a few *scores*: the level of a category, or the standardised size of a number. The
log odds are linear in the scores. `latent_traits` then makes a class model of the result.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from nextbest.arrays import Floats, Ints
from nextbest.diagnose.class_model import Bins
from nextbest.training.data.dataset import Dataset
from nextbest.training.diagnosis.binning import Binning, one_hot, without_tails

_TURNS_AT = (0.25, 0.5, 0.75)  # The shares of the rows below each place where a slope may turn.
_TURN_IN_STANDARD_ERRORS = 2.5


@dataclass(frozen=True)
class Ridge:
    penalty: float
    """It multiplies half the sum of the squared slopes."""
    by_rank: bool
    """Whether the log odds follow the rank of a result, and not its value."""
    binning: Binning = "fine"
    signs: tuple[int, ...] = ()
    """By feature, 1 or -1 if the second of two classes must get likelier or less likely with it."""


@dataclass(frozen=True)
class Regression:
    bins: Bins
    scores: Floats
    """(answers, scores). Each score has a mean of 0, so an empty cell counts as a typical one."""
    effects: Floats
    """(answers, classes). What each answer adds to each class's log odds."""
    intercepts: Floats

    def log_posterior(self, rows: Floats) -> Floats:
        """From (rows, features) to (rows, classes)."""
        summed = one_hot(self.bins.answers(rows), self.bins) @ self.effects
        return np.asarray(log_softmax(summed + self.intercepts, axis=1))


def fit_regression(data: Dataset, bins: Bins, ridge: Ridge) -> Regression:
    """Each number counts in one direction, unless the rows show that both its ends count alike."""
    blocks = [_scores(data, bins, column, ridge.by_rank) for column in range(len(data.schema))]
    signs = ridge.signs or (0,) * len(blocks)
    straight = _fit(data, bins, blocks, ridge.penalty, signs)
    posteriors = np.exp(straight.log_posterior(data.rows))
    answers, any_turns = bins.answers(data.rows), False
    for column, first in enumerate(bins.first_answer[:-1].tolist()):
        line, is_known = blocks[column], answers[:, column] >= 0
        if line.shape[1] == 1 and len(line) > 2 and is_known.any() and not signs[column]:
            own = answers[is_known, column]
            errors = np.eye(len(data.classes))[data.labels[is_known]] - posteriors[is_known]
            variances = (posteriors * (1 - posteriors))[is_known]
            effects = straight.effects[own] * (2 if len(data.classes) == 2 else 1)
            arms = _arms(line[:, 0], own - first, errors + variances * effects, variances)
            if arms is not None:
                blocks[column], any_turns = arms, True
    return _fit(data, bins, blocks, ridge.penalty, signs) if any_turns else straight


def _arms(line: Floats, answers: Ints, responses: Floats, variances: Floats) -> Floats | None:
    """Two scores, for below and above a turn, if some class's two slopes are clearly opposite.

    It takes one step of Newton's method for each class. `line` is (answers,), and `answers` is
    (rows,). `responses` and `variances` are (rows, classes), and their ratio is what is regressed.
    """
    counts = np.bincount(answers, minlength=len(line))
    best, clearest = None, _TURN_IN_STANDARD_ERRORS
    for turn in np.unique(np.quantile(line[answers], _TURNS_AT, method="nearest")):
        arms = np.column_stack([np.minimum(line - turn, 0), np.maximum(line - turn, 0)])
        inputs = np.column_stack([arms, np.ones(len(line))])
        for response, variance in zip(responses.T, variances.T, strict=True):
            weights = np.bincount(answers, variance, len(line))
            covariance = np.linalg.inv((inputs.T * weights) @ inputs + np.eye(3))
            slopes = covariance @ inputs.T @ np.bincount(answers, response, len(line))
            below, above, _ = slopes / np.sqrt(covariance.diagonal())
            if below * above < 0 and min(abs(below), abs(above)) > clearest:
                best, clearest = arms - counts @ arms / len(answers), min(abs(below), abs(above))
    return best


def _fit(
    data: Dataset, bins: Bins, blocks: list[Floats], penalty: float, signs: tuple[int, ...]
) -> Regression:
    answers, scores = bins.answers(data.rows), block_diag(*blocks)
    estimator = LogisticRegression(max_iter=200)
    weights = data.row_weights * (data.effective_rows / len(data.rows))
    # A fold of the table may lack a rare class, so each class gets a faint row of typical values.
    classes = np.arange(len(data.classes))
    inputs = np.pad(one_hot(answers, bins) @ scores, [(0, len(classes)), (0, 0)])
    # Lighter rows are a stronger penalty. scikit-learn 1.10 renames the setting itself.
    weights = np.append(weights, [0.01] * len(classes)) / penalty
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(inputs, np.append(data.labels, classes), weights)
    slopes, intercepts = estimator.coef_, estimator.intercept_
    if len(classes) == 2:
        slopes = np.vstack([-slopes, slopes]) / 2
        intercepts = np.append(-intercepts, intercepts) / 2
    effects = scores @ slopes.T
    rises = effects[bins.first_answer[1:] - 1, -1] - effects[bins.first_answer[:-1], -1]
    if (is_wrong := rises * signs < 0).any():  # Such a finding then counts for nothing.
        blocks = [block * (not wrong) for block, wrong in zip(blocks, is_wrong, strict=True)]
        return _fit(data, bins, blocks, penalty, signs)
    return Regression(bins, scores, effects, intercepts)


def _scores(data: Dataset, bins: Bins, column: int, by_rank: bool) -> Floats:
    """(the feature's answers, its scores)."""
    feature, cuts, values = data.schema[column], bins.cuts(column), data.rows[:, column]
    values = values[~np.isnan(values)]
    if not len(values) or not len(cuts):
        return np.zeros((len(cuts) + 1, 1))
    answers = cuts.searchsorted(values)
    counts = np.bincount(answers, minlength=len(cuts) + 1)
    shares = counts / len(values)
    if feature.type == "category" and len(cuts) > 1:
        # Levels are not standardised, so that the penalty holds a rare one near the rest.
        return 2 * (np.eye(len(shares)) - shares)
    if by_rank:
        sizes = shares.cumsum() - shares / 2
    elif feature.levels:
        sizes = np.array(feature.levels)
    else:
        sizes = np.bincount(answers, without_tails(values), len(counts))
        seen = np.flatnonzero(counts)
        sizes = np.interp(np.arange(len(counts)), seen, sizes[seen] / counts[seen])
    centred = (sizes - shares @ sizes)[:, None]
    spread = math.sqrt(shares @ centred[:, 0] ** 2)
    return np.asarray(centred / (spread if spread > 1e-12 * np.abs(sizes).max() else np.inf))
