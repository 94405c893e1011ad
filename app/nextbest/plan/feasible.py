"""The feasible set: the plans that one request allows. It is the paper's Delta_D (3.5), on steps.

A solver's plan is a point, which holds one value for each lever that it may move. The whole plan
has one for every lever of the model, and so also holds the steps that were given beforehand.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from nextbest import interruption
from nextbest.arrays import Bools, Floats, Ints, Records, frozen
from nextbest.compiled import compiled
from nextbest.plan import projection
from nextbest.plan.projection import move_cost
from nextbest.plan.states import States, Transition
from nextbest.spec.formulas import Formula

ROUNDING = 1e-12
"""A plan may cost this share more than its budget, so that costs of 0.1 and 0.2 fit 0.3."""


class Given(NamedTuple):
    """The steps that every plan of a set has, since they are fixed or indicated."""

    cost: float
    replaces: list[int]
    """For each lever of the set, the index of the given action that it would replace, or -1.

    Such a lever costs only the difference, and is no further change.
    """
    other_changes: float
    """How many of the other levers may move."""


@dataclass(frozen=True)
class FeasibleSet:
    """A person's choices within a budget, as a solver sees them."""

    levers: Records
    levels: Floats
    """The listed values of all the levers that have them; see LEVER."""
    allowance: float
    """The budget, with room for rounding."""
    power: int
    """The exponent of the cost function."""
    max_changes: int
    conditions: list[Formula]
    """What the person's row must meet after any plan."""
    transition: Transition
    rivals: Bools | None
    """(levers, levers): the pairs that no plan may have both of. It is None without actions."""
    actions: Ints
    """Which of the model's actions the last levers are."""
    action_count: int
    """The columns of `States.actions`."""
    origin: Floats
    """The whole plan at `start`."""
    given: Given | None

    @property
    def size(self) -> int:
        return len(self.levers)

    @cached_property
    def columns(self) -> Ints:
        """Those of the levers that are direct features."""
        return self.levers["column"][: self.size - len(self.actions)].copy()

    @cached_property
    def start(self) -> Floats:
        """The plan that adds nothing to what is given, which is always feasible."""
        return np.array(self.levers["start"])

    @cached_property
    def has_levels(self) -> Bools:
        """Which levers take listed values in place of multiples of a step."""
        return np.asarray(self.levers["end_level"] > self.levers["first_level"])

    @property
    def has_rules(self) -> bool:
        return bool(self.conditions) or self.rivals is not None

    @cached_property
    def linked_pairs(self) -> list[tuple[int, int]]:
        """The pairs of levers that are rivals, or that one condition reads, even indirectly."""
        rivals = [] if self.rivals is None else np.argwhere(np.triu(self.rivals)).tolist()
        pairs = {(a, b) for a, b in rivals}
        for condition in self.conditions:
            read = self.transition.derivation.sources(condition.columns)
            levers = [j for j, column in enumerate(self.columns.tolist()) if column in read]
            pairs.update(combinations(levers, 2))
        return sorted(pairs)

    def without_idle_conditions(self, follower_range: tuple[Floats, Floats]) -> Self:
        """The same set without the conditions that hold anyway, within these sure bounds."""
        effects = self.transition.effects
        low, high = effects.unchanged.copy(), effects.unchanged.copy()
        low[self.columns], high[self.columns] = self.levers["low"], self.levers["high"]
        low[effects.followers], high[effects.followers] = follower_range
        needed = [
            condition
            for condition in self.conditions
            if not (
                condition.is_always_defined and condition.bounds(low, high, effects.unchanged)[0]
            )
        ]
        return replace(self, conditions=needed)

    def with_budget(self, budget: float) -> Self:
        """The same levers and limits, under a budget that is no larger."""
        return replace(self, allowance=self.allowance_of(budget))

    def allowance_of(self, budget: float) -> float:
        return budget * (1 + ROUNDING) - self.spent

    @property
    def spent(self) -> float:
        """What the given steps took from the budget before `allowance` was left."""
        return self.given.cost if self.given else 0.0

    def whole(self, points: Floats) -> Floats:
        """From (points, levers) to (points, all the model's levers)."""
        plans = self.origin[None].repeat(len(points), axis=0)
        plans[:, self.levers["index"]] = points
        for lever, replaced in enumerate(self.given.replaces if self.given else ()):
            if replaced >= 0:
                plans[:, replaced] *= 1 - points[:, lever]
        return plans

    def states(self, points: Floats) -> States:
        """The person after each of (points, levers)."""
        interruption.check()
        if self.given:
            return self.transition.after(self.whole(points))
        direct, taken = len(self.columns), np.zeros((len(points), self.action_count), np.bool_)
        if self.action_count:
            taken[:, self.actions] = points[:, direct:]
        return self.transition.states(self.columns, points[:, :direct], taken)

    def holds(self, points: Floats, states: States | None = None) -> Bools:
        """Which of these plans, (points, levers), may be given. This is the only authority."""
        result = self.within_limits(points)
        if self.has_rules:
            result &= self.keep_rules(points, states or self.states(points))
        return result

    def keep_rules(self, points: Floats, states: States) -> Bools:
        """The slow part of `holds`, which needs the state after each plan."""
        is_moved, result = points != self.start, np.ones(len(points), np.bool_)
        if self.rivals is not None:
            result = projection.have_no_rivals(is_moved, self.rivals)
        if self.given and self.given.other_changes < self.max_changes:
            result &= (
                is_moved[:, np.less(self.given.replaces, 0)].sum(axis=1) <= self.given.other_changes
            )
        for condition in self.conditions:
            result &= condition(states.rows, self.transition.today) == 1
        # Changing nothing is always allowed, even if `replace` mode then breaks a rule.
        return result | ~is_moved.any(axis=1) if self.conditions else result

    def within_limits(self, points: Floats) -> Bools:
        """The quick part of `holds`: steps, limits, the budget and `max_changes`."""
        limits = self.allowance, self.power, self.max_changes
        return projection.are_feasible(self.levers, self.levels, points, *limits)

    def costs(self, points: Floats) -> Floats:
        """From (points, levers) to the cost of each lever's move, in the same shape."""
        return projection.move_costs(self.levers, points, self.power)

    def cost(self, point: Floats) -> float:
        return float(self.costs(point[None]).sum())

    def project(self, proposals: Floats) -> Floats:
        """A nearby plan for each of (points, levers), which is overwritten.

        This is the paper's Algorithm 1, followed by rounding to steps. It keeps within the limits,
        but does not look at the rules.
        """
        limits = self.allowance, self.power, self.max_changes
        return projection.make_feasible(self.levers, self.levels, proposals, *limits)

    def extremes(self, lever: int, budget: float) -> list[float]:
        """The farthest values that a budget buys for one lever, or a category's other values."""
        record = self.levers[lever]
        low, high = (
            projection.farthest(record, self.levels, side, budget, self.power) for side in (-1, 1)
        )
        listed = self.levels[record["first_level"] : record["end_level"]].tolist()
        values = [v for v in listed if low <= v <= high] if record["is_category"] else [low, high]
        return [value for value in values if value != record["start"]]


