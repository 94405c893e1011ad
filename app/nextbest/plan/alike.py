"""Searching for many people's plans at once, where hazard ratios count all that a plan can do.

People of whom the rules and the actions' conditions say the same have the same `Choices`. So their
feasible plans are listed once, and all the plans of all the people are scored in one pass. Those
who then get the same advice share one reply from the ordinary planner, with their own figures.

Whoever does not fit, as for a gap to draw or a requirement to keep, is left to that planner.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Bools, Floats, Ints
from nextbest.compiled import compiled
from nextbest.errors import RequestError
from nextbest.fitted.parts import Fitted
from nextbest.person import Person, judged
from nextbest.plan.objective import STAND_IN
from nextbest.plan.plans import Planner, best_plan
from nextbest.plan.problem import NEGLIGIBLE
from nextbest.plan.replies import NotTaken, Plan
from nextbest.plan.reply import Variants, figures
from nextbest.plan.settings import Settings
from nextbest.plan.solvers.auto import Search
from nextbest.spec.schema import Instance
from nextbest.spec.today import Today

_MOST_LISTED = 4000
_MOST_REMEMBERED = 8000
_MOST_SCORED_AT_ONCE = 20_000


class Menu(NamedTuple):
    """The plans that some choices allow. Each way to pay for what is indicated has its own run of
    them, from the cheapest.
    """

    budgets: tuple[float, ...]
    wholes: Floats
    costs: Floats
    is_start: Bools
    """Whether the plan has no optional step."""
    has_given: Bools
    spans: Ints
    """(searches, 3): the position of a budget, and the start and end of a run that it pays for."""


@dataclass(eq=False)
class Group:
    """People who have the same choices. `planner` is that of the first of them."""

    planner: Planner
    menus: dict[object, Menu | None] = field(default_factory=dict)
    variants: dict[int, Variants] = field(default_factory=dict)
    replies: dict[object, dict[str, Any]] = field(default_factory=dict)

    def listed(self, budgets: tuple[float, ...]) -> Menu | None:
        """It is None if the plans are too many to list. The budgets must rise."""
        by_way: dict[frozenset[int], list[int]] = {}
        for at, budget in enumerate(budgets):
            for way in self.planner.choices.ways_to_pay(budget):
                by_way.setdefault(way, []).append(at)
        runs, spans, size = [], [], 0
        for way, its in by_way.items():
            planner = replace(self.planner, choices=replace(self.planner.choices, paid=way))
            problem = planner.problem(budgets[its[-1]])
            feasible, points = problem.feasible, problem.feasible.start[None]
            if feasible.size:
                if not (enumeration := Search(problem).enumeration(problem, _MOST_LISTED)):
                    return None
                points = np.concatenate(list(enumeration.batches()))
                points = points[feasible.holds(points)]
            costs = feasible.costs(points).sum(axis=1)
            order = np.argsort(costs, kind="stable")
            ends = costs[order].searchsorted(
                [feasible.allowance_of(budgets[at]) for at in its], "right"
            )
            spans += [(at, size, size + end) for at, end in zip(its, ends, strict=True)]
            has_given, size = np.full(len(order), feasible.given is not None), size + len(order)
            runs.append(
                (
                    feasible.whole(points[order]),
                    feasible.spent + costs[order],
                    order == 0,
                    has_given,
                )
            )
        wholes, costs, is_start, has_given = map(np.concatenate, zip(*runs, strict=True))
        return Menu(budgets, wholes, costs, is_start, has_given, np.array(spans, np.int64))


class Member(NamedTuple):
    today: Today
    like: Person
    """The first person of whom the rules said the same."""
    offer: bytes
    amounts: Floats

    @property
    def person(self) -> Person:
        return replace(
            self.like, instance=self.today.person, today=self.today, risk=self.today.risk
        )


class Alike:
    """It remembers the groups that it has met, so that it gets quicker along a table."""

    def __init__(self, fitted: Fitted, settings: Settings) -> None:
        self._fitted, self._settings = fitted, settings
        self._people: dict[object, Person | None] = {}
        self._groups: dict[object, Group | None] = {}
        self._shared: dict[NotTaken, NotTaken] = {}

    @staticmethod
    def suits(fitted: Fitted, settings: Settings) -> bool:
        request, model = settings.request, fitted.risk_model
        is_exact_in_batches = model.trees or model.formula is not None
        has_actions_only = not len(fitted.schema.with_role("direct", "indirect", "derived"))
        are_ratios_plain = fitted.ratios.are_alike_for_all and not fitted.learned
        is_one_plan = request.target_risk is None and not request.max_alternatives
        is_plain = request.solver == "auto" and is_one_plan and not settings.required
        has_ratios_only = fitted.rests_on_trials and are_ratios_plain and len(fitted.actions)
        return bool(is_exact_in_batches and has_actions_only and has_ratios_only and is_plain)

    def members(self, people: Sequence[Mapping[str, Any] | None]) -> list[Member | None]:
        instances = list(map(self._instance, people))
        found = iter(self._sorted([each for each in instances if each]))
        return [next(found) if each else None for each in instances]

    def best(
        self,
        members: Sequence[Member | None],
        budgets: Callable[[Planner], tuple[float, ...]],
        name: object,
    ) -> Iterator[tuple[Group, Menu, list[int], Ints, Floats]]:
        """For each group: its menu, its members' positions, their best plan on it for each budget,
        (members, budgets), and what each of those gains. `name` stands for the `budgets`.
        """
        by_group: dict[Group, list[int]] = {}
        for at, member in enumerate(members):
            if member and (group := self._group(member)):
                by_group.setdefault(group, []).append(at)
        for group in (group for group in by_group if name not in group.menus):
            group.menus[name] = group.listed(budgets(group.planner))
        menus = ((group, group.menus[name], own) for group, own in by_group.items())
        listed = [(group, menu, own) for group, menu, own in menus if menu]
        scored = self._scored(members, [(g, own, menu.wholes) for g, menu, own in listed])
        for (group, menu, own), (found, _) in zip(listed, scored, strict=True):
            picks = _best(np.ascontiguousarray(found[0]), menu.spans, len(menu.budgets), NEGLIGIBLE)
            has_risk = group.planner.person.risk is not None
            gains = (
                self._risks(members, own)[:, None] - np.take_along_axis(found[0], picks, 1)
            ) * has_risk
            # The planner itself takes back the steps of a plan that gains too little.
            least = self._settings.min_benefit * has_risk or -np.inf
            is_kept = np.all(menu.is_start[picks] | (gains > least + NEGLIGIBLE), axis=1)
            yield group, menu, np.compress(is_kept, own).tolist(), picks[is_kept], gains[is_kept]

    def plans(self, members: Sequence[Member | None], budget: float) -> Iterator[Plan | None]:
        """Each one's plan, or None for those who are left to the planner."""
        advised: list[tuple[Group, Variants, int, list[int], Floats]] = []
        for group, menu, own, picks, _ in self.best(members, lambda _: (budget,), budget):
            by_pick: dict[int, list[int]] = {}
            for at, (pick,) in zip(own, picks.tolist(), strict=True):
                by_pick.setdefault(pick, []).append(at)
            for pick, its in by_pick.items():
                if pick not in group.variants:
                    first, whole = group.planner, menu.wholes[pick]
                    group.variants[pick] = Variants(
                        first.person, first.choices, whole, budget, menu.has_given[pick]
                    )
                tried = np.vstack([menu.wholes[pick], group.variants[pick].plans])
                advised.append((group, group.variants[pick], pick, its, tried))

        # A plan is built only when it is asked for, since holding many slows the garbage collector.
        ready: list[Callable[[], Plan] | None] = [None] * len(members)
        scored = self._scored(members, [(group, its, tried) for group, _, _, its, tried in advised])
        for (group, variants, pick, its, _), (found, rows) in zip(advised, scored, strict=True):
            for at, each, row in zip(its, found.swapaxes(0, 1), rows[:, 0].copy(), strict=True):
                ready[at] = partial(self._plan, members[at], group, variants, pick, each, row)
        for build in ready:
            try:
                yield build() if build else None
            except RequestError:  # The planner will name the fault.
                yield None

    def _plan(
        self,
        member: Member | None,
        group: Group,
        variants: Variants,
        pick: int,
        found: Floats,
        row: Floats,
    ) -> Plan:
        assert member
        ((risk, *others), (log, *_), (error, *_)), (instance, before, _) = (
            found.tolist(),
            member.today,
        )
        objective = group.planner.objective.of_another(instance.row, before)
        assessment = objective.by_ratios(risk, log, error)
        shares, tried = variants.read(iter(others), objective.risk_today, risk)
        benefit, warnings = assessment.benefit, member.like.warnings
        key = pick, *tried.values(), benefit and benefit.low <= 0 < benefit.high
        if (reply := group.replies.get(key)) is None:
            settings, budget = self._settings, variants.budget
            plan = best_plan(self._fitted, member.person, settings, budget, Faults(), np.inf)
            reply = group.replies[key] = (
                dict(plan)
                | {
                    "not_taken": [self._shared.setdefault(each, each) for each in plan.not_taken],
                    "warnings": plan.warnings[len(warnings) :],
                }
                | dict.fromkeys(("actions", "effects", "outcomes", "instance_after"))
            )
            return plan
        own = figures(self._fitted, instance, objective, variants, row, assessment, shares)
        own["warnings"] = warnings + reply["warnings"]
        if before is None:
            own |= dict.fromkeys(("risk_before", "risk_after"))
            own["actions"] = [action | {"contribution": None} for action in own["actions"]]
        else:
            own["lower_bound"] = risk if reply["optimal"] else None
            own["risk_range"] = reply["risk_range"] and {"low": before, "high": before}
        return Plan(**reply | own)

    def _instance(self, values: Mapping[str, Any] | None) -> Instance | None:
        schema, faults = self._fitted.schema, Faults()
        with suppress(RequestError):
            instance = schema.instance(values or {}, faults)
            asked = (schema[column] for column in instance.imputed)
            would_be_drawn = any((f.usual, f.typical) != (None, None) for f in asked)
            if values and not faults and not (self._settings.request.impute and would_be_drawn):
                return instance
        return None

    def _sorted(self, instances: list[Instance]) -> list[Member | None]:
        """The rules say who has a risk, and may then read it, so they are asked twice."""
        fitted, rules = self._fitted, self._fitted.rules
        rows = np.reshape([each.row for each in instances], (-1, len(fitted.schema)))
        risks = fitted.risk_model.probabilities(rows)[:, fitted.risk_model.avoid]
        rows, riskless = np.column_stack([rows, risks]), list(map(Today, instances))
        with_risk = [
            Today(each, risk, [column for column in each.imputed if column in fitted.risk_reads])
            for each, risk in zip(instances, risks.tolist(), strict=True)
        ]
        keys = zip(rules.keys(riskless, rows), rules.keys(with_risk, rows), strict=True)
        likes = list(map(self._like, with_risk, keys))
        todays = [
            pair[bool(like and like.risk is not None)]
            for like, *pair in zip(likes, riskless, with_risk, strict=True)
        ]
        offers = zip(todays, likes, *fitted.actions.offers(todays, rows), strict=True)
        return [
            Member(today, like, key, amounts) if like else None
            for today, like, key, amounts in offers
        ]

    def _like(self, today: Today, of_the_rules: object) -> Person | None:
        instance, fitted = today.person, self._fitted
        if today.risk == 1:  # A formula may be undefined.
            return None
        gaps = (
            tuple(instance.imputed),
            tuple(instance.assumed),
            tuple(w.feature for w in instance.warnings),
        )
        key = of_the_rules, gaps, fitted.is_unusual(instance.row)
        if key not in self._people:
            person = judged(fitted, Today(instance), Faults())
            is_apart = not person or person.needed or person.verdict.instead_of_a_plan
            _remember(self._people, key, None if is_apart else person)
        return self._people.get(key)

    def _group(self, member: Member) -> Group | None:
        like, verdict = member.like, member.like.verdict
        unknown = str((verdict.might_lock, verdict.may_be_urgent)) if like.instance.imputed else ""
        gaps = tuple(like.instance.imputed), tuple(like.instance.assumed), like.risk is None
        key = member.offer, frozenset(verdict.locked.items()), unknown, gaps
        if verdict.requirements:
            return None
        if key not in self._groups:
            group = None
            with suppress(RequestError):
                planner = Planner.of(self._fitted, member.person, self._settings, Faults())
                group = None if planner.choices.conditions else Group(planner)
            _remember(self._groups, key, group)
        return self._groups.get(key)

    def _scored(
        self, members: Sequence[Member | None], work: list[tuple[Group, list[int], Floats]]
    ) -> Iterator[tuple[Floats, Floats]]:
        """For each group, some of its members and some whole plans: `Objective.of_many` as
        (3, members, plans), and the rows that they lead to, (members, plans, features).
        """
        sizes = np.array([len(own) * len(plans) for _, own, plans in work], np.int64)
        turns = sizes.cumsum() // _MOST_SCORED_AT_ONCE
        for turn in np.unique(turns):
            part = [work[at] for at in np.flatnonzero(turns == turn)]
            people = [m for _, own, _ in part for at in own if (m := members[at])]
            counts = [len(plans) for _, own, plans in part for _ in own]
            owners, first = np.arange(len(people)).repeat(counts), part[0][0].planner
            taken = np.concatenate([p for _, own, plans in part for p in [plans != 0] * len(own)])
            todays = np.array([each.today.person.row for each in people])
            amounts = np.array([each.amounts for each in people])
            states = first.choices.transition.states_of_many(todays, amounts, owners, taken)
            risks = self._risks(people, range(len(people)))
            found, start = first.objective.of_many(states, todays[owners], risks[owners]), 0
            for _, own, plans in part:
                shape, end = (len(own), len(plans)), start + len(own) * len(plans)
                yield (
                    found[:, start:end].reshape(3, *shape),
                    states.rows[start:end].reshape(*shape, -1),
                )
                start = end

    @staticmethod
    def _risks(members: Sequence[Member | None], places: Sequence[int]) -> Floats:
        risks = (member.today.risk for at in places if (member := members[at]))
        return np.array([STAND_IN if risk is None else risk for risk in risks])


def _remember(memory: dict[object, Any], key: object, value: object) -> None:
    """Starting again bounds the memory, and unlike an LRU cache it is safe among threads."""
    if len(memory) > _MOST_REMEMBERED:
        memory.clear()
    memory[key] = value


@compiled
def _best(risks: Floats, spans: Ints, budgets: int, negligible: float) -> Ints:
    """(people, budgets). As in `Problem.best_of`, the cheapest wins a tie within one search."""
    picks = np.full((len(risks), budgets), -1)
    for person in range(len(risks)):
        own = risks[person]
        for budget, start, end in spans:
            pick, least = start, own[start:end].min()
            while own[pick] > least + negligible:
                pick += 1
            if picks[person, budget] < 0 or own[pick] < own[picks[person, budget]]:
                picks[person, budget] = pick
    return picks
