"""What a model tells clients about itself."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from nextbest.api import Value
from nextbest.fitted.parts import Fitted
from nextbest.fitted.recalibration import Recalibration
from nextbest.spec.features import Feature
from nextbest.spec.fhir_formulas import unit_formula
from nextbest.spec.model_toml import (
    Action,
    CostFunction,
    ErrorCost,
    LifetimeSpec,
    Outcome,
    Panel,
    Rule,
)
from nextbest.spec.schema import Schema
from nextbest.store.manifest import Manifest, Quality, TrainingFacts

Route = Literal["predict", "recommend", "diagnose"]

_EVERYDAY_UNITS: dict[str, dict[str, float]] = {
    "cm": {"inches": 2.54},
    "kg": {"pounds": 0.45359237},
    "minutes per day": {"hours per day": 60},
    "minutes per week": {"hours per week": 60},
}


class ModelSummary(BaseModel):
    name: str
    title: str
    model_version: str
    routes: list[Route]
    default_for: list[Route] = Field(description="Where it answers requests that name no model.")


class RecommendInfo(BaseModel):
    outcome: str
    avoid: str
    interpretation: str
    budget: float
    cost_function: CostFunction
    max_changes: int | None
    min_benefit: float
    monotone: bool
    default: bool
    formula: str | None = Field(None, description="The risk model, if it is a formula.")
    path: Literal["compiled", "batched"] = Field(description="How the risk model is evaluated.")
    not_estimated: dict[str, str] = Field(
        default_factory=dict, description="The figures of a plan that are null, and why."
    )


class DiagnoseInfo(BaseModel):
    error_cost: ErrorCost
    refer_cost: float | None = None
    min_recall: dict[str, float] = Field(default_factory=dict)
    panels: dict[str, Panel] = Field(default_factory=dict)
    one_of: list[list[str]] = Field(default_factory=list)
    not_after: dict[str, list[str]] = Field(default_factory=dict)
    advice: dict[str, str] = Field(default_factory=dict)
    pretest: dict[str, str] | None = Field(None, description="Its formulas, if it has no table.")
    prevalence: dict[str, float] | None = None
    currency: str | None
    default: bool


class ModelInfo(ModelSummary):
    limits: list[str] = Field(description="What its author wants every reader to know.")
    classes: list[str]
    labels: dict[str, str] = Field(default_factory=dict, description="What to show for each class.")
    features: list[Feature]
    other_units: dict[str, dict[str, list[float]]] = Field(
        default_factory=dict,
        description="By feature and unit: the factor and the offset that give the feature's unit.",
    )
    rules: dict[str, Rule]
    actions: dict[str, Action] = Field(default_factory=dict)
    lifetime: LifetimeSpec | None = None
    outcomes: dict[str, Outcome] = Field(default_factory=dict)
    example: dict[str, Value]
    recommend: RecommendInfo | None
    diagnose: DiagnoseInfo | None
    training: TrainingFacts
    quality: Quality
    recalibration: Recalibration | None = Field(None, description="`quality` is from before it.")


def describe(manifest: Manifest, schema: Schema, fitted: Fitted | None) -> ModelInfo:
    spec = manifest.spec
    routes: list[Route] = []
    recommend = diagnose = None
    if spec.recommend and fitted:
        routes += ["predict", "recommend"]
        recommend = RecommendInfo(
            outcome=fitted.heading["outcome"],
            avoid=manifest.classes[fitted.risk_model.avoid],
            path="compiled" if fitted.risk_model.trees else "batched",
            not_estimated=fitted.not_estimated(),
            **spec.recommend.model_dump(include=set(RecommendInfo.model_fields)),
        )
    if spec.diagnose:
        routes.append("diagnose")
        diagnose = DiagnoseInfo(**dict(spec.diagnose))
    tables: dict[Route, RecommendInfo | DiagnoseInfo | None] = {
        "predict": recommend,
        "recommend": recommend,
        "diagnose": diagnose,
    }
    return ModelInfo(
        name=spec.name,
        title=spec.heading,
        model_version=manifest.model_version,
        routes=routes,
        default_for=[route for route in routes if (table := tables[route]) and table.default],
        limits=spec.limits,
        classes=manifest.classes,
        labels={name: spec.target.label(name) for name in manifest.classes},
        features=manifest.features,
        other_units={f.name: units for f in manifest.features if (units := _other_units(f))},
        rules=spec.rules,
        actions=spec.actions,
        lifetime=spec.lifetime,
        outcomes=spec.outcomes,
        example=schema.example(),
        recommend=recommend,
        diagnose=diagnose,
        training=manifest.training,
        quality=manifest.quality,
        recalibration=manifest.recalibration,
    )


def _other_units(feature: Feature) -> dict[str, list[float]]:
    """The everyday ones, and those of the FHIR mapping whose formula is a straight line."""
    if not feature.is_numeric:
        return {}
    units = {unit: [f, 0.0] for unit, f in _EVERYDAY_UNITS.get(feature.unit or "", {}).items()}
    for unit, text in feature.fhir.other_units.items() if feature.fhir else ():
        at_0, at_1, at_100 = unit_formula(text)(np.array([[0.0], [1], [100]])).tolist()
        if np.isfinite(at_100) and np.isclose(at_100, at_0 + 100 * (at_1 - at_0)):
            units[unit] = [at_1 - at_0, at_0]
    return units
