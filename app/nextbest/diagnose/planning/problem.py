"""The problem that both planners solve, and the compiled steps that they share.

The planners never normalise. Down a path of answers they carry the joint probability of the path
and each component, whose total is the path's *mass*. Costs are weighted by that mass too, so the
expected cost of a test is its weighted price plus a plain sum over its answers.

`asked` is a bit set of the tests done on the path: bit t stands for `tests[t]`.

The kernels cannot allocate, so callers pass in the arrays to be filled. Their loops over
components count in unsigned integers, which spares Numba's check for negative indices and lets
the loops use SIMD.
"""

from typing import NamedTuple

import numpy as np

from nextbest.arrays import Floats, Ints, Records
from nextbest.compiled import lean, vectorised

NO_GROUP = -1
TEST = np.dtype(
    [
        ("column", np.int64),  # The feature that it measures.
        ("first_answer", np.int64),  # Its answers are consecutive rows of the likelihood.
        ("answer_count", np.int64),
        ("price", np.float64),
        ("price_in_group", np.float64),  # Its price once another test of its group is done.
        ("group", np.int64),
        ("bars", np.int64),  # A bit for each exclusion that doing it brings into force.
        ("barred_by", np.int64),  # A bit for each exclusion under which it is not ordered.
        ("synergy", np.float64),  # See `information.synergies`.
    ]
)
"""Every argument named `tests` is a one-dimensional array of these records."""


class PlanningProblem(NamedTuple):
    """The class model after the findings so far, the costs of errors, and the budget."""

    weights: Floats
    """(components,). The probability of each component now."""
    likelihood: Floats
    """(answers, components), as in `LatentClassModel`."""
    first_component: Ints
    """(classes + 1,), as in `LatentClassModel`."""
    error_cost: Floats
    """(classes, ways to stop), as `costs` describes it. The IFCO poster calls it Q."""
    miss_cost: Floats
    """(classes,). The cost of missing each class, averaged over the wrong predictions."""
    budget: float


@lean
def price_after(tests: Records, test: int, asked: int) -> float:
    """The price of `tests[test]` once those in the bit set `asked` have been done.

    It is infinite if one of those bars it.
    """
    own, price = tests[test], float(tests[test].price)
    if own.group != NO_GROUP or own.barred_by:
        for other in range(len(tests)):
            if asked >> other & 1:
                if tests[other].bars & own.barred_by:
                    return np.inf
                if own.group != NO_GROUP and tests[other].group == own.group:
                    price = float(own.price_in_group)
    return price


@vectorised
def bayes_update(
    weights: Floats, likelihood: Floats, first_component: Ints, updated: Floats, class_mass: Floats
) -> float:
    """Apply Bayes' rule for one answer, without normalising, and return the total mass.

    `weights` and the answer's `likelihood` are (components,). Their product is written to
    `updated`, (components,), and its sum within each class to `class_mass`, (classes,).
    """
    total = 0.0
    for c in range(len(class_mass)):
        mass = 0.0
        for k in range(np.uint64(first_component[c]), np.uint64(first_component[c + 1])):
            updated[k] = weights[k] * likelihood[k]
            mass += updated[k]
        class_mass[c] = mass
        total += mass
    return total


@lean
def cost_to_stop(class_mass: Floats, error_cost: Floats) -> float:
    """The expected cost of the best way to stop now, which the IFCO poster calls g.

    `class_mass` is (classes,). If it does not sum to 1, the result is scaled by its total.
    """
    least = np.inf
    for predicted in range(error_cost.shape[1]):
        cost = 0.0
        for true in range(len(class_mass)):
            cost += class_mass[true] * error_cost[true, predicted]
        least = min(least, cost)
    return least
