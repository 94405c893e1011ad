"""What a client may ask of /recommend."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nextbest.features.feature import Scalar
from nextbest.features.spec import CostFunction
from nextbest.messages import Amount, Count, NotBoolean, Strict
from nextbest.predict.predictor import PredictRequest

SolverName = Literal["hc_ls", "ga", "ga_ls", "lvp_bi", "lvp_fi"]
IndirectMode = Literal["anchored", "replace"]


class FeatureOverride(Strict):
    """This person's own costs and limits. They may reprice or narrow the model's, never widen."""

    locked: bool = False
    cost_up: Amount | None = None
    cost_down: Amount | None = None
    cost_switch: Amount | None = None
    advise_min: Scalar | None = None
    advise_max: Scalar | None = None


class RecommendRequest(PredictRequest):
    budget: Amount | None = Field(None, description="The effort to spend. Default: the model's.")
    cost_function: CostFunction | None = Field(None, description="Default: the model's.")
    solver: SolverName = "ga_ls"
    seed: Annotated[int, Field(ge=0, le=2**32 - 1), NotBoolean] = 0
    options: dict[str, Any] = Field(default_factory=dict, description="The solver's own settings.")
    indirect: IndirectMode = "anchored"
    features: dict[str, FeatureOverride] = Field(default_factory=dict)
    max_changes: Count | None = Field(
        None, description="Left out, the model's limit holds; null lifts it."
    )
