"""A table of people: which columns are features, and each row as an instance."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import islice

from nextbest.api import Faults, Value
from nextbest.errors import TableError, quoted
from nextbest.spec.features import Feature
from nextbest.spec.schema import UNKNOWN, Schema
from nextbest.spec.values import is_numeral
from nextbest.tables.cells import MISSING, Cell, CellReader, count_marks
from nextbest.tables.header import name_key, require
from nextbest.tables.table import Row, Table

_ROWS_PER_CHUNK = 1000
_ROWS_COMPARED = 50
_MOST_REMEMBERED = 20_000
# Many tables have these, and their few letters resemble other names by chance.
_BOOKKEEPING = {"", "id", "name", "date", "dob", "site"}
_ALIKE = 0.65  # Just low enough for two swapped letters out of three, as in "hld".
_NEARLY_THE_SAME = 0.8


@dataclass(frozen=True)
class People:
    """A table's layout. With it, a worker process can read a row without having the table."""

    count: int
    features: dict[str, int]
    """Each feature's position among a row's cells, by name."""
    others: dict[str, int]
    """The same for every other column. These identify the person.

    A repeated name is numbered as pandas does it: "note", "note.1".
    """
    readers: dict[str, CellReader]
    _read: dict[tuple[int, Cell], Value] = field(default_factory=dict, repr=False, compare=False)
    """By column and cell, the values that were met before. Most columns have few."""

    @classmethod
    def survey(cls, table: Table, schema: Schema, impute: bool) -> "People":
        """Read the table once, to count its rows and find each feature's decimal mark.

        A fault of the whole file is thus reported before any work starts.
        """
        features = {name: at for at, name in enumerate(table.columns) if name in schema.columns}
        if not (impute and features):
            needed = [feature.name for feature in schema if not feature.is_optional]
            remedy = "; or impute what is missing" if features else ""
            require(needed, table.columns, table.name, remedy)
        others = _others(table.columns, features)
        absent = [feature for feature in schema if feature.name not in features]
        if any(feature.role != "derived" for feature in absent):
            _refuse_lookalikes(absent, table, others)
        count, marks = 0, {name: Counter[str]() for name in features}
        for rows in in_chunks(table.rows(), _ROWS_PER_CHUNK):
            count += len(rows)
            for name, at in features.items():
                cells = (row.cells[at] for row in rows if not row.fault)
                marks[name] += count_marks(cells, schema[schema.columns[name]])
        if not count:
            raise TableError(f"{table.name} has no rows below its header")
        return cls(count, features, others, table.cell_readers(marks))

    def identifiers(self, row: Row) -> dict[str, Cell]:
        return {name: row.cells[at] for name, at in self.others.items()}

    def instance(self, row: Row, schema: Schema, impute: bool, faults: Faults) -> dict[str, Value]:
        """The values that can be read. The others are added to `faults`."""
        values = {}
        if row.fault:
            faults.add("instance", detail=f"the row {row.fault}")
            faults.raise_any()
        for name, at in self.features.items():
            if (value := self._read.get((at, cell := row.cells[at]))) is not None:
                values[name] = value
                continue
            feature = schema[schema.columns[name]]
            if cell == UNKNOWN and feature.default is not None:
                values[name] = UNKNOWN
                continue
            try:
                number = self.readers[name].number(cell, feature)
            except ValueError as error:
                faults.add("instance", name, detail=str(error))
                continue
            if not math.isnan(number):
                values[name] = feature.decode(number)
                if len(self._read) < _MOST_REMEMBERED:
                    self._read[at, cell] = values[name]
            elif not (impute or feature.is_optional):
                written = f" ({quoted(cell)})" if cell else ""
                faults.add("instance", name, detail=f"is missing{written}; fill it in, or impute")
        return values


def _refuse_lookalikes(absent: list[Feature], table: Table, others: dict[str, int]) -> None:
    """Stop if an unused column may hold a feature that would otherwise be guessed for everyone."""
    top = [row.cells for row in islice(table.rows(), _ROWS_COMPARED) if not row.fault]
    doubts: dict[str, str] = {}
    for column, at in others.items():
        cells = {name_key(row[at]) for row in top}.difference(MISSING)
        for feature in absent:
            if feature.name not in doubts and (
                _is_named_like(feature, table.columns[at]) or _has_values_of(feature, cells)
            ):
                doubts[feature.name] = column
    if doubts:
        pairs = (f"no column {quoted(name)}, but has {quoted(c)}" for name, c in doubts.items())
        raise TableError(
            f"{table.name} has {'; and '.join(pairs)}. If that is the same thing, rename it. If "
            "not, add an empty column under the missing name, and it is imputed for everyone"
        )


def _is_named_like(feature: Feature, column: str) -> bool:
    """Whether it is the feature's name misspelt, extended or shortened, or is like its label."""
    ours, theirs = _words(feature.name), _words(column)
    if " ".join(theirs) in _BOOKKEEPING:
        return False
    short, long = sorted(("".join(ours), "".join(theirs)), key=len)
    if feature.is_optional:  # Most tables rightly lack it, so only a close name is a doubt.
        return SequenceMatcher(None, short, long).ratio() >= _NEARLY_THE_SAME
    letters = iter(long)
    is_abbreviation = len(short) > 1 and short[0] == long[0] and all(c in letters for c in short)
    stems = {word[:4] for word in ours + _words(feature.label or "") if len(word) > 2}
    return (
        is_abbreviation
        or (len(short) > 2 and short in long)
        or any(word[:4] in stems for word in theirs)
        or SequenceMatcher(None, short, long).ratio() >= _ALIKE
    )


def _words(name: str) -> list[str]:
    return re.findall(r"\w+", name_key(name))


def _has_values_of(feature: Feature, cells: set[str]) -> bool:
    """Whether the cells are the feature's own words, as when "gender" holds those of "sex"."""
    words = {name_key(v) for v in feature.values or [] if isinstance(v, str) and not is_numeral(v)}
    return bool(cells - {"yes", "no"}) and cells <= words


def _others(columns: list[str], features: dict[str, int]) -> dict[str, int]:
    others: dict[str, int] = {}
    taken, copies = set(columns), Counter[str]()
    for at, written in enumerate(columns):
        if written not in features:
            name = first = written or f"column {at + 1}"
            while name in others or (name != first and name in taken):
                copies[first] += 1
                name = f"{first}.{copies[first]}"
            others[name] = at
    return others


def in_chunks(rows: Iterator[Row], size: int) -> Iterator[list[Row]]:
    while chunk := list(islice(rows, size)):
        yield chunk
