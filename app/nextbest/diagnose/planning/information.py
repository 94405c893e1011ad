"""How much a test tells, and how much that is for its price."""

import math

import numpy as np

from nextbest.arrays import Floats, Records
from nextbest.compiled import lean, vectorised
from nextbest.diagnose.planning.situation import NO_GROUP, Situation

NEARLY_FREE = 1e-12


def information(situation: Situation, tests: Records) -> Floats:
    gains = np.empty(len(tests))
    measure(situation, situation.weights, tests, 0, gains)
    return gains


def value_for_money(tests: Records, gains: Floats) -> Floats:
    ratios, groups = np.empty(len(tests)), np.empty((tests["group"].max() + 1, 4))
    rate(tests, np.array(tests["price"]), gains, groups, ratios)
    return ratios


@vectorised
def measure(
    situation: Situation, weights: Floats, tests: Records, asked: int, gains: Floats
) -> None:
    """For each test outside the bit set `asked`, the expected fall in the entropy of the class.

    Classes count by their stakes.
    """
    first_profile, stakes = situation.first_profile, situation.stakes
    now = total = 0.0
    for c in range(len(stakes)):
        mass = 0.0
        for profile in range(np.uint64(first_profile[c]), np.uint64(first_profile[c + 1])):
            mass += weights[profile] * stakes[c]
        now, total = now - _x_log_x(mass), total + mass
    now += _x_log_x(total)
    for t in range(len(tests)):
        gains[t] = 0.0
        if t < 63 and asked >> t & 1:
            continue
        after = 0.0
        for answer in range(tests[t].first_answer, tests[t].first_answer + tests[t].answers):
            likelihood, total = situation.likelihood[answer], 0.0
            for c in range(len(stakes)):
                mass = 0.0
                for profile in range(np.uint64(first_profile[c]), np.uint64(first_profile[c + 1])):
                    mass += weights[profile] * likelihood[profile]
                after, total = after - _x_log_x(mass * stakes[c]), total + mass * stakes[c]
            after += _x_log_x(total)
        gains[t] = now - after if now - after > 1e-9 * now else 0.0


@lean
def rate(tests: Records, prices: Floats, gains: Floats, groups: Floats, ratios: Floats) -> None:
    """Information for its price: alone or, if better, with what the test makes cheap in its group.

    That is the group's best other member, or all of its members. `groups` is room to work in.
    """
    for g in range(len(groups)):
        groups[g, 0], groups[g, 1], groups[g, 2], groups[g, 3] = 0.0, 0.0, -1.0, 0.0
    for t in range(len(tests)):
        if tests[t].group != NO_GROUP and prices[t] > tests[t].price_in_group and gains[t] > 0:
            group = groups[tests[t].group]
            group[0], group[1] = group[0] + gains[t], group[1] + tests[t].price_in_group
            if gains[t] > group[3]:
                group[2], group[3] = t, gains[t]
    for t in range(len(tests)):
        price = prices[t] + NEARLY_FREE
        ratios[t] = gains[t] / price
        if tests[t].group == NO_GROUP or groups[tests[t].group, 2] < 0:
            continue
        all_gains, all_prices = groups[tests[t].group, 0], groups[tests[t].group, 1]
        if prices[t] > tests[t].price_in_group and gains[t] > 0:
            all_gains, all_prices = all_gains - gains[t], all_prices - tests[t].price_in_group
        ratios[t] = max(ratios[t], (gains[t] + all_gains) / (price + max(all_prices, 0.0)))
        best = int(groups[tests[t].group, 2])
        if best != t:
            ratios[t] = max(
                ratios[t], (gains[t] + gains[best]) / (price + tests[best].price_in_group)
            )


@lean
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0
