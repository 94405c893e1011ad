"""What /diagnose answers."""

from typing import Literal

from pydantic import BaseModel, Field

from nextbest.messages import Notice, Reply, Value

StopReason = Literal["not_worth_price", "budget", "nothing_available"]


class Answer(BaseModel):
    """A listed `value`, or the numbers `above` one edge and `up_to` another; null is no edge."""

    label: str
    value: Value | None
    above: float | None
    up_to: float | None
    probability: float
    posterior: dict[str, float] = Field(description="What the posterior would become.")
    diagnosis: str


class Question(BaseModel):
    feature: str
    label: str
    unit: str | None
    type: str
    answers: list[Answer]


class RunnerUp(BaseModel):
    feature: str
    label: str
    price: float
    expected_cost: float = Field(description="`cost_to_continue`, if this test came next.")


class Evidence(BaseModel):
    feature: str
    label: str
    value: Value
    weight: float = Field(
        description="What it adds to the class's log odds, given the other findings."
    )


class Step(Reply):
    policy: str
    action: Literal["request", "classify"]
    feature: str | None
    price: float | None
    diagnosis: str = Field(description="The class with the least expected error cost so far.")
    stop_reason: StopReason | None
    posterior: dict[str, float]
    cost_to_stop: float
    cost_to_continue: float | None
    optimal: bool = Field(description="Whether the dynamic programme was solved exactly.")
    reason: str = Field(description="Why it asks or stops, in words.")
    question: Question | None
    runners_up: list[RunnerUp] = Field(description="The best tests that are not asked for.")
    evidence_for: list[Evidence] = Field(description="Strongest first; empty until the end.")
    evidence_against: list[Evidence]
    warnings: list[Notice]
