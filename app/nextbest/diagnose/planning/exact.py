"""The poster's dynamic programme, solved exactly from the present belief.

A state is the set of tests done, with their answers. Values are weighted by the probability of
reaching the state, which makes each the product of the belief with the best alpha vector.
"""

import numpy as np

from nextbest.arrays import Floats, Ints, Records
from nextbest.compiled import lean
from nextbest.diagnose.planning.situation import Situation, cost_to_stop, price_after, update

_FRAME = np.dtype(
    [(name, np.int64) for name in ("state", "asked", "test", "answer")]
    + [(name, np.float64) for name in ("spent", "mass", "best", "price", "total")]
)


def count_states(tests: Records) -> float:
    return float(np.exp(min(np.log1p(tests["answers"]).sum(), 100)))


def first_test_costs(situation: Situation, tests: Records) -> Floats:
    """For each test, the expected cost of doing it and then acting optimally."""
    strides = np.cumprod([1, *(tests["answers"] + 1)])
    # NumPy's zeros take no memory until they are written, and pruning visits few states.
    known = np.zeros((strides[-1], 2))
    path, joint = np.zeros(len(tests) + 1, _FRAME), np.tile(situation.weights, (len(tests) + 1, 1))
    costs = np.full(len(tests), np.inf)
    _search(situation, tests, strides, known, path, joint, np.empty(len(situation.stakes)), costs)
    return costs


@lean
def _search(
    situation: Situation,
    tests: Records,
    strides: Ints,
    known: Floats,
    path: Records,
    joint: Floats,
    classes: Floats,
    costs: Floats,
) -> None:
    """Depth first. Below the root, a test is dropped once it costs more than the best so far."""
    _, likelihood, first_profile, error_cost, _, budget = situation
    path[0].mass, path[0].best, path[0].test = 1.0, np.inf, -1
    depth = 0
    while True:
        here = path[depth]
        if here.test >= 0 and here.answer < tests[here.test].answers and here.total < here.best:
            answer = tests[here.test].first_answer + here.answer
            here.answer += 1
            state, spent = here.state + strides[here.test] * here.answer, here.spent + here.price
            if known[state, 0] == _stamp(spent, budget):
                here.total += known[state, 1]
                continue
            depth += 1
            child = path[depth]
            child.mass = update(
                joint[depth - 1], likelihood[answer], first_profile, joint[depth], classes
            )
            child.state, child.asked, child.spent = state, here.asked | 1 << here.test, spent
            child.best, child.test = cost_to_stop(classes, error_cost), -1
            continue

        if here.test >= 0 and depth == 0:
            costs[here.test] = here.total
        elif here.test >= 0:
            here.best = min(here.best, here.total)
        here.test += 1
        while here.test < len(tests):
            if not here.asked >> here.test & 1:
                here.price = price_after(tests, here.test, here.asked)
                if here.spent + here.price <= budget:
                    break
            here.test += 1
        if here.test < len(tests):
            here.answer, here.total = 0, here.mass * here.price
        elif depth == 0:
            return
        else:
            known[here.state, 0], known[here.state, 1] = _stamp(here.spent, budget), here.best
            depth -= 1
            path[depth].total += here.best


@lean
def _stamp(spent: float, budget: float) -> float:
    """Marks a state as known. With group prices, what is left of a budget depends on the order."""
    return 1.0 if budget == np.inf else 1.0 + spent / max(budget, 1e-300)
