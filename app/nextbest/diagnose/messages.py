"""The public JSON of diagnosis: the request, the reply, and the quality of the class model."""

from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, Field

from nextbest.api import (
    LARGEST_AMOUNT,
    Amount,
    NotBoolean,
    Notice,
    Probability,
    Reply,
    Request,
    Value,
    Values,
)
from nextbest.spec.model_toml import ErrorCost

PolicyName = Literal["auto", "ifco"]
StopReason = Literal[
    "not_worth_price", "budget", "nothing_available", "locked", "out_of_scope", "red_flag"
]

BUDGET_ROUNDING = 1e-10
"""The tolerance on a budget, since clients subtract prices in floating point.

After paying 0.1 out of 0.3, a little under 0.2 is left. Paying 0.2 then leaves a little under 0.
"""
_BudgetLeft = Annotated[float, Field(ge=-BUDGET_ROUNDING, le=LARGEST_AMOUNT), NotBoolean]


class DiagnoseRequest(Request):
    observed: Values = Field(default_factory=dict, description="Null means not known yet.")
    unavailable: list[str] = Field(default_factory=list, description="Tests not to ask for.")
    policy: PolicyName = "auto"
    error_cost: ErrorCost | None = Field(
        None, description="The cost of any wrong class, or {true class: {class said: cost}}."
    )
    refer_cost: Amount | None = Field(
        None, description="The cost of leaving the case to a person. Default: the model's, if any."
    )
    prior: dict[str, Probability] | None = Field(
        None, description="The local share of each class, before any finding."
    )
    budget_left: _BudgetLeft | None = Field(None, description="The most that tests may still cost.")
    prices: dict[str, Amount] = Field(
        default_factory=dict, description="What a test costs now, whatever its group."
    )


class Answer(BaseModel):
    """A listed `value`, or the numbers `above` one edge and `up_to` another; null is no edge."""

    label: str
    value: Value | None
    above: float | None
    up_to: float | None
    probability: float | None = Field(description="Null if the model has no figure for it.")
    posterior: dict[str, float] | None = Field(
        description="What the posterior would become. Null too if the model would not apply."
    )
    diagnosis: str | None


class Question(BaseModel):
    feature: str
    label: str
    unit: str | None
    type: str
    answers: list[Answer]
    note: str | None = Field(None, description="What the model's author says of this finding.")


class PanelOrder(BaseModel):
    name: str
    label: str
    features: list[str] = Field(description="Send all their results with the next request.")


class RunnerUp(BaseModel):
    feature: str
    label: str
    price: float
    expected_cost: float = Field(description="`cost_to_continue`, if this test came next.")
    panel: PanelOrder | None = None


class Evidence(BaseModel):
    feature: str
    label: str
    value: Value
    weight: float = Field(
        description="What it adds to the class's log odds, given the other findings."
    )
    note: str | None = Field(None, description="Show it beside the finding.")


class Step(Reply):
    policy: str
    applies: bool = Field(True, description="If false, the reply is `refer`, and has no figure.")
    action: Literal["request", "classify", "refer"]
    feature: str | None
    price: float | None
    panel: PanelOrder | None = Field(None, description="If `feature` is ordered with others.")
    diagnosis: str | None = Field(
        description="The class with the least expected error cost so far. Null while no finding "
        "is known, or one that a rule asks for is not."
    )
    stop_reason: StopReason | None
    advice: str | None = Field(
        None, description="What the named class, or a red flag, means for the next step."
    )
    pretest: dict[str, float] | None = Field(
        None, description="The chances before any test, if the model has a formula for them."
    )
    posterior: dict[str, float] | None = Field(
        description="Null while a pre-test formula lacks a finding, or the model does not apply."
    )
    spent: float = Field(0, description="What the findings cost at the model's prices.")
    cost_to_stop: float | None
    cost_to_continue: float | None
    optimal: bool = Field(description="Whether the dynamic programme was solved exactly.")
    reason: str = Field(description="Why it asks or stops, in words.")
    question: Question | None
    runners_up: list[RunnerUp] = Field(description="The best tests that are not asked for.")
    evidence_for: list[Evidence] = Field(description="Strongest first; empty until the end.")
    evidence_against: list[Evidence]
    warnings: list[Notice]


class BeliefQuality(BaseModel):
    """The class model of `auto`. The figures are from the cross-validation that chose it.

    The second name of a field is the one that earlier manifests store.
    """

    kind: Literal["logistic", "mixture", "naive_bayes"]
    components: int = Field(validation_alias=AliasChoices("components", "profiles"))
    bins: str
    prior_shrinkage: float = Field(
        validation_alias=AliasChoices("prior_shrinkage", "doubt"),
        description="The share of the posterior that stays with the prior.",
    )
    accuracy: float = Field(description="After the 12 most informative tests.")
    log_loss: float
    log_loss_of_naive_bayes: float


class HeldOutFigures(BaseModel):
    """From cross-validated interviews. A referred case counts by its `diagnosis`."""

    recall: dict[str, float]
    specificity: dict[str, float]
    referred: float
    spent: float


class RecallFloor(BaseModel):
    """What one policy does to reach `min_recall`, and the price of that."""

    miss_factors: dict[str, float] = Field(description="They multiply the cost of each miss.")
    with_floor: HeldOutFigures
    without_floor: HeldOutFigures
