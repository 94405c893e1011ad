"""A user's table: its named columns, and its rows of cells."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from nextbest.errors import TableError, quoted
from nextbest.spec.model_toml import TableSpec
from nextbest.tables import files
from nextbest.tables.files import Cell
from nextbest.tables.header import column_names

Source: TypeAlias = Path | pd.DataFrame
IN_THE_SPEC = "[table] "
AS_A_FLAG = "--"


class Row(NamedTuple):
    number: int
    """As a spreadsheet counts."""
    cells: list[Cell]
    """One for each of the table's columns."""
    fault: str | None
    """Why the cells may not be under the right columns."""


class Table:
    """The wanted columns that it has go by exactly those names, however the file spells them.

    `prefix` is how messages lead up to the name of one of the `settings`.
    """

    def __init__(
        self, source: Source, wanted: Sequence[str], settings: TableSpec, prefix: str = IN_THE_SPEC
    ) -> None:
        self.settings, self.prefix = settings, prefix
        if isinstance(source, Path):
            self.name = str(source)
            self._sheet = files.from_file(source, wanted, settings.encoding, f"{prefix}encoding")
        else:
            self.name, self._sheet = "the DataFrame", files.from_frame(source)
        self.separator = self._sheet.separator
        self.columns = column_names(self._sheet.header, wanted, self.name)
        """A column without a name has an empty one."""
        self.singles = {name for at, name in enumerate(self.columns) if at in self._sheet.singles}

    def rows(self) -> Iterator[Row]:
        """Read afresh at each call. A file's empty rows are left out; a DataFrame has none."""
        width = len(self.columns)
        for number, cells in enumerate(self._sheet.rows(), self._sheet.first_row):
            if not any(cells) and self._sheet.first_row > 1:
                continue
            if any(self._holds_rows(cell) for cell in cells if "\n" in str(cell)):
                raise TableError(
                    f"{self.name}, row {number}: a quotation mark opens a cell that swallows the "
                    "rows below it; remove that mark"
                )
            fault = None
            if len(cells) < width or any(cells[width:]):
                fault = self._misfit(len(cells))
            yield Row(number, (cells + [""] * width)[:width], fault)

    def whole(self) -> pd.DataFrame:
        """The columns that someone has named, indexed by row number."""
        rows = {}
        for row in self.rows():
            if row.fault:
                raise TableError(f"{self.name}, row {row.number}: {row.fault}")
            rows[row.number] = row.cells
        if not rows:
            raise TableError(f"{self.name} has no rows below its header")
        cells = pd.DataFrame(list(rows.values()), list(rows), self.columns, dtype=object)
        return cells.loc[:, ~cells.columns.str.fullmatch(r"|__index_level_\d+__")]

    def _holds_rows(self, cell: Cell) -> bool:
        """Two stray quotation marks in one column join whole rows, and leave the width right."""
        gaps, text = len(self.columns) - 1, str(cell)
        return bool(self.separator) and 1 < text.count(self.separator) == gaps * text.count("\n")

    def _misfit(self, count: int) -> str:
        if not self.separator:
            return "has a cell beyond the header's last column; name that column, or clear the cell"
        return (
            f"has {count} cells where the header has {len(self.columns)}; look for a stray or "
            f"missing {quoted(self.separator)} or quotation mark"
        )
