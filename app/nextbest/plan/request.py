"""What a client may ask of /predict and the /recommend routes, and the limits on that."""

from typing import Annotated, Any, Literal, Self

from pydantic import Base64Bytes, BeforeValidator, Field, model_validator

from nextbest.api import Amount, Count, NotBoolean, Probability, Request, Strict, Values
from nextbest.fitted.effects import IndirectMode as IndirectMode
from nextbest.spec.features import Scalar
from nextbest.spec.model_toml import CostFunction

SolverName = Literal["auto", "exact", "hc_ls", "ga", "ga_ls", "lvp_bi", "lvp_fi"]
Imputation = bool | Literal["likely"]
MOST_PLANS = 200
MOST_PEOPLE = 1000
MOST_PLANS_IN_A_BATCH = 5000
MOST_EVALUATIONS = 200_000
MOST_EVALUATIONS_IN_ALL = 20_000_000
_SECONDS_AN_ITERATION, _SECONDS_AN_EVALUATION = 1.5e-4, 1e-5

_People = Annotated[int, Field(ge=0, le=10**12), NotBoolean]
_Instance = Annotated[Any, Field(json_schema_extra={"type": "object"})]
# Each name is repeated in every result, so long ones would make a huge reply of a small request.
_IdentifierName = Annotated[str, Field(max_length=200)]


def _likely_is_true(value: object) -> object:
    return True if isinstance(value, str) and value == "likely" else value


Impute = Annotated[
    bool,
    BeforeValidator(_likely_is_true, json_schema_input_type=Imputation),
    Field(description='Draws missing values given the known ones. "likely" means true.'),
]


def _without_default(schema: dict[str, Any]) -> None:
    """A client that took null for the default of `max_changes` would lift the limit unawares."""
    schema.pop("default", None)


class _OnePerson(Request):
    instance: Values = Field(description="A value for each feature, in the model's own units.")
    impute: Impute = False


class PredictRequest(_OnePerson):
    explain: bool = Field(False, description="Adds each feature's part in the risk.")


class FeatureOverride(Strict):
    """This person's own costs and limits. They may reprice or narrow the model's, never widen."""

    locked: bool = False
    value: Scalar | None = Field(None, description="Fixes it in the plan, outside the budget.")
    cost_up: Amount | None = None
    cost_down: Amount | None = None
    cost_switch: Amount | None = None
    advise_min: Scalar | None = None
    advise_max: Scalar | None = None


class ActionOverride(Strict):
    """Whether this person refuses an action or insists on it, and what it costs them."""

    locked: bool = False
    required: bool = Field(False, description="Fixes it in the plan, outside the budget.")
    cost: Amount | None = None
    cost_factor: Amount = Field(1, description="Multiplies its cost.")


class PlanSettings(Request):
    """All of a request but the person and the budget."""

    impute: Impute = False
    unavailable: list[str] = Field(default_factory=list, description="Values not to ask for.")
    cost_function: CostFunction | None = Field(None, description="Default: the model's.")
    solver: SolverName = "auto"
    seed: Annotated[int, Field(ge=0, le=2**32 - 1), NotBoolean] = 0
    options: dict[str, Any] = Field(default_factory=dict, description="The solver's own settings.")
    indirect: IndirectMode = "anchored"
    features: dict[str, FeatureOverride] = Field(default_factory=dict)
    actions: dict[str, ActionOverride] = Field(default_factory=dict, description="By name or tag.")
    max_changes: Count | None = Field(
        None,
        description="Left out, the model's limit holds; null lifts it.",
        json_schema_extra=_without_default,
    )
    target_risk: Probability | None = Field(
        None, description="Find the cheapest plan that reaches it."
    )
    min_benefit: Probability | None = Field(
        None, description="Below it, a plan has no optional steps. Default: the model's."
    )
    max_alternatives: Annotated[int, Field(ge=0, le=20), NotBoolean] = 0
    time_limit: Annotated[float, Field(ge=0, le=600, allow_inf_nan=False), NotBoolean] = Field(
        5.0, description="Seconds, for `exact`."
    )


class BudgetedSettings(PlanSettings):
    budget: Amount | None = Field(None, description="The effort to spend. Default: the model's.")


class RecommendRequest(BudgetedSettings, _OnePerson):
    """One person, and the settings of their plan."""


class FrontierRequest(PlanSettings, _OnePerson):
    budgets: list[Amount] = Field(min_length=1, max_length=MOST_PLANS)


class _ManyPeople(Request):
    instances: list[_Instance] = Field(min_length=1, max_length=MOST_PEOPLE)
    identifiers: list[_IdentifierName] = Field(
        default_factory=list,
        max_length=100,
        description="Keys of each instance that are handed back with its result.",
    )


class BatchRequest(BudgetedSettings, _ManyPeople):
    """Several people, and the settings of all their plans."""


class WorklistSettings(BudgetedSettings):
    capacity: _People | None = Field(None, description="The most people to choose.")
    limits: dict[str, _People] = Field(
        default_factory=dict,
        max_length=12,
        description="By action or tag, the most people to have it.",
    )
    total_cost: Amount | None = Field(
        None, description="The most that all plans may cost together."
    )


class WorklistRequest(WorklistSettings, _ManyPeople):
    """A panel, and the limits that its people share."""


class WholePanel(WorklistRequest):
    """The same in Python, where it may be of any size."""

    instances: list[_Instance] = Field(min_length=1)


class TableRequest(Request):
    """A table of people, for a worklist or a batch."""

    content: Base64Bytes = Field(description="A CSV, TSV or xlsx file, in base64.")
    encoding: str = Field("utf-8", max_length=40)
    decimal: Literal[".", ","] | None = Field(None, description="If 1,234 could be either.")


class SolverOptions(Strict):
    """The base of each solver's own `options`, which bounds the work that they may ask for."""

    @property
    def evaluations(self) -> int:
        """The most risks that one plan computes, or zero if the solver bounds its own work."""
        return 0

    @property
    def seconds(self) -> float:
        """Roughly how long one plan takes. An iteration has a cost whatever the population."""
        iterations = getattr(self, "max_iters", 0)
        return _SECONDS_AN_ITERATION * iterations + _SECONDS_AN_EVALUATION * self.evaluations

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if self.evaluations > MOST_EVALUATIONS:
            raise ValueError(
                f"ask for {self.evaluations:,} evaluations, and the limit is "
                f"{MOST_EVALUATIONS:,}; lower max_iters or population"
            )
        return self
