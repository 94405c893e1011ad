"""A solver's point in the user's terms."""

from typing import Any

import numpy as np

from nextbest.arrays import Floats
from nextbest.recommend.cautions import TIME_LIMIT
from nextbest.recommend.objective import NEGLIGIBLE
from nextbest.recommend.plan import Change, Plan
from nextbest.recommend.problem import Problem
from nextbest.spec.schema import Person


def plan_fields(person: Person, problem: Problem, point: Floats, budget: float) -> dict[str, Any]:
    feasible, objective = problem.feasible, problem.objective
    schema = objective.outlook.predictor.schema
    changed = np.flatnonzero(point != feasible.start)
    costs = feasible.costs(point[None])[0]
    figures = (
        feasible.start[changed],
        point[changed],
        costs[changed],
        _contributions(problem, point),
    )
    changes = [
        Change(
            feature=schema[column].name,
            before=schema[column].decode(before),
            after=schema[column].decode(after),
            cost=cost,
            contribution=contribution,
        )
        for column, (before, after, cost, contribution) in zip(
            feasible.levers["column"][changed].tolist(), np.array(figures).T.tolist(), strict=True
        )
    ]
    row = objective.row_at(point)
    moved = np.flatnonzero(row != person.row).tolist()
    effects = [
        {"feature": schema[column].name, "before": before, "after": after}
        for column, before, after in zip(
            moved, person.row[moved].tolist(), row[moved].tolist(), strict=True
        )
        if schema[column].role == "indirect"
    ]
    after = {c.feature: c.after for c in changes} | {e["feature"]: e["after"] for e in effects}
    return {
        "budget": budget,
        "cost": min(costs.sum(), budget),
        "risk_before": objective.at(feasible.start),
        "risk_after": objective.outlook.risks(row[None])[0] if changes else objective.at(point),
        "changes": changes,
        "effects": effects,
        "instance_after": person.values | after,
    }


def _contributions(problem: Problem, point: Floats) -> Floats:
    """The drop, shared out by how much of it would be lost without each change."""
    start, objective = problem.feasible.start, problem.objective
    without = np.where(np.eye(len(point), dtype=bool)[point != start], start, point)
    losses = np.maximum(objective(without) - objective.at(point), 0)
    if not losses.any():  # Each change can stand in for the others.
        losses += 1
    return (objective.at(start) - objective.at(point)) * losses / max(losses.sum(), 1e-300)


def ranked(plan: Plan, alternatives: list[Plan]) -> Plan:
    """The best of them, with the others as its alternatives. A search may have missed the best."""
    if not alternatives:
        return plan
    best, *others = sorted([plan, *alternatives], key=_rank)
    if plan.optimal:
        best, others = plan, sorted(alternatives, key=_rank)
    # An alternative's proof is of a narrower problem than the one that was asked.
    unproved = {"optimal": False, "lower_bound": None}
    others = [other.model_copy(update=unproved) for other in others]
    return (plan if best is plan else carried_over(best, plan)).model_copy(
        update={"alternatives": others}
    )


def carried_over(better: Plan, plan: Plan) -> Plan:
    """The better plan in the place of `plan`, whose budget and proof still hold."""
    update: dict[str, Any] = {"budget": plan.budget, "optimal": False, "lower_bound": None}
    if better.target_reached == plan.target_reached and plan.lower_bound is not None:
        score = _rank(better)[1]
        update["lower_bound"] = min(plan.lower_bound, score)
        update["optimal"] = score <= plan.lower_bound * (1 + NEGLIGIBLE)
    update["alternatives"] = [
        other.model_copy(update={"budget": plan.budget})
        for other in better.alternatives
        if other.cost <= plan.budget
    ]
    warnings = [warning for warning in better.warnings if warning != TIME_LIMIT]
    update["warnings"] = warnings + [TIME_LIMIT] * (
        TIME_LIMIT in plan.warnings and not update["optimal"]
    )
    return better.model_copy(update=update)


def _rank(plan: Plan) -> tuple[bool, float]:
    return (False, plan.cost) if plan.target_reached else (True, plan.risk_after)
