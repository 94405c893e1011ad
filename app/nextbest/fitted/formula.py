"""A published equation as the risk model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.arrays import Floats, Part
from nextbest.errors import SpecError
from nextbest.fitted.risk import RiskModel
from nextbest.spec.formula_parser import parse
from nextbest.spec.formulas import Formula
from nextbest.spec.schema import Schema


@dataclass(frozen=True)
class FormulaRisk(RiskModel):
    """Its part is never stored, since the spec in the manifest holds all of it."""

    part_name = "formula"

    text: str
    parsed: Formula
    avoid: int

    @property
    def formula(self) -> Formula:
        return self.parsed

    def probabilities(self, rows: Floats) -> Floats:
        """Where the formula gives no probability the risk is 1, so that no plan leads there."""
        risks = self.formula(rows)
        risks[~((risks >= 0) & (risks <= 1))] = 1
        return np.column_stack([1 - risks, risks] if self.avoid else [risks, 1 - risks])

    def undefined_by(self, row: Floats) -> list[int] | None:
        return None if 0 <= self.formula(row[None])[0] <= 1 else self.formula.columns

    def to_part(self) -> Part:
        return {"formula": self.text}

    @classmethod
    def from_part(cls, part: Part, schema: Schema, classes: int, avoid: int) -> Self:
        if classes != 2:
            raise SpecError(f"recommend.formula: needs a target of two classes, not {classes}")
        features = {feature.name: feature for feature in schema}
        formula = parse(part["formula"], "recommend.formula", features, is_condition=False)
        return cls(part["formula"], formula, avoid)
