"""A model's features in order, and turning named values into a row of numbers."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nextbest.api import Faults, Notice, Value
from nextbest.arrays import Floats, Ints, frozen
from nextbest.errors import listed, suggestion
from nextbest.spec.derived import Derivation, agrees
from nextbest.spec.features import Feature
from nextbest.spec.formula_parser import parse
from nextbest.spec.plausible import plausible_range
from nextbest.spec.programs import Program
from nextbest.spec.values import tidy

# Looking for a likely spelling is slow, so a flood of unknown names gets only a few hints.
_HINTS = 10
_PLAIN = frozenset({bool, int, float, str, type(None)})
_CONTRADICTION = 0.1  # A derived value that is off by a larger share was not just rounded or stale.

UNKNOWN = "unknown"
"""Sent for a feature that has a default, it says that the default must not be assumed."""

Draw = Callable[[Mapping[int, float], Mapping[int, float], Derivation], Floats]
"""From known and assumed values by column to whole rows, of which the first is the likeliest."""


@dataclass(frozen=True)
class Instance:
    """A person's values, with one for every feature."""

    row: Floats
    """Shape (features,), in array form."""
    values: dict[str, Value]
    """Each feature's value as it was sent, imputed or derived."""
    imputed: dict[int, tuple[float, float]]
    """By the column of each unknown value, the least and the greatest that it could be."""
    warnings: list[Notice]
    derivation: Derivation
    """It keeps a derived value that was measured, where a formula would rest on guesses."""
    draws: Floats | None = None
    """Shape (draws, features): whole rows that they might be, if their gaps were drawn."""
    assumed: list[int] = field(default_factory=list)
    """The columns that hold their default. Those that this person is asked are `imputed` too."""

    @cached_property
    def known_range(self) -> tuple[Floats, Floats]:
        """The least and the greatest that each of the true values could be."""
        low, high = self.row.copy(), self.row.copy()
        for column, ends in self.imputed.items():
            low[column], high[column] = ends
        if self.imputed:
            self.derivation.fill_bounds(low, high)
        return low, high

    def imputed_sources(self, columns: Collection[int]) -> list[int]:
        """The imputed columns among these, and among those that the derived ones come from."""
        return sorted(self.derivation.sources(columns) & self.imputed.keys())


