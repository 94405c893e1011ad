"""All that /predict and /recommend read of a trained model, put together from its stored parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from nextbest.arrays import Floats, Part
from nextbest.fitted.additive import AdditiveKernelRegression, stated_slopes
from nextbest.fitted.derived import with_derived
from nextbest.fitted.draws import QUANTILES, Imputer
from nextbest.fitted.effects import EffectModel, IndirectMode, NoEffects, PersonEffects
from nextbest.fitted.estimator import BatchedEstimator
from nextbest.fitted.evidence import DataEvidence
from nextbest.fitted.formula import FormulaRisk
from nextbest.fitted.joint import JointKernelRegression
from nextbest.fitted.learned import LEARNED_EFFECTS, LearnedEffect
from nextbest.fitted.levers import LeverSet
from nextbest.fitted.lifetime import Lifetime
from nextbest.fitted.outliers import OutlierDetector
from nextbest.fitted.ratios import HazardRatios
from nextbest.fitted.recalibration import Recalibration, recalibrated
from nextbest.fitted.risk import RiskModel
from nextbest.fitted.trees import BlendedForest, BoostedTrees, Forest
from nextbest.spec.actions import ActionSet
from nextbest.spec.formulas import Formula, possible_value
from nextbest.spec.model_toml import RecommendSpec, Spec
from nextbest.spec.rules import RuleSet
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices

SPREADS = "feature_spreads"
"""The name of the part that holds each feature's standard deviation."""
_RISK_MODELS: list[type[RiskModel]] = [BlendedForest, Forest, BoostedTrees, BatchedEstimator]
_EFFECT_MODELS: list[type[EffectModel]] = [AdditiveKernelRegression, JointKernelRegression]
_TRAIN_AGAIN = "An earlier release trained this model. Train it again."


