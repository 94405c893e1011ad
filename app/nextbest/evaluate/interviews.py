"""Interviewing every row of a table under a policy, with its cells as the results of the tests."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.diagnose.policy import Policy
from nextbest.spec.schema import Schema

_Group = tuple[Ints, dict[int, int]]
"""Some rows, and the answers by column that they have all given."""


@dataclass(frozen=True)
class Outcomes:
    """How each row's interview ended. Every array is (rows,)."""

    said: Ints
    """The predicted class."""
    confidence: Floats
    """The probability given to that class."""
    tests: Floats
    """How many tests were done."""
    spent: Floats
    """Their total price."""


def interview(policy: Policy, schema: Schema, rows: Floats, error_cost: Floats) -> Outcomes:
    """Interview `rows`, (rows, features), with no budget. `error_cost` is (classes, classes).

    Rows with the same answers so far share one decision, so each step is planned only once.
    Asking for an empty cell costs nothing, and makes that test unavailable.
    """
    class_model = policy.class_model
    answers = class_model.bins.answers(rows)
    sources = {c: schema.derivation.sources([c]) for c in schema.derivation.formulas}
    outcomes = Outcomes(np.zeros(len(rows), np.int64), *np.zeros((3, len(rows))))
    pending: list[_Group] = [(np.arange(len(rows)), {})]
    while pending:
        members, asked = pending.pop()
        observed = {column: answer for column, answer in asked.items() if answer >= 0}
        computable = (
            c for c, needed in sources.items() if c not in asked and needed <= observed.keys()
        )
        if (column := next(computable, None)) is not None:
            pending += _split(members, asked, column, answers[members, column])
            continue
        weights = class_model.component_weights(list(observed.values()))
        tests = policy.price_list.available_tests(observed, asked.keys() - observed.keys(), {})
        decision = policy.decide(weights, tests, error_cost, np.inf)
        if decision.stop_reason:
            outcomes.said[members] = decision.diagnosis
            outcomes.confidence[members] = class_model.class_posterior(weights)[decision.diagnosis]
            continue
        column, price = decision.ranking.tests[["column", "price"]][0].tolist()
        given = answers[members, column]
        outcomes.tests[members[given >= 0]] += 1
        outcomes.spent[members[given >= 0]] += price
        pending += _split(members, asked, column, given)
    return outcomes


def _split(members: Ints, asked: dict[int, int], column: int, given: Ints) -> list[_Group]:
    return [(members[given == a], asked | {column: a}) for a in np.unique(given).tolist()]
