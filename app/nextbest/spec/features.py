"""A feature: what the spec declares, how its values become numbers, and its defaults.

The float that stands for a value in a row is called its array form. A feature's levels are the
array forms of its listed values.
"""

import math
import re
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, TypeAdapter, model_validator

from nextbest.api import LARGEST_NUMBER, Amount, NotBoolean, Probability, Strict, Value
from nextbest.errors import quoted
from nextbest.spec.fhir import FhirMapping
from nextbest.spec.values import Choices, identity, read_boolean, read_number, tidy

SMALLEST_SIZE = 1e-30
ROUNDING_OF_SHARES = 0.011  # Three shares of 0.33 are meant to add up to 1.
_WIDTH_OF_95 = 3.919928  # In standard errors.
SIGNS = {"+": 1, "-": -1, "?": 0}
_ROLE_OF_KEY = {"advise_values": "direct", "moves_with": "indirect", "formula": "derived"}

Bound = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER), NotBoolean]
_Size = Annotated[float, Field(ge=SMALLEST_SIZE, le=LARGEST_NUMBER), NotBoolean]


def number_or(number: Any, kind: type, other: Any) -> PlainValidator:
    """Checks a value as `other` if it is of that `kind`, and otherwise as `number`.

    A plain union would report a fault once for each of its members.
    """
    as_number, as_other = TypeAdapter(number), TypeAdapter(other)
    return PlainValidator(
        lambda value: (as_other if isinstance(value, kind) else as_number).validate_python(value),
        json_schema_input_type=number | other,
    )


_Chances = Annotated[float | list[float], number_or(Probability, list, list[Probability])]


def _check_scalar(value: Any) -> Any:
    if not isinstance(value, bool | str):
        read_number(value)
    return value


Scalar = Annotated[Value, PlainValidator(_check_scalar, json_schema_input_type=Value)]


def _check_sign_or_slope(value: Any) -> Any:
    if value in ("+", "-", "?"):
        return value
    if isinstance(value, str):
        raise ValueError(f'must be "+", "-", "?" or a slope without quotes, not {quoted(value)}')
    return read_number(value)


_Sign = Literal["+", "-", "?"]
SignOrSlope = Annotated[
    _Sign | float, PlainValidator(_check_sign_or_slope, json_schema_input_type=_Sign | float)
]

_SEX_OR_AGE = re.compile(r"sex|gender|(is_?)?(fe)?male|age(_?(years|yrs?))?", re.IGNORECASE)


class HazardRatio(Strict):
    """The effect of a change, as a trial measured it. `low` and `high` are its 95% limits."""

    value: Annotated[float | str, number_or(_Size, str, str)]
    low: _Size | None = None
    high: _Size | None = None
    per: Bound | None = Field(None, description="For a feature: the change that has this ratio.")
    years_to_full: _Size | None = Field(None, description="Its logarithm grows evenly until then.")
    source: str | None = None

    @property
    def error(self) -> float:
        """The standard error of the ratio's logarithm."""
        return math.log(self.high / self.low) / _WIDTH_OF_95 if self.low and self.high else 0.0

    @model_validator(mode="after")
    def _limits_hold_the_value(self) -> Self:
        if (self.low is None) != (self.high is None):
            raise ValueError("give both low and high, or neither")
        value = self.low or 1 if isinstance(self.value, str) else self.value
        if not (self.low or value) <= value <= (self.high or value):
            raise ValueError("value must lie between low and high")
        return self


def keyed_ratios(owner: Any) -> dict[str, HazardRatio]:
    """A feature's or an action's ratios, by their keys in its table."""
    others = {f"hazard_ratios.{name}": r for name, r in (owner.hazard_ratios or {}).items()}
    return ({"hazard_ratio": owner.hazard_ratio} if owner.hazard_ratio else {}) | others


