"""What /recommend answers."""

from pydantic import BaseModel, Field

from nextbest.messages import Notice, Reply, Value


class Change(BaseModel):
    feature: str
    before: Value
    after: Value
    cost: float


class Effect(BaseModel):
    """What an indirect feature is expected to become."""

    feature: str
    before: float
    after: float


class Plan(Reply):
    solver: str
    budget: float
    cost: float
    outcome: str
    interpretation: str
    risk_before: float
    risk_after: float = Field(description="The model's probability for `instance_after`.")
    changes: list[Change]
    effects: list[Effect]
    instance_after: dict[str, Value]
    optimal: bool = Field(description="True only with a proof that no plan is better.")
    lower_bound: float | None
    imputed: dict[str, Value]
    warnings: list[Notice]
