"""A user's table: its named columns, and its rows of cells."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from nextbest.errors import TableError, quoted
from nextbest.spec.model_toml import TableSpec
from nextbest.tables.cells import LISTS, Cell, CellReader
from nextbest.tables.files import open_sheet
from nextbest.tables.header import column_names

Source: TypeAlias = Path | pd.DataFrame
# What an error message puts before a setting's name, according to where the user sets it.
IN_THE_SPEC = "[table] "
AS_A_FLAG = "--"


class Row(NamedTuple):
    number: int
    """The row's number as a spreadsheet would show it."""
    cells: list[Cell]
    """One for each of the table's columns."""
    fault: str | None
    """If the row does not fit the header, the reason. Its cells may then have shifted."""


class Table:
    """A file or DataFrame, read as named columns and rows of cells.

    A column that matches a `wanted` name takes exactly that name, however the file spells it.
    `prefix` is IN_THE_SPEC or AS_A_FLAG, according to where the `settings` came from.
    """

    def __init__(
        self, source: Source, wanted: Sequence[str], settings: TableSpec, prefix: str = IN_THE_SPEC
    ) -> None:
        self.source = source
        self.settings, self.prefix = settings, prefix
        self.name = str(source) if isinstance(source, Path) else "the DataFrame"
        self._sheet = open_sheet(source, wanted, settings, f"{prefix}encoding")
        self.separator, self.first_row = self._sheet.separator, self._sheet.first_row
        self.columns = column_names(self._sheet.header, wanted, self.name)
        """The columns' names, with "" for a column that has none. Unwanted names may repeat."""
        self.to_pandas = self._sheet.to_pandas

    def rows(self) -> Iterator[Row]:
        """The rows, read afresh at each call. Empty rows of text and xlsx files are skipped."""
        width = len(self.columns)
        for number, cells in enumerate(self._sheet.rows(), self._sheet.first_row):
            if not any(cells) and self._sheet.first_row > 1:
                continue
            has_breaks = self.separator and "\n" in "".join(map(str, cells))
            if has_breaks and any(map(self._swallows_rows, cells)):
                raise TableError(
                    f"{self.name}, row {number}: a quotation mark opens a cell that swallows the "
                    "rows below it; remove that mark"
                )
            fault = None
            if len(cells) < width or any(cells[width:]):
                fault = self._width_fault(len(cells))
            yield Row(number, (cells + [""] * width)[:width], fault)

    def to_frame(self) -> pd.DataFrame:
        """All cells, indexed by row number, without unnamed columns or a stored pandas index."""
        rows = {}
        for row in self.rows():
            if row.fault:
                raise TableError(f"{self.name}, row {row.number}: {row.fault}")
            rows[row.number] = row.cells
        if not rows:
            raise TableError(f"{self.name} has no rows below its header")
        cells = pd.DataFrame(list(rows.values()), list(rows), self.columns, dtype=object)
        return cells.loc[:, ~cells.columns.str.fullmatch(r"|__index_level_\d+__")]

    def cell_readers(self, marks: Mapping[str, Counter[str]]) -> dict[str, CellReader]:
        """A reader for each column, given what `count_marks` found in it.

        No column settles another's decimal mark. But decimal commas anywhere, like semicolons
        between the cells, mean that 1.100 can no longer be taken for granted.
        """
        has_commas = self.separator == ";" or any(m[","] > m["."] for m in marks.values())
        declared, setting = self.settings.decimal, f"{self.prefix}decimal"
        is_open = self.separator == "," and declared != ","
        return {
            name: CellReader(m, declared, has_commas, setting, is_open and bool(m[LISTS]))
            for name, m in marks.items()
        }

    def _swallows_rows(self, cell: Cell) -> bool:
        """Whether the cell holds whole rows of the file.

        Two stray quotation marks in one column make one cell of all that lies between them. The row
        still has the right width, so only the cell's separators and line breaks reveal it.
        """
        gaps, text = len(self.columns) - 1, str(cell)
        return bool(self.separator) and 1 < text.count(self.separator) == gaps * text.count("\n")

    def _width_fault(self, count: int) -> str:
        if not self.separator:
            return "has a cell beyond the header's last column; name that column, or clear the cell"
        return (
            f"has {count} cells where the header has {len(self.columns)}; look for a stray or "
            f"missing {quoted(self.separator)} or quotation mark"
        )
