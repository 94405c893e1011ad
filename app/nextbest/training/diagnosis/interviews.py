"""Interviewing every row of a table under a policy, with its cells as the results of the tests."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Bools, Floats, Ints
from nextbest.diagnose.policy import Policy
from nextbest.diagnose.restrictions import Restrictions
from nextbest.spec.rules import RuleSet
from nextbest.spec.schema import Schema


class Outcomes(NamedTuple):
    """How each row's interview ended. Every array is (rows,)."""

    said: Ints
    """The predicted class, which a referred case has too."""
    is_referred: Bools
    confidence: Floats
    """The probability given to that class."""
    tests: Floats
    """How many tests were done. A panel counts as one."""
    spent: Floats
    """Their total price."""

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def in_scope(rules: RuleSet, rows: Floats) -> Bools:
    """The rows for which the model would give a figure, and so the only ones to measure it on."""
    findings = ({c: v for c, v in enumerate(row) if not math.isnan(v)} for row in rows.tolist())
    return np.array([rules.for_findings(each, Faults()).applies for each in findings], np.bool_)


def interview(policy: Policy, schema: Schema, rows: Floats, error_cost: Floats) -> Outcomes:
    """Interview `rows`, (rows, features), with no budget.

    Rows with the same answers so far, of which the rules say the same, share one decision. So each
    step is planned only once. Asking for an empty cell costs nothing, and makes that test
    unavailable. A row that is out of the model's scope counts as referred.
    """
    class_model, size = policy.class_model, len(rows)
    answers = class_model.bins.answers(rows)
    sources = {c: schema.derivation.sources([c]) for c in schema.derivation.formulas}
    outcomes = Outcomes(np.zeros(size, np.int64), np.zeros(size, np.bool_), *np.zeros((3, size)))
    # Each entry is some rows, and the answers by column that they have all given.
    pending: list[tuple[Ints, dict[int, int]]] = [(np.arange(size), {})] if size else []
    while pending:
        members, asked = pending.pop()
        observed = {column: answer for column, answer in asked.items() if answer >= 0}
        columns = [c for c, read in sources.items() if c not in asked and read <= observed.keys()]
        if not columns:
            alike = _by_restrictions(policy, schema, rows, members, asked)
            restrictions, members = alike.pop()
            pending += [(others, asked) for _, others in alike]
            own_policy = policy.for_patient(restrictions)
            weights = own_policy.class_model.component_weights(list(observed.values()))
            tests = policy.price_list.available_tests(observed, restrictions.closed, {})
            decision = own_policy.decide(weights, tests, error_cost, np.inf, restrictions)
            if decision.stop_reason:
                outcomes.said[members] = decision.diagnosis
                outcomes.is_referred[members] = decision.refers
                outcomes.confidence[members] = decision.posterior[decision.diagnosis]
                continue
            column, price = decision.ranking.tests[["column", "price"]][0].tolist()
            panels = (own["column"].tolist() for own in decision.panels.values())
            columns = next((own for own in panels if column in own), [column])
            paying = members[(answers[members][:, columns] >= 0).any(axis=1)]
            outcomes.tests[paying] += 1
            outcomes.spent[paying] += price
        given, which = np.unique(answers[members][:, columns], axis=0, return_inverse=True)
        for position, results in enumerate(given.tolist()):
            found = dict(zip(columns, results, strict=True))
            pending.append((members[which.ravel() == position], asked | found))
    return outcomes


def _by_restrictions(
    policy: Policy, schema: Schema, rows: Floats, members: Ints, asked: dict[int, int]
) -> list[tuple[Restrictions, Ints]]:
    """Rules read values and not bins, so they can divide rows that gave the same answers."""
    known = [column for column, answer in asked.items() if answer >= 0]
    unavailable = asked.keys() - known
    groups: dict[Restrictions, list[int]] = {}
    for member, values in zip(members.tolist(), rows[members][:, known].tolist(), strict=True):
        observed = dict(zip(known, values, strict=True))
        chances = policy.pretest_chances(observed)
        verdict, restrictions = policy.restrictions(observed, unavailable, Faults(), chances)
        if not verdict.applies:
            restrictions = Restrictions(
                frozenset(range(len(schema))), (), frozenset(), False, pretest=chances
            )
        groups.setdefault(restrictions, []).append(member)
    return [(restrictions, np.array(group)) for restrictions, group in groups.items()]
