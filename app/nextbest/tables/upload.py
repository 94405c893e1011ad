"""A table that was sent over HTTP, read as `nextbest worklist` reads a file."""

from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nextbest.api import Faults, Value
from nextbest.errors import Fault, RequestError, TableError
from nextbest.spec.model_toml import TableSpec
from nextbest.spec.schema import Schema
from nextbest.tables.people import People
from nextbest.tables.table import Row, Table

_UNREADABLE = "unreadable"


def people_in(
    content: bytes, settings: TableSpec, schema: Schema, most: int
) -> list[dict[str, Any]]:
    """For each row: its number, its other cells, its `instance` and its `errors`."""
    with TemporaryDirectory(prefix="nextbest-") as folder:
        path = Path(folder, "table.xlsx" if content.startswith(b"PK\x03\x04") else "table.csv")
        path.write_bytes(content)
        try:
            table = Table(path, list(schema.columns), settings, prefix="")
            if len(rows := list(islice(table.rows(), most + 1))) > most:
                raise TableError(
                    f"{path} has over {most:,} people; `nextbest worklist` takes any number"
                )
            people = People.survey(table, schema, impute=True)
        except TableError as error:
            raise RequestError(
                [Fault("/content", str(error).replace(str(path), "the table"))]
            ) from None
    return [_person(people, row, schema) for row in rows]


def _person(people: People, row: Row, schema: Schema) -> dict[str, Any]:
    """A bad cell stays as it is if a request would refuse it too, and else is marked."""
    faults, values = Faults(), dict[str, Value]()
    errors: tuple[Fault, ...] = ()
    try:
        values = people.instance(row, schema, True, faults)
        faults.raise_any()
    except RequestError as error:
        errors = error.faults
    bad = [name for name in people.features if faults.has("instance", name)] if errors else []
    cells = {name: row.cells[people.features[name]] for name in bad}
    schema.encode(cells, refused := Faults(), "")
    cells = {name: cell for name, cell in cells.items() if refused.has("", name)}
    instance = None if row.fault else values | dict.fromkeys(bad, _UNREADABLE) | cells
    return {
        "row": row.number,
        "identifiers": people.identifiers(row),
        "instance": instance,
        "errors": errors,
    }
