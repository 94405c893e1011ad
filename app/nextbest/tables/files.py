"""Reading a header and rows of cells from delimited text, a binary file or a DataFrame."""

import codecs
import csv
import datetime
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO
from zipfile import ZipFile

import numpy as np
import pandas as pd

from nextbest.errors import TableError, listed, quoted
from nextbest.spec.model_toml import TableSpec
from nextbest.spec.values import tidy
from nextbest.tables.cells import Cell
from nextbest.tables.header import ROWS_SEARCHED, Header, find_header, name_key, width
from nextbest.tables.missing_codes import means_unknown

_SEPARATORS = ",;\t|"
_CELLS_AT_ONCE = 50_000
# A workbook stores only its filled cells, compressed, so a tiny one can stand for a vast table.
_MOST_EMPTY_CELLS, _MOST_EMPTY_PER_FILLED = 5_000_000, 100
_MOST_UNZIPPED_BYTES, _MOST_UNZIPPED_PER_BYTE = 10_000_000, 100
_XPORT_ZERO = 16.0**-65  # What pandas makes of a zero in a SAS transport file.
_READ_BY_PANDAS: dict[str, tuple[str, Callable[..., pd.DataFrame]]] = {
    ".dta": ("Stata", pd.read_stata),
    ".sas7bdat": ("SAS", partial(pd.read_sas, encoding=None)),
    ".xpt": ("SAS", partial(pd.read_sas, encoding=None)),
    ".sav": ("SPSS", pd.read_spss),
    ".zsav": ("SPSS", pd.read_spss),
}
_NOT_READ = re.compile(
    r"\.(arff|rdata|rda|rds|json|jsonl|ndjson|xml|html?|por|mat|np[yz]|h5|hdf5?|feather|arrow|orc"
    r"|avro|pkl|pickle|joblib|db|sqlite3?|duckdb|mdb|accdb|dbf|xlsb?|ods|numbers|pdf|docx?"
    r"|zip|t?gz|bz2|xz|zst|7z|tar)"
)


@dataclass(frozen=True)
class Sheet:
    """A header and the rows below it, whatever format they came from."""

    header: list[Cell]
    first_row: int
    """The first data row's number, as a spreadsheet shows it. It is 1 if the header is no row."""
    rows: Callable[[], Iterator[list[Cell]]]
    to_pandas: Callable[[], pd.DataFrame]
    """The table with the types that pandas gives its columns, indexed by row number."""
    separator: str = ""


def open_sheet(
    source: Path | pd.DataFrame, wanted: Sequence[str], settings: TableSpec, setting: str
) -> Sheet:
    """Open a table, and find its header by the `wanted` column names.

    `setting` is the spec key or flag that sets the encoding, for error messages.
    """
    encoding = settings.encoding
    try:
        "".encode(encoding)
    except LookupError:
        raise TableError(f"{setting}: {quoted(encoding)} is not a text encoding") from None
    if not isinstance(source, Path):
        return _frame(source, wanted, encoding)
    suffix = source.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _parquet(source, wanted, encoding)
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(source, wanted)
    if suffix in _READ_BY_PANDAS:
        kind, read = _READ_BY_PANDAS[suffix]
        with _read_errors_reported(source, kind):
            frame = read(source)
            if kind != "SAS":
                frame = _with_numbers_kept(frame, read(source, convert_categoricals=False))
            return _frame(frame, wanted, encoding)
    if _NOT_READ.fullmatch(suffix):
        raise TableError(
            f"{source}: {suffix} files are not read; save the table as CSV, xlsx or Parquet"
        )
    return _DelimitedText(source, encoding, settings.decimal, setting).sheet(wanted)


