"""Compiled arithmetic of the feasible set: costs (3.2, 3.3), steps, and projection (Algorithm 1).

`power` is 1 for linear cost and 2 for quadratic. A point holds one value for each lever.
"""

import math

import numpy as np

from nextbest.arrays import Floats, Record, Records
from nextbest.compiled import compiled

_BISECTIONS = 40


@compiled
def move_cost(lever: Record, value: float, power: int) -> float:
    if value == lever.start:
        return 0.0
    rate = lever.cost_up if value > lever.start else lever.cost_down
    if lever.is_category:
        return float(rate)
    size = abs(value - lever.start) / lever.scale
    return float(rate * (size * size if power == 2 else size))


@compiled
def move_costs(levers: Records, points: Floats, power: int) -> Floats:
    costs = np.empty(points.shape)
    for i in range(len(points)):
        for j in range(len(levers)):
            costs[i, j] = move_cost(levers[j], points[i, j], power)
    return costs


@compiled
def step_beside(lever: Record, levels: Floats, value: float, side: int) -> float:
    """The nearest step at or below the value (side -1) or at or above it (side 1), or infinity."""
    if lever.end_level > lever.first_level:
        nearest = side * math.inf
        for level in levels[lever.first_level : lever.end_level]:
            if side * value <= side * level < side * nearest:
                nearest = level
        return nearest
    count = np.rint(value * lever.step_divisor / lever.step_units)
    if side * (count * lever.step_units / lever.step_divisor) < side * value:
        count += side
    return float(count * lever.step_units / lever.step_divisor) + 0.0  # Never minus zero.


@compiled
def step_within(lever: Record, levels: Floats, value: float) -> float:
    """The step nearest to the value on the way there from the start, or else the start."""
    if value > lever.start:
        return float(max(lever.start, min(value, step_beside(lever, levels, value, -1))))
    return float(min(lever.start, max(value, step_beside(lever, levels, value, 1))))


@compiled
def farthest(lever: Record, levels: Floats, side: int, budget: float, power: int) -> float:
    """The last step that the budget buys in one direction."""
    limit, rate = (lever.high, lever.cost_up) if side > 0 else (lever.low, lever.cost_down)
    if move_cost(lever, limit, power) <= budget:
        return step_within(lever, levels, limit)
    if lever.is_category:
        return float(lever.start)
    reach = lever.start + side * lever.scale * (budget / rate) ** (1 / power)
    # Rounding may have put the reach on the wrong side of a step, so the cost decides.
    for _ in range(3):
        value = step_beside(lever, levels, reach, side)
        if side * value <= side * limit and move_cost(lever, value, power) <= budget:
            return float(max(value, lever.start) if side > 0 else min(value, lever.start))
        reach = step_within(lever, levels, np.nextafter(reach, lever.start))
    return float(lever.start)


@compiled
def narrow_to_reach(levers: Records, levels: Floats, budget: float, power: int) -> None:
    for j in range(len(levers)):
        levers[j].low = farthest(levers[j], levels, -1, budget, power)
        levers[j].high = farthest(levers[j], levels, 1, budget, power)


@compiled
def _shrink(levers: Records, wish: Floats, multiplier: float, power: int, point: Floats) -> float:
    """The paper's h(w, lambda) (3.7), in units of each lever's scale. Returns its cost."""
    cost = 0.0
    for j in range(len(levers)):
        lever, move = levers[j], wish[j] - levers[j].start
        if move == 0 or lever.is_category:
            point[j] = wish[j]
            continue
        rate = lever.cost_up if move > 0 else lever.cost_down
        if power == 2:
            move /= 1 + 2 * multiplier * rate
        else:
            move = math.copysign(max(abs(move) - multiplier * rate * lever.scale, 0.0), move)
        # Adding a move back to the start may round away from a wish that lay on a step.
        value = wish[j] if multiplier * rate == 0 else lever.start + move
        point[j] = min(max(value, lever.low), lever.high)
        cost += move_cost(lever, point[j], power)
    return cost


@compiled
def project(levers: Records, wish: Floats, budget: float, power: int, point: Floats) -> None:
    """The point nearest to the wish within the limits and the budget. Categories stay as wished."""
    if _shrink(levers, wish, 0.0, power, point) <= budget:
        return
    low, high = 0.0, 1.0
    while _shrink(levers, wish, high, power, point) > budget and high < 1e200:
        low, high = high, high * 16
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if _shrink(levers, wish, middle, power, point) > budget:
            low = middle
        else:
            high = middle
    _shrink(levers, wish, high, power, point)


@compiled
def _keep_largest_moves(levers: Records, wish: Floats, max_changes: int) -> None:
    while True:
        moves, smallest, least = 0, 0, math.inf
        for j in range(len(levers)):
            lever = levers[j]
            value = min(max(wish[j], lever.low), lever.high)
            if value == lever.start:
                wish[j] = value
                continue
            moves += 1
            size = 1.0 if lever.is_category else abs(value - lever.start) / lever.scale
            if size < least:
                smallest, least = j, size
        if moves <= max_changes:
            return
        wish[smallest] = levers[smallest].start


@compiled
def _snap(levers: Records, levels: Floats, budget: float, power: int, point: Floats) -> None:
    """Round to the nearest steps; while that overspends, round the dearest excess inward."""
    inner, excess = np.empty(len(levers)), np.zeros(len(levers))
    for j in range(len(levers)):
        lever, value = levers[j], point[j]
        inner[j] = point[j] = step_within(lever, levels, value)
        if inner[j] != value:
            outer = step_beside(lever, levels, value, 1 if value > lever.start else -1)
            if abs(outer - value) <= abs(value - inner[j]) and lever.low <= outer <= lever.high:
                point[j] = outer
                excess[j] = move_cost(lever, outer, power) - move_cost(lever, value, power)
    while True:
        cost, dearest = 0.0, 0
        for j in range(len(levers)):
            cost += move_cost(levers[j], point[j], power)
            if excess[j] > excess[dearest]:
                dearest = j
        if cost <= budget:
            return
        if excess[dearest] <= 0:
            break
        point[dearest], excess[dearest] = inner[dearest], 0.0
    # Only rounding at the ends of the float range gets here, and staying put is always feasible.
    for j in range(len(levers)):
        point[j] = levers[j].start


@compiled
def make_feasible(
    levers: Records, levels: Floats, wishes: Floats, budget: float, power: int, max_changes: int
) -> Floats:
    """For each wish, a nearby plan that keeps every rule. Overwrites the wishes."""
    points = np.empty(wishes.shape)
    for i in range(len(wishes)):
        wish, left = wishes[i], budget
        _keep_largest_moves(levers, wish, max_changes)
        # A switch of category cannot shrink: it is paid in full, or dropped.
        for j in range(len(levers)):
            if levers[j].is_category:
                cost = move_cost(levers[j], wish[j], power)
                if cost <= left:
                    left -= cost
                else:
                    wish[j] = levers[j].start
        project(levers, wish, left, power, points[i])
        _snap(levers, levels, budget, power, points[i])
    return points
