"""Decimal commas and thousands marks: which a table uses, and its numbers in plain form."""

import re
from collections.abc import Iterable

_OTHER = {".": ",", ",": "."}
_GROUP_MARKS = " '\u00a0\u202f\u2019"
_MINUS = "\u2212"


def _pattern(decimal: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER[decimal]}{_GROUP_MARKS}]\d{{3}})+"
    return re.compile(rf"[+\-{_MINUS}]?(?:{grouped}|\d*)(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?")


_PATTERNS = {decimal: _pattern(decimal) for decimal in _OTHER}
_TO_PLAIN = {
    decimal: str.maketrans(decimal + _MINUS, ".-", _OTHER[decimal] + _GROUP_MARKS)
    for decimal in _OTHER
}


def plain_numeral(cell: str, decimal: str) -> str | None:
    """The cell as Python writes numbers, if it is a number under this decimal mark."""
    if _PATTERNS[decimal].fullmatch(cell) and any(map(str.isdigit, cell)):
        return cell.translate(_TO_PLAIN[decimal])
    return None


def is_ambiguous(cell: str, likely_decimal: str | None, separator: str) -> bool:
    """1,234 is, and so is 1.234 between semicolons, unless its mark is the likely decimal one."""
    by_point, by_comma = plain_numeral(cell, "."), plain_numeral(cell, ",")
    differs = by_point is not None and by_comma is not None and by_point != by_comma
    if likely_decimal:
        return differs and likely_decimal not in cell
    return differs and ("," in cell or separator == ";")


def lead_of_the_point(cells: Iterable[str | float]) -> int:
    """How many more of the cells are numbers under a decimal point than under a comma."""
    return sum(
        (plain_numeral(cell, ".") is not None) - (plain_numeral(cell, ",") is not None)
        for cell in cells
        if isinstance(cell, str) and ("." in cell or "," in cell)
    )
