"""Inferring which type of feature a column is, or that it is an identifier or a follow-up time."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextbest.api import Value
from nextbest.arrays import Floats
from nextbest.errors import TableError, listed
from nextbest.spec.features import FeatureSpec
from nextbest.spec.values import read_boolean
from nextbest.tables.cells import Cell, is_missing_code, is_none, readings, with_codes
from nextbest.tables.missing_codes import (
    describe_codes,
    evident_codes,
    is_never_zero,
    likely_codes,
    words_of,
)
from nextbest.training.data.censoring import FollowUp
from nextbest.training.data.checks import refuse_erased_values
from nextbest.training.data.columns import (
    ColumnReader,
    how_to_mend,
    plain_number,
    words_for_unknown,
)
from nextbest.training.data.layout import is_named_as_follow_up

MOST_CATEGORIES = 50
_MOST_GRADES = 10
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[/.-]\d\d?[/.-](\d\d|\d{4})( .*)?")
_NONE_OR_NEVER = re.compile(r"88+|666+")
_CODE = re.compile(r"0\d+|\d{16,}")

_FEWEST_TO_JUDGE = 20
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "mrn", "ssn", "seqn", "identifier"}
_WHOLE_NAME = re.compile(
    r"name|surname|email|phone|index|row|unnamed|[pe]id|usubjid|patient|subject|participant"
    r"|.*(patient|subject|participant|person|member|encounter|record|chart|account|serial|nhs)"
    r"(id|no|nr|nbr|num|number|key|code)"
    r"|(pat|pt|subj|case|study|sample|hospital|admission|claim|row)(id|no|nr|nbr|num|number|key)"
)
_AMOUNT = re.compile(
    r"income|salary|wage|earning|revenue|cost|price|charge|spend|amount|balance|wealth|worth"
    r"|population|count|load|copies|platelet"
)


@dataclass(frozen=True)
class Column:
    name: str
    feature: FeatureSpec | None
    """None if the column cannot be a feature."""
    remark: str | None = None
    """What the user should check, worded to follow "it"."""
    is_used: bool = True
    likely_codes: Sequence[Value] = ()
    """Values that may mean missing, for the user to confirm."""
    likely_zeros: Sequence[Value] = ()


def left_out(name: str, remark: str, feature: FeatureSpec | None = None) -> Column:
    return Column(name, feature, remark, is_used=False)


def read_column(name: str, feature: FeatureSpec, reader: ColumnReader) -> Floats:
    """Shape (rows,): the column in array form, as training would read it."""
    return reader.numbers(name, with_codes(feature, reader.table.settings.missing))


def infer_column(name: str, reader: ColumnReader) -> Column:
    counts = reader.value_counts(name, plain_number(reader))
    if not counts:
        return left_out(name, "is empty")
    if all(_DATE.fullmatch(str(cell)) for cell in counts):
        return left_out(name, "holds dates; turn them into an age or a duration")
    with suppress(ValueError):
        truths = {read_boolean(cell, fractions=False) for cell in counts}
        if len(truths) == 2 and not _nones(name, reader):
            return Column(name, FeatureSpec(type="boolean"))
    if all(readings(cell) and not _CODE.fullmatch(str(cell)) for cell in counts):
        return _numbers(name, reader)
    if texts := reader.text_among_numbers(name, plain_number(reader)):
        column = _numbers_with_text(name, texts, counts)
        cells = None  # Amounts may well be all different, so only the name can tell.
    else:
        column = _category(name, counts, reader)
        cells = np.array([str(cell) for cell in counts.elements()], dtype=object)
    if len(counts) > 2 and _is_identifier(name, cells):
        return left_out(name, "looks like an identifier", column.feature)
    return column


def _nones(name: str, reader: ColumnReader) -> list[Value]:
    """The column's spellings of "None", unless the table declares that word to be missing."""
    cells, plain = reader.cells[name].unique(), plain_number(reader)
    return [cell for cell in cells if is_none(cell) and not is_missing_code(cell, plain)]