class LeverMoves:
    """The feasible set as an effect model sees it; this implements `Moves`.

    A lever with steps has a move to each of its limits, and any other has one to each listed value.
    """

    def __init__(self, feasible: FeasibleSet) -> None:
        self._feasible = feasible
        self._lever, self.end, self._costs = _moves(
            feasible.levers, feasible.levels, feasible.power
        )
        self.column, self.start = feasible.columns[self._lever], feasible.start[self._lever]
        self.is_jump = feasible.has_levels[self._lever]

    def reach(self, pushes: Floats) -> Floats:
        """The smaller of two bounds: one from the budget, and one from `max_changes`."""
        feasible = self._feasible
        by_budget = _reach(frozen(pushes), self._costs, feasible.allowance, feasible.power)
        return np.asarray(np.minimum(by_budget, self._largest(np.maximum(pushes, 0))))

    def total(self, peaks: Floats) -> Floats:
        """A plan makes at most one move of each lever, and at most `max_changes` moves in all."""
        return self._largest(_by_lever(frozen(peaks), self._lever, self._feasible.size))

    def _largest(self, amounts: Floats) -> Floats:
        """For each column, the sum of its `max_changes` largest."""
        if (limit := self._feasible.max_changes) < self._feasible.size:
            amounts = np.sort(amounts, axis=0)[-limit:]
        return np.asarray(amounts.sum(axis=0))


@compiled
def _moves(levers: Records, levels: Floats, power: int) -> tuple[Ints, Floats, Floats]:
    """Each move's lever, end and cost."""
    room, size = 2 * len(levers) + len(levels), 0
    owners, ends, costs = np.empty(room, np.int64), np.empty(room), np.empty(room)
    for j, lever in enumerate(levers):
        listed = lever.end_level - lever.first_level
        for i in range(listed if listed else 2):
            end = levels[lever.first_level + i] if listed else lever.high if i else lever.low
            if lever.low <= end <= lever.high and end != lever.start:
                owners[size], ends[size], costs[size] = j, end, move_cost(lever, end, power)
                size += 1
    return owners[:size], ends[:size], costs[:size]


@compiled
def _reach(pushes: Floats, costs: Floats, allowance: float, power: int) -> Floats:
    """The most that the budget can add to each quantity. `pushes` is (moves, quantities)."""
    paid, free = np.zeros(pushes.shape[1]), np.zeros(pushes.shape[1])
    for move in range(len(pushes)):
        for k in range(len(paid)):
            push = max(pushes[move, k], 0.0)
            if costs[move] == 0:
                free[k] += push
            elif power == 2:  # This is the Cauchy-Schwarz inequality.
                paid[k] += push * push * allowance / costs[move]
            else:
                paid[k] = max(paid[k], push * allowance / costs[move])
    for k in range(len(paid)):
        free[k] += math.sqrt(paid[k]) if power == 2 else paid[k]
    return free


@compiled
def _by_lever(peaks: Floats, owners: Ints, levers: int) -> Floats:
    largest = np.zeros((levers, peaks.shape[1]))
    for move in range(len(peaks)):
        for k in range(peaks.shape[1]):
            largest[owners[move], k] = max(largest[owners[move], k], peaks[move, k])
    return largest
