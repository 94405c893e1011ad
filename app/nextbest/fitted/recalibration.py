"""A risk model whose log odds go through a straight line that was fitted to local outcomes.

The line rises, so plans keep their order, and every search and proof on the trees still holds.
"""

from dataclasses import dataclass, field, fields
from typing import NoReturn

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import expit, logit

from nextbest.arrays import Floats
from nextbest.fitted.risk import Caveats, RiskModel
from nextbest.fitted.trees import ScoreTerms, TreeEnsemble
from nextbest.spec.formulas import Formula


class Recalibration(BaseModel):
    """The log odds of a risk are `intercept`, plus `slope` times those of the model as trained."""

    intercept: float = Field(allow_inf_nan=False)
    slope: float = Field(gt=0, allow_inf_nan=False)
    rows: int
    events: int
    from_version: str

    def risks(self, before: Floats) -> Floats:
        return np.asarray(expit(self.intercept + self.slope * logit(before.clip(0, 1))))

    def undone(self, risk: float) -> float:
        return float(expit((logit(min(max(risk, 0), 1)) - self.intercept) / self.slope))


def recalibrated(base: RiskModel, line: Recalibration) -> RiskModel:
    if base.trees is None:
        return _Recalibrated(base, line, base.avoid, caveats=base.caveats)
    trees = {f.name: getattr(base.trees, f.name) for f in fields(TreeEnsemble)}
    return _RecalibratedTrees(base=base.trees, line=line, **trees)


@dataclass(frozen=True)
class _Recalibrated(RiskModel):
    base: RiskModel
    line: Recalibration
    avoid: int
    caveats: Caveats = field(kw_only=True)

    def risk(self, rows: Floats) -> Floats:
        return self.line.risks(self.base.risk(rows))

    def probabilities(self, rows: Floats) -> Floats:
        """The other classes share what is left as they did before."""
        chances = self.base.probabilities(rows)
        risks = self.line.risks(chances[:, self.avoid])
        others = np.maximum(chances, 1e-300)
        others[:, self.avoid] = 0
        others *= ((1 - risks) / others.sum(axis=1))[:, None]
        others[:, self.avoid] = risks
        return others

    def undefined_by(self, row: Floats) -> list[int] | None:
        return self.base.undefined_by(row)

    @property
    def formula(self) -> Formula | None:
        return self.base.formula

    @classmethod
    def from_part(cls, *_: object, **__: object) -> NoReturn:
        raise TypeError("the manifest holds the line, and the base has its own part")


@dataclass(frozen=True)
class _RecalibratedTrees(_Recalibrated, TreeEnsemble):
    """The score stays that of the base. Only the risk that a score stands for is new."""

    base: TreeEnsemble

    @property
    def has_exact_score(self) -> bool:
        return self.base.has_exact_score

    def score_terms(self, row: Floats) -> ScoreTerms:
        return self.base.score_terms(row)

    def to_score(self, risk: float) -> float:
        return self.base.to_score(self.line.undone(risk))

    def to_risks(self, scores: Floats) -> Floats:
        return self.line.risks(self.base.to_risks(scores))
