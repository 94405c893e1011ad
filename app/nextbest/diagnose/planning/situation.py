"""What a planner is given: the beliefs so far, the tests on offer, and what mistakes cost."""

from typing import NamedTuple

import numpy as np

from nextbest.arrays import Floats, Ints, Records
from nextbest.compiled import lean, vectorised

NO_GROUP = -1
TEST = np.dtype(
    [
        ("column", np.int64),
        ("first_answer", np.int64),
        ("answers", np.int64),
        ("price", np.float64),
        ("price_in_group", np.float64),
        ("group", np.int64),
        ("synergy", np.float64),
    ]
)


class Situation(NamedTuple):
    weights: Floats
    """The posterior over profiles."""
    likelihood: Floats
    first_profile: Ints
    error_cost: Floats
    """The poster's Q: [true class, class said]."""
    stakes: Floats
    """What it costs to miss each class, on average over the classes that could be said."""
    budget: float


@lean
def price_after(tests: Records, test: int, asked: int) -> float:
    """The test's price once those in the bit set `asked` have been done."""
    if tests[test].group != NO_GROUP:
        for other in range(len(tests)):
            if asked >> other & 1 and tests[other].group == tests[test].group:
                return float(tests[test].price_in_group)
    return float(tests[test].price)


@vectorised
def update(
    weights: Floats, likelihood: Floats, first_profile: Ints, updated: Floats, classes: Floats
) -> float:
    """Bayes' rule without normalising: fills `updated` and `classes`, and returns their total."""
    total = 0.0
    for c in range(len(classes)):
        mass = 0.0
        for profile in range(np.uint64(first_profile[c]), np.uint64(first_profile[c + 1])):
            updated[profile] = weights[profile] * likelihood[profile]
            mass += updated[profile]
        classes[c] = mass
        total += mass
    return total


@lean
def cost_to_stop(classes: Floats, error_cost: Floats) -> float:
    """The poster's g: the expected cost of naming the best class now."""
    least = np.inf
    for said in range(len(classes)):
        cost = 0.0
        for true in range(len(classes)):
            cost += classes[true] * error_cost[true, said]
        least = min(least, cost)
    return least
