"""A risk model with all that is needed to ask it about a person."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from nextbest.arrays import Floats
from nextbest.effects.joint import JointKernelRegression
from nextbest.messages import Faults, Notice, Reply, Request, Value, Values
from nextbest.risk.model import RiskModel
from nextbest.risk.outliers import OutlierDetector
from nextbest.spec.schema import Person, Schema

UNUSUAL_PERSON = Notice(
    code="unusual_person",
    message="Taken together, these values lie far outside the training data. Check them; if they "
    "are right, the model has little evidence about this person.",
)


Impute = Annotated[bool, Field(description="Use a typical value for each missing one.")]


class PredictRequest(Request):
    instance: Values = Field(description="A value for each feature, in the model's own units.")
    impute: Impute = False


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
    kernel: JointKernelRegression | None
    """None if no feature is indirect."""
    typicality: OutlierDetector | None = None
    heading: dict[str, Any] = field(default_factory=dict)
    """The fields that every reply repeats: model, model_version, outcome and interpretation."""

    def person(self, instance: Mapping[str, object], impute: bool, faults: Faults) -> Person:
        person = self.schema.person(instance, impute, faults)
        if self.is_unusual(person.row):
            person.warnings.append(UNUSUAL_PERSON)
        return person

    def is_unusual(self, row: Floats) -> bool:
        return self.typicality is not None and self.typicality.is_unusual(row)

    def predict(self, request: PredictRequest, faults: Faults) -> Prediction:
        person = self.person(request.instance, request.impute, faults)
        faults.raise_any()
        probabilities = self.risk_model.probabilities(person.row[None])[0].tolist()
        return Prediction(
            **self.heading,
            risk=probabilities[self.avoid],
            probabilities=dict(zip(self.classes, probabilities, strict=True)),
            imputed=person.imputed,
            warnings=person.warnings,
        )
