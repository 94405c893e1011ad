"""Turning a table's columns of text into numbers, and reporting the cells that cannot be read."""

import re
from collections import Counter
from itertools import chain

import numpy as np
import pandas as pd

from nextbest.arrays import Floats
from nextbest.errors import TableError, quoted
from nextbest.messages import Value
from nextbest.spec.features import FeatureSpec
from nextbest.spec.values import folded, identity, is_numeral, tidy
from nextbest.tables.cells import MISSING, CellReader, net_votes_for_point, plain_numeral
from nextbest.tables.table import Table

_CODE = re.compile(r"0\d.*|\d{16,}")
_FAULTS_SHOWN = 10


class ColumnReader:
    """Reads the columns of one table, and gathers their faults for one message."""

    def __init__(self, table: Table) -> None:
        self.table, self.name, self.float32_columns = table, table.name, table.float32_columns
        self.cells = table.to_frame()
        self._faults: list[tuple[int, str]] = []
        self.infer_decimal([])

    def infer_decimal(self, numeric_columns: list[str]) -> None:
        cells = set(chain.from_iterable(self.cells[numeric_columns].to_numpy()))
        self._reader = CellReader.for_table(self.table, net_votes_for_point(cells))
        self.decimal = self._reader.decimal

    def distinct(self, name: str) -> list[Value]:
        """The column's values in sorted order, each in its most frequent spelling."""
        alike: dict[object, list[str]] = {}
        for cell, _ in Counter(self.cells[name]).most_common():
            if isinstance(cell, float):
                alike.setdefault(cell, []).append(str(cell))
            elif folded(cell) not in MISSING:
                text = (self.decimal == "," and plain_numeral(cell, ",")) or cell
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

    def as_pandas_reads(self, name: str, numbers: Floats) -> dict[float, Value]:
        """For each distinct number, the value that `pandas.read_csv` would give for its cell.

        `numbers`, of shape (rows,), is the column in array form. A user's estimator was probably
        fitted on what pandas read, so it expects these values.
        """
        counts = Counter(zip(numbers.tolist(), map(str, self.cells[name]), strict=True))
        cells = {n: cell for (n, cell), _ in reversed(counts.most_common()) if not np.isnan(n)}
        if all(map(is_numeral, cells.values())):
            return {number: tidy(float(cell)) for number, cell in cells.items()}
        if all(folded(cell) in ("true", "false") for cell in cells.values()):
            return {number: folded(cell) == "true" for number, cell in cells.items()}
        return dict(cells)

    def numbers(self, name: str, feature: FeatureSpec) -> Floats:
        """The column in array form, of shape (rows,), with NaN for an empty cell.

        A cell that cannot be read is NaN too, and is recorded for `raise_any`.
        """
        positions, cells = pd.factorize(self.cells[name].to_numpy())
        numbers = np.full(len(cells), np.nan)
        for position, cell in enumerate(cells):
            try:
                numbers[position] = self._reader.number(cell, feature)
            except ValueError as error:
                row = self.cells.index[np.argmax(positions == position)]
                self._faults.append((row, f"  row {row}, column {quoted(name)}: {error}"))
                if len(self._faults) > _FAULTS_SHOWN:
                    self.raise_any()
        column: Floats = numbers[positions]
        return column

    def raise_any(self) -> None:
        if self._faults:
            lines = [line for _, line in sorted(self._faults)[:_FAULTS_SHOWN]]
            more = ["  and more"] if len(self._faults) > _FAULTS_SHOWN else []
            raise TableError("\n".join([f"{self.name}:", *lines, *more]))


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