@dataclass(frozen=True)
class _DelimitedText:
    path: Path
    encoding: str
    decimal: str | None
    setting: str

    def sheet(self, wanted: Sequence[str]) -> Sheet:
        """Choose the separator under which the header scores best."""
        tops = {separator: self._first_rows(separator) for separator in _SEPARATORS + " "}
        headers = {separator: find_header(top, wanted) for separator, top in tops.items()}
        splitting = [separator for separator in _SEPARATORS if headers[separator].score[1] > 1]
        separator = max(splitting or _SEPARATORS, key=lambda separator: headers[separator].score)
        # Names and values have spaces in them, so a space separates only where nothing else does.
        if not splitting and headers[" "].score > headers[separator].score:
            separator = " "
        top, above = tops[separator], _trusted(headers[separator], self.path)
        lines_above = above + sum(str(cell).count("\n") for row in top[:above] for cell in row)
        header = top[above][: width(top[above])]
        if self._has_row_names(top[above:], lines_above):
            header = ["", *header]
        rows = partial(self._rows, separator, lines_above)

        def to_pandas() -> pd.DataFrame:
            numbers = [number for number, cells in enumerate(rows(), above + 2) if any(cells)]
            return self._read_csv(separator, numbers, header)

        return Sheet(header, above + 2, rows, to_pandas, separator)

    def _read_csv(self, separator: str, numbers: list[int], header: list[Cell]) -> pd.DataFrame:
        """The rows with these numbers. pandas is told only how the file is laid out."""
        kept = set(numbers)
        with self._opened() as file:
            frame = pd.read_csv(
                file,
                sep=separator,
                header=None,
                skiprows=lambda at: at + 1 not in kept,
                decimal=self.decimal or ".",
                float_precision="round_trip",
                low_memory=False,
                skipinitialspace=separator == " ",
            )
        if frame.iloc[:, len(header) :].notna().any(axis=None):
            raise ValueError("it finds more cells in a row than the header has")
        return frame.iloc[:, : len(header)].set_axis(header, axis=1).set_axis(numbers)

    def _has_row_names(self, top: list[list[Cell]], lines_above: int) -> bool:
        """Whether each row starts with a quoted name that the header skips, as R writes tables."""
        header, rows = top[0], [row for row in top[1:] if any(row)]
        if {len(row) for row in rows} != {len(header) + 1} or not any(row[-1] for row in rows):
            return False
        with self._opened() as file:
            is_quoted = all(line[0] == '"' for line in islice(file, lines_above, lines_above + 2))
        if is_quoted and len({row[0] for row in rows}) == len(rows):
            return True
        raise TableError(
            f"{self.path}: the rows have {len(header) + 1} cells where the header has "
            f"{len(header)}, so the first or the last column may lack its name; add it, or in R "
            "write the table with row.names = FALSE"
        )

    def _first_rows(self, separator: str) -> list[list[Cell]]:
        rows: list[list[Cell]] = []
        # A wrong separator or a stray quotation mark may break parsing part of the way down.
        with self._opened() as file, suppress(csv.Error):
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
            rows.extend([cell.strip() for cell in row] for row in islice(reader, ROWS_SEARCHED))
        return rows or [[]]

    def _rows(self, separator: str, lines_above: int) -> Iterator[list[Cell]]:
        with self._opened() as file:
            lines = islice(file, lines_above, None)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            for row in islice(reader, 1, None):
                yield [cell.strip() for cell in row]

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        path, encoding = self.path, self.encoding
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        try:
            with path.open(encoding="utf-8-sig" if is_utf8 else encoding) as file:
                yield file
        except OSError as error:
            raise TableError(f"cannot read the table {path}: {error.strerror}") from None
        except UnicodeError:
            raise TableError(
                f"{path} is not {encoding} text; save it as CSV in UTF-8, or name its encoding "
                f'with {self.setting}: "cp1252", say, or "utf-16"'
            ) from None
        except csv.Error as error:
            raise TableError(
                f"{path} cannot be split into rows ({error}); look for a stray quotation mark, or "
                "two rows on one line"
            ) from None


