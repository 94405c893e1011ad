"""Whether a risk is right: calibration, discrimination, and what acting on a threshold would do."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import expit, logit

from nextbest.arrays import Bools, Floats, Ints
from nextbest.training.evaluate.intervals import (
    FEWEST_ROWS,
    Rate,
    auc,
    auc_by_weights,
    bootstrapped,
    mean,
    rate,
)

_THRESHOLDS = (0.005, 0.01, 0.02, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_EDGE = 1e-6
_NEWTON_STEPS, _LARGEST_STEP = 50, 2.0


class Scored(NamedTuple):
    """Each is (rows,). The weights are those that allow for censoring, or for a survey's design."""

    happened: Bools
    risks: Floats
    weights: Floats
    persons: Ints

    def only(self, rows: Bools | Ints) -> "Scored":
        return Scored(self.happened[rows], self.risks[rows], self.weights[rows], self.persons[rows])


class CalibrationBin(BaseModel):
    """A tenth of predicted risk: its mean prediction, and the share who had the outcome."""

    predicted: float
    observed: float
    low: float
    high: float


class Performance(BaseModel):
    """A figure is null with fewer than five of either outcome. Intervals are of 95%."""

    auc: Rate | None
    calibration_slope: Rate | None = Field(description="Under 1, the risks are too extreme.")
    calibration_intercept: Rate | None = Field(description="Above 0, the risks are too low.")
    observed_over_expected: Rate | None
    mean_risk: float
    observed: Rate | None
    brier: float


class Threshold(BaseModel):
    """Acting on everyone whose risk is at least `threshold`."""

    threshold: float
    flagged: float
    sensitivity: float
    specificity: float
    positive_predictive_value: float
    negative_predictive_value: float
    net_benefit: float
    net_benefit_of_all: float
    net_benefit_of_logistic: float | None
    sensitivity_of_logistic: float | None = Field(description="When it flags as many people.")


class Validation(BaseModel):
    rows: int
    people: int
    events: int
    model: Performance
    logistic: Performance | None
    auc_gain: Rate | None = Field(description="The model's AUC less that of logistic regression.")
    thresholds: list[Threshold]


def validate(scored: Scored, baseline: Floats | None = None) -> Validation:
    """`baseline` has the risks that logistic regression gives the same rows."""
    happened, risks, weights, persons = scored
    model, logistic, gain = performance(scored), None, None
    if baseline is not None and model.auc:
        logistic = performance(scored._replace(risks=baseline))
        own, other = (auc_by_weights(happened, each) for each in (risks, baseline))
        gain = bootstrapped(lambda drawn: own(drawn) - other(drawn), weights, persons)
    dividing = [t for t in _THRESHOLDS if risks.min() < t <= risks.max() and model.auc]
    return Validation(
        rows=len(risks),
        people=len(np.unique(persons)),
        events=int(happened.sum()),
        model=model,
        logistic=logistic,
        auc_gain=gain,
        thresholds=[_at(threshold, scored, baseline) for threshold in dividing],
    )


def performance(scored: Scored) -> Performance:
    happened, risks, weights, persons = scored
    slope = intercept = ratio = None
    if min(happened.sum(), (~happened).sum()) >= FEWEST_ROWS and risks.any():
        ratio = bootstrapped(lambda w: float(w @ happened / (w @ risks)), weights, persons)
        intercept = calibration_line(scored, has_slope=False)[0]
        slope = calibration_line(scored, has_slope=True)[1] if np.ptp(risks) else None
    return Performance(
        auc=auc(happened, risks, weights, persons),
        calibration_slope=slope,
        calibration_intercept=intercept,
        observed_over_expected=ratio,
        mean_risk=np.average(risks, weights=weights),
        observed=mean(happened, weights, persons),
        brier=np.average((risks - happened) ** 2, weights=weights),
    )


def calibration_line(scored: Scored, *, has_slope: bool) -> list[Rate]:
    """The intercept and any slope of the outcome's log odds on the risk's, or else with slope 1.

    The intervals are from the sandwich estimate by person, which holds for any weights.
    """
    happened, risks, weights, persons = scored
    log_odds = logit(risks.clip(_EDGE, 1 - _EDGE))
    design = np.column_stack([np.ones(len(risks)), log_odds])[:, : 1 + has_slope]
    offset, line = log_odds * (not has_slope), np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        fitted = expit(offset + design @ line)
        scores = design.T * weights * (happened - fitted)
        inverse = np.linalg.pinv(design.T * weights * fitted * (1 - fitted) @ design)
        step = inverse @ scores.sum(axis=1)
        line += step / max(np.abs(step).max() / _LARGEST_STEP, 1)
        if np.abs(step).max() < _EDGE:
            break
    influence = inverse @ np.array([np.bincount(persons, each) for each in scores])
    margins = 1.96 * np.sqrt((influence**2).sum(axis=1))
    return [Rate(estimate=b, low=b - m, high=b + m) for b, m in zip(line, margins, strict=True)]


def calibration_bins(scored: Scored) -> list[CalibrationBin]:
    """People with equal risks share a bin, so that the order of the rows plays no part."""
    edges = np.quantile(scored.risks, np.arange(1, 10) / 10, method="lower")
    tenths, bins = edges.searchsorted(scored.risks), []
    for part in (scored.only(tenths == tenth) for tenth in np.unique(tenths)):
        seen = rate(part.happened, part.weights)
        assert seen
        predicted = np.average(part.risks, weights=part.weights)
        bins.append(
            CalibrationBin(
                predicted=predicted, observed=seen.estimate, low=seen.low, high=seen.high
            )
        )
    return bins


def _at(threshold: float, scored: Scored, baseline: Floats | None) -> Threshold:
    happened, shares = scored.happened, scored.weights / scored.weights.sum()
    is_flagged, prevalence = scored.risks >= threshold, shares @ happened
    gains = shares * np.where(happened, 1, -threshold / (1 - threshold))
    flagged, found = shares @ is_flagged, shares @ (is_flagged & happened)
    cleared, matched = 1 - flagged - prevalence + found, None
    if baseline is not None:
        ranks = np.unique(-baseline, return_inverse=True)[1]
        everyone, cases = (np.bincount(ranks, w).cumsum() for w in (shares, shares * happened))
        matched = np.interp(flagged, [0, *everyone], [0, *cases]) / prevalence
    return Threshold(
        threshold=threshold,
        flagged=flagged,
        sensitivity=found / prevalence,
        specificity=cleared / (1 - prevalence),
        positive_predictive_value=found / flagged,
        negative_predictive_value=cleared / (1 - flagged),
        net_benefit=gains @ is_flagged,
        net_benefit_of_all=gains.sum(),
        net_benefit_of_logistic=None if baseline is None else gains @ (baseline >= threshold),
        sensitivity_of_logistic=matched,
    )
