"""Choosing between the exact programme and the lookahead, and the tests that each considers."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Records, frozen
from nextbest.diagnose import exact, lookahead
from nextbest.diagnose.situation import Situation

EXACT_TESTS = 6
EXACT_STATES_FEW_TESTS = 20_000_000
EXACT_STATES = 50_000
SHORTLIST = 24
FIRST_TESTS = 6
POLICY_NODES = 400


@dataclass(frozen=True)
class Outlook:
    tests: Records
    costs: Floats
    """For each test, the expected cost of doing it next and going on from there."""
    optimal: bool


def plan(situation: Situation, tests: Records) -> Outlook:
    """At least one of the tests must be affordable."""
    limit = EXACT_STATES_FEW_TESTS if len(tests) <= EXACT_TESTS else EXACT_STATES
    if exact.count_states(tests) <= limit:
        return Outlook(tests, exact.first_test_costs(situation, tests), optimal=True)
    gains = lookahead.information(situation, tests)
    affordable = tests["price"] <= situation.budget
    by_gain = np.lexsort((-gains, ~affordable))
    by_ratio = np.lexsort((-gains / (tests["price"] + 1e-12), ~affordable))
    alternating = np.column_stack([by_ratio, by_gain])[:SHORTLIST].ravel()
    shortlist = frozen(tests[list(dict.fromkeys(alternating))[:SHORTLIST]])
    firsts = np.flatnonzero(shortlist["price"] <= situation.budget)[:FIRST_TESTS]
    costs = lookahead.grown_costs(situation, shortlist, firsts, POLICY_NODES)
    return Outlook(shortlist[firsts], costs, optimal=False)
