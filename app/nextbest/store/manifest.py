"""manifest.json: all that a trained model knows, apart from its arrays."""

import hashlib
import json
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field

from nextbest.diagnose.messages import BeliefQuality, PolicyName, RecallFloor
from nextbest.fitted.recalibration import Recalibration
from nextbest.plan.replies import Support
from nextbest.spec.features import Feature
from nextbest.spec.model_toml import Spec
from nextbest.store.formats import CURRENT_FORMAT

_NOT_IN_THE_VERSION = {"model_version", "libraries", "probes"}
_Word = Annotated[str, Field(pattern=r"^\w+$")]
"""It becomes part of a file's name, so it must not lead out of the model's folder."""


class TrainingFacts(BaseModel):
    rows: int
    class_counts: dict[str, int]
    rows_without_target: int
    rows_censored: int = Field(0, description="Those whose follow-up ended before the horizon.")
    empty_cells: dict[str, int] = Field(description="By feature.")


class RiskQuality(BaseModel):
    """Measured on each training row by the trees that never saw it, or on held-out rows."""

    auc: float
    brier: float
    brier_of_base_rate: float
    mean_risk: float | None = None
    observed_rate: float | None = None


class IndirectQuality(BaseModel):
    sigma: float | None = Field(None, description="The bandwidth. Only joint effects have one.")
    r_squared: float = Field(description="On rows that were left out of the fit.")


class MeanEffect(BaseModel):
    """The mean drop in risk among those whom the table can speak for, with a 95% interval."""

    estimate: float
    low: float
    high: float


class Arms(BaseModel):
    """How alike the treated and the others were. Each pair has the treated first."""

    rows: tuple[int, int]
    events: tuple[int, int]
    overlap: float = Field(description="The share of rows whose like are in both arms.")
    varies_with: list[str]
    balance: dict[str, tuple[float, float]] = Field(
        description="By feature, the standardised difference before and after weighting."
    )


class Quality(BaseModel):
    beliefs: BeliefQuality | None = None
    min_recall: dict[PolicyName, RecallFloor] = Field(default_factory=dict)
    risk: RiskQuality | None = None
    indirect: dict[str, IndirectQuality] = Field(default_factory=dict)
    support: dict[str, Support] = Field(default_factory=dict, description="By direct feature.")
    learned: dict[str, MeanEffect] = Field(default_factory=dict, description="By action.")
    arms: dict[str, Arms] = Field(default_factory=dict, description="By action that is learned.")


class Probes(BaseModel):
    """Made-up rows, and what each part of the model said of them when it was trained."""

    rows: list[list[float]] = Field(default_factory=list)
    expected: dict[str, list[list[float]]] = Field(default_factory=dict)


class Manifest(BaseModel):
    format_version: int = CURRENT_FORMAT
    model_version: str = ""
    libraries: dict[str, str]
    spec: Spec
    classes: list[str]
    features: list[Feature]
    training: TrainingFacts
    quality: Quality
    checksums: dict[_Word, _Word] = Field(description="The SHA-256 of each part, by its name.")
    probes: Probes = Probes()
    shares_chances: bool = False
    """Whether /diagnose ends on the chances of /predict. Older models keep their own."""
    recalibration: Recalibration | None = None

    _stored: dict[str, Any] | None = None

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        manifest = cls.model_validate(document)
        manifest._stored = document
        return manifest

    def to_document(self) -> dict[str, Any]:
        """What was read is written back as it was, since newer defaults would change its digest."""
        return self._stored or self.model_dump(mode="json", exclude_none=True)


def version_of(document: dict[str, Any]) -> str:
    """A digest of all that decides the model's answers.

    It is taken of the stored JSON, so it holds when later releases add fields with defaults.
    """
    content = {key: value for key, value in document.items() if key not in _NOT_IN_THE_VERSION}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