def _numbers(name: str, reader: ColumnReader) -> Column:
    nones = _nones(name, reader)
    numbers = read_column(name, FeatureSpec(missing=nones or None), reader)
    reader.raise_any()
    refuse_erased_values(name, numbers, (), reader)
    numbers = numbers[~np.isnan(numbers)]
    feature = FeatureSpec(type="number" if np.any(numbers % 1) else "integer")
    distinct = len(np.unique(numbers))
    if distinct == 1 and len(numbers) == len(reader.cells):
        return left_out(name, "is the same in every row", feature)
    if distinct > 2 and _is_identifier(name, numbers):
        return left_out(name, "looks like an identifier", feature)
    codes = likely_codes(name, numbers)
    rest = numbers[~np.isin(numbers, codes)]
    if nones and not is_never_zero(name, rest.min(), rest.max()):
        remark = f"holds {listed(nones)}; write 0 if that means zero, or use its `missing` line"
        return Column(name, feature, remark, is_used=False, likely_codes=[*codes, *nones])
    if not codes:
        return Column(name, feature.model_copy(update={"missing": nones or None}))
    found = describe_codes(codes, numbers)
    # Surveys write 88 for "none" where the answers start at 1, and 666 for "never".
    zeros = [code for code in codes if _NONE_OR_NEVER.fullmatch(str(code)) and 0 < rest.min() <= 1]
    if zeros:
        remark = (
            f"{found}. {listed(zeros)} may mean none; if so, use its `recode` line to make it 0"
        )
    elif codes != evident_codes(name, numbers) or 2 * len(rest) < len(numbers):
        remark = f"{found}. If that means unknown, use its `missing` line, and else missing = []"
    else:
        feature = FeatureSpec(
            type="number" if np.any(rest % 1) else "integer", missing=[*codes, *nones]
        )
        return Column(name, feature, f"{found}, so that is read as missing")
    unknowns = [code for code in codes if code not in zeros]
    return Column(name, feature, remark, False, [*unknowns, *nones], zeros)


def _numbers_with_text(name: str, texts: list[str], counts: Counter[Cell]) -> Column:
    remark = how_to_mend(texts)
    if len(counts) <= _MOST_GRADES:
        remark += f"; or make it a category with the `values` {listed(sorted(map(str, counts)))}"
    unknowns = words_for_unknown(texts)[:_MOST_GRADES]
    return Column(name, FeatureSpec(), remark, is_used=False, likely_codes=unknowns)


def _category(name: str, counts: Counter[Cell], reader: ColumnReader) -> Column:
    try:
        values = reader.distinct(name, plain_number(reader))
    except TableError as error:
        return left_out(name, str(error).rpartition(f"{name!r} ")[2])
    if len(values) > MOST_CATEGORIES:
        return left_out(name, f"has {len(values):,} different texts, too many for a category")
    feature = FeatureSpec(type="category", values=values)
    if len(values) == 1:
        return left_out(name, "has one value only", feature)
    if all(map(readings, counts)):
        return Column(name, feature, "is taken for codes; if it holds amounts, make it an integer")
    if numbers := [cell for cell in counts if readings(cell)]:
        remark = f"is taken for a category, though it holds {listed(numbers[:3])}"
        return Column(name, feature, remark)
    return Column(name, feature)


def _is_identifier(name: str, values: NDArray[Any] | None) -> bool:
    """Whether it identifies people or visits, by its name and its filled cells, (values,)."""
    words = words_of(name)
    if _IDENTIFIER_WORDS.intersection(words) or _WHOLE_NAME.fullmatch("".join(words)):
        return True
    if values is None or (distinct := len(set(values.tolist()))) < _FEWEST_TO_JUDGE:
        return False
    is_unique = distinct > 0.95 * len(values)
    if values.dtype == object:
        return is_unique
    if np.any(values % 1) or any(map(_AMOUNT.match, words)):
        return False
    return _is_scattered(values) or (_is_serial(values) if is_unique else _counts_visits(values))


def _is_serial(numbers: Floats) -> bool:
    """Serial numbers fill their range, or come in order. A measurement does neither."""
    return bool(np.ptp(numbers) < 2 * len(numbers) or np.all(np.diff(numbers) > 0))


def _counts_visits(numbers: Floats) -> bool:
    """Whether they run 1, 1, 2, 3, 3 and so on, as people do in a table with a row per visit."""
    return bool(numbers[0] % 100 == 1 and np.isin(np.diff(numbers), (0, 1)).all())


def _is_scattered(numbers: Floats) -> bool:
    """Whether they have seven digits or more. Amounts that large are rounded, or have a tail."""
    low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9])
    is_rounded = np.mean(numbers % 10 == 0) > 0.5
    return bool(middle >= 1e6 and not is_rounded and high - middle < 2 * (middle - low))


def usual_horizon(name: str, times: Floats, had_event: Floats, had_any: Floats) -> float | None:
    """About the median follow-up of those without any event, if the rows can bear that.

    It is None for a name that may mean something else, so that training waits for the user's word.
    """
    if not is_named_as_follow_up(name):
        return None
    known = ~np.isnan(times + had_event)
    times, is_event, is_any = times[known], had_event[known] == 1, had_any[known] == 1
    median = float(np.median(times[~is_any]))
    step = 10 ** np.floor(np.log10(median or 1) - 1)
    horizon = float(f"{median // step * step:g}")
    no_features, weights = np.zeros((len(times), 1)), np.ones(len(times))
    follow_up = FollowUp(no_features, times, is_event, is_any & ~is_event, weights)
    return None if follow_up.fault(horizon) else horizon
