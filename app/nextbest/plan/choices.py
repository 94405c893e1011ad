"""One person's choices: every lever, and for each that is closed to them, the reason."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Bools, Floats, Records, frozen
from nextbest.fitted.learned import PersonalEffect
from nextbest.fitted.levers import LeverSet
from nextbest.fitted.parts import Fitted
from nextbest.fitted.ratios import HazardRatios
from nextbest.person import Person
from nextbest.plan import projection
from nextbest.plan.feasible import ROUNDING, FeasibleSet, Given
from nextbest.plan.settings import Settings
from nextbest.plan.states import Transition
from nextbest.spec.actions import Offer
from nextbest.spec.formulas import Formula

Reason = Literal[
    "refused",
    "rule",
    "not_eligible",
    "no_overlap",
    "no_figure",
    "unsupported",
    "unknown_value",
    "not_best",
]
_MOST_WAYS = 64
_WITHOUT_EVIDENCE = ("no_figure", "unsupported")


class Closed(NamedTuple):
    reason: Reason
    needs: frozenset[int] = frozenset()
    """The imputed columns that would have to be known, if no firmer reason closes it anyway."""


@dataclass(frozen=True)
class Choices:
    lever_set: LeverSet
    levers: Records
    """All of the model's, starting at this person's values."""
    closed: dict[int, Closed]
    """By the index of each lever that no plan may move."""
    rivals: Bools
    """(levers, levers): the pairs that no plan may have both of."""
    conditions: list[Formula]
    """What the person's row must meet after any plan."""
    transition: Transition
    settings: Settings
    offer: Offer
    ratios: HazardRatios
    fixed: dict[int, float] = field(default_factory=dict)
    """By lever, the values of the direct features that the request fixes."""
    required: list[list[int]] = field(default_factory=list)
    """Groups of actions, each with its cheapest first. A plan has one of each, for nothing."""
    indicated: list[list[int]] = field(default_factory=list)
    """The same, for the groups that are paid for before anything else."""
    paid: frozenset[int] = frozenset()
    """The first actions of those among `indicated` that this search begins with."""

    def is_safe(self, lever: int) -> bool:
        """Whether it is open, or closed only because nothing could show what it gains."""
        why = self.closed.get(lever)
        return why is None or (why.reason in _WITHOUT_EVIDENCE and not why.needs)

    def ways_to_pay(self, budget: float) -> list[frozenset[int]]:
        """The sets of indicated groups that fit the limits, and leave no room for another."""
        firsts = [group[0] for group in self.indicated]
        if not firsts or self._fits(frozenset(firsts), budget):
            return [frozenset(firsts)]
        ways = [frozenset[int]()]
        for first in firsts:
            longer = ((way | {first}, way) for way in ways)
            ways = [w for pair in longer for w in pair if first not in w or self._fits(w, budget)]
            del ways[_MOST_WAYS:]
        found = set(ways)
        return [way for way in ways if not any(way | {i} in found for i in firsts if i not in way)]

    @property
    def lists_every_way(self) -> bool:
        return bool(2 ** len(self.indicated) <= _MOST_WAYS)

    def within(self, budget: float, power: int | None = None) -> FeasibleSet:
        """It has only the levers that can move, with limits narrowed to what the budget buys."""
        power, levels, limit = power or self.settings.power, self.lever_set.levels, self._room
        levers, origin = self.levers, self.origin(self.paid)
        groups = self.required + [group for group in self.indicated if group[0] in self.paid]
        replaces = {index: first for first, *others in groups for index in others}
        is_open = [
            (limit != 0 or i in replaces) and i not in self.closed for i in range(len(levers))
        ]
        for step in [*self.fixed, *(group[0] for group in groups)]:
            for index in [step, *self.rivals[step].nonzero()[0].tolist()]:
                is_open[index] &= replaces.get(index) == step
        if replaces:
            costs = (levers := levers.copy())["cost_up"]
            for index, first in replaces.items():
                costs[index] -= costs[first]
        spent = self._cost(self.paid)
        allowance = budget * (1 + ROUNDING) - spent
        levers = frozen(
            projection.within_reach(
                frozen(levers), np.array(is_open, np.bool_), levels, allowance, power
            )
        )
        indices = levers["index"]
        first_action = int(indices.searchsorted(self.lever_set.first_action))
        has_actions, given = first_action < len(levers), None
        if groups or self.fixed:
            given = Given(spent, [replaces.get(index, -1) for index in indices.tolist()], limit)
        return FeasibleSet(
            levers,
            levels,
            allowance,
            power,
            int(min(limit + sum(len(group) > 1 for group in groups), len(levers))),
            self.conditions,
            self.transition,
            rivals=self.rivals.take(indices, 0).take(indices, 1) if has_actions else None,
            actions=indices[first_action:] - self.lever_set.first_action,
            action_count=has_actions * (len(self.levers) - self.lever_set.first_action),
            origin=origin,
            given=given,
        )

    def origin(self, actions: Collection[int] = ()) -> Floats:
        """The whole plan that has the fixed steps, these actions, and nothing else."""
        plan = np.array(self.levers["start"])
        for index, value in self.fixed.items():
            plan[index] = value
        for index in (*actions, *(group[0] for group in self.required)):
            plan[index] = 1
        return plan

    def keep_rules(self, plans: Floats) -> Bools:
        """Which of these whole plans meet the conditions, and have no rivals."""
        result = projection.have_no_rivals(plans != self.levers["start"], self.rivals)
        rows = self.transition.after(plans).rows if self.conditions else plans
        for condition in self.conditions:
            result &= condition(rows, self.transition.today) == 1
        return result

    def without(self, levers: Collection[int]) -> Self:
        """The choices for an alternative, if it `can_do_without` these."""
        required, indicated = (
            [[index for index in group if index not in levers] for group in groups]
            for groups in (self.required, self.indicated)
        )
        closed = self.closed | dict.fromkeys(levers, Closed("not_best"))
        return replace(self, closed=closed, required=required, indicated=indicated)

    def can_do_without(self, levers: frozenset[int]) -> bool:
        """An alternative still has every fixed step, and an action of every indicated group."""
        groups = self.required + self.indicated
        return levers.isdisjoint(self.fixed) and not any(map(levers.issuperset, groups))

    def displaces(self, action: int, steps: list[int]) -> bool:
        """Whether a plan with these steps could only have the action in place of a given one."""
        groups = [group for group in self.required + self.indicated if action not in group]
        given = [*self.fixed, *(index for group in groups for index in group if index in steps)]
        return bool(given) and bool(self.rivals[action, given].any())

    @property
    def _room(self) -> float:
        """How many more changes a plan may have."""
        limit = self.settings.max_changes
        return math.inf if limit is None else limit - len(self.paid)

    def _cost(self, actions: Collection[int]) -> float:
        costs = self.levers["cost_up"].tolist() if actions else []
        return math.fsum(costs[index] for index in actions)

    def _fits(self, actions: frozenset[int], budget: float) -> bool:
        if len(actions) > self._room or self._cost(actions) > budget * (1 + ROUNDING):
            return False
        return len(actions) == 1 or bool(self.keep_rules(self.origin(actions)[None])[0])


