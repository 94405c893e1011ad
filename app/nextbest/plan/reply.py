"""A solver's point in the user's terms: the steps, their effects, the figures and the warnings."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nextbest.api import Faults, Notice, Value
from nextbest.arrays import Floats, frozen
from nextbest.fitted.parts import Fitted
from nextbest.person import Person, read_person, risk_range
from nextbest.plan import omissions, projection
from nextbest.plan.choices import Choices
from nextbest.plan.drivers import drivers_of
from nextbest.plan.feasible import ROUNDING
from nextbest.plan.objective import Assessment, Objective
from nextbest.plan.problem import NEGLIGIBLE, Problem, Solution
from nextbest.plan.replies import NotTakenReason, Plan, Prediction, RiskRange
from nextbest.plan.request import PredictRequest
from nextbest.spec.schema import Instance

_SHORT_OF_TARGET = Notice(
    code="target_not_reached",
    message="No plan was found that reaches the target within the budget; this is the best found.",
)
TIME_LIMIT = Notice(
    code="time_limit",
    message="There is no proof: the time limit ran out, or the problem is too large for one. "
    "A better plan may exist, down to lower_bound.",
)
_BENEFIT_UNCERTAIN = Notice(
    code="benefit_uncertain",
    message="The interval of the benefit includes zero: this plan may not lower the risk at all.",
)
_BELOW_MIN_BENEFIT = Notice(
    code="below_min_benefit",
    message="The best plan would gain too little to be worth it, so no optional step is advised.",
)
_UNUSUAL_PLAN = Notice(
    code="unusual_plan",
    message="The plan leads far outside the training data, where the model has little evidence.",
)


def prediction(fitted: Fitted, request: PredictRequest, faults: Faults) -> Prediction:
    person = read_person(fitted, request.instance, request.impute, faults)
    faults.raise_any()
    assert person
    chances, base_risk, drivers = person.probabilities, None, None
    if request.explain and person.risk is not None:
        base_risk, drivers = drivers_of(fitted, person.instance.row, person.risk)
    return Prediction(
        **fitted.heading,
        applies=person.risk is not None,
        risk=person.risk,
        risk_range=range_of(fitted, person, person.risk) if request.impute else None,
        probabilities=dict(zip(fitted.classes, chances, strict=True)) if chances else None,
        base_risk=base_risk,
        drivers=drivers,
        imputed=_imputed(fitted, person),
        warnings=person.warnings,
    )


def range_of(fitted: Fitted, person: Person, risk: float | None) -> RiskRange | None:
    ends = None if risk is None else risk_range(fitted, person, risk)
    return RiskRange(low=ends[0], high=ends[1]) if ends else None


def plan_replies(
    fitted: Fitted,
    person: Person,
    choices: Choices,
    widest: Problem,
    solutions: list[Solution],
    budgets: list[float],
    too_small: frozenset[int] = frozenset(),
) -> list[Plan]:
    """Every solution becomes a plan here, so this is where the feasible set checks it.

    `widest` has the last budget. The rules and the forests see all the plans at once, which costs
    little more than seeing one. `too_small` says which have lost steps to `min_benefit`.
    """
    feasible, objective, request = widest.feasible, widest.objective, choices.settings.request
    points, count = np.array([solution.point for solution in solutions]), len(solutions)
    wholes = feasible.whole(points)
    variants = [
        Variants(person, choices, whole, budget, has_given=feasible.given is not None)
        for whole, budget in zip(wholes, budgets, strict=True)
    ]
    states = choices.transition.after(np.concatenate([wholes, *(v.plans for v in variants)]))
    assessments, other_risks = objective.assess(states, count)

    fits = all(sum(each.costs) <= each.budget * (1 + 4 * ROUNDING) for each in variants)
    if not (fits and all(feasible.holds(points, states.only(slice(count))).tolist())):
        raise RuntimeError(f"the solver {request.solver} returned an infeasible plan")
    if fewer := _with_fewer_steps(person, choices, widest, points, assessments):
        kept = [
            replace(s, point=fewer[at][0]) if at in fewer else s for at, s in enumerate(solutions)
        ]
        too_small |= {at for at, (_, had_gain) in fewer.items() if had_gain}
        return plan_replies(fitted, person, choices, widest, kept, budgets, too_small)

    plans, risks = [], iter(other_risks.tolist())
    for at, (solution, budget, assessment, variant) in enumerate(
        zip(solutions, budgets, assessments, variants, strict=True)
    ):
        taken, row = variant.steps, states.rows[at]
        shares, tried = variant.read(risks, objective.risk_today, assessment.risk)
        fields = figures(fitted, person.instance, objective, variant, row, assessment, shares)
        reached = assessment.risk <= widest.target if widest.target >= 0 else None
        value = fields["cost"] if reached else assessment.risk
        warnings = person.warnings + _notices(fitted, choices, taken)
        warnings += omissions.about_the_omitted(fitted, person, choices, budget, taken, tried)
        if taken:
            warnings += _about_the_plan(fitted, person, assessment)
        if at in too_small:
            warnings.append(_BELOW_MIN_BENEFIT)
            tried = dict.fromkeys(tried, "not_best")
        elif not taken:
            warnings += omissions.why_no_steps(person, choices, budget, reached, warnings)
        if reached is False:
            warnings.append(_SHORT_OF_TARGET)
        if solution.timed_out:
            warnings.append(TIME_LIMIT)
        fields["not_taken"] = omissions.not_taken(person, choices, taken, tried)
        bound = solution.lower_bound
        if bound is not None and reached:
            bound += feasible.spent
        plans.append(
            Plan(
                **fitted.heading,
                **fields,
                solver=request.solver,
                budget=budget,
                optimal=solution.optimal,
                lower_bound=value if solution.optimal else bound and min(bound, value),
                target_reached=reached,
                imputed=_imputed(fitted, person),
                warnings=person.verdict.instead_of_a_plan or warnings,
            )
        )
    return plans


def figures(
    fitted: Fitted,
    person: Instance,
    objective: Objective,
    plan: "Variants",
    row: Floats,
    assessment: Assessment,
    shares: list[float],
) -> dict[str, Any]:
    """The fields of a Plan that differ between people with the same advice. It leads to `row`."""
    fields = _steps(fitted, person, plan.steps, plan.costs, row, shares)
    return (
        fields
        | objective.outlook(row, plan.taken, assessment)
        | {
            "cost": min(fields["cost"], plan.budget),
            "risk_before": objective.risk_today,
            "risk_after": assessment.risk,
            "hazard_ratio": assessment.hazard_ratio,
            "benefit": assessment.benefit,
            "number_needed_to_treat": _needed_to_treat(assessment),
        }
    )


class Variants:
    """Plans that differ from one plan by a step, and so show what each step is worth."""

    def __init__(
        self, person: Person, choices: Choices, whole: Floats, budget: float, has_given: bool
    ) -> None:
        self._choices, start, power = choices, choices.levers["start"], choices.settings.power
        self.budget, self.taken = budget, whole[choices.lever_set.first_action :] != 0
        self.costs = projection.move_costs(frozen(choices.levers), whole[None], power)[0].tolist()
        self.steps: list[int] = (whole != start).nonzero()[0].tolist()
        self._tried = omissions.worth_trying(person, choices, self.steps, budget)
        # A search drops a step that another can stand in for, but a given step stays. What would
        # be lost without it is then nothing, so what it gains alone counts too.
        self._alone = self.steps if has_given else []
        steps, tried = len(self.steps), len(self._tried)
        self.plans = plans = whole[None].repeat(steps + len(self._alone) + tried, axis=0)
        for at, step in enumerate(self.steps):
            plans[at, step] = start[step]
        for at, step in enumerate(self._alone, steps):
            plans[at], plans[at, step] = start, whole[step]
        if tried:
            self._with_each = plans[-tried:]
            np.copyto(self._with_each, start, where=choices.rivals.take(self._tried, axis=0))
            for at, action in enumerate(self._tried):
                self._with_each[at, action] = 1

    def read(
        self, risks: Iterator[float], before: float, after: float
    ) -> tuple[list[float], dict[int, NotTakenReason]]:
        """From the risks of `plans`: each step's share of the drop, and why each action is left."""
        gains = [next(risks) - after for _ in self.steps]
        if self._alone:
            gains = [(gain + before - next(risks)) / 2 for gain in gains]
        else:
            gains = [max(gain, 0) for gain in gains]
        tried: dict[int, NotTakenReason] = {}
        for at, action in enumerate(self._tried):
            tried[action] = "not_best"
            if next(risks) < after - NEGLIGIBLE and not self._choices.displaces(action, self.steps):
                is_allowed = self._choices.keep_rules(self._with_each[at : at + 1])[0]
                tried[action] = "budget" if is_allowed else "rule"
        return _shares(before - after, gains), tried


