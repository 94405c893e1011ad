"""The heuristics that guide the lookahead: information gain, alone, per price, and in pairs.

A test's gain is the expected fall in the entropy of the class, in nats. It rests on one identity:
masses m that total M have an entropy, times M, of M log M - sum(m log m).
"""

import math
from itertools import pairwise

import numpy as np

from nextbest.arrays import Floats, Ints, Records
from nextbest.compiled import lean, vectorised
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.planning.problem import NO_GROUP, PlanningProblem

PRICE_EPSILON = 1e-12
"""Added to a price before dividing by it, so that free tests still rank by their gain."""
_MAX_ANSWERS_FOR_SYNERGY = 1500  # Pairs take time and memory in the square of the answers.
_TOTAL_GAIN, _TOTAL_PRICE, _BEST_TEST, _BEST_GAIN = range(4)  # The columns of `group_totals`.


@lean
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@vectorised
def fill_gains(
    problem: PlanningProblem, weights: Floats, tests: Records, asked: int, gains: Floats
) -> None:
    """Write each test's information gain to `gains`, (tests,), and 0 for those in `asked`.

    `weights`, (components,), need not sum to 1: the gains scale with it. Each class's mass is
    multiplied by its `miss_cost`, so that a class counts for more if it is costly to miss.
    """
    first_component, miss_cost = problem.first_component, problem.miss_cost
    before = total = 0.0
    for c in range(len(miss_cost)):
        mass = 0.0
        for k in range(np.uint64(first_component[c]), np.uint64(first_component[c + 1])):
            mass += weights[k] * miss_cost[c]
        before, total = before - _x_log_x(mass), total + mass
    before += _x_log_x(total)
    for t in range(len(tests)):
        gains[t] = 0.0
        if t < 63 and asked >> t & 1:  # There may be more tests than `asked` has bits.
            continue
        after = 0.0
        for answer in range(tests[t].first_answer, tests[t].first_answer + tests[t].answer_count):
            likelihood, total = problem.likelihood[answer], 0.0
            for c in range(len(miss_cost)):
                mass = 0.0
                for k in range(np.uint64(first_component[c]), np.uint64(first_component[c + 1])):
                    mass += weights[k] * likelihood[k]
                after, total = after - _x_log_x(mass * miss_cost[c]), total + mass * miss_cost[c]
            after += _x_log_x(total)
        gains[t] = before - after if before - after > 1e-9 * before else 0.0


def information_gains(problem: PlanningProblem, tests: Records) -> Floats:
    """The gain of each test if it were done now, (tests,)."""
    gains = np.empty(len(tests))
    fill_gains(problem, problem.weights, tests, 0, gains)
    return gains


def empty_group_totals(tests: Records) -> Floats:
    """The scratch space that `fill_gain_per_price` needs, (groups, 4)."""
    return np.empty((tests["group"].max() + 1, 4))


@lean
def fill_gain_per_price(
    tests: Records, prices: Floats, gains: Floats, group_totals: Floats, ratios: Floats
) -> None:
    """Write each test's gain per price to `ratios`. `prices`, `gains` and `ratios` are (tests,).

    A test that tells little may be worth doing because it makes its group cheaper. So it gets the
    best of three ratios: alone, with all the members that it would discount, or with the most
    informative of them. `group_totals` comes from `empty_group_totals`.
    """
    for g in range(len(group_totals)):
        group_totals[g, _TOTAL_GAIN], group_totals[g, _TOTAL_PRICE] = 0.0, 0.0
        group_totals[g, _BEST_TEST], group_totals[g, _BEST_GAIN] = -1.0, 0.0
    # Total the informative members of each group that are not yet at their group price.
    for t in range(len(tests)):
        if tests[t].group != NO_GROUP and prices[t] > tests[t].price_in_group and gains[t] > 0:
            totals = group_totals[tests[t].group]
            totals[_TOTAL_GAIN] += gains[t]
            totals[_TOTAL_PRICE] += tests[t].price_in_group
            if gains[t] > totals[_BEST_GAIN]:
                totals[_BEST_TEST], totals[_BEST_GAIN] = t, gains[t]
    for t in range(len(tests)):
        price = prices[t] + PRICE_EPSILON
        ratios[t] = gains[t] / price
        if tests[t].group == NO_GROUP or group_totals[tests[t].group, _BEST_TEST] < 0:
            continue
        others_gain = group_totals[tests[t].group, _TOTAL_GAIN]
        others_price = group_totals[tests[t].group, _TOTAL_PRICE]
        if prices[t] > tests[t].price_in_group and gains[t] > 0:  # The totals include this test.
            others_gain -= gains[t]
            others_price -= tests[t].price_in_group
        ratios[t] = max(ratios[t], (gains[t] + others_gain) / (price + max(others_price, 0.0)))
        best = int(group_totals[tests[t].group, _BEST_TEST])
        if best != t:
            ratios[t] = max(
                ratios[t], (gains[t] + gains[best]) / (price + tests[best].price_in_group)
            )


def gain_per_price(tests: Records, gains: Floats) -> Floats:
    """`fill_gain_per_price` at the tests' present prices. `gains` and the result are (tests,)."""
    ratios = np.empty(len(tests))
    fill_gain_per_price(tests, np.array(tests["price"]), gains, empty_group_totals(tests), ratios)
    return ratios


def _array_x_log_x(x: Floats) -> Floats:
    result: Floats = x * np.log(x + 1e-300)
    return result


def pair_gains(
    weights: Floats, likelihood: Floats, first_component: Ints, first_answer: Ints
) -> Floats:
    """The gain of each two tests together, (tests, tests), with each test alone on the diagonal.

    `weights`, (components,), must sum to 1. `likelihood` is (answers, components), and
    `first_answer`, (tests,), gives the row of it at which each test's answers start.
    """
    pair_mass, pair_entropy = np.zeros((2, len(likelihood), len(likelihood)))
    single_mass, single_entropy = np.zeros((2, len(likelihood)))
    before = 0.0
    for start, end in pairwise(first_component.tolist()):
        class_likelihood, class_weights = likelihood[:, start:end], weights[start:end]
        # The joint probability of this class with each two answers, and with each one.
        pairs = (class_likelihood * class_weights) @ class_likelihood.T
        singles = class_likelihood @ class_weights
        pair_mass += pairs
        pair_entropy -= _array_x_log_x(pairs)
        single_mass += singles
        single_entropy -= _array_x_log_x(singles)
        before -= float(_array_x_log_x(class_weights.sum()))
    pair_entropy += _array_x_log_x(pair_mass)
    single_entropy += _array_x_log_x(single_mass)
    after = np.add.reduceat(np.add.reduceat(pair_entropy, first_answer), first_answer, axis=1)
    np.fill_diagonal(after, np.add.reduceat(single_entropy, first_answer))
    return before - after


def synergies(class_model: LatentClassModel) -> Floats:
    """For each feature, the most that a pair with it gains beyond the sum of the two alone.

    The result is (features,), and is taken before any finding. It is high for the inputs of an
    exclusive or, and zero under naive Bayes or when there are too many answers to try.
    """
    bins, likelihood = class_model.bins, class_model.likelihood
    if not class_model.is_mixture or len(likelihood) > _MAX_ANSWERS_FOR_SYNERGY:
        return np.zeros(len(bins.answer_counts))
    together = pair_gains(
        class_model.prior, likelihood, class_model.first_component, bins.first_answer[:-1]
    )
    alone = together.diagonal()
    best: Floats = np.maximum(together - alone - alone[:, None], 0).max(axis=1)
    return best
