"""How much a test tells, and how much that is for its price."""

import math
from itertools import pairwise

import numpy as np

from nextbest.arrays import Floats, Ints, Records
from nextbest.compiled import lean, vectorised
from nextbest.diagnose.class_model import LatentClassModel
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


_MOST_ANSWERS = 1500


def pair_information(
    weights: Floats, likelihood: Floats, first_profile: Ints, first: Ints
) -> Floats:
    """What each two tests tell of the class, with each test alone on the diagonal.

    Test t has the lines of `likelihood` from `first[t]` up to that of the next test.
    """
    total, unsure = np.zeros((2, len(likelihood), len(likelihood)))
    total_alone, unsure_alone = np.zeros((2, len(likelihood)))
    now = 0.0
    for start, end in pairwise(first_profile.tolist()):
        table, own = likelihood[:, start:end], weights[start:end]
        joint, alone = (table * own) @ table.T, table @ own
        total, total_alone = total + joint, total_alone + alone
        unsure, unsure_alone = (
            unsure - _x_log_x_of_array(joint),
            unsure_alone - _x_log_x_of_array(alone),
        )
        now -= float(_x_log_x_of_array(own.sum()))
    unsure = np.add.reduceat(
        np.add.reduceat(unsure + _x_log_x_of_array(total), first), first, axis=1
    )
    np.fill_diagonal(unsure, np.add.reduceat(unsure_alone + _x_log_x_of_array(total_alone), first))
    return now - unsure


def synergies(beliefs: LatentClassModel) -> Floats:
    """For each feature, the most that a pair with it tells beyond its parts, at the outset."""
    if not beliefs.is_mixture or len(beliefs.likelihood) > _MOST_ANSWERS:
        return np.zeros(len(beliefs.bins.counts))
    together = pair_information(
        beliefs.prior, beliefs.likelihood, beliefs.first_profile, beliefs.bins.first[:-1]
    )
    alone = together.diagonal()
    best: Floats = np.maximum(together - alone - alone[:, None], 0).max(axis=1)
    return best


def _x_log_x_of_array(x: Floats) -> Floats:
    result: Floats = x * np.log(x + 1e-300)
    return result
