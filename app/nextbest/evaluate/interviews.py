"""Interviewing every row of a table under a policy."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.diagnose.policy import Policy


@dataclass(frozen=True)
class Outcomes:
    """For each row."""

    said: Ints
    confidence: Floats
    """The probability given to the class said."""
    tests: Floats
    spent: Floats


def interview(policy: Policy, rows: Floats, error_cost: Floats) -> Outcomes:
    """Rows that have answered alike so far share a step. An empty cell is an unavailable test."""
    answers = policy.beliefs.bins.answers(rows)
    outcomes = Outcomes(np.zeros(len(rows), np.int64), *np.zeros((3, len(rows))))
    waiting: list[tuple[Ints, dict[int, int]]] = [(np.arange(len(rows)), {})]
    while waiting:
        members, asked = waiting.pop()
        observed = {column: answer for column, answer in asked.items() if answer >= 0}
        weights = policy.beliefs.weights(list(observed.values()))
        tests = policy.price_list.on_offer(observed, asked.keys() - observed.keys(), {})
        decision = policy.decide(weights, tests, error_cost, np.inf)
        if decision.stop_reason:
            outcomes.said[members] = decision.diagnosis
            outcomes.confidence[members] = policy.beliefs.posterior(weights)[decision.diagnosis]
            continue
        column, price = decision.options.tests[["column", "price"]][0].tolist()
        given = answers[members, column]
        outcomes.tests[members[given >= 0]] += 1
        outcomes.spent[members[given >= 0]] += price
        waiting += [(members[given == a], asked | {column: a}) for a in np.unique(given).tolist()]
    return outcomes
