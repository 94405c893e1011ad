"""Turning a table's columns of text into numbers, and reporting the cells that cannot be read."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from nextbest.api import Value
from nextbest.arrays import Floats
from nextbest.errors import TableError, listed, quoted
from nextbest.spec.features import FeatureSpec
from nextbest.spec.values import folded, identity, is_numeral, tidy
from nextbest.tables.cells import (
    MISSING,
    MISSING_IF_UNLISTED,
    Cell,
    CellReader,
    count_marks,
    is_missing_code,
    is_none,
    readings,
    with_codes,
)
from nextbest.tables.missing_codes import is_never_zero
from nextbest.tables.table import Table

_CODE = re.compile(r"0\d.*|\d{16,}")
_FAULTS_SHOWN = 10
_TEXT_REMEDY = (
    "Write a number in place of a text such as '<5'. If a text means that the value is unknown, "
    "list it in missing = [...], under the feature or under [table]."
)
_FEW_VALUES = 10
_LETTERED_CODE = re.compile(r"[A-Za-z]+[-. ]?\d[\w.-]*")  # V57.1, T2a
_GRADE = re.compile(r"\d+(\+|[A-Za-z]| ?(-|to) ?\d+| or more)")  # 3+, 2b, 4-6
_QUANTITY = re.compile(r"[<>≤≥=~$€£ ]*-?\d[\d.,]* ?[^\d]*")  # <5, 72 kg, 12%


class ColumnReader:
    """Reads the columns of one table, and gathers their faults for one message."""

    def __init__(self, table: Table) -> None:
        self.table, self.name = table, table.name
        self.cells = table.to_frame()
        self._faults: list[tuple[int, str]] = []
        self._readers: dict[str, CellReader] = {}
        self._has_text_for_a_number = False

    def find_decimal_marks(self, features: Mapping[str, FeatureSpec]) -> None:
        """Prepare to read these columns. It must come before `distinct` and `numbers`."""
        marks = {name: count_marks(self.cells[name].tolist(), f) for name, f in features.items()}
        self._readers = self.table.cell_readers(marks)

    def value_counts(self, name: str, feature: FeatureSpec) -> Counter[Cell]:
        """How often each cell occurs in the column, apart from those that may mean missing."""
        counts = Counter(self.cells[name].tolist())
        for cell in list(counts):
            is_blank = str(cell).casefold() in MISSING_IF_UNLISTED or is_none(cell)
            if is_blank or is_missing_code(cell, feature):
                del counts[cell]
        return counts

    def text_among_numbers(self, name: str, feature: FeatureSpec) -> list[str]:
        """The texts in a column that seems to hold amounts, such as "<5" or "refused".

        There are none in a column of names, of codes such as 250.1 and V57, or of grades such as
        1, 2 and 3+. Only distinct cells count, so the texts may fill any share of the rows.
        """
        cells = [cell for cell, _ in self.value_counts(name, feature).most_common()]
        texts = [str(cell) for cell in cells if not readings(cell)]
        numbers = [str(cell) for cell in cells if readings(cell)]
        if sum(bool(_QUANTITY.fullmatch(text)) for text in texts) > _FEW_VALUES:
            return texts
        codes = sum(bool(_LETTERED_CODE.fullmatch(text)) for text in texts)
        are_codes = 2 * codes > len(texts) or all(map(_CODE.fullmatch, numbers))
        are_grades = len(cells) <= _FEW_VALUES and all(map(_GRADE.fullmatch, texts))
        are_names = len(numbers) <= 2 < sum(text[0].isalpha() for text in texts)
        return [] if are_codes or are_grades or are_names else texts

    def distinct(self, name: str, feature: FeatureSpec) -> list[Value]:
        """The column's values in sorted order, each in its most frequent spelling."""
        is_numeric = all(map(readings, self.value_counts(name, feature)))
        alike: dict[object, list[str]] = {}
        for cell, _ in Counter(self.cells[name]).most_common():
            text = str(cell)
            if is_numeric and isinstance(cell, str):
                with suppress(ValueError):  # As a category, a doubtful number stays as written.
                    text = self._readers[name].numeral(cell) or cell
            if folded(text) not in MISSING and not is_missing_code(text, feature):
                alike.setdefault(identity(text), []).append(text)
        # In a column that also holds "+", read "-" as a negative result, not as missing.
        if not any(str(key).startswith("+") for key in alike):
            alike = {key: spellings for key, spellings in alike.items() if key not in ("-", ".")}
        values: list[Value] = []
        for key, spellings in alike.items():
            if isinstance(key, str) and key.endswith(".") and key[:-1] in alike:
                raise TableError(
                    f"{self.name}: column {quoted(name)} holds both {quoted(alike[key[:-1]][0])} "
                    f"and {quoted(spellings[0])}; spell them alike, or clearly apart"
                )
            values += _values_from_spellings(spellings)
        return sorted(values, key=lambda v: (isinstance(v, str), _sort_key(v)))

    def numbers(self, name: str, feature: FeatureSpec) -> Floats:
        """The column in array form, of shape (rows,), with NaN for an empty cell.

        A cell that cannot be read is NaN too, and is recorded for `raise_any`.
        """
        positions, cells = pd.factorize(self.cells[name].to_numpy())
        numbers = np.full(len(cells), np.nan)
        # The word "None" comes last, since the other cells tell whether it could mean zero.
        for position, cell in sorted(enumerate(cells), key=lambda pair: is_none(pair[1])):
            if is_none(cell) and feature.is_numeric:
                seen = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
                if is_never_zero(name, *seen):
                    continue
            try:
                numbers[position] = self._readers[name].number(cell, feature)
            except ValueError as error:
                row = self.cells.index[np.argmax(positions == position)]
                self._faults.append((row, f"  row {row}, column {quoted(name)}: {error}"))
                self._has_text_for_a_number |= feature.is_numeric and not (
                    readings(cell) or is_none(cell)
                )
                if len(self._faults) > _FAULTS_SHOWN:
                    self.raise_any()
        column: Floats = numbers[positions]
        return column

    def raise_any(self) -> None:
        if self._faults:
            lines = [line for _, line in sorted(self._faults)[:_FAULTS_SHOWN]]
            more = ["  and more"] if len(self._faults) > _FAULTS_SHOWN else []
            remedy = [_TEXT_REMEDY] if self._has_text_for_a_number else []
            raise TableError("\n".join([f"{self.name}:", *lines, *more, *remedy]))


