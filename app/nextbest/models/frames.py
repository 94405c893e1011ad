"""Taking pandas objects for people, without making everyone import pandas."""

from typing import Any

from nextbest.errors import Fault, RequestError


def is_frame(value: object) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "columns")


def as_records(frame: Any) -> list[dict[str, Any]]:
    """Whatever pandas takes for missing becomes None."""
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def as_values(person: Any, field: str) -> Any:
    """A Series, or a DataFrame of one row, as a dict. Anything else stays as it is."""
    if not hasattr(person, "iloc"):
        return person
    frame = person if is_frame(person) else person.to_frame().T
    if len(frame) != 1:
        detail = f"must be one person, not {len(frame)} rows; recommend_table takes many"
        raise RequestError([Fault.at(field, detail=detail)])
    return as_records(frame)[0]
