"""The types that all requests and replies share, and collecting a request's faults in one pass."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    StrictInt,
    ValidationError,
    model_validator,
)

from nextbest.errors import Fault, RequestError

LARGEST_NUMBER = float(np.finfo(np.float32).max)
"""The limit on any value, because scikit-learn's trees read their input as float32."""

LARGEST_AMOUNT = 10**12
MOST_FAULTS = 1000
_MOST_SETTINGS = 100_000
_PEOPLE = ("instance", "instances", "observed", "bundle")

Value = bool | int | float | str
"""A feature's value in the user's terms."""

_Checked = TypeVar("_Checked", bound=BaseModel)


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


NotBoolean = BeforeValidator(_no_boolean)
Amount = Annotated[float, Field(ge=0, le=LARGEST_AMOUNT, allow_inf_nan=False), NotBoolean]
Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False), NotBoolean]
Count = Annotated[int, Field(ge=0, le=10**6), NotBoolean]
Values = dict[
    str, Annotated[Any, Field(json_schema_extra={"type": ["number", "string", "boolean", "null"]})]
]
"""Values by feature name. The model's features check them, since only they know the types."""


Subject = Annotated[
    Annotated[str, Field(max_length=200)] | StrictInt | None,
    Field(description="Your own key for the person. It goes to the audit trail, and nowhere else."),
]


class Strict(BaseModel):
    """Input from a user: immutable, and a misspelt key is a fault."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Request(Strict):
    model: str | None = Field(None, description="Needed only where several models could answer.")
    model_version: str | None = Field(None, description="Refuse if the model is another version.")
    subject: Subject = None

    @model_validator(mode="before")
    @classmethod
    def _null_is_empty(cls, fields: Any) -> Any:
        """Generated clients send null for a list or an object that they have nothing to put in."""
        if not isinstance(fields, dict):
            return fields
        return {k: v for k, v in fields.items() if v is not None or k not in cls._collections()}

    @classmethod
    def _collections(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if field.default_factory]

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core: Any, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        schema = handler(core)
        fields = handler.resolve_ref_schema(schema)["properties"]
        for field in map(fields.get, cls._collections()):
            if "anyOf" not in field:
                shape = {k: field.pop(k) for k in list(field) if k not in ("title", "description")}
                field["anyOf"] = [shape, {"type": "null"}]
        return schema


Severity = Literal["info", "warning", "critical"]


def only_if_set(description: str) -> Any:
    """A field that is left out of a reply where it does not apply."""
    return Field(None, description=description, exclude_if=lambda value: value is None)


class Notice(BaseModel):
    """Something that the reader of a reply should know."""

    model_config = ConfigDict(frozen=True)

    code: str
    feature: str | None = None
    message: str
    rule: str | None = only_if_set("For a rule: its name in the spec.")
    action: str | None = only_if_set("The action concerned.")
    features: list[str] | None = only_if_set("The features concerned, if there may be several.")
    severity: Severity | None = only_if_set("For a rule: how urgent it is.")


class Reply(BaseModel):
    model: str
    model_version: str


def complaints(error: ValidationError) -> Iterator[tuple[tuple[int | str, ...], str]]:
    """Pydantic's errors as paths and plain sentences. The bad input is never echoed."""
    wording = {
        "extra_forbidden": "is not a known key; check its spelling",
        "missing": "is required",
    }
    for item in error.errors(include_input=False, include_url=False):
        yield item["loc"], wording.get(item["type"], item["msg"].removeprefix("Value error, "))


def _size(value: object, depth: int) -> int:
    """The number of entries in a list or dict and in those within it, down to `depth` levels."""
    if not isinstance(value, dict | list) or not depth:
        return 0
    inner = value.values() if isinstance(value, dict) else value
    return len(value) + sum(_size(v, depth - 1) for v in inner if isinstance(v, dict | list))


class Faults:
    """Gathers the faults of one request, so that the user can mend them all in one go."""

    def __init__(self, most: int = MOST_FAULTS) -> None:
        self._most = most
        self._found: list[Fault] = []

    def __len__(self) -> int:
        return len(self._found)

    def add(self, *path: object, detail: str) -> None:
        self._found.append(Fault.at(*path, detail=detail))
        if len(self._found) >= self._most:
            raise RequestError([*self._found, Fault("", "may have more faults than are listed")])

    def has(self, *path: object) -> bool:
        """Whether a fault has been found at this path, or anywhere below it."""
        pointer = Fault.at(*path, detail="").pointer
        return any(f"{fault.pointer}/".startswith(f"{pointer}/") for fault in self._found)

    def parse(self, kind: type[_Checked], fields: Mapping[str, Any], *path: object) -> _Checked:
        """Parse the fields. Bad ones are noted and left out, so that the rest can be checked."""
        # Pydantic would describe every fault, and a million of them take a gigabyte.
        if _size({k: v for k, v in fields.items() if k not in _PEOPLE}, depth=4) > _MOST_SETTINGS:
            self.add(*path, detail=f"has more than {_MOST_SETTINGS:,} settings")
            self.raise_any()
        try:
            return kind.model_validate(fields)
        except ValidationError as error:
            bad: set[int | str] = set()
            for location, detail in complaints(error):
                self.add(*path, *location, detail=detail)
                bad.update(location[:1])
        try:
            return kind.model_validate({key: fields[key] for key in fields if key not in bad})
        except ValidationError:
            raise RequestError(self._found) from None

    def raise_any(self) -> None:
        if self._found:
            raise RequestError(self._found)
