"""Reading one cell of a table as a feature's value, by the decimal mark of its own column."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nextbest.api import Value
from nextbest.errors import quoted
from nextbest.spec.features import Feature, FeatureSpec
from nextbest.spec.values import folded, identity, tidy
from nextbest.tables.missing_codes import is_never_zero

Cell = str | float
"""Text, or a non-integer that the file stores as a number, and so has no decimal mark to guess."""

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
MISSING_IF_UNLISTED = MISSING | {"-", "."}
"""The extra spellings could be categories, so they mean missing only if the feature lacks them."""

LISTS = "lists"
_OPTIONS = set(map(str, range(1, 21)))
_OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS_MARKS = " '\u00a0\u202f\u2019"
_MINUS = "\u2212"
_PLAIN = re.compile(r"-?\d{1,15}(\.\d+)?", re.ASCII)


def _pattern(decimal: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[decimal]}{_THOUSANDS_MARKS}]\d{{3}})+"
    digits = rf"(?=[{decimal}]?\d)(?:{grouped}|\d*)(?:[{decimal}]\d*)?"
    return re.compile(rf"[+\-{_MINUS}]?{digits}(?:[eE][+-]?\d+)?")


_PATTERNS = {decimal: _pattern(decimal) for decimal in _OTHER_MARK}
_TO_PLAIN = {
    decimal: str.maketrans(decimal + _MINUS, ".-", _OTHER_MARK[decimal] + _THOUSANDS_MARKS)
    for decimal in _OTHER_MARK
}


def readings(cell: Cell) -> dict[str, str]:
    """The cell as Python writes numbers, under each decimal mark that makes it a number.

    "1,5" has one reading, "15" has two that agree, and "1,500" has two that differ.
    """
    if isinstance(cell, float):
        return dict.fromkeys(_PATTERNS, str(cell))
    marks = (mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell))
    return {mark: cell.translate(_TO_PLAIN[mark]) for mark in marks}


def _sole_reading(cell: Cell) -> str | None:
    numerals = set(readings(cell).values())
    return numerals.pop() if len(numerals) == 1 else None


def with_codes(feature: FeatureSpec, table_codes: Iterable[Value] | None) -> FeatureSpec:
    """The feature, with the table's codes for missing added to its own.

    A code that is one of the feature's values stays a value.
    """
    values = set(map(identity, feature.choices.values))
    written = [*(feature.missing or []), *(table_codes or [])]
    codes = {identity(code): code for code in map(_plain_code, written)}
    missing = [code for key, code in codes.items() if key not in values] or None
    if missing == feature.missing:
        return feature
    return FeatureSpec.model_validate(feature.model_dump() | {"missing": missing})


def _plain_code(code: Value) -> Value:
    """-99 for "-99,0", which would otherwise match only the cells that are spelt that way."""
    numeral = _sole_reading(code) if isinstance(code, str) else None
    return tidy(float(numeral)) if numeral and numeral != code else code


def is_missing_code(cell: Cell, feature: FeatureSpec) -> bool:
    return feature.missing is not None and feature.is_missing_code(_sole_reading(cell) or cell)


def is_none(cell: Cell) -> bool:
    """Python writes this word for a missing value, but people write it for a count of zero."""
    return isinstance(cell, str) and cell.strip().casefold() == "none"


def count_marks(cells: Iterable[Cell], feature: FeatureSpec) -> Counter[str]:
    """How many of a column's cells prove each decimal mark, by being a number under it alone.

    A cell that proves its thousands mark too, as "1.234,5" does, also counts under both: ".,".
    If every cell with a comma could list the options ticked in a survey, LISTS is set.
    """
    marks: Counter[str] = Counter()
    counts = Counter(cells)
    lists = [cell.split(",") for cell in counts if isinstance(cell, str) and "," in cell]
    # Options are listed in order, and none twice. A real decimal soon breaks that, as 3,0 does.
    if lists and all(set(p) <= _OPTIONS and p == sorted(set(p), key=int) for p in lists):
        marks[LISTS] = 1
    for cell, count in counts.items():
        if isinstance(cell, str) and ("." in cell or "," in cell):
            found = readings(cell)
            if len(found) == 1 and not is_missing_code(cell, feature):
                (mark,) = found
                marks[mark] += count
                marks[_OTHER_MARK[mark] + mark] += count * (_OTHER_MARK[mark] in cell)
    return marks


@dataclass(frozen=True)
class CellReader:
    """Reads the cells of one column."""

    marks: Counter[str]
    """What `count_marks` found in the column."""
    declared: str | None
    """The decimal mark that the user gave, for the cells that the column leaves ambiguous."""
    points_may_group: bool
    """Whether the file comes from where 1.100 may mean 1100."""
    setting: str
    """The spec key or flag that declares the decimal mark, for error messages."""
    commas_may_list: bool = False
    """Whether "1,4" may be two answers, and so needs the user's word to be one number."""

    def number(self, cell: Cell, feature: FeatureSpec) -> float:
        """The cell in array form, or NaN if it is missing.

        Raises ValueError with a message that is meant to follow the cell's location.
        """
        if is_missing_code(cell, feature):
            return np.nan
        if feature.recode:
            written = _sole_reading(cell) or cell
            if (recoded := feature.recoded(written)) is not written:
                return feature.encode(recoded)
        if isinstance(cell, float):
            return feature.encode(cell)
        if feature.is_coded and feature.choices.find(cell) is not None:
            return feature.encode(cell)
        numeral = self.numeral(cell)
        if is_none(cell):
            if isinstance(feature, Feature) and feature.is_numeric:
                low, high = feature.training_min, feature.training_max
                seen = feature.bounds if low is None or high is None else (low, high)
                if is_never_zero(feature.name, *seen):
                    return np.nan
            raise ValueError(
                f"{quoted(cell)} may mean zero or unknown; write the value in its place, or list "
                "it in `missing`"
            )
        if numeral is None:
            return np.nan if folded(cell) in MISSING_IF_UNLISTED else feature.encode(cell)
        if feature.is_missing_code(numeral):
            return np.nan
        return feature.encode(float(numeral) if feature.type == "number" else numeral)

    def numeral(self, cell: str) -> str | None:
        """The cell as Python writes numbers, or None if it is no number.

        Raises ValueError if it could be two numbers, or breaks with its column's decimal mark.
        """
        points, commas = self.marks.get(".", 0), self.marks.get(",", 0)
        decimal = "," if commas > points else "." if points else None
        if decimal == "." and _PLAIN.fullmatch(cell):  # The fast path for most cells.
            return cell
        found = readings(cell)
        if self.commas_may_list and set(found) == {","}:
            raise ValueError(
                f"{quoted(cell)} may be a decimal or a list of answers; if it is a decimal, say so "
                f'with {self.setting}: ",", and else give each answer its own column'
            )
        if len(set(found.values())) == 2:
            return found[self._settle(cell, decimal)]
        if found and decimal and decimal not in found:
            raise ValueError(
                f"{quoted(cell)} does not use its column's decimal mark, {quoted(decimal)}; "
                "write the whole column in one way"
            )
        return next(iter(found.values()), None)

    def _settle(self, cell: str, decimal: str | None) -> str:
        """The decimal mark by which to read a cell such as "1.100". A mistake is 1,000-fold."""
        if decimal and (decimal in cell or self.marks[_OTHER_MARK[decimal] + decimal]):
            return decimal
        if self.declared:
            return self.declared
        if "." in cell and not self.points_may_group:
            return "."
        raise ValueError(
            f"{quoted(cell)} may hold a decimal mark or a thousands mark; say which mark is the "
            f'decimal one with {self.setting}: "." or ","'
        )
