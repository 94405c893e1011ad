"""A risk model with all that is needed to ask it about a person."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from nextbest.features.schema import Schema
from nextbest.messages import Faults, Notice, Reply, Request, Value, Values
from nextbest.predict.kernel import KernelRegression
from nextbest.predict.risk_model import RiskModel


class PredictRequest(Request):
    instance: Values = Field(description="A value for each feature, in the model's own units.")
    impute: bool = Field(False, description="Use a typical value for each missing one.")


class Prediction(Reply):
    outcome: str
    interpretation: str
    risk: float
    probabilities: dict[str, float]
    imputed: dict[str, Value]
    warnings: list[Notice]


@dataclass(frozen=True)
class Predictor:
    schema: Schema
    classes: list[str]
    risk_model: RiskModel
    avoid: int
    """The class whose probability is the risk."""
    kernel: KernelRegression | None
    """None if no feature is indirect."""
    heading: dict[str, Any]
    """The fields that every reply repeats: model, model_version, outcome and interpretation."""

    def predict(self, request: PredictRequest, faults: Faults) -> Prediction:
        person = self.schema.person(request.instance, request.impute, faults)
        faults.raise_any()
        probabilities = self.risk_model.probabilities(person.row[None])[0].tolist()
        return Prediction(
            **self.heading,
            risk=probabilities[self.avoid],
            probabilities=dict(zip(self.classes, probabilities, strict=True)),
            imputed=person.imputed,
            warnings=person.warnings,
        )