@dataclass(frozen=True)
class Fitted:
    """Whatever does not depend on the person is worked out here, once."""

    spec: Spec
    schema: Schema
    classes: list[str]
    risk_model: RiskModel
    effect_model: EffectModel
    imputer: Imputer
    outliers: OutlierDetector | None = None
    spreads: Floats | None = None
    evidence: DataEvidence | None = None
    learned: Mapping[str, LearnedEffect] = field(default_factory=dict, kw_only=True)
    version: str = field(default="", kw_only=True)

    @classmethod
    def from_parts(
        cls, parts: Mapping[str, Part], spec: Spec, schema: Schema, classes: list[str], version: str
    ) -> Self:
        assert spec.recommend
        shape = schema, len(classes), Choices(classes).position(spec.target.avoid)
        if spec.recommend.formula is None:
            (kind,) = (kind for kind in _RISK_MODELS if kind.part_name in parts)
            risk_model = kind.from_part(parts[kind.part_name], *shape)
        else:
            risk_model = FormulaRisk.from_part({"formula": spec.recommend.formula}, *shape)

        outliers = spreads = evidence = None
        if SPREADS in parts:
            spreads, imputer = parts[SPREADS]["standard_deviations"], Imputer.from_typical_values
            outliers = OutlierDetector.from_part(parts[OutlierDetector.part_name])
        else:  # The spec has no table.
            imputer = Imputer.from_stated_ranges
            if len(schema.with_role("indirect")):
                parts = {AdditiveKernelRegression.part_name: stated_slopes(schema)}
        effects = (
            k.from_part(parts[k.part_name], schema) for k in _EFFECT_MODELS if k.part_name in parts
        )
        if stored := parts.get(DataEvidence.part_name):
            evidence = DataEvidence.from_part(stored, schema)
        draws = parts.get(Imputer.part_name)
        return cls(
            spec,
            schema,
            classes,
            risk_model,
            next(effects, NoEffects()),
            Imputer.from_part(draws) if draws else imputer(schema),
            outliers,
            spreads,
            evidence,
            learned={
                name: LearnedEffect.from_part(parts[LEARNED_EFFECTS][name], schema)
                for name in spec.learned
            },
            version=version,
        )

    def recalibrated(self, line: Recalibration) -> Self:
        evidence = self.evidence and replace(self.evidence, line=(line.intercept, line.slope))
        return replace(self, risk_model=recalibrated(self.risk_model, line), evidence=evidence)

    def __post_init__(self) -> None:
        """A fault in a rule or an action must show now, and not at the first request."""
        _ = self.rules, self.levers, self.ratios, self.lifetime

    @cached_property
    def settings(self) -> RecommendSpec:
        assert self.spec.recommend
        return self.spec.recommend

    @cached_property
    def rules(self) -> RuleSet:
        return RuleSet(self.spec.rules, self.schema, self.spec.actions)

    @cached_property
    def actions(self) -> ActionSet:
        return ActionSet(self.spec.actions, self.schema)

    @cached_property
    def ratios(self) -> HazardRatios:
        return HazardRatios(self.schema, self.actions, list(self.spec.outcomes))

    @cached_property
    def lifetime(self) -> Lifetime | None:
        spec, models = self.spec, (self.risk_model, self.imputer)
        if spec.lifetime is None:
            return None
        return Lifetime(spec.lifetime, spec.outcomes, self.schema, self.actions, *models)

    @cached_property
    def levers(self) -> LeverSet:
        return LeverSet(self.schema, self.actions, self.spreads)

    @cached_property
    def possible_values(self) -> list[Formula]:
        """The conditions that each derived feature is defined, and within its `min` and `max`."""
        return [possible_value(c, self.schema[c]) for c in self.schema.derivation.formulas]

    @cached_property
    def heading(self) -> dict[str, str]:
        """The fields that every prediction and plan repeats."""
        outcome = self.spec.target.outcome(self.spec.title)
        names = {"model": self.spec.name, "model_version": self.version}
        return names | {"outcome": outcome, "interpretation": self.settings.interpretation}

    @cached_property
    def risk_reads(self) -> set[int]:
        """The columns on which the risk today may depend."""
        if self.risk_model.formula is not None:
            return self.schema.derivation.sources(self.risk_model.formula.columns)
        return set(range(len(self.schema)))

    @cached_property
    def typical_person(self) -> Floats:
        """Each training median or mode or, without a table, the middle of what the spec states."""
        if self.has_table:
            return self.schema.typical_row()
        stated = [f.encode(f.example if f.default is None else f.default) for f in self.schema]
        middles = self.imputer.quantiles[:, QUANTILES // 2]
        return np.where(np.isnan(middles), stated, middles)

    @property
    def has_table(self) -> bool:
        return self.schema[0].typical is not None

    @cached_property
    def rests_on_trials(self) -> bool:
        """Whether hazard ratios count all that any plan can do."""
        counted = [
            *self.schema.with_role("direct"),
            *self.actions.moved[self.actions.counted.any(0)],
        ]
        return self.ratios.exist and set(counted) <= set(self.schema.counted_by_ratios)

    def effects_for(self, row: Floats, mode: IndirectMode) -> PersonEffects:
        return with_derived(self.effect_model.for_person(row, mode), self.schema.derivation)

    def is_unusual(self, row: Floats) -> bool:
        return self.outliers is not None and self.outliers.is_unusual(row)

    def not_estimated(self) -> dict[str, str]:
        """The figures of a plan that are null for this model, each with the reason."""
        reasons = {} if self.imputer.has_spread else {"risk_range": _TRAIN_AGAIN}
        if self.evidence or self.rests_on_trials:
            return reasons
        if not self.has_table:
            reason = "There is no table to check the formula's own slopes against."
        elif self.settings.estimator is not None and self.settings.held_out is None:
            reason = "Your own estimator needs recommend.held_out: rows that it has not seen."
        else:
            reason = _TRAIN_AGAIN
        if self.ratios.exist:
            reason += " A plan that rests on hazard ratios alone has one."
        return reasons | {"benefit": reason}

    def probe(self, rows: Floats) -> dict[str, Floats]:
        """What each model says of some rows, under the keys by which a manifest records it."""
        results = {"risk": self.risk_model.probabilities(rows)}
        if len(self.effect_model.output_columns):
            results[self.effect_model.part_name] = self.effect_model.expected(rows)
        return results