def choices_for(fitted: Fitted, person: Person, settings: Settings, faults: Faults) -> Choices:
    """Raises RequestError if the person leaves one of the spec's formulas undefined."""
    instance, lever_set, first = person.instance, fitted.levers, fitted.levers.first_action
    offer = fitted.actions.offer(person.today, faults)
    ineligible = {
        n for n, is_so in zip(fitted.actions.names, offer.is_eligible, strict=True) if not is_so
    }
    learned = {
        lever_set.indices[name] - first: effect.for_person(instance, person.risk)
        for name, effect in fitted.learned.items()
    }
    ratios = fitted.ratios.for_person(instance, ineligible, learned, faults)
    mode, limits = settings.request.indirect, settings.limits
    transition = Transition(fitted, instance, mode, offer.amounts, limits)
    if mode == "replace":
        for column in np.flatnonzero(np.isnan(transition.today)).tolist():
            name = fitted.schema[column].name
            faults.add("instance", name, detail='is not finite in "replace" mode')
    faults.raise_any()

    levers = projection.starting_at(frozen(settings.levers), lever_set.levels, frozen(instance.row))
    if offer.costs:
        levers["cost_up"][first:] = offer.costs
    for index, cost in settings.costs.items():
        levers["cost_up"][index] = cost
    for index, factor in settings.cost_factors.items():
        levers["cost_up"][index] *= factor
    closed: dict[int, Closed] = {}
    for index, why in _reasons(fitted, person, settings, offer, learned):
        earlier = closed.setdefault(index, why)
        if why.needs and (earlier.needs or earlier.reason in _WITHOUT_EVIDENCE):
            closed[index] = earlier._replace(needs=earlier.needs | why.needs)
    closed |= _unsafe(levers, closed, person, transition)
    if person.needed:
        closed = dict.fromkeys(range(len(levers)), Closed("no_figure")) | closed

    conditions = person.verdict.requirements + fitted.possible_values
    if person.risk is not None:
        conditions += fitted.rules.limits_of_the_model
    rivals = _with_conflicts(fitted, offer)
    return Choices(
        lever_set, levers, closed, rivals, conditions, transition, settings, offer, ratios
    )