class FeatureSpec(Strict):
    """One [features.NAME] table of model.toml.

    In arrays a number stands for itself, a boolean is 0 or 1, and a category or an ordinal with
    named values is its position in `values`.
    """

    type: Literal["number", "integer", "boolean", "ordinal", "category"] = "number"
    role: Literal["fixed", "direct", "indirect", "derived"] = "fixed"
    label: str | None = None
    unit: str | None = None
    min: Bound | None = None
    max: Bound | None = None
    values: list[Scalar] | None = Field(None, min_length=1)
    missing: list[Scalar] | None = None
    recode: dict[str, Scalar] | None = None
    direction: Literal["+", "-"] | None = None
    is_predictor: bool | None = None
    cost_up: Amount | None = None
    cost_down: Amount | None = None
    cost_switch: Amount | None = None
    scale: _Size | None = None
    step: _Size | None = None
    advise_min: Scalar | None = None
    advise_max: Scalar | None = None
    advise_values: list[Scalar] | None = Field(None, min_length=1)
    needs_support: bool = True
    formula: str | None = None
    moves_with: dict[str, SignOrSlope] | None = None
    hazard_ratio: HazardRatio | None = None
    hazard_ratios: dict[str, HazardRatio] | None = None
    default: Scalar | None = None
    ask_when: str | None = None
    example: Scalar | None = None
    usual: Probability | tuple[Bound, Bound] | None = None
    price: Amount = 1.0
    group: str | None = None
    price_in_group: Amount | None = None
    cuts: list[Bound] | None = Field(None, min_length=1, max_length=30)
    likelihood: dict[str, _Chances] | None = None
    source: str | None = None
    note: str | None = None
    fhir: FhirMapping | None = None

    @property
    def is_numeric(self) -> bool:
        return self.type in ("number", "integer")

    @property
    def is_optional(self) -> bool:
        """Whether a request, a record or a table may leave it out."""
        return self.role == "derived" or self.default is not None

    @property
    def is_fractional(self) -> bool:
        """Whether an expectation or a formula can put it between its type's values."""
        return self.role == "indirect" or (self.role == "derived" and self.type != "boolean")

    @cached_property
    def is_coded(self) -> bool:
        """Whether arrays hold a position in `values` in place of the value itself."""
        if self.type != "ordinal":
            return self.type == "category"
        numbers = [v for v in self.values or [] if not isinstance(v, str | bool)]
        return len(numbers) < len(self.values or []) or any(a >= b for a, b in pairwise(numbers))

    @cached_property
    def choices(self) -> Choices:
        return Choices([False, True] if self.type == "boolean" else self.values or [])

    @cached_property
    def levels(self) -> list[float]:
        """The array form of each choice, in order. Numbers and integers have none."""
        values = self.choices.values
        return [float(i if self.is_coded else value) for i, value in enumerate(values)]

    @cached_property
    def advised_levels(self) -> list[float]:
        """The only values that advice may move to, in rising array form, or none for any step."""
        return sorted(set(map(self.encode, self.advise_values or []))) or self.levels

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest possible value, in array form."""
        low, high = -LARGEST_NUMBER, LARGEST_NUMBER
        if self.levels:
            low, high = self.levels[0], self.levels[-1]
        return (
            low if self.min is None else max(low, self.min),
            high if self.max is None else min(high, self.max),
        )

    @cached_property
    def advice_limits(self) -> tuple[float, float]:
        """`advise_min` and `advise_max` in array form, or else the bounds."""
        low, high = self.bounds
        return (
            low if self.advise_min is None else self.encode_limit(self.advise_min),
            high if self.advise_max is None else self.encode_limit(self.advise_max),
        )

    def is_missing_code(self, value: object) -> bool:
        """Whether the value, in any spelling, is among those that `missing` lists."""
        return self.missing is not None and identity(value) in self._missing_codes

    @cached_property
    def _missing_codes(self) -> set[float | str | None]:
        return set(map(identity, self.missing or []))

    def recoded(self, value: object, *, in_a_request: bool = False) -> object:
        """A request may hold a value that a reply gave, so a result is not recoded there again."""
        if not self.recode:
            return value
        key = identity(value)
        if in_a_request and key in map(identity, self.recode.values()):
            return value
        return next((new for old, new in self.recode.items() if identity(old) == key), value)

    def encode(self, value: object) -> float:
        """The array form of a user's value.

        Raises ValueError with a message that is meant to follow the field's name.
        """
        # An indirect value may be an expectation from an earlier plan, so it may be a fraction.
        fractions = self.is_fractional
        if self.type == "boolean":
            return read_boolean(value, fractions=fractions)
        if self.levels and (self.is_coded or not fractions):
            return self.levels[self.choices.position(value)]
        number = read_number(value)
        if self.type == "integer" and not fractions and number % 1:
            raise ValueError(f"must be a whole number, not {quoted(value)}")
        return self._within_bounds(number)

    def encode_limit(self, value: object) -> float:
        """The array form of `advise_min` or `advise_max`. It may lie between allowed numbers."""
        if self.is_coded or self.type == "boolean":
            return self.encode(value)
        return self._within_bounds(read_number(value))

    def decode(self, number: float) -> Value:
        """The user's value for a number in array form."""
        if number in self.levels:
            return self.choices.values[self.levels.index(number)]
        return tidy(float(number))

    def _within_bounds(self, number: float) -> float:
        low, high = self.bounds
        if not low <= number <= high:
            limit = f"at least {tidy(low)}" if number < low else f"at most {tidy(high)}"
            unit = f" ({self.unit})" if self.unit else ""
            raise ValueError(f"must be {limit}{unit}, not {tidy(number)}")
        return number

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        unsuited = {
            "number": ["values", "cost_switch"],
            "integer": ["values", "cost_switch"],
            "boolean": ["values", "cost_switch"],
            "ordinal": ["cost_switch"],
            "category": ["cost_up", "cost_down", "advise_min", "advise_max", "hazard_ratio"],
        }[self.type]
        if self.type == "category":
            unsuited += ["hazard_ratios", "direction"]
        if not self.is_numeric:
            unsuited += ["cuts"]
        if self.is_coded:
            unsuited += ["min", "max"]
        for key in unsuited:
            if getattr(self, key) is not None:
                raise ValueError(
                    f"{key} does not apply to this {self.type} feature; check its type"
                )
        if self.step is not None and self.type == "integer" and self.step % 1:
            raise ValueError("step must be a whole number for an integer feature")
        if self.step not in (None, 1) and not self.is_numeric:
            raise ValueError(f"step does not apply to this {self.type} feature; remove it")
        for key in (key for key, ratio in keyed_ratios(self).items() if not ratio.per):
            raise ValueError(
                f"{key} needs `per`, the change that has this ratio; from yes to no is -1"
            )
        if self.price_in_group is not None and self.group is None:
            raise ValueError("price_in_group needs a group")
        return self

    @model_validator(mode="after")
    def _usual_suits_the_type(self) -> Self:
        if isinstance(self.usual, tuple) and self.is_numeric:
            if not self.bounds[0] <= self.usual[0] < self.usual[1] <= self.bounds[1]:
                raise ValueError(
                    "usual must rise from its first number to its second, within min and max"
                )
        elif self.usual is not None and not (
            isinstance(self.usual, float) and self.type == "boolean"
        ):
            raise ValueError(
                "usual is [low, high] for a number, and the share of yes for a boolean"
            )
        return self

    @model_validator(mode="after")
    def _likelihood_suits_the_values(self) -> Self:
        for name, chances in (self.likelihood or {}).items():
            if not self.levels:
                raise ValueError("likelihood needs a boolean, or a feature that lists its values")
            if self.type == "boolean":
                if isinstance(chances, list):
                    raise ValueError(f"likelihood.{name} must be one number, the chance of true")
            elif not isinstance(chances, list) or len(chances) != len(self.levels):
                raise ValueError(f"likelihood.{name} must list a chance for each of the values")
            elif abs(sum(chances) - 1) > ROUNDING_OF_SHARES:
                raise ValueError(f"likelihood.{name} must add up to 1, not {sum(chances):.3g}")
        return self

    @model_validator(mode="after")
    def _costs_suit_the_role(self) -> Self:
        costs = [k for k in ("cost_up", "cost_down", "cost_switch") if getattr(self, k) is not None]
        if self.role == "direct" and not costs:
            needed = "cost_switch" if self.type == "category" else "cost_up, cost_down or both"
            raise ValueError(f"a direct feature needs {needed}")
        if self.role != "direct" and costs:
            raise ValueError(f'{costs[0]} needs role = "direct"')
        if self.role == "indirect" and self.is_coded:
            raise ValueError(
                'role = "indirect" needs values that can be averaged, which a category or an '
                "ordinal with named values has not; make it fixed, or give it numbers"
            )
        return self

    @model_validator(mode="after")
    def _values_agree(self) -> Self:
        if self.bounds[0] > self.bounds[1]:
            raise ValueError("min must not be above max")
        if self.levels and self.bounds != (self.levels[0], self.levels[-1]):
            raise ValueError("min and max must not shut out any of the feature's values")
        if any(not self.bounds[0] <= cut < self.bounds[1] for cut in self.cuts or []):
            raise ValueError("cuts must be at least min and below max; check their unit")
        for position, value in enumerate(self.values or []):
            if self.choices.find(value) != position:
                raise ValueError(f"values lists {quoted(value)} twice")
            if self.is_missing_code(value):
                raise ValueError(f"{quoted(value)} is in both values and missing; keep one")
        if not self.is_numeric and not self.levels:
            return self  # The table will supply the values; the rest is checked then.
        for old, new in (self.recode or {}).items():
            if self.is_missing_code(old):
                raise ValueError(f"{quoted(old)} is in both recode and missing; keep one")
            try:
                self.encode(new)
            except ValueError as error:
                raise ValueError(f"recode.{old} {error}") from None
        read = {}
        for key in ("advise_min", "advise_max", "example", "default"):
            if (value := getattr(self, key)) is not None:
                try:
                    read[key] = self.encode_limit(value) if "advise" in key else self.encode(value)
                except ValueError as error:
                    raise ValueError(f"{key} {error}") from None
        if read.get("advise_min", -LARGEST_NUMBER) > read.get("advise_max", LARGEST_NUMBER):
            raise ValueError("advise_min must not be above advise_max")
        return self

    @model_validator(mode="after")
    def _keys_suit_the_role(self) -> Self:
        for key, role in _ROLE_OF_KEY.items():
            if getattr(self, key) is not None and self.role != role:
                raise ValueError(f'{key} needs role = "{role}"')
        if self.role == "derived" and self.formula is None:
            raise ValueError("a derived feature needs a formula")
        if self.role == "derived" and self.default is not None:
            raise ValueError("a derived feature takes no default, since its formula gives it")
        if self.ask_when is not None and self.default is None:
            raise ValueError("ask_when needs a default; without one, everyone is asked")
        if self.role == "derived" and self.type in ("ordinal", "category"):
            raise ValueError("a formula gives a number, an integer or a boolean; change its type")
        return self

    @model_validator(mode="after")
    def _advised_values_are_allowed(self) -> Self:
        if self.advise_values is None or not (self.is_numeric or self.levels):
            return self
        try:
            low, high = self.advised_levels[0], self.advised_levels[-1]
        except ValueError as error:
            raise ValueError(f"each of advise_values {error}") from None
        if (self.advise_min is not None and low < self.encode_limit(self.advise_min)) or (
            self.advise_max is not None and high > self.encode_limit(self.advise_max)
        ):
            raise ValueError("advise_values must lie between advise_min and advise_max")
        return self


class Feature(FeatureSpec):
    """A feature of a trained model: its declaration, with every default filled in."""

    name: str
    label: str
    example: Scalar
    typical: Scalar | None = Field(
        None, description="The training median or mode, for `impute`. Null if there was no table."
    )
    training_min: float | None = None
    training_max: float | None = None

    @property
    def is_sex_or_age(self) -> bool:
        """Reports are split by these."""
        return bool((self.fhir and self.fhir.patient) or _SEX_OR_AGE.fullmatch(self.name))

    def subgroup(self, number: float) -> tuple[float, str]:
        """For a value in array form: the least value of its subgroup, and that group's name."""
        first = 10 * (number // 10)
        if self.is_numeric and float(self.max or self.training_max or math.inf) > 10:
            return first, f"{first:g} to {first + 9:g}"
        is_yes_or_no = self.type == "boolean"
        return number, ("no", "yes")[bool(number)] if is_yes_or_no else str(self.decode(number))