def _with_fewer_steps(
    person: Person, choices: Choices, problem: Problem, points: Floats, plans: list[Assessment]
) -> dict[int, tuple[Floats, bool]]:
    """For each plan whose optional steps are not worth taking, its point without them, and whether
    they gained anything. The search's choice within a given group stands, if the rules allow.
    """
    feasible, least, found = problem.feasible, choices.settings.min_benefit, {}
    start = feasible.start
    for at, (point, plan) in enumerate(zip(points, plans, strict=True)):
        if point.tobytes() == start.tobytes():
            continue
        gain = plan.benefit.estimate if plan.benefit else problem.objective.risk_today - plan.risk
        if plan.risk >= problem.risk_at(start) - NEGLIGIBLE and (point != start).any():
            found[at] = start, False
        elif person.risk is not None and least > max(gain, 0):
            replaces = feasible.given.replaces if feasible.given else -1
            kept = np.where(np.less(replaces, 0), start, point)
            if (kept != point).any():
                found[at] = kept if feasible.holds(kept[None])[0] else start, True
    return found


def _needed_to_treat(plan: Assessment) -> int | None:
    if plan.benefit is None or plan.benefit.estimate <= NEGLIGIBLE:
        return None
    return math.ceil(round(1 / plan.benefit.estimate, 9))