def _reasons(
    fitted: Fitted,
    person: Person,
    settings: Settings,
    offer: Offer,
    learned: dict[int, PersonalEffect],
) -> Iterator[tuple[int, Closed]]:
    """Every reason for which a lever is closed. A lever's first is the one that is given."""
    lever_set, verdict, schema = fitted.levers, person.verdict, fitted.schema
    first = lever_set.first_action

    def moving(name: str) -> list[int]:
        """The lever of this name, and the actions that move the feature of this name."""
        own = [lever_set.indices[name]] if name in lever_set.indices else []
        return own + [first + action for action in fitted.actions.moving.get(name, ())]

    for name in settings.refused:
        yield from ((index, Closed("refused")) for index in moving(name))
    for name in lever_set.names if verdict.instead_of_a_plan else verdict.locked:
        yield from ((index, Closed("rule")) for index in moving(name))
    for action, is_eligible in enumerate(offer.is_eligible):
        if not is_eligible and action not in offer.unknown:
            yield first + action, Closed("not_eligible")
    for action, effect in learned.items():
        if not effect.has_overlap:
            yield first + action, Closed("no_overlap")
        elif effect.needs:
            yield first + action, Closed("unknown_value", frozenset(effect.needs))
        elif not effect.is_supported:
            yield first + action, Closed("unsupported")
    if person.risk is None and not person.needed:
        for index in np.flatnonzero(~lever_set.reach_a_ratio).tolist():
            yield index, Closed("no_figure")
    for column in fitted.evidence.left_out.tolist() if fitted.evidence else ():
        yield lever_set.indices[schema[column].name], Closed("unsupported")

    unknown = [([first + action], needs) for action, needs in offer.unknown.items()]
    unknown += [(moving(schema[column].name), [column]) for column in person.instance.imputed]
    unknown += [(moving(name), needs) for name, needs in verdict.might_lock.items()]
    unknown += [(moving(name), needs) for name, needs in fitted.ratios.needs(person.instance)]
    for name, needs in verdict.closed_to_actions.items():
        unknown.append(([index for index in moving(name) if index >= first], needs))
    for indices, needs in unknown:
        yield from ((index, Closed("unknown_value", frozenset(needs))) for index in indices)


def _unsafe(
    levers: Records, closed: dict[int, Closed], person: Person, transition: Transition
) -> dict[int, Closed]:
    """The levers whose every move takes an unknown value toward a rule's limit."""
    found: dict[int, Closed] = {}
    for index, lever in enumerate(levers if person.verdict.precautions else ()):
        ends = [[end] for end in (lever["low"], lever["high"]) if end != lever["start"]]
        if index in closed or not ends or lever["is_category"] or lever["column"] < 0:
            continue
        rows = transition.effects.rows(np.array([lever["column"]]), np.array(ends))
        for precaution, needs in person.verdict.precautions:
            if not precaution(rows, transition.today).any():
                found[index] = Closed("unknown_value", frozenset(needs))
    return found


def _with_conflicts(fitted: Fitted, offer: Offer) -> Bools:
    """The model's rivals, and the actions that would set a feature to different values."""
    rivals, first, values = fitted.levers.rivals, fitted.levers.first_action, offer.amounts[0]
    if any(offer.is_eligible[a] and offer.is_eligible[b] for a, b in fitted.actions.may_conflict):
        rivals = rivals.copy()
        rivals[first:, first:] |= (np.abs(values - values[:, None]) > 0).any(axis=2)
    return rivals
