"""What /diagnose answers."""

from typing import Literal

from pydantic import Field

from nextbest.messages import Notice, Reply

StopReason = Literal["not_worth_price", "budget", "nothing_available"]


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
    warnings: list[Notice]