def _with_numbers_kept(labelled: pd.DataFrame, coded: pd.DataFrame) -> pd.DataFrame:
    """Labels replace the codes of a column only if each has one. Otherwise they annotate numbers.

    A label such as "Refused" is kept even then, since its number is no amount.
    """
    for name, column in labelled.select_dtypes("category").items():
        if not all(isinstance(label, str) for label in column.dropna().unique()):
            is_unknown = column.map(means_unknown).eq(True)
            labelled[name] = coded[name].astype(object).mask(is_unknown, column.astype(object))
    return labelled.infer_objects()


def _trusted(header: Header, path: Path) -> int:
    if header.doubt:
        raise TableError(f"{path}: {header.doubt}")
    return header.position


def _parquet(path: Path, wanted: Sequence[str], encoding: str) -> Sheet:
    with _read_errors_reported(path, "Parquet"):
        import pyarrow.parquet

        stored = pyarrow.parquet.read_schema(path)

    def rows() -> Iterator[list[Cell]]:
        with _read_errors_reported(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(1 + _CELLS_AT_ONCE // len(stored)):
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                yield from _typed_rows(_columns(frame), encoding)

    def to_pandas() -> pd.DataFrame:
        return _frame(pd.read_parquet(path), wanted, encoding).to_pandas()

    return Sheet(list(map(_cell, stored.names)), 1, rows, to_pandas)


_Grid = dict[int, dict[int, Any]]
"""The filled cells of a worksheet, by the positions of their row and then their column."""


def _workbook(path: Path, wanted: Sequence[str]) -> Sheet:
    with _read_errors_reported(path, "xlsx"):
        grids = _grids(path)
    tops = {name: _top(grid) for name, grid in grids.items() if grid}
    headers = {name: find_header(top, wanted) for name, top in tops.items()}
    if not headers:
        raise TableError(f"{path} is empty")
    best = max(header.score for header in headers.values())
    name, *tied = (name for name, header in headers.items() if header.score == best)
    if best[0] and tied:
        raise TableError(
            f"{path} has the table on the sheets {listed([name, *tied])}; keep one of them"
        )
    grid, above = grids[name], _trusted(headers[name], path)
    header = tops[name][above][: width(tops[name][above])]
    with _read_errors_reported(path, "xlsx"):
        _check_filled(name, len(header) * len(grid), sum(map(len, grid.values())))
    below = range(above + 1, max(grid) + 1)

    def rows() -> Iterator[list[Cell]]:
        for at in below:
            yield list(map(_cell, _spread(grid[at], len(header)))) if at in grid else []

    def to_pandas() -> pd.DataFrame:
        # One empty row is enough to give each column the type that all of them would.
        kept = [at for at in grid if at > above] + [*islice((i for i in below if i not in grid), 1)]
        lines = [_spread(grid.get(at, {}), len(header))[: len(header)] for at in (above, *kept)]
        frame = pd.io.parsers.TextParser(lines, header=0, skip_blank_lines=False).read()
        return frame.set_axis([at + 1 for at in kept])

    return Sheet(header, above + 2, rows, to_pandas)


def _grids(path: Path) -> dict[str, _Grid]:
    """pandas would fill in every cell up to the last row and column that any cell is in."""
    import openpyxl  # type: ignore[import-untyped]

    with ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > _MOST_UNZIPPED_BYTES + _MOST_UNZIPPED_PER_BYTE * path.stat().st_size:
        raise ValueError(f"it would unzip to {size // 10**6:,} MB; save the table as CSV")
    # openpyxl warns of styles and extensions that it drops, none of which holds a value.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            return {sheet.title: _grid(sheet) for sheet in book.worksheets}


def _grid(sheet: Any) -> _Grid:
    grid, spanned, filled = {}, 0, 0
    sheet.reset_dimensions()  # The size that a sheet claims is often wrong.
    for at, row in enumerate(sheet.rows):
        cells = {
            column: tidy(cell.value) if isinstance(cell.value, float) else cell.value
            for column, cell in enumerate(row)
            if cell.value is not None and cell.data_type != "e" and str(cell.value).strip()
        }
        if cells:
            grid[at] = cells
        spanned, filled = spanned + max(len(row), 1), filled + len(cells)
        _check_filled(sheet.title, spanned, filled)
    return grid


def _check_filled(sheet: str, spanned: int, filled: int) -> None:
    if spanned > _MOST_EMPTY_CELLS + _MOST_EMPTY_PER_FILLED * filled:
        raise ValueError(
            f"the sheet {quoted(sheet)} spreads {filled:,} values over {spanned:,} cells or more; "
            "delete the columns and rows beyond the table, or save the table as CSV"
        )


def _top(grid: _Grid) -> list[list[Cell]]:
    rows = [grid.get(at, {}) for at in range(min(max(grid) + 1, ROWS_SEARCHED))]
    widest = max(max(row, default=-1) for row in rows) + 1
    return [list(map(_cell, _spread(row, widest))) for row in rows]


def _spread(cells: dict[int, Any], least: int) -> list[Any]:
    """A row's cells in their places, and at least so many."""
    return [cells.get(at, "") for at in range(max(least, max(cells, default=-1) + 1))]


@contextmanager
def _read_errors_reported(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise TableError(
            f'reading {kind} needs the extra "tables"; in a clone, pip install ".[tables]"'
        ) from None
    except Exception as error:  # A damaged file may trip its reader anywhere.
        reason = "there is not enough memory" if isinstance(error, MemoryError) else str(error)
        raise TableError(f"cannot read {path} as {kind}: {reason or repr(error)}") from None


def _frame(frame: pd.DataFrame, wanted: Sequence[str], encoding: str) -> Sheet:
    """The frame's columns in their order, and then any wanted ones that its index holds."""
    keys = set(map(name_key, wanted))
    header = [_name(label, keys, encoding) for label in frame.columns]
    columns, absent = _columns(frame), keys.difference(map(name_key, header))
    for level, label in enumerate(frame.index.names):
        if name_key(name := _name(label, keys, encoding)) in absent:
            header.append(name)
            columns.append(frame.index.get_level_values(level).array)

    def to_pandas() -> pd.DataFrame:
        index = range(1, len(frame) + 1)
        typed = [
            pd.Series(column, index, object if column.dtype.name == "object" else None)
            for column in columns
        ]
        return pd.concat(typed, axis=1).set_axis(header, axis=1)

    return Sheet(header, 1, lambda: _typed_rows(columns, encoding), to_pandas)


def _name(label: Any, keys: set[str], encoding: str) -> Cell:
    """A column's name. Levels are joined, as in "labs_hdl", unless one alone is what is wanted."""
    if not isinstance(label, tuple):
        return _cell(label, encoding)
    levels = [str(_cell(level, encoding)) for level in label]
    joined = "_".join(level for level in levels if level and not level.startswith("Unnamed: "))
    names = (joined, str(label), *reversed(levels))
    return next((name for name in names if name_key(name) in keys), joined)


def _columns(frame: pd.DataFrame) -> list[Any]:
    return [column.array for _, column in frame.items()]


def _is_float32(column: Any) -> bool:
    values = getattr(column, "categories", column)
    return bool(getattr(values.dtype, "numpy_dtype", values.dtype) == np.float32)


def _typed_rows(columns: list[Any], encoding: str = "utf-8") -> Iterator[list[Cell]]:
    # Arrow and categorical columns would hand out a float32 0.1 widened, as 0.10000000149.
    columns = [c.to_numpy("float32", na_value=np.nan) if _is_float32(c) else c for c in columns]
    return ([_cell(value, encoding) for value in row] for row in zip(*columns, strict=True))


def _cell(value: Any, encoding: str = "utf-8") -> Cell:
    if isinstance(value, bytes):
        value = value.decode(encoding, errors="backslashreplace")
    if isinstance(value, str):
        return value.strip()
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).lower()
    if isinstance(value, float | np.floating | Decimal):
        number = tidy(float(str(value)))  # Going through text keeps a float32 0.1 as 0.1.
        if number == _XPORT_ZERO:
            return "0"
        return number if isinstance(number, float) else str(number)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
