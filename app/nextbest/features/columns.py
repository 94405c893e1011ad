"""Turning a table's columns of text into numbers, and naming the cells that will not go."""

import re
from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from nextbest.arrays import Floats
from nextbest.errors import TableError, quoted
from nextbest.features.feature import FeatureSpec
from nextbest.features.numerals import decimal_mark, is_ambiguous, plain_numeral
from nextbest.features.values import folded, identity, is_numeral, tidy
from nextbest.messages import Value

_MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
# These could well name a category, so they mean "missing" only where the values are known.
_MISSING_IF_UNLISTED = _MISSING | {"none", "-", "."}
_CODE = re.compile(r"0\d.*|\d{16,}")
_FAULTS_SHOWN = 10


class ColumnReader:
    """Reads the columns of one table, and gathers their faults for one message."""

    def __init__(self, path: Path, cells: pd.DataFrame, separator: str) -> None:
        self._path = path
        self._cells = cells
        self._separator = separator
        self._decimal: str | None = None
        self._faults: list[tuple[int, str]] = []

    def settle_decimal(self, declared: str | None, numeric_columns: list[str]) -> None:
        cells = set(chain.from_iterable(self._cells[numeric_columns].to_numpy()))
        self._decimal = declared or decimal_mark(cells)

    def distinct(self, name: str) -> list[Value]:
        """The column's values in sorted order, each in its most frequent spelling."""
        alike: dict[object, list[str]] = {}
        for cell, _ in Counter(self._cells[name]).most_common():
            if folded(cell) not in _MISSING:
                text = (self._decimal == "," and plain_numeral(cell, ",")) or cell
                alike.setdefault(identity(text), []).append(text)
        values: list[Value] = []
        for key, spellings in alike.items():
            if isinstance(key, str) and key.endswith(".") and key[:-1] in alike:
                raise TableError(
                    f"{self._path}: column {quoted(name)} holds both {quoted(alike[key[:-1]][0])} "
                    f"and {quoted(spellings[0])}; spell them alike, or clearly apart"
                )
            values += _values_spelt(spellings)
        return sorted(values, key=lambda v: (isinstance(v, str), _sort_key(v)))

    def as_pandas_reads(self, name: str, numbers: Floats) -> dict[float, Value]:
        """For each of the numbers read from a column, what `pandas.read_csv` would make of it."""
        counts = Counter(zip(numbers.tolist(), self._cells[name], strict=True))
        cells = {n: cell for (n, cell), _ in reversed(counts.most_common()) if not np.isnan(n)}
        if all(map(is_numeral, cells.values())):
            return {number: tidy(float(cell)) for number, cell in cells.items()}
        if all(folded(cell) in ("true", "false") for cell in cells.values()):
            return {number: folded(cell) == "true" for number, cell in cells.items()}
        return dict(cells)

    def numbers(self, name: str, feature: FeatureSpec) -> Floats:
        """The column in array form, with NaN for an empty cell."""
        positions, cells = pd.factorize(self._cells[name].to_numpy())
        numbers = np.full(len(cells), np.nan)
        for position, cell in enumerate(cells):
            try:
                numbers[position] = self._number(cell, feature)
            except ValueError as error:
                row = self._cells.index[np.argmax(positions == position)]
                self._faults.append((row, f"  row {row}, column {quoted(name)}: {error}"))
                if len(self._faults) > _FAULTS_SHOWN:
                    self.raise_any()
        column: Floats = numbers[positions]
        return column

    def raise_any(self) -> None:
        if self._faults:
            lines = [line for _, line in sorted(self._faults)[:_FAULTS_SHOWN]]
            more = ["  and more"] if len(self._faults) > _FAULTS_SHOWN else []
            raise TableError("\n".join([f"{self._path}:", *lines, *more]))

    def _number(self, cell: str, feature: FeatureSpec) -> float:
        if feature.is_coded and feature.choices.find(cell) is not None:
            return feature.encode(cell)
        if folded(cell) in _MISSING_IF_UNLISTED:
            return np.nan
        if self._decimal is None and is_ambiguous(cell, self._separator):
            raise ValueError(
                f"{quoted(cell)} may hold a decimal mark or a thousands mark; say which in the "
                'spec, with [table] decimal = "." or ","'
            )
        numeral = plain_numeral(cell, self._decimal or ".")
        if numeral is None and self._decimal and plain_numeral(cell, ",.".strip(self._decimal)):
            raise ValueError(
                f"{quoted(cell)} does not use the table's decimal mark, {quoted(self._decimal)} "
                "(table.decimal)"
            )
        return feature.encode(numeral or cell)


def _values_spelt(spellings: list[str]) -> list[Value]:
    """1 and 1.0 are one number, but codes such as 008, or 250.1 beside 250.10, stay as written."""
    if not is_numeral(spellings[0]):
        return [spellings[0]]
    plain = {re.sub(r"\.0*$", "", spelling) for spelling in spellings}
    if len(plain) > 1 or _CODE.fullmatch(spellings[0]):
        return list(spellings)
    return [tidy(float(spellings[0]))]


def _sort_key(value: Value) -> str | float:
    return folded(value) if isinstance(value, str) else value
