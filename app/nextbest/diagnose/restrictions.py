"""What a spec's rules, and a request's `unavailable`, leave open at one step of an interview."""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple, Self

from nextbest.diagnose.published import Chances, Pretest
from nextbest.spec.rules import FindingsVerdict
from nextbest.spec.schema import Schema

Waiting = tuple[tuple[int, frozenset[int]], ...]
"""Each test that a rule may yet lock, with the tests that can be done now to find that out."""


class Restrictions(NamedTuple):
    """Tests are named by column. It holds no measured value, so it can be a cache's key."""

    closed: frozenset[int]
    """The tests that are unavailable or locked, or whose lock nothing can rule out."""
    waiting: Waiting
    required: frozenset[int]
    """The tests that a rule asks for, and those that decide whether one does."""
    may_name_a_class: bool
    required_by: Literal["rules", "red_flag", "pretest"] = "rules"
    """A red flag comes before all else, and then the pre-test formula. Neither can be waived."""
    pretest: Chances | None = None
    """Each class's chance before any test, if the spec has a formula and it is known by now."""

    @classmethod
    def of(
        cls,
        verdict: FindingsVerdict,
        schema: Schema,
        observed: Mapping[int, float],
        unavailable: Collection[int],
        pretest: Pretest | None,
        chances: Chances | None,
    ) -> Self:
        def tests_for(columns: Iterable[int]) -> set[int]:
            """What is left to measure, for each of the columns that can still become known."""
            unknown = [c for c in columns if c not in observed and c not in unavailable]
            gaps = [schema.derivation.sources([c]).difference(observed) for c in unknown]
            return {test for gap in gaps if gap.isdisjoint(unavailable) for test in gap}

        # A lock may also name an action, whose column comes after the features'.
        closed = {c for c in (*unavailable, *verdict.locked) if c < len(schema)}
        # A lock that reads only the test's own result cannot be decided before the test.
        undecided = {
            column: tests_for(deciding) - closed - {column}
            for column, deciding in verdict.might_lock.items()
            if column < len(schema)
            and column not in observed
            and schema.derivation.sources(deciding).difference(observed) != {column}
        }
        waiting = _first_tests(undecided)
        asked = verdict.required | verdict.might_require
        required = frozenset(tests_for(asked))
        found = cls(
            closed=frozenset(closed | (undecided.keys() - waiting.keys())),
            waiting=tuple(sorted(waiting.items())),
            required=required,
            may_name_a_class=bool(observed or pretest) and not required,
        )
        sources = schema.derivation.sources
        red_flags = sources(verdict.may_end).difference(observed) if verdict.may_end else set()
        if pretest:
            gaps = pretest.columns - schema.with_defaults(observed).keys()
            if chances is None or not gaps <= found.closed:
                found = found._needing(gaps - found.closed or gaps, "pretest")
            found = found._replace(pretest=chances)
        if red_flags:
            # A test is not bought for a red flag's sake, unless a rule asks for it.
            red_flags -= sources(pretest.tests if pretest else red_flags) - sources(asked)
        return found._needing(red_flags, "red_flag") if red_flags else found

    def _needing(self, columns: set[int], why: Literal["red_flag", "pretest"]) -> Self:
        return self._replace(required=frozenset(columns), required_by=why, may_name_a_class=False)


def _first_tests(undecided: dict[int, set[int]]) -> dict[int, frozenset[int]]:
    """Follow each chain of locks to tests that wait for nothing. A dead end is left out."""
    found: dict[int, frozenset[int]] = {}
    while more := {
        column: frozenset(first)
        for column, deciding in undecided.items()
        if column not in found
        and (first := (deciding - undecided.keys()).union(*(found.get(c, ()) for c in deciding)))
    }:
        found |= more
    return found
