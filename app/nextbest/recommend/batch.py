"""Many people under the same settings. One person's faults are that person's result."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from nextbest.errors import Fault
from nextbest.messages import LARGEST_NUMBER, Faults, Reply, Value
from nextbest.recommend.plan import Plan
from nextbest.recommend.request import BudgetedSettings

MOST_PEOPLE = 1000
MOST_PLANS_IN_A_BATCH = 5000
_Instance = Annotated[Any, Field(json_schema_extra={"type": "object"})]


class BatchRequest(BudgetedSettings):
    instances: list[_Instance] = Field(min_length=1, max_length=MOST_PEOPLE)
    identifiers: list[str] = Field(
        default_factory=list,
        max_length=100,
        description="Keys of each instance that are handed back with its result.",
    )


class BatchResult(BaseModel):
    identifiers: dict[str, Value | None]
    plan: Plan | None = Field(description="Null if there are `errors`.")
    errors: list[Fault]


class Batch(Reply):
    results: list[BatchResult] = Field(description="One for each instance, in the same order.")


def identifiers_of(
    instance: Mapping[str, Any], names: list[str], faults: Faults
) -> dict[str, Value | None]:
    found = {}
    for name in names:
        value = instance.get(name)
        if isinstance(value, str):
            is_fit = value.encode(errors="ignore").decode() == value
        else:
            is_fit = value is None or (
                isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER
            )
        if not is_fit:
            faults.add("instance", name, detail="must be valid text or a finite number")
        found[name] = value if is_fit else None
    return found


def at_position(fault: Fault, position: int) -> Fault:
    return Fault(f"/instances/{position}{fault.pointer.removeprefix('/instance')}", fault.detail)
