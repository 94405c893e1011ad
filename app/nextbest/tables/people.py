"""A table of people: which columns are features, and each row as an instance."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from nextbest.errors import TableError, quoted
from nextbest.messages import Faults, Value
from nextbest.spec.schema import Schema
from nextbest.tables.cells import Cell, CellReader, count_marks
from nextbest.tables.header import require
from nextbest.tables.table import Row, Table

_ROWS_PER_CHUNK = 1000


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

    @classmethod
    def survey(cls, table: Table, schema: Schema, impute: bool) -> "People":
        """Read the table once, to count its rows and find each feature's decimal mark.

        A fault of the whole file is thus reported before any work starts.
        """
        features = {name: at for at, name in enumerate(table.columns) if name in schema.columns}
        if not (impute and features):
            remedy = "; or impute what is missing" * bool(features)
            require(
                [f.name for f in schema if f.role != "derived"], table.columns, table.name, remedy
            )
        count, marks = 0, {name: Counter[str]() for name in features}
        for rows in in_chunks(table.rows(), _ROWS_PER_CHUNK):
            count += len(rows)
            for name, at in features.items():
                cells = (row.cells[at] for row in rows if not row.fault)
                marks[name] += count_marks(cells, schema[schema.columns[name]])
        if not count:
            raise TableError(f"{table.name} has no rows below its header")
        return cls(count, features, _others(table.columns, features), table.cell_readers(marks))

    def identifiers(self, row: Row) -> dict[str, Cell]:
        return {name: row.cells[at] for name, at in self.others.items()}

    def instance(self, row: Row, schema: Schema, impute: bool) -> dict[str, Value]:
        """Raises RequestError with all of the row's faults."""
        faults, values = Faults(), {}
        if row.fault:
            faults.add("instance", detail=f"the row {row.fault}")
            faults.raise_any()
        for name, at in self.features.items():
            feature, cell = schema[schema.columns[name]], row.cells[at]
            try:
                number = self.readers[name].number(cell, feature)
            except ValueError as error:
                faults.add("instance", name, detail=str(error))
                continue
            if not math.isnan(number):
                values[name] = feature.decode(number)
            elif not impute and feature.role != "derived":
                written = f" ({quoted(cell)})" if cell else ""
                faults.add("instance", name, detail=f"is missing{written}; fill it in, or impute")
        faults.raise_any()
        return values


def _others(columns: list[str], features: dict[str, int]) -> dict[str, int]:
    others: dict[str, int] = {}
    for at, written in enumerate(columns):
        if written not in features:
            name = first = written or f"column {at + 1}"
            copies = 0
            while name in others or (copies and name in columns):
                copies += 1
                name = f"{first}.{copies}"
            others[name] = at
    return others


def in_chunks(rows: Iterator[Row], size: int) -> Iterator[list[Row]]:
    while chunk := list(islice(rows, size)):
        yield chunk
