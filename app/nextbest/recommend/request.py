"""What a client may ask of /recommend."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nextbest.messages import Amount, Count, NotBoolean, Probability, Request, Strict
from nextbest.recommend.predictor import Impute, PredictRequest
from nextbest.spec.features import Scalar
from nextbest.spec.model_toml import CostFunction

SolverName = Literal["auto", "exact", "hc_ls", "ga", "ga_ls", "lvp_bi", "lvp_fi"]
IndirectMode = Literal["anchored", "replace"]
MOST_PLANS = 200


class FeatureOverride(Strict):
    """This person's own costs and limits. They may reprice or narrow the model's, never widen."""

    locked: bool = False
    cost_up: Amount | None = None
    cost_down: Amount | None = None
    cost_switch: Amount | None = None
    advise_min: Scalar | None = None
    advise_max: Scalar | None = None


class PlanSettings(Request):
    """All of a request but the person and the budget."""

    impute: Impute = False
    cost_function: CostFunction | None = Field(None, description="Default: the model's.")
    solver: SolverName = "auto"
    seed: Annotated[int, Field(ge=0, le=2**32 - 1), NotBoolean] = 0
    options: dict[str, Any] = Field(default_factory=dict, description="The solver's own settings.")
    indirect: IndirectMode = "anchored"
    features: dict[str, FeatureOverride] = Field(default_factory=dict)
    max_changes: Count | None = Field(
        None, description="Left out, the model's limit holds; null lifts it."
    )
    target_risk: Probability | None = Field(
        None, description="Find the cheapest plan that reaches it."
    )
    max_alternatives: Annotated[Count, Field(le=20)] = 0
    time_limit: Annotated[Amount, Field(le=600)] = Field(5.0, description="Seconds, for `exact`.")


class BudgetedSettings(PlanSettings):
    budget: Amount | None = Field(None, description="The effort to spend. Default: the model's.")


class RecommendRequest(BudgetedSettings, PredictRequest):
    """One person, and the settings of their plan."""


class FrontierRequest(PlanSettings, PredictRequest):
    budgets: list[Amount] = Field(min_length=1, max_length=MOST_PLANS)
