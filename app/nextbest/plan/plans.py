"""Making plans for one person: a single plan, its alternatives, or a frontier over budgets."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbest import interruption
from nextbest.api import Faults
from nextbest.errors import RequestError
from nextbest.fitted.draws import SPREAD_DRAWS
from nextbest.fitted.parts import Fitted
from nextbest.person import Person, read_person, whole_person
from nextbest.plan.ask_next import values_to_ask
from nextbest.plan.choices import Choices, choices_for
from nextbest.plan.given import with_given_steps
from nextbest.plan.objective import Objective
from nextbest.plan.problem import NEGLIGIBLE, Problem, Solution, Solver
from nextbest.plan.replies import Frontier, Plan, parts_of
from nextbest.plan.reply import TIME_LIMIT, plan_replies, range_of, without_figures
from nextbest.plan.request import MOST_PLANS, FrontierRequest, RecommendRequest
from nextbest.plan.settings import Settings, settings_for
from nextbest.plan.solvers import SOLVERS


def recommend(fitted: Fitted, request: RecommendRequest, faults: Faults) -> Plan:
    person = read_person(fitted, request.instance, request.impute, faults)
    settings = settings_for(fitted, request, faults)
    return best_plan(fitted, person, settings, request.budget, faults, deadline_of(settings))


def best_plan(
    fitted: Fitted,
    person: Person | None,
    settings: Settings,
    budget: float | None,
    faults: Faults,
    deadline: float,
) -> Plan:
    planner = Planner.of(fitted, person, settings, faults, deadline)
    plans = planner.plans([fitted.settings.budget if budget is None else budget])
    return planner.finished(planner.with_alternatives(plans))[0]


def frontier(fitted: Fitted, request: FrontierRequest, faults: Faults) -> Frontier:
    """No plan is worse than one for a smaller budget."""
    if len(request.budgets) * (1 + request.max_alternatives) > MOST_PLANS:
        detail = f"with their alternatives make more than {MOST_PLANS} plans; ask for fewer"
        faults.add("budgets", detail=detail)
    person = read_person(fitted, request.instance, request.impute, faults)
    settings = settings_for(fitted, request, faults, len(request.budgets))
    planner = Planner.of(fitted, person, settings, faults, deadline_of(settings))
    found = planner.with_alternatives(planner.plans(sorted(set(request.budgets))))
    by_budget = {
        plan.budget: plan for plan in planner.finished(_never_worse(found, planner.choices))
    }
    plans = [by_budget[budget] for budget in request.budgets]
    return Frontier(model=fitted.spec.name, model_version=fitted.version, plans=plans)


def deadline_of(settings: Settings) -> float:
    return min(time.monotonic() + settings.request.time_limit, interruption.current().wind_up_at)


@dataclass(frozen=True)
class Planner:
    fitted: Fitted
    person: Person
    choices: Choices
    objective: Objective
    solver: Solver
    deadline: float

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        person: Person | None,
        settings: Settings,
        faults: Faults,
        deadline: float = math.inf,
    ) -> "Planner":
        """Raises RequestError with `faults`, which has some if there is no person."""
        faults.raise_any()
        assert person
        choices = choices_for(fitted, person, settings, faults)
        choices = with_given_steps(choices, person, fitted.schema, faults)
        objective = Objective(fitted, person, choices.transition, choices.ratios)
        return cls(fitted, person, choices, objective, SOLVERS[settings.request.solver], deadline)

    def problem(self, budget: float, share_of_time: float = 1.0) -> Problem:
        request, feasible = self.choices.settings.request, self.choices.within(budget)
        target = None if self.person.risk is None else request.target_risk
        return Problem(
            feasible,
            self.objective,
            np.random.default_rng(request.seed),
            target=-math.inf if target is None else target,
            time_limit=max(self.deadline - time.monotonic(), 0) * share_of_time,
            known={} if feasible.given else {feasible.start.tobytes(): self.objective.risk_today},
        )

    def plans(self, budgets: list[float]) -> list[Plan]:
        """A plan for each of `budgets`, which must rise.

        Where a budget cannot pay for all that is indicated, each way to spend it has a search.
        """
        if not self.choices.indicated:
            return self._solved(budgets)
        by_way: dict[frozenset[int], list[float]] = {}
        for budget in budgets:
            for way in self.choices.ways_to_pay(budget):
                by_way.setdefault(way, []).append(budget)
        found: dict[float, list[Plan]] = {budget: [] for budget in budgets}
        for at, (way, its) in enumerate(by_way.items()):
            planner = replace(self, choices=replace(self.choices, paid=way))
            for plan in planner._solved(its, 1 / (len(by_way) - at)):
                found[plan.budget].append(plan)
        return [_best_of(plans, self.choices.lists_every_way) for plans in found.values()]

    def _solved(self, budgets: list[float], share_of_time: float = 1.0) -> list[Plan]:
        problem, solver = self.problem(budgets[-1], share_of_time), self.solver
        start = problem.feasible.start
        needs_search = problem.feasible.size and not problem.reaches_target(start)
        if len(budgets) > 1 and not (solver.solve_budgets and needs_search):
            shares = (share_of_time / left for left in range(len(budgets), 0, -1))
            return [self._solved([b], share)[0] for b, share in zip(budgets, shares, strict=True)]
        if not needs_search:
            solutions = [Solution(start, optimal=not solver.is_the_papers)]
        elif solver.solve_budgets and len(budgets) > 1:
            solutions = solver.solve_budgets(problem, budgets)
        else:
            solutions = [solver.solve(problem, self.choices.settings.options)]
        return plan_replies(self.fitted, self.person, self.choices, problem, solutions, budgets)

    def with_alternatives(self, plans: list[Plan]) -> list[Plan]:
        """Each alternative does without the leading optional step of every plan before it.

        The plans' budgets must rise. Those that do without the same levers share one search.
        """
        request, series = self.choices.settings.request, [[plan] for plan in plans]
        # The time limit of `exact` is for the plans themselves.
        solver = SOLVERS["auto"] if request.solver == "exact" else self.solver
        for _ in range(request.max_alternatives):
            groups: dict[frozenset[int], list[list[Plan]]] = {}
            for found in series:
                if levers := self._leading(found):
                    groups.setdefault(levers, []).append(found)
            for levers, group in groups.items():
                planner = replace(self, solver=solver, choices=self.choices.without(levers))
                others = planner.plans([found[0].budget for found in group])
                for found, other in zip(group, others, strict=True):
                    found.append(other)
        return [
            _ranked(
                plan, [p for p in others if parts_of(p) and _pays_as_much(p, plan, self.choices)]
            )
            for plan, *others in series
        ]

    def _leading(self, plans: list[Plan]) -> frozenset[int]:
        """The leading optional step of each, or none if one of them has no such step."""
        levers, indices = frozenset[int](), self.fitted.levers.indices
        for parts in map(parts_of, plans):
            optional = [n for n in parts if self.choices.can_do_without(levers | {indices[n]})]
            if not optional:
                return frozenset()
            levers |= {indices[max(optional, key=parts.__getitem__)]}
        return levers

    def finished(self, plans: list[Plan]) -> list[Plan]:
        """Drop the figures that do not apply, and say how much the missing values matter."""
        fitted, person, budgets = self.fitted, self.person, [plan.budget for plan in plans]
        if person.risk is None:
            plans = [without_figures(plan, fitted, person) for plan in plans]
        has_range = self.choices.settings.request.impute
        if not (has_range or person.instance.imputed):
            return plans
        drawn = [each.problem(budgets[-1]) for each in self._with_draws()]
        problems = [self.problem(budgets[-1]), *drawn] if drawn else []
        questions = values_to_ask(fitted, person, self.choices, problems, plans)
        risk_range = range_of(fitted, person, plans[0].risk_before) if has_range else None
        for plan, asked in zip(plans, questions, strict=True):
            for each in (plan, *plan.alternatives):
                each.risk_range, each.ask_next = risk_range, asked
        return plans

    def _with_draws(self) -> list["Planner"]:
        """A planner for each of a few draws, as if all their values were known."""
        planners, draws = [], self.person.instance.draws
        for row in () if draws is None else draws[:SPREAD_DRAWS]:
            with suppress(RequestError):  # A draw may leave a formula undefined.
                if drawn := whole_person(self.fitted, row):
                    planners.append(Planner.of(self.fitted, drawn, self.choices.settings, Faults()))
        return planners


def _best_of(plans: list[Plan], are_all: bool) -> Plan:
    """The best of the plans for one budget, with a proof or a bound if all of them have one."""
    best, bounds = min(plans, key=_rank), [p.lower_bound for p in plans]
    if len(plans) == 1 or (are_all and all(plan.optimal for plan in plans)):
        return best
    bound = None
    if are_all and None not in bounds and len({plan.target_reached for plan in plans}) == 1:
        bound = min(each or 0.0 for each in bounds)
    return best.model_copy(update={"optimal": False, "lower_bound": bound})


def _never_worse(found: list[Plan], choices: Choices) -> list[Plan]:
    """The plans, whose budgets rise, with an earlier one in place of any that it beats.

    A plan never gives way to one that pays for less of what is indicated.
    """
    cheapest = min((p for p in found if p.target_reached), key=lambda p: p.cost, default=None)
    plans: list[Plan] = []
    for plan in found:
        is_beaten = cheapest and cheapest is not plan and cheapest.cost <= plan.budget
        if cheapest and is_beaten and _pays_as_much(cheapest, plan, choices):
            plan = _in_place_of(plan, cheapest)
        if plans and _risk(plan) > _risk(plans[-1]) and _pays_as_much(plans[-1], plan, choices):
            plan = _in_place_of(plan, plans[-1])
        plans.append(plan)
    return plans


def _pays_as_much(plan: Plan, other: Plan, choices: Choices) -> bool:
    """Whether it has an action of each indicated group of which the other has one."""
    own, theirs = ({choices.lever_set.indices[a.action] for a in p.actions} for p in (plan, other))
    return all(theirs.isdisjoint(group) or not own.isdisjoint(group) for group in choices.indicated)


def _ranked(plan: Plan, alternatives: list[Plan]) -> Plan:
    """The best of them all, with the others as its alternatives.

    That may be one of `alternatives`, since a search without a proof can miss the best plan.
    """
    if not alternatives:
        return plan
    best, *others = sorted([plan, *alternatives], key=_rank)
    if plan.optimal:
        best, others = plan, sorted(alternatives, key=_rank)
    # An alternative's proof is of a narrower problem than the one that was asked.
    unproved = {"optimal": False, "lower_bound": None}
    others = [other.model_copy(update=unproved) for other in others]
    return (plan if best is plan else _in_place_of(plan, best)).model_copy(
        update={"alternatives": others}
    )


def _in_place_of(plan: Plan, better: Plan) -> Plan:
    """`better` as the answer to the problem of `plan`, whose budget and lower bound still hold."""
    update: dict[str, Any] = {"budget": plan.budget, "optimal": False, "lower_bound": None}
    if better.target_reached == plan.target_reached and plan.lower_bound is not None:
        value = _rank(better)[1]
        update["lower_bound"] = min(plan.lower_bound, value)
        update["optimal"] = value <= plan.lower_bound * (1 + NEGLIGIBLE)
    update["alternatives"] = [
        other.model_copy(update={"budget": plan.budget})
        for other in better.alternatives
        if other.cost <= plan.budget
    ]
    update["warnings"] = [warning for warning in better.warnings if warning != TIME_LIMIT]
    if TIME_LIMIT in plan.warnings and not update["optimal"]:
        update["warnings"].append(TIME_LIMIT)
    return better.model_copy(update=update)


def _rank(plan: Plan) -> tuple[bool, float]:
    """Plans that reach the target come first, by cost, and the others follow, by risk."""
    return (False, plan.cost) if plan.target_reached else (True, _risk(plan))


def _risk(plan: Plan) -> float:
    """A plan that does not apply loses its figures only once it has been ranked."""
    assert plan.risk_after is not None
    return plan.risk_after
