"""Reading one cell of a table as a feature's value, whichever decimal mark it uses."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nextbest.errors import quoted
from nextbest.spec.features import FeatureSpec
from nextbest.spec.values import folded
from nextbest.tables.table import Table

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
MISSING_IF_UNLISTED = MISSING | {"none", "-", "."}
"""The extra spellings could be categories, so they mean missing only if the feature lacks them."""

_FEWEST_VOTES = 3
_OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS_MARKS = " '\u00a0\u202f\u2019"
_MINUS = "\u2212"


def _pattern(decimal: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[decimal]}{_THOUSANDS_MARKS}]\d{{3}})+"
    return re.compile(rf"[+\-{_MINUS}]?(?:{grouped}|\d*)(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?")


_PATTERNS = {decimal: _pattern(decimal) for decimal in _OTHER_MARK}
_TO_PLAIN = {
    decimal: str.maketrans(decimal + _MINUS, ".-", _OTHER_MARK[decimal] + _THOUSANDS_MARKS)
    for decimal in _OTHER_MARK
}


def plain_numeral(cell: str, decimal: str) -> str | None:
    """The cell as Python writes numbers, if it is a number under this decimal mark."""
    if _PATTERNS[decimal].fullmatch(cell) and any(map(str.isdigit, cell)):
        return cell.translate(_TO_PLAIN[decimal])
    return None


def is_ambiguous(cell: str, likely_decimal: str | None, separator: str) -> bool:
    """Whether the cell could be two different numbers, as "1,234" could.

    A cell that uses the likely decimal mark is taken at its word. With no likely mark, "1.234" is
    read as a decimal, except in a file separated by semicolons, where decimal commas are usual.
    """
    by_point, by_comma = plain_numeral(cell, "."), plain_numeral(cell, ",")
    differs = by_point is not None and by_comma is not None and by_point != by_comma
    if likely_decimal:
        return differs and likely_decimal not in cell
    return differs and ("," in cell or separator == ";")


def net_votes_for_point(cells: Iterable[str | float]) -> int:
    """How many more of the cells are numbers under a decimal point than under a comma."""
    return sum(
        (plain_numeral(cell, ".") is not None) - (plain_numeral(cell, ",") is not None)
        for cell in cells
        if isinstance(cell, str) and ("." in cell or "," in cell)
    )


@dataclass(frozen=True)
class CellReader:
    decimal: str | None
    """The decimal mark. None if neither the user nor the table's cells settle it."""
    separator: str
    setting: str
    """The spec key or flag that sets the decimal mark, for error messages."""
    is_sure: bool
    """Whether it is safe to read the other mark as a thousands mark. A mistake is 1,000-fold."""

    @classmethod
    def for_table(cls, table: Table, votes: int) -> Self:
        """Use the declared decimal mark, or else the one that the cells vote for.

        `votes` comes from `net_votes_for_point`. It takes several to be sure, since one or two
        cells may be typing errors.
        """
        declared, separator = table.settings.decimal, table.separator
        voted = None if votes == 0 else "." if votes > 0 else ","
        is_sure = bool(declared) or (abs(votes) >= _FEWEST_VOTES and voted != separator)
        return cls(declared or voted, separator, f"{table.prefix}decimal", is_sure)

    @cached_property
    def _plain(self) -> re.Pattern[str]:
        return re.compile(r"-?\d{1,15}(\.\d+)?" if self.decimal == "." else r"-?\d{1,15}", re.ASCII)

    def number(self, cell: str | float, feature: FeatureSpec) -> float:
        """The cell in array form, or NaN if it is missing.

        Raises ValueError with a message that is meant to follow the cell's location.
        """
        if isinstance(cell, float):
            return feature.encode(cell)
        if feature.is_numeric and self._plain.fullmatch(cell):  # The fast path for most cells.
            return feature.encode(float(cell))
        if feature.is_coded and feature.choices.find(cell) is not None:
            return feature.encode(cell)
        if folded(cell) in MISSING_IF_UNLISTED:
            return np.nan
        if not self.is_sure and is_ambiguous(cell, self.decimal, self.separator):
            raise ValueError(
                f"{quoted(cell)} may hold a decimal mark or a thousands mark; say which mark is "
                f'the decimal one with {self.setting}: "." or ","'
            )
        numeral = plain_numeral(cell, self.decimal or ".")
        if numeral is None and self.decimal and plain_numeral(cell, ",.".strip(self.decimal)):
            raise ValueError(
                f"{quoted(cell)} does not use the table's decimal mark, {quoted(self.decimal)} "
                f"({self.setting})"
            )
        return feature.encode(numeral or cell)
