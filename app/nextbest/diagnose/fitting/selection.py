"""Choosing the belief model for `auto` by cross-validation, with naive Bayes as the one to beat.

A recipe is judged as it will be used: by the log loss of its posteriors along quick interviews of
held-out rows. One setting is varied at a time, and a change must win by a standard error.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.diagnose.class_model import Bins, LatentClassModel
from nextbest.diagnose.fitting.binning import Binning, fit_bins
from nextbest.diagnose.fitting.mixture import Recipe, fit_profiles
from nextbest.diagnose.planning.information import synergies
from nextbest.tables.dataset import Dataset

_QUESTIONS = 12
_MOST_ROWS = 6000
_MOST_ROWS_FOR_PROFILES = 40_000
_MOST_HELD_OUT = 1000  # In each fold.
_NARROW = 150  # Up to this many features, the posterior given all of them is judged too.
_DOUBTS = np.append(0, np.geomspace(1e-3, 0.5, 28))
_FLOOR = 1e-4


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    doubt: float
    losses: Floats
    """For each held-out row."""
    accuracy: float
    """At the end of the quick interviews."""

    def beats(self, other: "Trial", errors: float) -> bool:
        gains = other.losses - self.losses
        return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)) + 1e-9)


@dataclass(frozen=True)
class Selection:
    beliefs: LatentClassModel
    chosen: Trial
    naive_bayes: Trial


def select_beliefs(data: Dataset, progress: Callable[[str], None]) -> Selection:
    trial = _Folds(data.sample(_MOST_ROWS)).trial
    best = naive_bayes = trial(Recipe())
    for stage, changes in _stages(data):
        progress(f"Cross-validating {stage}")
        rivals = [trial(replace(best.recipe, **change)) for change in changes(best.recipe)]
        rival = min(rivals, key=lambda each: each.losses.mean(), default=best)
        # Naive Bayes is simple and quick, so to leave it takes more than a tie.
        if rival.beats(best, errors=1.0 if best is naive_bayes else 0.0):
            best = rival
    rows = data if best.recipe.groups == 1 else data.sample(_MOST_ROWS_FOR_PROFILES)
    beliefs = fit_profiles(rows, fit_bins(data, best.recipe.binning), best.recipe)
    return Selection(
        replace(beliefs, doubt=best.doubt, synergy=synergies(beliefs)), best, naive_bayes
    )


_Changes = Callable[[Recipe], list[dict[str, Any]]]


def _stages(data: Dataset) -> Iterator[tuple[str, _Changes]]:
    has_numbers = any(feature.is_numeric for feature in data.schema)
    # Supervised bins are blind to a feature that matters only beside another.
    binning = "mixed" if has_numbers else "supervised"
    mixtures: list[dict[str, Any]] = [
        {"binning": binning, "groups": 48, "start": "trees"},
        {"binning": binning, "groups": 4, "start": "seeds"},
    ]
    yield "mixtures against naive Bayes", lambda _: mixtures
    if has_numbers:
        yield (
            "the bins",
            lambda r: [
                {"binning": binning, "blur": blur}
                for binning, blur in (
                    ("supervised", 0.0),
                    ("mixed", 0.0),
                    (3, 0.0),
                    (4, 0.1),
                    (6, 0.15),
                )
            ],
        )
    yield (
        "the groups",
        lambda r: [
            {"groups": groups, "start": start}
            for groups, start in ((12, "trees"), (48, "trees"), (24, "seeds"))
            if r.groups > 1
        ],
    )
    yield (
        "the smoothing",
        lambda r: [{"blur": blur} for blur in (0.0, 0.06, 0.2) if has_numbers] + [{"added": 0.3}],
    )


class _Folds:
    def __init__(self, data: Dataset) -> None:
        count = min(5, len(data.rows))
        fold, used = data.folds(count), range(3 if len(data.rows) > 1500 else count)
        self._training = [data.subset(fold != each) for each in used]
        self._held_out = [data.subset(fold == each).sample(_MOST_HELD_OUT) for each in used]
        self._labels = np.concatenate([rows.labels for rows in self._held_out])
        self._prior = np.bincount(data.labels, minlength=len(data.classes)) / len(data.labels)
        self._bins = cache(self._fit_bins)
        self.trial = cache(self._trial)

    def _fit_bins(self, binning: Binning) -> list[Bins]:
        return [fit_bins(rows, binning) for rows in self._training]

    def _trial(self, recipe: Recipe) -> Trial:
        folds = zip(self._training, self._held_out, self._bins(recipe.binning), strict=True)
        posteriors = np.concatenate(
            [
                _interviews(fit_profiles(rows, bins, recipe), bins.answers(held.rows))
                for rows, held, bins in folds
            ],
            axis=1,
        )
        truth = posteriors[:, np.arange(len(self._labels)), self._labels]
        doubts = _DOUBTS[:, None, None]
        losses = -np.log((1 - doubts) * truth + doubts * self._prior[self._labels] + _FLOOR).mean(
            axis=1
        )
        # Any doubt must earn its place, as a parameter does under Akaike's criterion.
        best = int((losses.sum(axis=1) + (_DOUBTS > 0)).argmin())
        accuracy = np.mean(posteriors[:_QUESTIONS][-1].argmax(axis=1) == self._labels)
        return Trial(recipe, float(_DOUBTS[best]), losses[best], float(accuracy))


def _interviews(beliefs: LatentClassModel, answers: Ints) -> Floats:
    """Posteriors by step, row and class, when each row is asked the most informative question."""
    rows, first = np.arange(len(answers)), beliefs.bins.first
    # A last line of ones stands for the answer -1, an empty cell.
    likelihood = np.vstack([beliefs.likelihood, np.ones(len(beliefs.prior))])
    tables = np.split(beliefs.likelihood.T.astype(np.float32), beliefs.first_profile[1:-1])
    weights, is_closed, posteriors = np.tile(beliefs.prior, (len(answers), 1)), answers < 0, []
    for _ in range(min(_QUESTIONS, answers.shape[1])):
        parts = np.split(
            (weights * (weights > 1e-20)).astype(np.float32), beliefs.first_profile[1:-1], axis=1
        )
        total, unsure = np.zeros((2, len(answers), first[-1]), np.float32)
        for part, table in zip(parts, tables, strict=True):
            joint = part @ table + np.float32(1e-30)
            total += joint
            unsure -= joint * np.log(joint)
        unsure = np.add.reduceat(unsure + total * np.log(total), first[:-1], axis=1)
        asked = np.where(is_closed, np.inf, unsure).argmin(axis=1)
        weights = weights * likelihood[np.where(is_closed[rows, asked], -1, answers[rows, asked])]
        weights /= weights.sum(axis=1, keepdims=True)
        is_closed[rows, asked] = True
        posteriors.append(beliefs.by_class(weights))
    if _QUESTIONS < answers.shape[1] <= _NARROW:
        # Greedy questions miss what shows only in combination; the planner does not.
        everything = [beliefs.weights(row[row >= 0].tolist()) for row in answers]
        posteriors += [beliefs.by_class(np.array(everything))] * 2
    return np.array(posteriors)