class Schema:
    def __init__(self, features: Sequence[Feature], training_rows: int = 0) -> None:
        self.features = tuple(features)
        self.columns = {feature.name: column for column, feature in enumerate(features)}
        self.bounds = frozen(np.array([feature.bounds for feature in features]).T)
        """Shape (2, features): the least and the greatest possible values, in array form."""
        self.derivation = Derivation({feature.name: feature for feature in features})
        self._plausible = [plausible_range(feature, training_rows) for feature in features]
        self._entered = set(range(len(features))) - self.derivation.formulas.keys()
        self._defaults = {
            c: f.encode(f.default) for c, f in enumerate(self) if f.default is not None
        }
        self._may_be_doubted = [c for c in self._defaults if self[c].choices.find(UNKNOWN) is None]
        by_name = {feature.name: feature for feature in features}
        self.asked = [c for c, feature in enumerate(features) if feature.ask_when is not None]
        """The columns that have a default, and yet are gaps for some people."""
        conditions = (
            parse(str(f.ask_when), f"features.{f.name}.ask_when", by_name, is_condition=True)
            for f in map(features.__getitem__, self.asked)
        )
        self._ask_when = Program([condition.root for condition in conditions])
        self._default_values = {c: self[c].decode(value) for c, value in self._defaults.items()}
        self._ordinary = {f.name: (c, *_ordinary_values(f)) for c, f in enumerate(features)}
        self._seen = [
            (-math.inf, math.inf)
            if f.training_min is None
            else (f.training_min, f.training_max or 0)
            for f in features
        ]

    def __len__(self) -> int:
        return len(self.features)

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __getitem__(self, column: int) -> Feature:
        return self.features[column]

    def with_role(self, *roles: str) -> Ints:
        """The columns of the features that have one of these roles."""
        return np.array([i for i, f in enumerate(self) if f.role in roles], dtype=np.int64)

    @cached_property
    def counted_by_ratios(self) -> list[int]:
        """The columns that have a hazard ratio, or that a derived feature with one comes from."""
        stated = {c: f.hazard_ratio for c, f in enumerate(self) if f.hazard_ratio}
        effective = [column for column, ratio in stated.items() if ratio.value != 1]
        return sorted(stated.keys() | self.derivation.sources(effective))

    @cached_property
    def direct_with_ratios(self) -> list[int]:
        return [column for column in self.counted_by_ratios if self[column].role == "direct"]

    def example(self) -> dict[str, Value]:
        """A made-up person. It has no derived features, which would disagree once it is edited."""
        return {feature.name: feature.example for feature in self if not feature.is_optional}

    @cached_property
    def subgroup_columns(self) -> list[int]:
        """Those of sex and age, by which reports are split."""
        return [column for column, feature in enumerate(self) if feature.is_sex_or_age]

    def typical_row(self) -> Floats:
        """Shape (features,): each feature's training median or mode, in array form."""
        return np.array([feature.encode(feature.typical) for feature in self])

    def column(self, name: str, faults: Faults, *path: object) -> int | None:
        """The feature's column. An unknown name is a fault at `path`."""
        if name not in self.columns:
            hint = f"; {suggestion(name, self.columns)}" if len(faults) < _HINTS else ""
            faults.add(*path, detail=f"is not a feature of this model{hint}")
        return self.columns.get(name)

    def encode(self, values: Mapping[str, Any], faults: Faults, field: str) -> dict[int, float]:
        """The array form of each value that is not blank or a code for missing, by column.

        Bad names and values are added to `faults`, under the request's `field`.
        """
        known = {}
        for name, value in values.items():
            if name not in self._ordinary:
                self.column(name, faults, field, name)
                continue
            column, types, low, high = self._ordinary[name]
            if type(value) in types and low <= value <= high:
                known[column] = float(value)
            elif not _is_missing(value := _plain(value), feature := self.features[column]):
                recoded = feature.recoded(value, in_a_request=True)
                try:
                    known[column] = self._if_plausible(column, feature.encode(recoded))
                except ValueError as error:
                    faults.add(field, name, detail=str(error))
        return known

    def _if_plausible(self, column: int, value: float) -> float:
        (low, high), feature = self._plausible[column], self.features[column]
        if low <= value <= high:
            return value
        seen = f"{feature.training_min:g} to {feature.training_max:g} {feature.unit or ''}".strip()
        raise ValueError(f"is {value:g}, far outside the training data ({seen}); check its unit")

    def instance(
        self, instance: Mapping[str, object], faults: Faults, draw: Draw | None = None
    ) -> Instance:
        """Read an instance. The result is only valid if nothing was added to `faults`.

        Without `draw`, a missing value that has no default is a fault.
        """
        values: dict[str, Any] = dict(instance)
        if not _PLAIN.issuperset(map(type, values.values())):
            values = {name: _plain(value) for name, value in values.items()}
        if draw:
            values = {name: None if _is_nan(value) else value for name, value in values.items()}
        doubted = [c for c in self._may_be_doubted if values.get(self.features[c].name) == UNKNOWN]
        values |= {self[column].name: None for column in doubted}
        earlier_faults, known = len(faults), self.encode(values, faults, "instance")
        absent = sorted(self._entered - known.keys())
        if len(faults) > earlier_faults:  # A value that was refused is not also missing.
            absent = [c for c in absent if _is_missing(values.get(self[c].name), self[c])]
        assumed = [column for column in absent if column in self._defaults]
        gaps = [column for column in absent if column not in self._defaults]
        for column in () if draw else gaps:
            faults.add("instance", self[column].name, detail='is missing; send it, or set "impute"')
        if len(faults) > earlier_faults:
            return Instance(np.zeros(len(self)), {}, {}, [], self.derivation)

        derived, warnings = self.derive(known, faults, "instance")
        measured = {c: known[c] for c in self.derivation.formulas if c in known.keys() - derived}
        derivation, known = self.derivation.given(measured), known | derived
        warnings += self.range_warnings(known)
        asked, draws = self._to_ask(known, assumed, derivation) + doubted, None
        if draw:
            gaps += [
                c for c in sorted(set(asked)) if (self[c].usual, self[c].typical) != (None, None)
            ]
            assumed = [column for column in assumed if column not in gaps]
        defaults = {column: self._defaults[column] for column in assumed}
        if draw and gaps and len(faults) == earlier_faults:
            rows = draw(known, defaults, derivation)
            known |= {column: rows[0, column] for column in gaps}
            draws = rows[len(rows) > 1 :]
        if (gaps or assumed) and len(faults) == earlier_faults:
            known |= defaults
            derived = self.derive(known, faults, "instance", derivation)[0]
        filled = known | derived
        row = np.array([filled.get(column, 0.0) for column in range(len(self))])
        values |= {self.features[c].name: self._default_values[c] for c in assumed}
        values |= {self[c].name: self[c].decode(row[c]) for c in (*gaps, *derived)}
        imputed = {column: self[column].bounds for column in sorted({*gaps, *asked})}
        return Instance(row, values, imputed, warnings, derivation, draws, assumed)

    def with_defaults(self, known: Mapping[int, float]) -> dict[int, float]:
        """The known values, and the defaults of those that this person need not be asked."""
        absent = [column for column in self._defaults if column not in known]
        asked = self._to_ask(known, absent, self.derivation)
        return {c: self._defaults[c] for c in absent if c not in asked} | dict(known)

    def _to_ask(
        self, known: Mapping[int, float], assumed: list[int], derivation: Derivation
    ) -> list[int]:
        """Those of `assumed` whose `ask_when` may hold, whatever the values that are not known."""
        if set(self.asked).isdisjoint(assumed):
            return []
        sure = {c: self._defaults[c] for c in assumed if c not in self.asked} | dict(known)
        low, high = (
            np.array([sure.get(column, end) for column, end in enumerate(ends)])
            for ends in self.bounds.tolist()
        )
        derivation.fill_bounds(low, high)
        may_hold = self._ask_when.bounds(low, high)[:, 1].tolist()
        return [c for c, may in zip(self.asked, may_hold, strict=True) if may and c in assumed]

    def derive(
        self,
        known: Mapping[int, float],
        faults: Faults,
        field: str,
        derivation: Derivation | None = None,
    ) -> tuple[dict[int, float], list[Notice]]:
        """The derived values that follow from the known ones, and a warning for each that was sent
        a little different. An impossible result or a contradiction is added to `faults`.
        """
        formulas = (derivation or self.derivation).formulas
        derived: dict[int, float] = {}
        warnings: list[Notice] = []
        if not formulas:
            return derived, warnings
        row = np.full((1, len(self)), np.nan)
        row[0, list(known)] = list(known.values())
        for column, formula in formulas.items():
            if np.isnan(row[0, formula.columns]).any():
                continue
            feature, value = self[column], float(formula(row)[0])
            sources = (self[source].name for source in formula.columns)
            try:
                row[0, column] = derived[column] = feature.encode(
                    value if np.isfinite(value) else np.inf
                )
            except ValueError as error:
                row[0, column] = np.nan
                detail = f"is computed from {listed(sources)}, and {error}"
                faults.add(field, feature.name, detail=detail)
                continue
            if column not in known or agrees(known[column], value):
                continue
            low, high = feature.usual if isinstance(feature.usual, tuple) else (0, 0)
            if abs(known[column] - value) > _CONTRADICTION * max(abs(value), high - low):
                detail = f"is {known[column]:.4g}, but {listed(sources)} give {value:.4g}"
                faults.add(field, feature.name, detail=f"{detail}; check them, or leave it out")
                continue
            message = (
                f"{feature.label}: {known[column]:.4g} was sent, but the other values give "
                f"{value:.4g}, which is used."
            )
            warnings.append(
                Notice(code="derived_value_differs", feature=feature.name, message=message)
            )
        return derived, warnings

    def behind_measured(self, person: Instance) -> dict[int, list[int]]:
        """The sources of each derived value that was measured, with the imputed ones among them.

        No plan may move one, since nothing says where that would take the derived value.
        """
        found: dict[int, list[int]] = {}
        for column, formula in self.derivation.formulas.items():
            if person.derivation.formulas[column] is not formula:
                sources = self.derivation.sources([column])
                found |= dict.fromkeys(sources, sorted(sources & person.imputed.keys()))
        return found

    def range_warnings(
        self, known: Mapping[int, float], consequence: str = "where the model has no evidence"
    ) -> list[Notice]:
        warnings = []
        for column in sorted(known):
            low, high = self._seen[column]
            if not low <= known[column] <= high:
                feature = self.features[column]
                message = (
                    f"{feature.label}: the value lies outside the training data ({tidy(low)} to "
                    f"{tidy(high)}), {consequence}."
                )
                warnings.append(
                    Notice(code="outside_training_range", feature=feature.name, message=message)
                )
        return warnings


def _ordinary_values(feature: Feature) -> tuple[tuple[type, ...], float, float]:
    """The types and the range within which a value is its own array form, and needs no check."""
    if feature.recode:
        return (), 0, 0
    if feature.type == "boolean" and not feature.missing:
        return (bool,), 0, 1
    if not feature.is_numeric or feature.missing:
        return (), 0, 0
    is_whole = feature.type == "integer" and not feature.is_fractional
    low, high = feature.training_min, feature.training_max
    ends = feature.bounds if low is None or high is None else (low, high)
    return (int,) if is_whole else (int, float), *ends


def _is_missing(value: object, feature: Feature) -> bool:
    is_blank = value is None or (isinstance(value, str) and not value.strip())
    return is_blank or (feature.missing is not None and feature.is_missing_code(value))


def _is_nan(value: object) -> bool:
    """Whether it is one of the ways in which NumPy and pandas write a missing value."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return type(value).__name__ in ("NAType", "NaTType")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
