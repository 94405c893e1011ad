"""The dynamic programme of the IFCO poster, solved exactly from the present posterior.

A state is the set of tests done, with their answers. Its value is the lesser of the cost of
stopping and the expected cost of the best next test. Values are weighted by the probability of
reaching the state, so in POMDP terms each is the product of the belief and the best alpha vector.

States are numbered in mixed radix, with one digit for each test: 0 if it is not done, and
otherwise 1 + its answer.
"""

import numpy as np

from nextbest import interruption
from nextbest.arrays import Floats, Ints, Records
from nextbest.compiled import lean
from nextbest.diagnose.planning.problem import (
    PlanningProblem,
    bayes_update,
    cost_to_stop,
    price_after,
)

# The search keeps its own stack, with one such frame for each state on the current path.
_FRAME = np.dtype(
    [
        ("state", np.int64),
        ("asked", np.int64),
        ("test", np.int64),  # The test being tried from this state, or -1 before the first.
        ("answer", np.int64),  # How many of that test's answers have been visited.
        ("spent", np.float64),  # The prices paid on the way here.
        ("mass", np.float64),
        ("best", np.float64),  # The least cost so far, of stopping or of a test already tried.
        ("price", np.float64),  # The price of the test being tried.
        ("total", np.float64),  # Its weighted price, plus the values of the answers visited.
    ]
)
_TAG, _VALUE = range(2)  # The columns of the memo table.


def count_states(tests: Records) -> float:
    """The product of 1 + `answer_count` over the tests, capped so that it cannot overflow."""
    return float(np.exp(min(np.log1p(tests["answer_count"]).sum(), 100)))


@lean
def _memo_tag(spent: float, budget: float) -> float:
    """A number, never 0, that must match for a state's memoised value to be used again.

    With group prices, the same tests can cost more in one order than in another. Under a finite
    budget, a value therefore holds only for the amount spent when it was computed.
    """
    return 1.0 if budget == np.inf else 1.0 + spent / max(budget, 1e-300)


@lean
def _search(
    problem: PlanningProblem,
    tests: Records,
    strides: Ints,
    memo: Floats,
    stack: Records,
    joint: Floats,
    class_mass: Floats,
    costs: Floats,
    stop: Floats,
) -> None:
    """Search depth first, and write the cost of each affordable first test to `costs`, (tests,).

    Below the root, a test is abandoned as soon as it costs as much as the best so far.

    Args:
        strides: (tests + 1,), the place value of each test's digit in a state's number.
        memo: (states, 2), zeros at first.
        stack: (tests + 1,) `_FRAME` records, zeros at first.
        joint: (tests + 1, components), the unnormalised weights at each depth. Row 0 is given.
        class_mass: (classes,), scratch space.
        stop: (1,), which another thread sets to end the search.
    """
    _, likelihood, first_component, error_cost, _, budget = problem
    stack[0].mass, stack[0].best, stack[0].test = 1.0, np.inf, -1
    depth = 0
    while not stop[0]:
        here = stack[depth]
        # Visit the next answer of the current test, while that test could still be the best.
        if (
            here.test >= 0
            and here.answer < tests[here.test].answer_count
            and here.total < here.best
        ):
            answer = tests[here.test].first_answer + here.answer
            here.answer += 1
            state, spent = here.state + strides[here.test] * here.answer, here.spent + here.price
            if memo[state, _TAG] == _memo_tag(spent, budget):
                here.total += memo[state, _VALUE]
                continue
            depth += 1
            child = stack[depth]
            child.mass = bayes_update(
                joint[depth - 1], likelihood[answer], first_component, joint[depth], class_mass
            )
            child.state, child.asked, child.spent = state, here.asked | 1 << here.test, spent
            child.best, child.test = cost_to_stop(class_mass, error_cost), -1
            continue

        # Record the current test, and move to the next one that is affordable and not yet done.
        if here.test >= 0 and depth == 0:
            costs[here.test] = here.total
        elif here.test >= 0:
            here.best = min(here.best, here.total)
        here.test += 1
        while here.test < len(tests):
            if not here.asked >> here.test & 1:
                here.price = price_after(tests, here.test, here.asked)
                if here.spent + here.price <= budget and here.price < np.inf:
                    break
            here.test += 1
        if here.test < len(tests):
            here.answer, here.total = 0, here.mass * here.price
        elif depth == 0:
            return
        else:
            # No test is left, so this state's value is final. Hand it to the parent.
            memo[here.state, _TAG] = _memo_tag(here.spent, budget)
            memo[here.state, _VALUE] = here.best
            depth -= 1
            stack[depth].total += here.best


def first_test_costs(problem: PlanningProblem, tests: Records) -> Floats:
    """The expected cost of doing each test and then acting optimally, (tests,).

    It is infinite for a test that the budget does not cover.
    """
    strides = np.cumprod([1, *(tests["answer_count"] + 1)])
    # NumPy's zeros take no memory until they are written, and pruning visits few states.
    memo = np.zeros((strides[-1], 2))
    stack = np.zeros(len(tests) + 1, _FRAME)
    joint = np.tile(problem.weights, (len(tests) + 1, 1))
    class_mass = np.empty(len(problem.miss_cost))
    costs = np.full(len(tests), np.inf)
    _search(
        problem, tests, strides, memo, stack, joint, class_mass, costs, interruption.current().flag
    )
    interruption.check()
    return costs
