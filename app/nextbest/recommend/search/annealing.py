"""Annealing on a sketch, a whole lever at a time.

One pass down the trees gives the risk at every step of a lever. The next step is drawn from all of
them, by risk plus a price on effort. The price adapts, so that the walk hugs the budget.
"""

import math
from typing import NamedTuple

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.compiled import compiled, lean
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.search.line_search import Landscape, Position, line, position_at, shift_to

_SAME = 1e-12
_OVERSPEND = 1.5  # The walk may pass through plans that cost this many budgets.
_PRICE_CHANGE = 1.03
_MOST_SWEEPS = 20


class Aim(NamedTuple):
    allowance: float
    max_changes: int
    target: float
    """Risks at or below it are as good as each other; minus infinity for none."""

    @classmethod
    def of(cls, feasible: FeasibleSet, target: float) -> "Aim":
        # A sketch adds up its trees in another order, so it aims a hair lower.
        return cls(feasible.allowance, feasible.max_changes, target - 4 * _SAME)


class Schedule(NamedTuple):
    """For each turn: the lever, the temperature, and two uniform random numbers."""

    levers: Ints
    temperatures: Floats
    draws: Floats


class Finalists(NamedTuple):
    steps: Ints
    risks: Floats
    costs: Floats


@compiled
def walk(
    land: Landscape, aim: Aim, start: Ints, price: float, schedule: Schedule, count: int
) -> tuple[Finalists, float]:
    """The `count` best plans seen on the way, and the last price."""
    here = position_at(land, start)
    finalists = Finalists(np.zeros((count, len(start)), np.int64), np.zeros(count), np.zeros(count))
    for i in range(count):
        finalists.risks[i] = finalists.costs[i] = np.inf
    odds = np.zeros(len(land.grid.values))
    price = _take_turns(land, aim, here, price, schedule, odds, finalists)
    for i in range(count):
        if finalists.risks[i] < np.inf:
            descend(land, aim, finalists.steps[i])
    return finalists, price


@compiled
def descend(land: Landscape, aim: Aim, steps: Ints) -> None:
    """Move one lever at a time, in place, while that lowers the risk or, failing that, the cost."""
    grid, here = land.grid, position_at(land, steps)
    idle = 0
    for turn in range(_MOST_SWEEPS * len(steps)):
        lever, idle = turn % len(steps), idle + 1
        if idle > len(steps):
            break
        spent, changes = _spending(land, steps)
        best = now = steps[lever]
        if now == grid.home[lever] and changes >= aim.max_changes:
            continue
        spare = aim.allowance - (spent - grid.costs[now])
        first, last = line(land, here, lever, spare)
        for step in range(first, last + 1):
            risk, least = max(here.risks[step], aim.target), max(here.risks[best], aim.target)
            if grid.costs[step] <= spare and _is_better(
                risk, grid.costs[step], least, grid.costs[best]
            ):
                best = step
        if best != now:
            shift_to(land, here, lever, best, here.risks[best])
            steps[lever], idle = best, 0


@lean
def _spending(land: Landscape, steps: Ints) -> tuple[float, int]:
    spent, changes = 0.0, 0
    for j in range(len(steps)):
        spent += land.grid.costs[steps[j]]
        changes += steps[j] != land.grid.home[j]
    return spent, changes


@lean
def _take_turns(
    land: Landscape,
    aim: Aim,
    here: Position,
    price: float,
    schedule: Schedule,
    odds: Floats,
    finalists: Finalists,
) -> float:
    grid, steps, risks = land.grid, here.steps, here.risks
    for turn in range(len(schedule.levers)):
        lever, temperature = schedule.levers[turn], schedule.temperatures[turn]
        spent, changes = _spending(land, steps)

        # At the limit on changes, a new lever can come in only in place of a rival.
        rival, rival_step, risk_before, staying = -1, 0, here.risk[0], np.inf
        if changes >= aim.max_changes and steps[lever] == grid.home[lever]:
            skip = int(schedule.draws[turn, 1] * changes)
            while skip >= 0:
                rival += 1
                skip -= steps[rival] != grid.home[rival]
            rival_step, staying = steps[rival], risk_before + price * spent
            line(land, here, rival, 0.0)
            shift_to(land, here, rival, grid.home[rival], risks[grid.home[rival]])
            spent -= grid.costs[rival_step]
        spent -= grid.costs[steps[lever]]
        first, last = line(land, here, lever, _OVERSPEND * aim.allowance - spent)

        best, best_risk, best_cost, least = -1, np.inf, np.inf, staying
        for step in range(first, last + 1):
            cost, risk = spent + grid.costs[step], max(risks[step], aim.target)
            if cost <= aim.allowance and _is_better(risk, cost, best_risk, best_cost):
                best, best_risk, best_cost = step, risk, cost
            least = min(least, risks[step] + price * cost)
        if best >= 0:
            _nominate(finalists, aim, steps, lever, best, best_risk, best_cost)

        total = 0.0
        for step in range(first, last + 1):
            excess = (risks[step] + price * (spent + grid.costs[step]) - least) / temperature
            total += math.exp(-excess) if excess < 12 else 0.0
            odds[step] = total
        drawn = schedule.draws[turn, 0] * (total + math.exp((least - staying) / temperature))
        if drawn >= total and rival >= 0:
            shift_to(land, here, rival, rival_step, risk_before)
            continue
        while first < last and odds[first] <= drawn:
            first += 1
        shift_to(land, here, lever, first, risks[first])
        # At the limit on changes the budget may never bind, so the price needs a floor.
        if spent + grid.costs[first] > aim.allowance or risks[first] <= aim.target:
            price = min(max(price * _PRICE_CHANGE, 0.1 * temperature / aim.allowance), 1e100)
        else:
            price /= _PRICE_CHANGE
    return price


@lean
def _is_better(risk: float, cost: float, other_risk: float, other_cost: float) -> bool:
    return risk < other_risk - _SAME or (risk <= other_risk + _SAME and cost < other_cost - _SAME)


@lean
def _nominate(
    finalists: Finalists, aim: Aim, steps: Ints, lever: int, step: int, risk: float, cost: float
) -> None:
    """Replace the worst finalist, or one that is the same in what counts."""
    _, risks, costs = finalists
    slot = 0
    for i in range(len(risks)):
        if abs(risks[i] - risk) <= _SAME and (risk > aim.target or abs(costs[i] - cost) <= _SAME):
            slot = i
            break
        if _is_better(risks[slot], costs[slot], risks[i], costs[i]):
            slot = i
    if _is_better(risk, cost, risks[slot], costs[slot]):
        risks[slot], costs[slot] = risk, cost
        for j in range(len(steps)):
            finalists.steps[slot, j] = step if j == lever else steps[j]
