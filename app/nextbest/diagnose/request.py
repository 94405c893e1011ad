"""What a client may ask of /diagnose."""

from typing import Annotated, Literal

from pydantic import Field

from nextbest.features.spec import ErrorCost
from nextbest.messages import LARGEST_AMOUNT, Amount, NotBoolean, Request, Values

PolicyName = Literal["auto", "ifco"]
BUDGET_ROUNDING = 1e-10
"""A client that pays 0.1 and 0.2 out of 0.3 is a hair short, and then a hair overdrawn."""
_BudgetLeft = Annotated[float, Field(ge=-BUDGET_ROUNDING, le=LARGEST_AMOUNT), NotBoolean]


class DiagnoseRequest(Request):
    observed: Values = Field(default_factory=dict, description="Null means not known yet.")
    unavailable: list[str] = Field(default_factory=list, description="Tests not to ask for.")
    policy: PolicyName = "auto"
    error_cost: ErrorCost | None = Field(
        None, description="The cost of any wrong class, or {true class: {class said: cost}}."
    )
    budget_left: _BudgetLeft | None = Field(None, description="The most that tests may still cost.")
    prices: dict[str, Amount] = Field(
        default_factory=dict, description="What a test costs now, whatever its group."
    )
