"""Whom to see first, and for what: people and their plans, chosen together under shared limits.

A person's options are the plans that /recommend gives them with some of the limited actions locked
and, if the cost is limited, with a smaller budget.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nextbest import interruption
from nextbest.api import Faults, Notice, Value
from nextbest.arrays import Floats, Ints, Records
from nextbest.errors import Fault, RequestError, suggestion
from nextbest.fitted.parts import Fitted
from nextbest.plan.alike import Member
from nextbest.plan.allocation import ROUNDING, Options, allocate, in_turn, prices_of
from nextbest.plan.many import Planners, ValuesOf, in_words, of_instance, values_if_sound
from nextbest.plan.plans import Planner, deadline_of
from nextbest.plan.problem import NEGLIGIBLE
from nextbest.plan.replies import LeftOut, Listed, Plan, Worklist, parts_of
from nextbest.plan.request import ActionOverride, BudgetedSettings, WorklistSettings
from nextbest.plan.settings import settings_for

_AT_ONCE = 4000
_MOST_BUDGETS, _EVEN_BUDGETS = 200, 12
_FIRST_WIDENING = 1000
_WHY_NO_RISK = ("too_little_known", "estimator_saturated")
_HELD_BACK = "imputed_not_advised"
_OPTION = np.dtype(
    [
        ("person", np.int64),
        ("gain", np.float64),
        ("cost", np.float64),
        ("uses", np.int64),  # A bit for each of the request's limits, as in `locked`.
        ("locked", np.int64),
        ("budget", np.float64),
    ]
)


class _Seen(NamedTuple):
    """What planning for a person showed, beside their options."""

    risk: float | None
    is_urgent: bool
    least_cost: float
    cannot_wait: bool = False
    """Whether a rule puts care in place of their plan."""
    lacks_values: bool = False
    """Whether a step is held back because a value is missing."""


def check_limits(fitted: Fitted, request: WorklistSettings, faults: Faults) -> None:
    named = fitted.actions.named
    for name in (name for name in request.limits if name not in named):
        hint = f"; {suggestion(name, named)}" if named else ""
        faults.add("limits", name, detail=f"is not an action or a tag of this model{hint}")
    settings_for(fitted, request, faults)


class Panel:
    """The people of one worklist. Each has their own best plan, and more once those may matter."""

    def __init__(
        self,
        fitted: Fitted,
        request: WorklistSettings,
        items: Sequence[Any],
        values_of: ValuesOf[Any],
    ) -> None:
        self._fitted, self._request, self._items, self._values_of = (
            fitted,
            request,
            items,
            values_of,
        )
        self._planners = cache(self._with_locks)
        self._budget, names = self._planners(0).budget, fitted.levers.names
        limited = [fitted.actions.named[name] for name in request.limits]
        self._bits = np.array(
            [sum(1 << k for k, own in enumerate(limited) if name in own) for name in names],
            np.int64,
        )
        self.errors: dict[int, list[Fault]] = {}
        self._seen: dict[int, _Seen] = {}
        self._own = self._options(np.arange(len(items)), are_wide=False)
        self._found, people = self._own, self._own["person"]
        self.risks, self.is_urgent = np.full(len(items), np.nan), np.zeros(len(items), np.bool_)
        self.risks[people] = np.array([self._seen[at].risk for at in people.tolist()], np.float64)
        self.is_urgent[people] = [self._seen[at].is_urgent for at in people.tolist()]
        self._least_costs = np.array([self._seen[at].least_cost for at in people.tolist()])
        self._flagged = {at: said for at in self.errors if (said := self._red_flags(items[at]))}
        self._is_narrow = np.zeros(len(items), np.bool_)
        self._is_narrow[people] = (self._own["uses"] != 0) | (request.total_cost is not None)
        self._widen(np.flatnonzero(self.is_urgent))

    def choose(self, capacity: int | None) -> tuple[Records, float]:
        """The chosen options, with the urgent first, and a bound on the total of any choice."""
        urgent, room = self._for_the_urgent(capacity)
        found, prices, bound = self._priced(room)
        taken, exact = allocate(self._as_options(found), room, prices)
        if not np.any(self._is_narrow[self._own["person"]] & (self._own["gain"] > NEGLIGIBLE)):
            bound = min(bound, exact)
        chosen = found[taken][np.lexsort((found["person"][taken], -found["gain"][taken]))]
        return np.append(urgent, chosen), bound + urgent["gain"].sum()

    def bound(self, capacity: int) -> float:
        urgent, room = self._for_the_urgent(capacity)
        return float(self._priced(room)[2] + urgent["gain"].sum())

    def _priced(self, room: Floats) -> tuple[Records, Floats, float]:
        """The options that may matter to those who are not urgent, the prices, and their bound."""
        batch = max(_FIRST_WIDENING, min(4 * int(room[0]), len(self._items) // 12))
        wanted = self._own["gain"] > NEGLIGIBLE
        while True:
            narrow = self._own[wanted & self._is_narrow[self._own["person"]]]
            self._widen(narrow["person"][np.argsort(-narrow["gain"], kind="stable")[:batch]])
            found = self._found[~self.is_urgent[self._found["person"]]]
            found = found[
                (found["gain"] > NEGLIGIBLE) & np.all(self._uses(found) <= room + ROUNDING, axis=1)
            ]
            prices, bound = prices_of(self._as_options(found), room)
            # Nobody else can be worth an appointment and a step, whatever their other plans are.
            least = prices[0] + prices[-1] * self._least_costs
            wanted, batch = self._own["gain"] > least + NEGLIGIBLE, 2 * batch
            if not np.any(wanted & self._is_narrow[self._own["person"]]):
                return found, prices, bound

    def by_risk(self, capacity: int | None) -> float:
        """The total from the highest risk down, with the best plan that still fits for each."""
        urgent, room = self._for_the_urgent(capacity)
        ranked = np.flatnonzero(~np.isnan(self.risks) & ~self.is_urgent)
        called = ranked[np.argsort(-self.risks[ranked], kind="stable")[: int(room[0])]]
        self._widen(called)
        found = self._found[np.isin(self._found["person"], called)]
        order = np.argsort(-self.risks[found["person"]], kind="stable")
        return float(
            urgent["gain"].sum()
            + found["gain"][in_turn(self._as_options(found), order, room)].sum()
        )

    def worklist(self, identifiers_of: Callable[[Any], dict[str, Value | None]]) -> Worklist:
        capacity = self._request.capacity
        chosen, bound = self.choose(capacity)
        people = self._own["person"]
        lacks = np.array([self._seen[at].lacks_values for at in people.tolist()], np.bool_)
        is_apart = np.isnan(self.risks[people]) | (lacks & (self._own["gain"] <= NEGLIGIBLE))
        apart = self._own[is_apart & ~self.is_urgent[people]]
        listed = [
            Listed(
                index=at,
                identifiers=identifiers_of(self._items[at]),
                urgent=self.is_urgent[at],
                **fields,
            )
            for at, fields in self._with_plans(np.append(chosen, apart))
        ]
        served = int(self.is_urgent.sum())
        listed[served:served] = [
            Listed(
                index=at,
                identifiers=identifiers_of(self._items[at]),
                urgent=True,
                reason=f"{said} There is no plan: {in_words(self.errors[at])}",
                errors=of_instance(at, self.errors[at]),
            )
            for at, said in self._flagged.items()
        ]
        on_the_list = {*chosen["person"].tolist(), *self._flagged}
        others = [each for each in listed if each.index not in on_the_list]
        left_out = [
            LeftOut(index=each.index, identifiers=each.identifiers, reason=_in_full(each))
            for each in others
            if not (each.plan and parts_of(each.plan))
        ]
        left_out += [
            LeftOut(
                index=at,
                identifiers=identifiers_of(self._items[at]),
                reason=in_words(errors),
                errors=of_instance(at, errors),
            )
            for at, errors in self.errors.items()
            if at not in self._flagged
        ]
        warnings, urgent = [], served + len(self._flagged)
        if capacity is not None and urgent > capacity:
            message = (
                f"{urgent:,} people are urgent, and the capacity is {capacity:,}. All are listed."
            )
            warnings.append(Notice(code="urgent_over_capacity", message=message))
        total = sum(_gain(each.plan) for each in listed if each.plan)
        return Worklist(
            model=self._fitted.spec.name,
            model_version=self._fitted.version,
            people=len(self._items),
            chosen=[each for each in listed if each.index in on_the_list],
            total=total,
            upper_bound=max(bound, total),
            total_by_risk=self.by_risk(capacity),
            unranked=[each for each in others if each.plan and parts_of(each.plan)],
            left_out=sorted(left_out, key=lambda each: each.index),
            warnings=warnings,
        )

    def _for_the_urgent(self, capacity: int | None) -> tuple[Records, Floats]:
        """They are served first, by their gain. Also returns the room that is left."""
        request, count = self._request, len(self._items)
        room = np.array([count, *request.limits.values(), request.total_cost or 0], np.float64)
        own = self._own[self.is_urgent[self._own["person"]]]
        own = own[np.argsort(-own["gain"], kind="stable")]
        found = self._found[self.is_urgent[self._found["person"]]]
        places = np.zeros(count, np.int64)
        places[own["person"]] = np.arange(len(own))
        taken = found[
            in_turn(
                self._as_options(found), np.argsort(places[found["person"]], kind="stable"), room
            )
        ]
        own[places[taken["person"]]] = taken  # If the request fixes a step, no option may fit.
        room[0] = count if capacity is None else min(capacity - len(self._flagged), count)
        can_wait = [not self._seen[at].cannot_wait for at in own["person"].tolist()]
        own = own[np.argsort(can_wait, kind="stable")]
        return own, (room - self._uses(own).sum(axis=0)).clip(0)

    def _red_flags(self, item: Any) -> str:
        """A row that gets no plan is still urgent if its sound values say so."""
        with suppress(RequestError):
            found = self._fitted.rules.red_flags(self._values_of(item, Faults()))
            return " ".join(each.message for each in found)
        return ""

    def _uses(self, found: Records) -> Floats:
        """(options, limits): an appointment, each limited action, and any limited cost."""
        bits = found["uses"][:, None] >> np.arange(len(self._request.limits)) & 1
        costs = found["cost"] * (self._request.total_cost is not None)
        return np.column_stack([np.ones(len(found)), bits, costs])

    def _as_options(self, found: Records) -> Options:
        return Options(found["person"], found["gain"], self._uses(found))

    def _widen(self, people: Ints) -> None:
        """A limit is no way round what is indicated, so no plan may gain more than one's own."""
        if not len(people := people[self._is_narrow[people]]):
            return
        self._is_narrow[people] = False
        most = np.zeros(len(self._items))
        most[self._own["person"]] = self._own["gain"]
        more = self._options(np.sort(people), are_wide=True)
        more = more[more["gain"] <= most[more["person"]] + NEGLIGIBLE]
        found = np.append(self._found, more)
        is_limited = (found["locked"] != 0) | (found["budget"] < self._budget)
        keys = found["locked"], -found["budget"], -found["gain"], is_limited, found["person"]
        self._found = found[np.lexsort(keys)]

    def _options(self, people: Ints, *, are_wide: bool) -> Records:
        found = [np.zeros(0, _OPTION)]
        for start in range(0, len(people), _AT_ONCE):
            chunk, alike = people[start : start + _AT_ONCE].tolist(), self._planners(0).alike
            members: dict[int, Member | None] = dict.fromkeys(chunk)
            if alike:
                values = [values_if_sound(self._values_of, self._items[at]) for at in chunk]
                members = dict(zip(chunk, alike.members(values), strict=True))
            waiting = {0: set(chunk)}
            while waiting:
                locked = min(waiting)
                its = {at: members[at] for at in sorted(waiting.pop(locked))}
                found.append(own := self._planned(its, locked, are_wide))
                for bit in (1 << k for k in range(len(self._request.limits) * are_wide)):
                    if users := own["person"][own["uses"] & bit != 0].tolist():
                        waiting.setdefault(locked | bit, set()).update(users)
        return np.sort(np.concatenate(found), order="person", kind="stable")

    def _planned(self, people: Mapping[int, Member | None], locked: int, are_wide: bool) -> Records:
        """The distinct plans of these people, with the limits in `locked` locked."""
        planners, found, members = self._planners(locked), [], list(people.values())
        places, has_budgets = (
            np.array(list(people)),
            are_wide and self._request.total_cost is not None,
        )

        def budgets(planner: Planner) -> tuple[float, ...]:
            return _budgets(planner, self._budget) if has_budgets else (self._budget,)

        for group, menu, own, picks, gains in (
            planners.alike.best(members, budgets, has_budgets) if planners.alike else ()
        ):
            rows, columns = np.nonzero(np.diff(picks, append=-1))
            plans, part = picks[rows, columns], np.zeros(len(rows), _OPTION)
            part["person"], part["gain"], part["locked"] = (
                places[own][rows],
                gains[rows, columns],
                locked,
            )
            part["cost"], part["budget"] = menu.costs[plans], np.take(menu.budgets, columns)
            part["uses"] = np.bitwise_or.reduce((menu.wholes[plans] != 0) * self._bits, axis=1)
            found.append(part)
            least = _least_cost(group.planner)
            for at in () if are_wide else own:
                if member := members[at]:
                    is_urgent = _is_urgent(member.like.warnings)
                    self._seen[places[at]] = _Seen(member.today.risk, is_urgent, least)
        done = {at for part in found for at in part["person"].tolist()}
        for at in (at for at in people if at not in done):
            interruption.check()
            try:
                settings, faults = planners.settings, Faults()
                person = planners.person(self._items[at], self._values_of, faults)
                planner = Planner.of(self._fitted, person, settings, faults, deadline_of(settings))
                made = planner.plans(list(budgets(planner)))
            except RequestError as error:
                if not are_wide:
                    self.errors[at] = list(error.faults)
                continue
            if not are_wide:
                is_urgent = _is_urgent(planner.person.warnings)
                self._seen[at] = _Seen(
                    planner.person.risk,
                    is_urgent,
                    _least_cost(planner),
                    bool(planner.person.verdict.instead_of_a_plan),
                    any(w.code == _HELD_BACK for w in made[0].warnings),
                )
            has_risk, indices = planner.person.risk is not None, self._fitted.levers.indices
            uses = (
                np.bitwise_or.reduce(self._bits[[indices[n] for n in parts_of(p)]]) for p in made
            )
            rows_of_plans = [
                (at, _gain(plan) * has_risk, plan.cost, used, locked, plan.budget)
                for plan, used in zip(made, uses, strict=True)
            ]
            found.append(np.array(rows_of_plans, _OPTION))
        return np.concatenate([np.zeros(0, _OPTION), *found])

    def _with_plans(self, found: Records) -> Iterator[tuple[int, dict[str, Any]]]:
        """For each option in order, its person and the fields of a `Listed` that hold its plan."""
        fields: dict[int, dict[str, Any]] = {}
        for locked, budget in set(found[["locked", "budget"]].tolist()):
            people = found["person"][
                (found["locked"] == locked) & (found["budget"] == budget)
            ].tolist()
            limits = self._named(locked)
            withheld = {a for name in limits for a in self._fitted.actions.named[name]}
            withheld -= set(self._planners(0).settings.refused)
            limits += ["total_cost"] * (budget < self._budget)
            planners = Planners(self._fitted, self._with_locked(locked, budget=budget))
            results = planners.plans((self._items[at] for at in people), self._values_of)
            for at, (plan, errors) in zip(people, results, strict=True):
                if plan is None:
                    self.errors[at] = errors
                    continue
                # The patient has refused nothing.
                plan.not_taken = [
                    each.model_copy(update={"reason": "budget"})
                    if each.action in withheld
                    else each
                    for each in plan.not_taken
                ]
                reason = self._reason(plan)
                if limits and self.is_urgent[at]:
                    reason = f"{reason} The limit on {' and '.join(limits)} cuts their plan short."
                fields[at] = {"plan": plan, "limited_by": limits, "reason": reason}
        return ((at, fields[at]) for at in found["person"].tolist() if at in fields)

    def _reason(self, plan: Plan) -> str | None:
        rules = self._fitted.spec.rules
        said = [
            w.message
            for w in plan.warnings
            if w.severity == "critical"
            or (w.rule and rules[w.rule].out_of_scope)
            or w.code in _WHY_NO_RISK
        ]
        if not said and not parts_of(plan) and any(w.code == _HELD_BACK for w in plan.warnings):
            wanted = "; ".join(each.label for each in plan.ask_next or ()) or "the missing values"
            return f"Too little is known to advise a step. Obtain: {wanted}."
        return " ".join(said) or None

    def _named(self, locked: int) -> list[str]:
        return [name for k, name in enumerate(self._request.limits) if locked >> k & 1]

    def _with_locked(self, locked: int, **changed: object) -> BudgetedSettings:
        actions = self._request.actions
        locks = {
            name: actions.get(name, ActionOverride()).model_copy(update={"locked": True})
            for name in self._named(locked)
        }
        return self._request.model_copy(update={"actions": actions | locks, **changed})

    def _with_locks(self, locked: int) -> Planners:
        return Planners(self._fitted, self._with_locked(locked, max_alternatives=0))


