"""A solver's point in the user's terms."""

from typing import Any

import numpy as np

from nextbest.arrays import Floats, Records
from nextbest.features.schema import Person, Schema
from nextbest.features.values import tidy
from nextbest.messages import Notice
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.plan import Change, Effect
from nextbest.recommend.solvers.base import Problem


def describe(person: Person, problem: Problem, point: Floats, budget: float) -> dict[str, Any]:
    """Both risks are computed afresh, from the very values that the reply holds."""
    feasible, outlook = problem.feasible, problem.objective.outlook
    schema = outlook.predictor.schema
    rows = problem.objective.rows(np.array([feasible.start, point]))
    before, after = outlook.risks(rows)
    costs = feasible.costs(point)
    changes = []
    for lever in np.flatnonzero(point != feasible.start):
        feature = schema[feasible.levers["column"][lever]]
        changes.append(
            Change(
                feature=feature.name,
                before=feature.decode(feasible.start[lever]),
                after=feature.decode(point[lever]),
                cost=costs[lever],
            )
        )
    effects = [
        Effect(feature=schema[column].name, before=person.row[column], after=rows[1, column])
        for column in schema.with_role("indirect")
        if rows[1, column] != person.row[column]
    ]
    moved = {c.feature: c.after for c in changes} | {e.feature: tidy(e.after) for e in effects}
    return {
        "budget": budget,
        "cost": min(costs.sum(), budget),
        "risk_before": before,
        "risk_after": after,
        "changes": changes,
        "effects": effects,
        "instance_after": person.values | moved,
    }


def imputation_warnings(schema: Schema, person: Person) -> list[Notice]:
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


def why_no_changes(levers: Records, feasible: FeasibleSet, max_changes: int | None) -> Notice:
    if feasible.size:
        return Notice(code="no_gain", message="No change was found that lowers the predicted risk.")
    with_any_budget = FeasibleSet.within(levers, feasible.levels, 1e300, 1, max_changes)
    if with_any_budget.size:
        return Notice(code="budget_too_small", message="The budget does not pay for a single step.")
    message = "The locks, the limits and max_changes leave no feature free to move."
    return Notice(code="nothing_can_change", message=message)
