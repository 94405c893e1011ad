"""What a request may say about its clinic: the costs of errors, and the local prevalence.

An `error_cost` array is indexed by [true class, class that is named]. Where a case may be
referred, it has one more column, which holds the cost of that.
"""

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Floats, frozen
from nextbest.errors import listed
from nextbest.spec.features import ROUNDING_OF_SHARES
from nextbest.spec.model_toml import ErrorCost
from nextbest.spec.values import Choices

_LEAST_SHARE = 1e-100  # This stands in for zero, so that log odds stay finite.
_MOST_RAISED = 1e6


def cost_matrix(
    cost: ErrorCost, classes: list[str], faults: Faults, base: Floats | None = None
) -> Floats:
    """The `error_cost` of a spec or a request as a (classes, classes) array.

    One number is the cost of every mistake. A table must list every mistake, unless the array
    `base` is given to fill its gaps. Unknown classes and gaps are added to `faults`.
    """
    correct = np.eye(len(classes), dtype=bool)
    if not isinstance(cost, dict):
        return frozen(np.where(correct, 0.0, cost))
    matrix = np.where(correct, 0.0, np.nan) if base is None else base.copy()
    choices = Choices(classes)
    for true, by_predicted in cost.items():
        if (row := choices.find(true)) is None:
            faults.add("error_cost", true, detail=_not_a_class(classes))
        for predicted, amount in by_predicted.items():
            if (column := choices.find(predicted)) is None:
                faults.add("error_cost", true, predicted, detail=_not_a_class(classes))
            elif row is not None:
                matrix[row, column] = amount
    for row, column in np.argwhere(np.isnan(matrix)).tolist():
        faults.add("error_cost", classes[row], classes[column], detail="is required")
    return frozen(matrix)


def with_miss_factors(error_cost: Floats, factors: Floats) -> Floats:
    """Multiply the cost of missing each class by its factor. `factors` is (classes,)."""
    return np.where(np.eye(len(factors), dtype=bool), error_cost, error_cost * factors[:, None])


def with_referral(error_cost: Floats, refer_cost: float | None) -> Floats:
    if refer_cost is None:
        return error_cost
    return np.column_stack([error_cost, np.full(len(error_cost), refer_cost)])


def best_class(posterior: Floats, error_cost: Floats) -> int:
    """The class of least expected cost under `posterior`, (classes,). Ties go to the likeliest."""
    return int(np.lexsort((-posterior, posterior @ error_cost[:, : len(posterior)]))[0])


def by_class(values: dict[str, float], classes: list[str], faults: Faults, field: str) -> Floats:
    """A table by class as an array, (classes,), with NaN for each class that it leaves out."""
    found, choices = np.full(len(classes), np.nan), Choices(classes)
    for name, value in values.items():
        if (position := choices.find(name)) is None:
            faults.add(field, name, detail=_not_a_class(classes))
        elif np.isnan(found[position]):
            found[position] = value
        else:
            faults.add(field, name, detail="names a class for the second time")
    return found


def local_prior(
    shares: dict[str, float],
    classes: list[str],
    trained: Floats,
    faults: Faults,
    field: str = "prior",
) -> Floats:
    """A request's `prior` as an array. Classes that it leaves out share the rest as in training."""
    prior = by_class(shares, classes, faults, field)
    is_left_out, total = np.isnan(prior), np.nansum(prior)
    is_short = total < 1 - ROUNDING_OF_SHARES and not is_left_out.any()
    if is_short or total > 1 + ROUNDING_OF_SHARES:
        faults.add(field, detail=f"its shares must add up to 1, not {total:.3g}")
        return trained
    prior[is_left_out] = max(1 - total, 0) * trained[is_left_out] / trained[is_left_out].sum()
    return np.asarray(np.maximum(prior / prior.sum(), _LEAST_SHARE))


def factors_under_prior(floors: Floats, prior: Floats, trained: Floats) -> Floats:
    """How much more a miss must cost under `prior`, for each class to keep its recall.

    A class that is rarer than in training needs more evidence to be named, unless the cost of
    missing it rises in step. `floors` is NaN for a class that has no `min_recall`.
    """
    ratios = prior / trained
    has_floor = ~np.isnan(floors) & (prior > _LEAST_SHARE)
    return np.where(has_floor, np.minimum(ratios.max() / ratios, _MOST_RAISED), 1)


def _not_a_class(classes: list[str]) -> str:
    return f"is not a class; use one of {listed(classes)}"