def how_to_mend(texts: list[str]) -> str:
    """What is wrong with a column that has `text_among_numbers`, worded to follow "it"."""
    unknowns = words_for_unknown(texts)
    amounts = [text for text in texts if text not in unknowns]
    remedies = [f"write a plain number in place of {quoted(text)}" for text in amounts[:1]]
    remedies += [f"list {quoted(text)} in `missing` if it means unknown" for text in unknowns[:1]]
    return f"holds numbers, but also {listed(texts[:5])}; {', and '.join(remedies)}"


def words_for_unknown(texts: list[str]) -> list[str]:
    """The texts that may be codes for missing. "<5" is none: a typical value would be far off."""
    return [text for text in texts if not any(map(str.isdigit, text))]


def _values_from_spellings(spellings: list[str]) -> list[Value]:
    """The values behind spellings that compare as equal. Usually there is just one.

    "1" and "1.0" are one number. But "008", or "250.1" in a column that also has "250.10", is a
    code, and stays as it is written.
    """
    if not is_numeral(spellings[0]):
        return [spellings[0]]
    plain = {re.sub(r"\.0*$", "", spelling) for spelling in spellings}
    if len(plain) > 1 or _CODE.fullmatch(spellings[0]):
        return list(spellings)
    return [tidy(float(spellings[0]))]


def _sort_key(value: Value) -> str | float:
    return folded(value) if isinstance(value, str) else value


def plain_number(reader: ColumnReader, missing: list[Value] | None = None) -> FeatureSpec:
    """How to read a column that declares nothing of its own, such as the target."""
    return with_codes(FeatureSpec(missing=missing or None), reader.table.settings.missing)
