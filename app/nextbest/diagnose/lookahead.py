"""Planning where the states are too many: grow one good policy for each first test, and price it.

Each policy is a tree of tests. It grows where most error cost is left, by the test that gives most
information for its price, and is then pruned by the poster's recursion. So each figure is the exact
expected cost of a policy that could be followed, and an upper bound on the optimum.
"""

import math

import numpy as np

from nextbest.arrays import Floats, Ints, Records
from nextbest.compiled import compiled, vectorised
from nextbest.diagnose.situation import Situation, cost_to_stop, price_after, update

_NODE = np.dtype(
    [(name, np.int64) for name in ("parent", "asked")]
    + [(name, np.float64) for name in ("spent", "mass", "stop", "go_on")]
)


def grown_costs(situation: Situation, tests: Records, firsts: Ints, nodes: int) -> Floats:
    """For each of `firsts`, the expected cost of a policy of about `nodes` states."""
    tree = np.zeros(nodes + 2 * tests["answers"].max(), _NODE)
    return np.array([_grow(situation, tests, first, nodes, tree) for first in firsts])


@compiled
def information(situation: Situation, tests: Records) -> Floats:
    """How much each test alone is expected to lower the uncertainty about the class."""
    stakes, classes = _stakes(situation.error_cost), np.empty(len(situation.error_cost))
    now = _uncertainty_now(situation, situation.weights, stakes, classes)
    gains = np.empty(len(tests))
    for t in range(len(tests)):
        gains[t] = now - _uncertainty_after(situation, situation.weights, tests, t, stakes, classes)
    return gains


@compiled
def _grow(situation: Situation, tests: Records, first: int, nodes: int, tree: Records) -> float:
    weights, likelihood, first_profile, error_cost, _ = situation
    joint, classes = np.empty((len(tree), len(weights))), np.empty(len(error_cost))
    promise, stakes = np.zeros(len(tree)), _stakes(error_cost)
    cheapest = np.inf
    for t in range(len(tests)):
        cheapest = min(cheapest, tests[t].price, tests[t].price_in_group)
    for profile in range(len(weights)):
        joint[0, profile] = weights[profile]
    tree[0].asked, tree[0].spent, tree[0].mass = 0, 0.0, 1.0
    size, at, test = 1, 0, first
    while True:
        promise[at] = 0.0
        if test >= 0:
            price = price_after(tests, test, tree[at].asked)
            tree[at].go_on = tree[at].mass * price
            for answer in range(
                tests[test].first_answer, tests[test].first_answer + tests[test].answers
            ):
                child = tree[size]
                child.mass = update(
                    joint[at], likelihood[answer], first_profile, joint[size], classes
                )
                child.parent, child.asked = at, tree[at].asked | 1 << test
                child.spent, child.go_on = tree[at].spent + price, np.inf
                child.stop = cost_to_stop(classes, error_cost)
                promise[size] = child.stop - child.mass * cheapest
                size += 1
        for node in range(size):
            if promise[node] > promise[at]:
                at = node
        if size >= nodes or promise[at] <= 0:
            break
        test = _best_buy(
            situation, joint[at], tests, tree[at].asked, tree[at].spent, stakes, classes
        )
    for node in range(size - 1, 0, -1):
        tree[tree[node].parent].go_on += min(tree[node].stop, tree[node].go_on)
    return float(tree[0].go_on)


@compiled
def _best_buy(
    situation: Situation,
    weights: Floats,
    tests: Records,
    asked: int,
    spent: float,
    stakes: Floats,
    classes: Floats,
) -> int:
    """The affordable test with most information for its price, or -1."""
    now = _uncertainty_now(situation, weights, stakes, classes)
    best, best_ratio = -1, -np.inf
    for t in range(len(tests)):
        price = price_after(tests, t, asked)
        if not asked >> t & 1 and spent + price <= situation.budget:
            gain = now - _uncertainty_after(situation, weights, tests, t, stakes, classes)
            if gain / (price + 1e-12) > best_ratio:
                best, best_ratio = t, gain / (price + 1e-12)
    return best


@compiled
def _stakes(error_cost: Floats) -> Floats:
    """What it costs to miss each class, on average over the classes that could be said."""
    stakes = np.zeros(len(error_cost))
    for true in range(len(stakes)):
        for said in range(len(stakes)):
            stakes[true] += error_cost[true, said] / (len(stakes) - 1)
    return stakes


@compiled
def _uncertainty_now(
    situation: Situation, weights: Floats, stakes: Floats, classes: Floats
) -> float:
    for c in range(len(classes)):
        classes[c] = 0.0
        for profile in range(situation.first_profile[c], situation.first_profile[c + 1]):
            classes[c] += weights[profile] * stakes[c]
    return _entropy(classes)


@vectorised
def _uncertainty_after(
    situation: Situation,
    weights: Floats,
    tests: Records,
    test: int,
    stakes: Floats,
    classes: Floats,
) -> float:
    first_profile, total = situation.first_profile, 0.0
    for answer in range(tests[test].first_answer, tests[test].first_answer + tests[test].answers):
        likelihood = situation.likelihood[answer]
        for c in range(len(classes)):
            mass = 0.0
            for profile in range(np.uint64(first_profile[c]), np.uint64(first_profile[c + 1])):
                mass += weights[profile] * likelihood[profile]
            classes[c] = mass * stakes[c]
        total += _entropy(classes)
    return total


@compiled
def _entropy(masses: Floats) -> float:
    """The entropy of the masses' shares, times their total."""
    total, entropy = 0.0, 0.0
    for mass in masses:
        if mass > 0:
            total += mass
            entropy -= mass * math.log(mass)
    return entropy + total * math.log(total) if total > 0 else 0.0
