"""What /predict and the /recommend routes answer."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, WithJsonSchema

from nextbest.api import Notice, Reply, Value, only_if_set
from nextbest.errors import Fault

# Replies are built from values that were checked on the way in. Checking and writing a union of
# types again would take a tenth of a plan's time.
_Value = Annotated[
    Value,
    GetPydanticSchema(lambda _, handler: handler(Any)),
    WithJsonSchema({"type": ["number", "string", "boolean"]}),
]
Basis = Literal["data", "trials", "mixed"]


class RiskRange(BaseModel):
    """An 80% range of today's risk, over the values that are not known."""

    low: float
    high: float


class ValueToAsk(BaseModel):
    feature: str
    label: str
    price: float
    reason: str


_IF_IMPUTED = "Null without `impute`."
_IF_LIFETIME = "Null if the spec has no [lifetime], or the model does not apply."
_APPLIES = "If false, the model has no figure for this person, and `warnings` say why."


class Driver(BaseModel):
    feature: str
    label: str
    contribution: float = Field(description="Its part of `risk - base_risk`.")


class Prediction(Reply):
    outcome: str
    interpretation: str
    applies: bool = Field(description=_APPLIES)
    risk: float | None
    risk_range: RiskRange | None = Field(None, description=_IF_IMPUTED)
    probabilities: dict[str, float] | None
    base_risk: float | None = Field(None, description="With `explain`: a typical person's risk.")
    drivers: list[Driver] | None = Field(None, description="With `explain`, the largest first.")
    imputed: dict[str, _Value]
    warnings: list[Notice]


class Change(BaseModel):
    feature: str
    before: _Value
    after: _Value
    cost: float
    contribution: float | None = Field(description="Its share of the drop in risk.")


class Effect(BaseModel):
    """What a feature is expected to become, as it follows the changes and the actions."""

    feature: str
    before: _Value
    after: _Value


class PlannedAction(BaseModel):
    action: str
    label: str
    cost: float
    contribution: float | None = Field(description="Its share of the drop in risk.")
    source: str | None


class Benefit(BaseModel):
    """The best estimate of the true drop in risk, with an 80% interval for that drop."""

    estimate: float
    low: float
    high: float
    basis: Basis = Field(description="What the estimate rests on.")


NotTakenReason = Literal[
    "refused", "rule", "not_eligible", "unknown_value", "no_overlap", "budget", "not_best"
]


class NotTaken(BaseModel):
    model_config = ConfigDict(frozen=True)

    action: str
    label: str
    reason: NotTakenReason
    rule: str | None = only_if_set("The rule that locks it.")


class YearsGained(BaseModel):
    """More years alive and free of the outcome, if the plan is kept for life. An 80% interval."""

    estimate: float
    low: float | None = Field(description="Null, as `high` is, if the plan has no `benefit`.")
    high: float | None


class OtherOutcome(BaseModel):
    """Its chance within the horizon, without and with the plan, and an 80% interval of the last."""

    outcome: str
    label: str
    before: float
    after: float
    low: float
    high: float


class Support(BaseModel):
    """Whether the training data support moving a direct feature."""

    probability: float = Field(
        description="That the best allowed move of this feature goes with a lower risk."
    )
    supported: bool = Field(description="Whether the data are reason enough to move it.")
    advised: bool = Field(description="Whether plans may move it.")


class Plan(Reply):
    solver: str
    budget: float
    cost: float
    outcome: str
    interpretation: str
    applies: bool = Field(True, description=_APPLIES)
    risk_before: float | None
    risk_range: RiskRange | None = Field(None, description=_IF_IMPUTED)
    risk_after: float | None = Field(
        description="The model's probability for `instance_after`, or else as `hazard_ratio` says."
    )
    hazard_ratio: float = Field(
        1.0,
        description="The product of the trials' ratios. With r the model's risk after the changes "
        "that have none, `risk_after` is 1 - (1 - r) ** hazard_ratio.",
    )
    benefit: Benefit | None = Field(
        None, description="The figure to show. If null, /models/{name} says why."
    )
    number_needed_to_treat: int | None = Field(
        None, description="1 / `benefit.estimate`, rounded up. Null without a benefit above 0."
    )
    years_gained: YearsGained | None = Field(None, description=_IF_LIFETIME)
    outcomes: list[OtherOutcome] | None = Field(None, description=_IF_LIFETIME)
    changes: list[Change]
    actions: list[PlannedAction] = Field(default_factory=list)
    not_taken: list[NotTaken] = Field(default_factory=list, description="Every other action.")
    effects: list[Effect]
    instance_after: dict[str, _Value]
    optimal: bool = Field(description="True only with a proof that no plan is better.")
    lower_bound: float | None = Field(
        description="On the cost if `target_reached`, else on the risk."
    )
    target_reached: bool | None
    ask_next: list[ValueToAsk] | None = Field(
        None,
        description="The missing values that are worth knowing, best first. Null without `impute`, "
        "unless a feature's `ask_when` holds.",
    )
    alternatives: list["Plan"] = Field(default_factory=list)
    imputed: dict[str, _Value]
    warnings: list[Notice]


def parts_of(plan: Plan) -> dict[str, float]:
    """The contribution of each changed feature and each action, by name."""
    changes = {change.feature: change.contribution or 0.0 for change in plan.changes}
    return changes | {action.action: action.contribution or 0.0 for action in plan.actions}


class Frontier(Reply):
    plans: list[Plan] = Field(description="One for each budget, in the order asked.")


class BatchResult(BaseModel):
    identifiers: dict[str, Value | None]
    plan: Plan | None = Field(description="Null if there are `errors`.")
    errors: list[Fault]


class Batch(Reply):
    results: list[BatchResult] = Field(description="One for each instance, in the same order.")


class Listed(BaseModel):
    index: int = Field(description="Its place among `instances`.")
    identifiers: dict[str, Value | None]
    urgent: bool
    reason: str | None = Field(description="Why it is urgent, or why it has no risk.")
    limited_by: list[str] = Field([], description="The limits for which it has a lesser plan.")
    plan: Plan | None = Field(None, description="Null only for someone urgent who has `errors`.")
    errors: list[Fault] = Field(default_factory=list)


class LeftOut(BaseModel):
    index: int
    identifiers: dict[str, Value | None]
    reason: str
    errors: list[Fault] = Field(default_factory=list)


class Worklist(Reply):
    people: int
    chosen: list[Listed] = Field(description="The urgent first, and then by gain.")
    total: float = Field(description="The events that their plans are expected to prevent.")
    upper_bound: float = Field(
        description="No choice of the others prevents more, with the urgent."
    )
    total_by_risk: float = Field(description="If the limits were spent from the highest risk down.")
    unranked: list[Listed] = Field(description="Those with a step to take, and no risk to rank by.")
    left_out: list[LeftOut] = Field(description="Bad rows, and no step with no risk or with gaps.")
    warnings: list[Notice]


class TableRow(BaseModel):
    row: int = Field(description="Its number, as a spreadsheet shows it.")
    identifiers: dict[str, Value] = Field(description="Its cells that are no feature's.")
    instance: dict[str, Value] | None = Field(
        description="Null if the row does not fit the header."
    )
    errors: list[Fault]


class TableRows(Reply):
    people: list[TableRow]
