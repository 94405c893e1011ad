"""The warnings that a plan may carry."""

import numpy as np

from nextbest.arrays import Floats, Records
from nextbest.messages import Notice
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.plan import CrossCheckedDrop
from nextbest.recommend.predictor import Predictor
from nextbest.recommend.problem import Problem
from nextbest.spec.schema import Person, Schema

SHORT_OF_TARGET = Notice(
    code="target_not_reached",
    message="No plan was found that reaches the target within the budget; this is the best found.",
)
TIME_LIMIT = Notice(
    code="time_limit",
    message="There is no proof: the time limit ran out, or the problem is too large for one. "
    "A better plan may exist, down to lower_bound.",
)
_DROP_UNCERTAIN = Notice(
    code="drop_uncertain",
    message="The interval of the cross-checked drop includes zero or less: an independent model "
    "may see no benefit in this plan.",
)
_UNUSUAL_PLAN = Notice(
    code="unusual_plan",
    message="The plan leads far outside the training data, where the model has little evidence.",
)


def about_changes(
    predictor: Predictor, before: Floats, after: Floats, checked: CrossCheckedDrop | None
) -> list[Notice]:
    direct = [
        c for c in np.flatnonzero(before != after).tolist() if predictor.schema[c].role == "direct"
    ]
    moved = {column: after[column] for column in direct}
    already = {w.feature for w in predictor.schema.range_warnings({c: before[c] for c in moved})}
    warnings = [
        Notice(
            code="plan_outside_training_range",
            feature=warning.feature,
            message=f"After the plan: {warning.message}",
        )
        for warning in predictor.schema.range_warnings(moved)
        if warning.feature not in already
    ]
    if predictor.is_unusual(after) and not predictor.is_unusual(before):
        warnings.append(_UNUSUAL_PLAN)
    if checked and checked.low <= 0:
        warnings.append(_DROP_UNCERTAIN)
    return warnings


def about_imputation(schema: Schema, person: Person) -> list[Notice]:
    features = (schema[schema.columns[name]] for name in person.imputed)
    return [
        Notice(
            code="imputed_not_advised",
            feature=feature.name,
            message=f"{feature.label}: the value was imputed, so the plan gives no advice on it.",
        )
        for feature in features
        if feature.role == "direct"
    ]


def why_no_changes(levers: Records, problem: Problem, max_changes: int | None) -> Notice:
    def can_move(budget: float, power: int) -> bool:
        return FeasibleSet.within(levers, feasible.levels, budget, power, max_changes).size > 0

    feasible = problem.feasible
    if problem.reaches_target(feasible.start):
        return Notice(code="target_already_met", message="The risk is already within the target.")
    if can_move(feasible.allowance, feasible.power):
        return Notice(code="no_gain", message="No change was found that lowers the predicted risk.")
    if can_move(1e300, 1):
        return Notice(code="budget_too_small", message="The budget does not pay for a single step.")
    message = "The locks, the limits and max_changes leave no feature free to move."
    return Notice(code="nothing_can_change", message=message)