def _budgets(planner: Planner, most: float) -> tuple[float, ...]:
    """Every total that some actions could cost or, if there are other levers, an even spread."""
    choices, totals = planner.choices, {0.0}
    by_group: dict[object, set[float]] = {}
    for lever, cost in enumerate(choices.levers["cost_up"].tolist()):
        if lever >= choices.lever_set.first_action and lever not in choices.closed:
            by_group.setdefault(choices.lever_set.groups[lever], set()).add(cost)
    for costs in by_group.values():
        if len(totals) <= _MOST_BUDGETS:
            totals |= {
                own for total in totals for cost in costs if (own := round(total + cost, 12)) < most
            }
    if choices.lever_set.first_action or len(totals) > _MOST_BUDGETS:
        totals = set((most * (np.arange(_EVEN_BUDGETS) / _EVEN_BUDGETS) ** 2).tolist())
    return tuple(sorted(totals | {most}))


def _in_full(listed: Listed) -> str:
    """Whoever is left out has no plan in the reply, so the reason must carry its warnings."""
    reason, warnings = listed.reason or "", listed.plan.warnings if listed.plan else []
    others = (w.message for w in warnings if w.severity == "warning" and w.message not in reason)
    return " ".join([reason, *others]).strip()


def _least_cost(planner: Planner) -> float:
    """No plan with a step costs less. A habit may move a little, and a fixed step is free."""
    choices = planner.choices
    if choices.lever_set.first_action or choices.settings.required:
        return 0.0
    costs = enumerate(choices.levers["cost_up"].tolist())
    return float(min((cost for lever, cost in costs if lever not in choices.closed), default=0))


def _gain(plan: Plan) -> float:
    """The model's own drop stands in where it has no estimate of the benefit."""
    return (
        plan.benefit.estimate if plan.benefit else (plan.risk_before or 0) - (plan.risk_after or 0)
    )


def _is_urgent(warnings: list[Notice]) -> bool:
    return any(warning.severity == "critical" for warning in warnings)
