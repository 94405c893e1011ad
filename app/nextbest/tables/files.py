"""Reading rows of cells, through pandas, from delimited text, Parquet, xlsx or a DataFrame."""

import codecs
import csv
import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from nextbest.errors import TableError, listed, quoted
from nextbest.spec.values import tidy
from nextbest.tables.header import ROWS_SEARCHED, header_scorer

Cell = str | float
"""Text, or a non-integer that the file stores as a number, and so has no decimal mark to guess."""

_SEPARATORS = ",;\t|"
_CELLS_AT_ONCE = 50_000
_SPARE_COLUMNS = 200  # Read beyond the header, so that a row that is too long can be reported.
_AS_TEXT = {
    "header": None,
    "dtype": object,
    "na_filter": False,
    "skip_blank_lines": False,
    "skipinitialspace": True,
}


@dataclass(frozen=True)
class Sheet:
    """A header and the rows below it, whatever format they came from."""

    header: list[Cell]
    first_row: int
    """The first data row's number, as a spreadsheet shows it. It is 1 if the header is no row."""
    rows: Callable[[], Iterator[list[Cell]]]
    separator: str = ""
    float32_columns: Sequence[int] = ()
    """The positions of the columns that are stored as float32."""


def from_file(path: Path, wanted: Sequence[str], encoding: str, setting: str) -> Sheet:
    """Open a table, and find its header by the `wanted` column names.

    `setting` is the spec key or flag that sets the encoding, for error messages.
    """
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(path, wanted)
    if suffix in (".xls", ".ods", ".numbers"):
        raise TableError(f"{path} is in a format that is not read; save it as xlsx or CSV")
    return _DelimitedText(path, encoding, setting).sheet(wanted)


def from_frame(frame: pd.DataFrame) -> Sheet:
    float32_columns = [at for at, kind in enumerate(frame.dtypes) if str(kind).lower() == "float32"]
    return Sheet(
        list(map(_cell, frame.columns)),
        1,
        lambda: _typed_rows(frame),
        float32_columns=float32_columns,
    )


@dataclass(frozen=True)
class _DelimitedText:
    path: Path
    encoding: str
    setting: str

    def sheet(self, wanted: Sequence[str]) -> Sheet:
        """Choose the separator and the header row that together score best."""
        score = header_scorer(wanted)
        separator, top, above = max(
            (
                (s, top, i)
                for s in _SEPARATORS
                for top in [self._first_rows(s)]
                for i in range(len(top))
            ),
            key=lambda found: score(found[1][found[2]]),
            default=(",", [[]], 0),
        )
        lines_above = above + sum(cell.count("\n") for row in top[:above] for cell in row)
        header: list[Cell] = [cell.strip() for cell in top[above]]
        width = 1 + max((at for at, cell in enumerate(header) if cell), default=0)
        return Sheet(
            header, above + 2, lambda: self._rows(separator, lines_above, width), separator
        )

    def _first_rows(self, separator: str) -> list[list[str]]:
        with self._opened() as file:
            widest = max(file.readline().count(separator) for _ in range(ROWS_SEARCHED))
            names = range(widest + _SPARE_COLUMNS)
            # A wrong separator or a stray quotation mark can break parsing, so retry on fewer rows.
            for count in (ROWS_SEARCHED, 10, 3, 1):
                file.seek(0)
                with suppress(pd.errors.ParserError):
                    top = pd.read_csv(file, sep=separator, names=names, nrows=count, **_AS_TEXT)
                    return list(top.to_numpy().tolist())
        return []

    def _rows(self, separator: str, lines_above: int, width: int) -> Iterator[list[Cell]]:
        with self._opened() as file:
            for _ in range(lines_above):
                file.readline()
            # Only the Python engine tells a short row from one that ends in empty cells. That
            # matters, because a short row's cells may have shifted.
            blocks = pd.read_csv(
                file,
                sep=separator,
                engine="python",
                names=range(width + _SPARE_COLUMNS),
                chunksize=1 + _CELLS_AT_ONCE // (width + _SPARE_COLUMNS),
                **_AS_TEXT,
            )
            rows = (row for block in blocks for row in block.to_numpy().tolist())
            next(rows)
            for row in rows:
                yield [cell.strip() for cell in row if cell is not None]

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        path, encoding = self.path, self.encoding
        try:
            is_utf8 = codecs.lookup(encoding).name == "utf-8"
            file = path.open(encoding="utf-8-sig" if is_utf8 else encoding)
        except OSError as error:
            raise TableError(f"cannot read the table {path}: {error.strerror}") from None
        except LookupError:
            raise TableError(f"{self.setting}: {quoted(encoding)} is not a text encoding") from None
        try:
            with file:
                yield file
        except UnicodeError:
            raise TableError(
                f"{path} is not {encoding} text; save it as CSV in UTF-8, or name its encoding "
                f'with {self.setting}: "cp1252", say, or "utf-16"'
            ) from None
        except (pd.errors.ParserError, csv.Error) as error:
            raise TableError(
                f"{path} cannot be split into rows ({error}); look for a stray quotation mark, or "
                "two rows on one line"
            ) from None


def _parquet(path: Path) -> Sheet:
    with _read_errors_reported(path, "Parquet"):
        import pyarrow.parquet

        stored = pyarrow.parquet.read_schema(path)

    def rows() -> Iterator[list[Cell]]:
        with _read_errors_reported(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(1 + _CELLS_AT_ONCE // len(stored)):
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                yield from _typed_rows(frame)

    float32_columns = [at for at, kind in enumerate(stored.types) if kind == pyarrow.float32()]
    return Sheet(list(map(_cell, stored.names)), 1, rows, float32_columns=float32_columns)


def _workbook(path: Path, wanted: Sequence[str]) -> Sheet:
    with _read_errors_reported(path, "xlsx"):
        frames = pd.read_excel(
            path, sheet_name=None, engine="openpyxl", header=None, dtype=object, na_filter=False
        )
    score = header_scorer(wanted)
    candidates = [
        (score(header), name, above, header)
        for name, frame in frames.items()
        for above, header in enumerate(_typed_rows(frame[:ROWS_SEARCHED]))
    ]
    if not candidates:
        raise TableError(f"{path} is empty")
    best, name, above, header = max(candidates, key=lambda found: found[0])
    tied_sheets = dict.fromkeys(found[1] for found in candidates if found[0] == best)
    if best[0] and len(tied_sheets) > 1:
        raise TableError(
            f"{path} has the table on the sheets {listed(tied_sheets)}; keep one of them"
        )
    return Sheet(header, above + 2, lambda: _typed_rows(frames[name][above + 1 :]))


@contextmanager
def _read_errors_reported(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise TableError(
            f'reading {kind} needs the extra "tables"; in a clone, pip install ".[tables]"'
        ) from None
    except Exception as error:  # A damaged file may trip its reader anywhere.
        raise TableError(f"cannot read {path} as {kind}: {error}") from None


def _typed_rows(frame: pd.DataFrame) -> Iterator[list[Cell]]:
    columns = (column.array for _, column in frame.items())
    return ([_cell(value) for value in row] for row in zip(*columns, strict=True))


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).lower()
    if isinstance(value, float | np.floating | Decimal):
        number = tidy(float(str(value)))  # Going through text keeps a float32 0.1 as 0.1.
        return number if isinstance(number, float) else str(number)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
