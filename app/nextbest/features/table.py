"""Reading a delimited text file into cells. The spec's column names say where the header is."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from nextbest.errors import TableError, listed, quoted, suggestion
from nextbest.features.values import folded

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50


def read_cells(path: Path, wanted: Sequence[str], encoding: str) -> tuple[pd.DataFrame, str]:
    """The table's cells as text, indexed by row as a spreadsheet counts them, and its separator.

    The wanted columns are there under exactly those names, however the file spells them.
    """
    text = _read_text(path, encoding)
    separator, above, header = _find_header(text, wanted)
    names = _column_names(header, wanted, path)
    try:
        records = list(_records(text, separator))
    except csv.Error as error:
        raise TableError(f"{path} is not a readable table: {error}") from None
    rows = {}
    for number, cells in enumerate(records[above + 1 :], start=above + 2):
        if not any(cells):
            continue
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise TableError(
                f"{path}, row {number}: has {len(cells)} cells where the header has {len(names)}; "
                f"look for a stray or missing {quoted(separator)} or quotation mark"
            )
        rows[number] = cells[: len(names)]
    if not rows:
        raise TableError(f"{path} has no rows below its header")
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=object)
    return table.loc[:, table.columns != ""], separator


def _read_text(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding=encoding).removeprefix("\ufeff")
    except OSError as error:
        raise TableError(f"data: cannot read {path}: {error.strerror}") from None
    except LookupError:
        raise TableError(f"table.encoding: {quoted(encoding)} is not a text encoding") from None
    except UnicodeError:
        raise TableError(
            f"{path} is not {encoding} text; save it as CSV in UTF-8, or name its encoding in the "
            'spec: [table] encoding = "cp1252", say, or "utf-16"'
        ) from None


def _records(text: str, separator: str) -> Iterator[list[str]]:
    # Not pandas.read_csv: it pads a short row, which would pass shifted cells off as empty ones.
    for record in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in record]


def _find_header(text: str, wanted: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator and the row under which most of the wanted names appear."""
    names = {_name_key(name) for name in wanted}
    candidates = []
    for separator in _SEPARATORS:
        # Under a wrong separator, quotation marks and long rows may not parse.
        with suppress(csv.Error):
            for above, cells in enumerate(islice(_records(text, separator), _ROWS_ABOVE_HEADER)):
                candidates.append((separator, above, cells))
    return max(
        candidates,
        key=lambda c: (len(names.intersection(map(_name_key, c[2]))), sum(map(bool, c[2])) > 1),
        default=(",", 0, []),
    )


def _column_names(header: list[str], wanted: Sequence[str], path: Path) -> list[str]:
    names = list(header)
    while names and not names[-1]:
        names.pop()
    if not names:
        raise TableError(f"{path} is empty")
    exact = set(names).intersection(wanted)
    spelling = {_name_key(name): name for name in wanted if name not in exact}
    names = [name if name in exact else spelling.get(_name_key(name), name) for name in names]
    counts = Counter(names)
    if missing := [name for name in wanted if name not in counts]:
        raise TableError(f"{path} has no column {listed(missing)}; {suggestion(missing[0], names)}")
    if repeated := [name for name, count in counts.items() if name and count > 1]:
        raise TableError(f"{path} has more than one column {listed(repeated)}; rename or drop one")
    return names


def _name_key(name: str) -> str:
    return folded(name.replace("_", " "))
