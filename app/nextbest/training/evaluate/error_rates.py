"""Sensitivity, specificity and predictive values, with intervals by the Bayesian bootstrap."""

from pydantic import BaseModel

from nextbest.arrays import Bools, Floats, Ints
from nextbest.training.evaluate.intervals import Rate, rate


class ErrorRates(BaseModel):
    """One class against all others, among the cases that were not referred. Null is 0 out of 0."""

    sensitivity: Rate | None
    specificity: Rate | None
    positive_predictive_value: Rate | None
    negative_predictive_value: Rate | None


def error_rates(labels: Ints, said: Ints, weights: Floats, label: int) -> ErrorRates:
    """All three arrays are (rows,)."""
    has_it, is_named = labels == label, said == label
    is_right = has_it == is_named

    def among(rows: Bools) -> Rate | None:
        return rate(is_right[rows], weights[rows])

    return ErrorRates(
        sensitivity=among(has_it),
        specificity=among(~has_it),
        positive_predictive_value=among(is_named),
        negative_predictive_value=among(~is_named),
    )