def _notices(fitted: Fitted, choices: Choices, taken: list[int]) -> list[Notice]:
    """The notices of the actions that a plan takes. Several may share one, and it is said once."""
    actions, found = fitted.actions, dict[str, Notice]()
    for at in (index - fitted.levers.first_action for index in taken):
        if at >= 0 and (text := actions.specs[at].notice) and choices.offer.has_notice[at]:
            found.setdefault(text, Notice(code="notice", action=actions.names[at], message=text))
    return list(found.values())


def without_figures(plan: Plan, fitted: Fitted, person: Person) -> Plan:
    """The plan of a person whom the model does not speak for: only its steps and their ratio."""
    no_share = {"contribution": None}
    update: dict[str, Any] = dict.fromkeys(["risk_before", "risk_after", "lower_bound"]) | {
        "applies": False,
        "changes": [change.model_copy(update=no_share) for change in plan.changes],
        "actions": [action.model_copy(update=no_share) for action in plan.actions],
        "alternatives": [without_figures(each, fitted, person) for each in plan.alternatives],
    }
    if person.needed:
        is_known, columns = np.equal(*person.instance.known_range), fitted.schema.columns
        is_known[person.instance.assumed] = False
        after = plan.instance_after.items()
        update["instance_after"] = {name: value for name, value in after if is_known[columns[name]]}
    return plan.model_copy(update=update)


def _imputed(fitted: Fitted, person: Person) -> dict[str, Value]:
    """Where too little is known for a figure, a guess at the rest would only mislead."""
    instance = person.instance
    names = (
        fitted.schema[column].name for column in sorted({*instance.imputed, *instance.assumed})
    )
    return {} if person.needed else {name: instance.values[name] for name in names}


def _shares(drop: float, gains: list[float]) -> list[float]:
    """Each step's share of the drop, in proportion to its gain. A step that harms keeps its own."""
    harm, good = sum(min(gain, 0) for gain in gains), sum(max(gain, 0) for gain in gains)
    if not good:  # Without harm either, each step can stand in for the others.
        return [drop * (gain / harm if harm else 1 / len(gains)) for gain in gains]
    return [gain if gain < 0 else (drop - harm) * gain / good for gain in gains]


def _steps(
    fitted: Fitted,
    person: Instance,
    taken: list[int],
    costs: list[float],
    row: Floats,
    shares: list[float],
) -> dict[str, Any]:
    """The fields of a Plan that say what is done, and what follows. `row` is the person's after."""
    schema, lever_set = fitted.schema, fitted.levers
    before, after = person.row.tolist(), row.tolist()
    values, changes, actions = dict(person.values), [], []
    followed = {column for column in range(len(after)) if before[column] != after[column]}
    for index, share in zip(taken, shares, strict=True):
        name, step = lever_set.names[index], {"cost": costs[index], "contribution": share}
        if index < lever_set.first_action:
            feature, column = lever_set.features[index], schema.columns[name]
            values[name] = feature.decode(after[column])
            ends = {"before": feature.decode(before[column]), "after": values[name]}
            changes.append({"feature": name, **ends, **step})
            followed.discard(column)
        else:
            action = fitted.spec.actions[name]
            source = action.source or (action.hazard_ratio.source if action.hazard_ratio else None)
            actions.append(
                {"action": name, "label": lever_set.labels[index], "source": source, **step}
            )

    effects = []
    for column in sorted(followed):
        feature = schema.features[column]
        decode = float if feature.role in ("indirect", "derived") else feature.decode
        ends = {"before": decode(before[column]), "after": decode(after[column])}
        effects.append({"feature": feature.name, **ends})
        values[feature.name] = feature.decode(after[column]) if feature.formula else ends["after"]
    steps = {"changes": changes, "actions": actions, "effects": effects}
    return steps | {"cost": math.fsum(costs), "instance_after": values}


def _about_the_plan(fitted: Fitted, person: Person, assessment: Assessment) -> list[Notice]:
    """The warnings that the plan causes, given what the risk model sees before and after it."""
    schema, before, after, warnings = fitted.schema, person.instance.row, assessment.seen, []
    if fitted.has_table and person.risk is not None:
        changed = np.flatnonzero(before != after).tolist()
        moved = {c: after[c] for c in changed if schema[c].role in ("direct", "fixed")}
        already = {warning.feature for warning in person.warnings if warning.rule is None}
        for warning in schema.range_warnings(moved):
            if warning.feature not in already:
                message = f"After the plan: {warning.message}"
                update = {"code": "plan_outside_training_range", "message": message}
                warnings.append(warning.model_copy(update=update))
        if fitted.is_unusual(after) and not fitted.is_unusual(before):
            warnings.append(_UNUSUAL_PLAN)
    # A given step may gain nothing for certain, and is in the plan for another reason.
    if (benefit := assessment.benefit) and benefit.low <= 0 < benefit.high:
        warnings.append(_BENEFIT_UNCERTAIN)
    return warnings
