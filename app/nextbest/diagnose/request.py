"""What a client may ask of /diagnose."""

from typing import Literal

from pydantic import Field

from nextbest.features.spec import ErrorCost
from nextbest.messages import Amount, Request, Values

PolicyName = Literal["auto", "ifco"]


class DiagnoseRequest(Request):
    observed: Values = Field(default_factory=dict, description="Null means not known yet.")
    unavailable: list[str] = Field(default_factory=list, description="Tests not to ask for.")
    policy: PolicyName = "auto"
    error_cost: ErrorCost | None = Field(
        None, description="The cost of any wrong class, or {true class: {class said: cost}}."
    )
    budget_left: Amount | None = Field(None, description="The most that tests may still cost.")
    prices: dict[str, Amount] = Field(
        default_factory=dict, description="What a test costs now, whatever its group."
    )
