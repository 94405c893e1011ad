"""What a rule or an action reads of a person today: their features, and then their risk."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from nextbest.arrays import Floats
from nextbest.spec.conditions import without
from nextbest.spec.features import FeatureSpec
from nextbest.spec.formulas import Formula
from nextbest.spec.programs import Program
from nextbest.spec.schema import Instance, Schema


class Today(NamedTuple):
    person: Instance
    risk: float | None = None
    risk_gaps: Sequence[int] = ()
    """The imputed columns that the risk reads. With any of them, the risk is not known either."""

    def needs(self, columns: Collection[int]) -> list[int]:
        """The imputed columns on which a formula rests, if it reads these."""
        through_risk = self.risk_gaps if len(self.person.row) in columns else ()
        return sorted({*self.person.imputed_sources(columns), *through_risk})


def readable(schema: Schema) -> dict[str, FeatureSpec]:
    """The names that such a formula may use. A feature that is called `risk` keeps its name."""
    features: dict[str, FeatureSpec] = {feature.name: feature for feature in schema}
    features.setdefault("risk", FeatureSpec())
    return features


def without_risk(condition: Formula, schema: Schema) -> Formula:
    """The condition for someone who has no risk: a comparison that reads it is false."""
    return without(condition, [len(schema)]) if len(schema) in condition.columns else condition


class FormulasOfToday:
    """Several formulas that are worked out together, each with its form for people with no risk."""

    def __init__(self, formulas: Sequence[Formula], riskless: Sequence[Formula]) -> None:
        self._with, self._without = (Program([f.root for f in fs]) for fs in (formulas, riskless))

    def values(self, today: Today) -> list[float]:
        row = np.array([[*today.person.row.tolist(), today.risk or 0.0]])
        found: list[float] = self._program(today)(row)[0].tolist()
        return found

    def of_many(self, todays: Sequence[Today], rows: Floats) -> Floats:
        """(people, formulas). `rows` are theirs, with a last column for the risk."""
        has_risk = np.array([today.risk is not None for today in todays], np.bool_)
        found = np.empty((len(rows), self._with.size))
        found[has_risk], found[~has_risk] = (
            self._with(rows[has_risk]),
            self._without(rows[~has_risk]),
        )
        return found

    def doubts(self, today: Today, count: int | None = None) -> bytes:
        """A key for the `ranges` of the first few, which is empty if all is known."""
        return np.array(self.ranges(today)[:count]).tobytes() if today.person.imputed else b""

    def ranges(self, today: Today) -> list[list[float]]:
        """The least and the greatest that each could be, whatever the imputed values really are."""
        risks = (0, 1) if today.risk_gaps else (today.risk or 0.0,) * 2
        ends = (
            np.array([*e.tolist(), r]) for e, r in zip(today.person.known_range, risks, strict=True)
        )
        found: list[list[float]] = self._program(today).bounds(*ends).tolist()
        return found

    def between(
        self, low: Floats, high: Floats, has_risk: bool
    ) -> tuple[list[float], list[list[float]]]:
        """Each one's value at the row `low`, and its range over all rows from there to `high`."""
        program = self._with if has_risk else self._without
        return program(low[None])[0].tolist(), program.bounds(low, high).tolist()

    def _program(self, today: Today) -> Program:
        return self._without if today.risk is None else self._with
