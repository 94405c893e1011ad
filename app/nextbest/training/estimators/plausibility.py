"""Refusing an estimator whose risks are wrong, even though we reproduce them exactly.

This also finds out what it makes of empty cells, which serving never passes to it.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import nan_euclidean_distances

from nextbest.arrays import Bools, Floats
from nextbest.errors import SpecError, listed, quoted
from nextbest.fitted.risk import RiskModel
from nextbest.fitted.trees import NO_SUBSET
from nextbest.training.data.dataset import Dataset
from nextbest.training.estimators.inputs import holds_numbers
from nextbest.training.estimators.preprocessing import unwrap
from nextbest.training.estimators.source_trees import refusal
from nextbest.training.estimators.trials import Trial

_STANDARD_ERRORS = 4.0
# The odds ratios that matter: in general, where the estimator says that it has class weights, and
# where a rare class gets too little, as it does on new rows from any booster that overfits.
_MATERIAL, _MATERIAL_IF_WEIGHTED, _MATERIAL_IF_OVERFITTED = 1.25, 1.05, 2.5
_WEIGHT_SETTINGS = (
    "class_weight",
    "class_weights",
    "auto_class_weights",
    "scale_pos_weight",
    "is_unbalance",
)
_NO_SPREAD, _NARROW_SPREAD = 1e-6, 0.02
_CERTAIN = 1e-3
_FEWEST_SPLITS = 3
_ROWS_WITH_GAP, _DONORS = 500, 2000
_STANDARD_ERRORS_OF_A_GAP = 2.5
_OVERLAP = 0.8
_SCALER = (
    "If it was fitted on scaled or otherwise prepared columns, put those steps in a Pipeline with "
    "it, and save that"
)
_WEIGHTS = (
    "Class weights and resampled rows do that: refit it without them, or calibrate it with "
    "CalibratedClassifierCV on rows at the true rate. If it is these rows that were sampled by "
    "outcome, give them a target.weight"
)


def are_apart(
    some: float,
    other: float,
    rows: float,
    errors: float = _STANDARD_ERRORS,
    ratio: float = _MATERIAL,
) -> bool:
    """Whether two shares of this many rows differ by more than chance, and by that odds ratio."""
    shares = np.clip([some, other], 1e-9, 1 - 1e-9)
    # On the arcsine scale, a share's standard error is the same however small the share is.
    distance = 2 * np.sqrt(rows) * np.ptp(np.arcsin(np.sqrt(shares)))
    return bool(distance > errors and np.ptp(logit(shares)) > np.log(ratio))


def has_class_weights(estimator: Any) -> bool:
    """Whether its settings say so. Those of a classifier inside a calibrator do not count."""
    steps, classifier = unwrap(estimator)
    settings = dict(getattr(classifier, "__dict__", {}))
    settings |= settings.get("_init_params", {})  # CatBoost keeps them there.
    is_set = any(
        np.any(settings.get(key)) and str(settings[key]) not in ("1", "1.0")
        for key in _WEIGHT_SETTINGS
    )
    return is_set or any(hasattr(step, "fit_resample") for step in steps)


def check_scale(model: RiskModel, data: Dataset, risks: Floats) -> None:
    """Refuse one that lacks a step that it was fitted with. `risks` has one for each row."""
    if symptom := _saturation(risks, data.labels == model.avoid) or _splits_outside(model, data):
        raise refusal(f"{symptom}. {_SCALER}")


def check_direction(risks: Floats, had_it: Bools) -> list[str]:
    """Classes called 0 and 1 match even if they mean the opposite, but the AUC shows it."""
    if had_it.all() or not had_it.any():
        return []
    auc = roc_auc_score(had_it, risks)
    spread_by_chance = np.sqrt((len(risks) + 1) / (12 * had_it.sum() * (~had_it).sum()))
    if auc < 0.5 - _STANDARD_ERRORS * spread_by_chance:
        raise refusal(
            f"gives those who had the outcome the lower risk (AUC {auc:.2f}); its classes, or its "
            f"columns, mean something else than the spec's. {_SCALER}"
        )
    return [f"Its AUC on this table, which it may have seen, is {auc:.3f}"]


def miscalibration(
    probabilities: Floats, data: Dataset, is_weighted: bool = False, fitted_rows: float = np.inf
) -> str | None:
    """How the means of the probabilities (rows, classes) miss the classes' shares, if they do.

    A forest's optimism on its own rows moves each one toward its outcome, and so leaves the mean
    as it is. On other rows, the chance in the `fitted_rows` that it learned from counts too.
    """
    outcomes = data.labels[:, None] == np.arange(len(data.classes))
    means, shares, errors = (
        np.average(each, axis=0, weights=data.weights)
        for each in (probabilities, outcomes, (probabilities - outcomes) ** 2)
    )
    rows = 1 / (1 / data.effective_rows + 1 / fitted_rows)
    for at in np.argsort(shares - means):
        mean, share = means[at], shares[at]
        if is_weighted:
            is_off = are_apart(mean, share, rows, 0, _MATERIAL_IF_WEIGHTED)
        else:
            # What the estimator explains of the outcome is no part of the chance in its mean.
            left = np.clip(errors[at] / max(share * (1 - share), 1e-9), 0.5, 1)
            is_too_sure = (mean - share) * (share - 1 / len(shares)) > 0
            ratio = _MATERIAL_IF_OVERFITTED if is_too_sure and fitted_rows < np.inf else _MATERIAL
            is_off = are_apart(mean, share, rows / left, ratio=ratio)
        if is_off:
            name = quoted(data.classes[at])
            return f"gives the class {name} a mean risk of {mean:.1%}, where {share:.1%} have it"
    return None


def uncalibrated(symptom: str, where: str) -> SpecError:
    return refusal(f"is not calibrated. On {where} it {symptom}. {_WEIGHTS}. {_SCALER}")


def _saturation(risks: Floats, had_it: Bools) -> str | None:
    """How the risks (rows,) fail to tell people apart, in words, or None if they do not."""
    # Good risks of a rare outcome are close together too, so both limits shrink with its rate.
    rate = min(had_it.mean(), 1 - had_it.mean()) or 0.5
    tail = min(0.05, rate / 4)
    low, middle, high = np.quantile(risks, [tail, 0.5, 1 - tail])
    is_narrow = high - low < min(_NARROW_SPREAD, rate / 4)
    # Where the features tell little, a good model gives nearly everyone about the true rate.
    if np.ptp(risks) < _NO_SPREAD or (is_narrow and are_apart(middle, had_it.mean(), len(risks))):
        who = "everyone" if np.ptp(risks) < _NARROW_SPREAD else "nearly everyone"
        return f"gives {who} in the table about the same risk, {middle:.3f}"
    # An unpruned tree says exactly 0 or 1 by nature. A saturated logistic curve only comes close.
    doubt = np.minimum(risks, 1 - risks)
    is_certain, wrong = doubt < _CERTAIN, np.mean((risks > 0.5) != had_it)
    if is_certain.mean() > 0.75 and np.any(is_certain & (doubt > 0)) and wrong > 0.2:
        return f"gives most people a risk of about 0 or 1, and is wrong about {wrong:.0%} of all"
    return None


def _splits_outside(model: RiskModel, data: Dataset) -> str | None:
    """A few columns of 0 and 1 can keep the risks apart while all the others are off the scale."""
    if model.trees is None:
        return None
    nodes = model.trees.nodes
    splits = nodes[(nodes["subset"] == NO_SUBSET) & np.isfinite(nodes["threshold"])]
    names = []
    for column, values in enumerate(data.rows.T):
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        thresholds = splits["threshold"][splits["column"] == column]
        if np.isnan(values).any():  # A threshold beyond either end may be there to part the gaps.
            thresholds = np.unique(thresholds)
        is_inside = (low <= thresholds) & (thresholds < high)
        if low < high and len(thresholds) >= _FEWEST_SPLITS and not is_inside.any():
            names.append(data.schema[column].name)
    return f"splits {listed(names)} only outside the table's range" if names else None


class Gaps:
    """Asks the estimator about rows with their empty cells, wherever it accepts those."""

    def __init__(self, trial: Trial, data: Dataset) -> None:
        self._trial, self._data = trial, data
        self._is_empty = np.isnan(data.rows)
        columns = [a.column for a in trial.batched.arguments if self._is_empty[:, a.column].any()]
        rows = data.subset(np.append(0, self._is_empty.argmax(axis=0)[columns]))

        def accepts(tried: Collection[int]) -> bool:
            return self._answers(rows.imputed_rows(), np.isnan(rows.rows), tried) is not None

        self._accepted = columns if accepts(columns) else [c for c in columns if accepts([c])]

    def probabilities(self, data: Dataset) -> Floats:
        """(rows, classes), as the estimator's author would get them."""
        return self._probabilities(data.imputed_rows(), np.isnan(data.rows))

    def informative(self) -> tuple[str, ...]:
        """The features whose gap it reads as telling something by itself."""
        return tuple(self._data.schema[c].name for c in self._accepted if self._is_informative(c))

    def _is_informative(self, column: int) -> bool:
        """A gap that stands for a typical value, or for that of similar people, tells nothing."""
        data, has_gap = self._data, self._is_empty[:, column]
        people = data.subset(has_gap).sample(_ROWS_WITH_GAP)
        typical, is_empty = people.imputed_rows(), np.isnan(people.rows)
        # The values of one panel are missing together, and trees may read the gap from any of them.
        shared = self._is_empty[has_gap].sum(axis=0)
        together = shared >= _OVERLAP * (self._is_empty.sum(axis=0) + has_gap.sum() - shared)
        is_filled = is_empty & together
        alike = np.where(is_filled, _nearest(people, data.subset(~has_gap)), typical)

        def mean_risk(rows: Floats, gaps: Bools) -> float:
            return float(self._probabilities(rows, gaps)[:, self._trial.batched.avoid].mean())

        own, count = mean_risk(typical, is_empty), has_gap.sum()
        return all(
            are_apart(own, mean_risk(rows, is_empty & ~is_filled), count, _STANDARD_ERRORS_OF_A_GAP)
            for rows in (typical, alike)
        )

    def _probabilities(self, rows: Floats, is_empty: Bools) -> Floats:
        answers = self._answers(rows, is_empty, self._accepted)
        return self._trial.batched.probabilities(rows) if answers is None else answers

    def _answers(self, rows: Floats, is_empty: Bools, columns: Collection[int]) -> Floats | None:
        """Its answers with those cells of these columns emptied, or None if it fails on them."""
        frame = self._trial.batched.frame(rows)
        for argument in self._trial.batched.arguments:
            if argument.column in columns:
                cells = frame[argument.name]
                if holds_numbers(cells) and cells.dtype.kind != "f":
                    cells = cells.astype(float)
                frame[argument.name] = cells.mask(is_empty[:, argument.column])
        return self._trial.answers_for(frame)


def _nearest(people: Dataset, donors: Dataset) -> Floats:
    """(people, features): for each person, the filled row of the donor who is most like them."""
    donors = donors.sample(_DONORS)
    filled = donors.imputed_rows()
    centre, spread = filled.mean(axis=0), filled.std(axis=0) + 1e-12
    distances = nan_euclidean_distances((people.rows - centre) / spread, (filled - centre) / spread)
    return np.asarray(filled[np.nan_to_num(distances).argmin(axis=1)])
