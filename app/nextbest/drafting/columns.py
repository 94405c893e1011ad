"""Inferring which type of feature a column is, or why it should be left out."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from nextbest.errors import TableError, listed
from nextbest.spec.features import FeatureSpec
from nextbest.spec.values import folded, read_boolean
from nextbest.spec.values import is_numeral as is_plain
from nextbest.tables.cells import MISSING_IF_UNLISTED, plain_numeral
from nextbest.tables.columns import ColumnReader

MOST_CATEGORIES = 50
_FEWEST_ROWS_TO_JUDGE = 20
_NUMERIC_SHARE = 0.9
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "mrn", "ssn", "seqn", "identifier"}
_NAMES_OF_IDENTIFIERS = {"name", "surname", "email", "phone", "index", "row", "patientid"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[/.-]\d\d?[/.-](\d\d|\d{4})( .*)?")
_CODE = re.compile(r"0\d+|\d{16,}")


@dataclass(frozen=True)
class Column:
    name: str
    feature: FeatureSpec | None
    """None if the column cannot be a feature."""
    remark: str | None = None
    """What the user should check, worded to follow "it"."""
    is_used: bool = True


def left_out(name: str, remark: str, feature: FeatureSpec | None = None) -> Column:
    return Column(name, feature, remark, is_used=False)


def is_numeral(cell: str | float) -> bool:
    if isinstance(cell, float) or is_plain(cell):
        return True
    return any(plain_numeral(cell, mark) for mark in ".,")


def value_counts(name: str, reader: ColumnReader) -> Counter[str | float]:
    """How often each cell occurs in the column, apart from missing values."""
    counts = Counter(reader.cells[name].tolist())
    for cell in [cell for cell in counts if str(cell).casefold() in MISSING_IF_UNLISTED]:
        del counts[cell]
    return counts


def infer_column(name: str, reader: ColumnReader) -> Column:
    counts = value_counts(name, reader)
    rows, texts = counts.total(), [str(cell) for cell in counts]
    if not counts:
        return left_out(name, "is empty")
    if all(map(_DATE.fullmatch, texts)):
        return left_out(name, "holds dates; turn them into an age or a duration")
    column = _infer_type(name, counts, reader)
    feature = column.feature
    is_unique = rows >= _FEWEST_ROWS_TO_JUDGE and len(counts) > 0.95 * rows
    if feature is None or feature.type == "category":
        is_identifier = is_unique
    else:
        is_identifier = is_unique and feature.type == "integer" and _is_serial_number(name, reader)
    if is_identifier or (_is_named_like_an_identifier(name) and len(counts) > 2):
        return left_out(name, "looks like an identifier", feature)
    return column


def _infer_type(name: str, counts: Counter[str | float], reader: ColumnReader) -> Column:
    words = [cell for cell in counts if not is_numeral(cell)]
    with suppress(ValueError):
        truths = {read_boolean(cell, fractions=False) for cell in counts}
        if len(truths) == 2 and "none" not in {folded(str(cell)) for cell in reader.cells[name]}:
            return Column(name, FeatureSpec(type="boolean"))
    if not words and not any(_CODE.fullmatch(str(cell)) for cell in counts):
        numbers = reader.numbers(name, FeatureSpec())
        numbers = numbers[~np.isnan(numbers)]
        feature = FeatureSpec(type="number" if np.any(numbers % 1) else "integer")
        if len(np.unique(numbers)) == 1 and len(numbers) == len(reader.cells):
            return left_out(name, "is the same in every row", feature)
        return Column(name, feature)
    numeric_share = 1 - sum(counts[word] for word in words) / counts.total()
    if words and numeric_share >= _NUMERIC_SHARE and len(counts) > 10:
        return left_out(name, f"holds numbers, but also {listed(words[:5])}; mend those cells")
    try:
        values = reader.distinct(name)
    except TableError as error:
        return left_out(name, str(error).rpartition(f"{name!r} ")[2])
    if len(values) > MOST_CATEGORIES:
        return left_out(name, f"has {len(values):,} different texts, too many for a category")
    feature = FeatureSpec(type="category", values=values)
    if len(values) == 1:
        return left_out(name, "has one value only", feature)
    if not words:
        return Column(name, feature, "is taken for codes; if it holds amounts, make it an integer")
    return Column(name, feature)


def _is_serial_number(name: str, reader: ColumnReader) -> bool:
    """Serial numbers fill their range, or come in order. A measurement does neither."""
    numbers = reader.numbers(name, FeatureSpec())
    numbers = numbers[~np.isnan(numbers)]
    return bool(np.ptp(numbers) < 2 * len(numbers) or np.all(np.diff(numbers) > 0))


def _is_named_like_an_identifier(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(_IDENTIFIER_WORDS.intersection(words)) or "".join(words) in _NAMES_OF_IDENTIFIERS
