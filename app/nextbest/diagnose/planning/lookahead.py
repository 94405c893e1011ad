"""Planning where the states are too many: grow one good policy for each first test, and price it.

Each policy is a tree of tests. It grows where most error cost is left, by the test that gives most
information for its price, and is then pruned by the poster's recursion. So each figure is the
expected cost of a policy that could be followed.
"""

from typing import NamedTuple

import numpy as np

from nextbest.arrays import Floats, Ints, Records
from nextbest.compiled import lean
from nextbest.diagnose.planning.information import measure, rate
from nextbest.diagnose.planning.situation import Situation, cost_to_stop, price_after, update

_NODE = np.dtype(
    [(name, np.int64) for name in ("parent", "asked")]
    + [(name, np.float64) for name in ("spent", "mass", "stop", "go_on", "promise")]
)


class _Room(NamedTuple):
    tree: Records
    joint: Floats
    """For each node, the probability of reaching it with each profile."""
    classes: Floats
    prices: Floats
    gains: Floats
    ratios: Floats
    groups: Floats


def grown_costs(situation: Situation, tests: Records, firsts: Ints, choices: int) -> Floats:
    """For each of `firsts`, the expected cost of a policy that chooses a test in so many states."""
    nodes = 1 + (1 + choices) * int(tests["answers"].max())
    room = _Room(
        np.zeros(nodes, _NODE),
        np.empty((nodes, len(situation.weights))),
        np.empty(len(situation.stakes)),
        np.empty(len(tests)),
        np.empty(len(tests)),
        np.empty(len(tests)),
        np.empty((tests["group"].max() + 1, 4)),
    )
    room.joint[0], room.tree["mass"][0] = situation.weights, 1.0
    cheapest = float(min(tests["price"].min(), tests["price_in_group"].min()))
    return np.array([_grow(situation, tests, first, choices, cheapest, room) for first in firsts])


@lean
def _grow(
    situation: Situation, tests: Records, first: int, choices: int, cheapest: float, room: _Room
) -> float:
    tree = room.tree
    size = _branch(situation, tests, 0, first, 1, cheapest, room)
    for _ in range(choices):
        at = 0
        for node in range(size):
            if tree[node].promise > tree[at].promise:
                at = node
        if at == 0:
            break
        tree[at].promise = 0.0
        test = _best_buy(situation, tests, at, room)
        if test >= 0:
            size = _branch(situation, tests, at, test, size, cheapest, room)
    for node in range(size - 1, 0, -1):
        tree[tree[node].parent].go_on += min(tree[node].stop, tree[node].go_on)
    return float(tree[0].go_on)


@lean
def _branch(
    situation: Situation,
    tests: Records,
    at: int,
    test: int,
    size: int,
    cheapest: float,
    room: _Room,
) -> int:
    """Give a node a child for each answer to the test. Returns the tree's new size."""
    here, joint = room.tree[at], room.joint
    price = price_after(tests, test, here.asked)
    here.go_on = here.mass * price
    for answer in range(tests[test].answers):
        child, likelihood = room.tree[size], situation.likelihood[tests[test].first_answer + answer]
        child.mass = update(
            joint[at], likelihood, situation.first_profile, joint[size], room.classes
        )
        child.parent, child.asked, child.spent = at, here.asked | 1 << test, here.spent + price
        child.stop, child.go_on = cost_to_stop(room.classes, situation.error_cost), np.inf
        child.promise = child.stop - child.mass * cheapest
        size += 1
    return size


@lean
def _best_buy(situation: Situation, tests: Records, at: int, room: _Room) -> int:
    """The test with most information for its price, of those that could pay for it, or -1."""
    here = room.tree[at]
    measure(situation, room.joint[at], tests, here.asked, room.gains)
    for t in range(len(tests)):
        room.prices[t] = price_after(tests, t, here.asked)
    rate(tests, room.prices, room.gains, room.groups, room.ratios)
    best, most = -1, min(situation.budget - here.spent, here.stop / here.mass)
    for t in range(len(tests)):
        is_open = not here.asked >> t & 1 and room.prices[t] <= most
        if is_open and (best < 0 or room.ratios[t] > room.ratios[best]):
            best = t
    return best
