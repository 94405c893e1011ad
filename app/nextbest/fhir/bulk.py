"""A FHIR Bulk Data export as a table of people, each read as a card reads them.

An export has a file for each kind of resource. To gather each patient's in bounded memory, they go
into a temporary SQLite database, which has no name on disk and so cannot be left behind.
"""

import gzip
import json
import sqlite3
import zlib
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from nextbest.errors import RequestError, TableError
from nextbest.fhir.elements import Json, each, text
from nextbest.fhir.extract import Extractor
from nextbest.fhir.record import Record
from nextbest.fhir.searches import SEARCHED_AS
from nextbest.spec.model_toml import TableSpec
from nextbest.spec.schema import UNKNOWN
from nextbest.tables.cells import Cell
from nextbest.tables.table import Row, Table

_ABOUT_EVERYONE, _MOST_ABOUT_EVERYONE = "", 100
_ROUTINE = ("unknown_medication", "unknown_condition", "unknown_result")


def files_of(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if path.name.lower().endswith((".ndjson", ".ndjson.gz"))
    )


class BulkExport(Table):
    """Its columns are `id`, `record_notes` and the features. A row's number is its position."""

    def __init__(self, folder: Path, extractor: Extractor, as_of: date) -> None:
        self._extractor, self._as_of, self._kinds = extractor, as_of, set[str]()
        self._features = [f.name for f in extractor.schema if f.role != "derived"]
        self.name, self.separator, self.settings, self.prefix = str(folder), "", TableSpec(), ""
        self.columns = ["id", "record_notes", *self._features]
        if not any(feature.fhir for feature in extractor.schema):
            raise TableError(f"{folder} is a folder, but this model maps no feature to FHIR")
        self._db = db = sqlite3.connect("")
        db.executescript("CREATE TABLE found (owner, resource); CREATE TABLE people (cells, fault)")
        for path in files_of(folder):
            db.executemany("INSERT INTO found VALUES (?, ?)", self._lines(path))
        if "Patient" not in self._kinds:
            raise TableError(f"{folder} has no .ndjson or .ndjson.gz file of Patients")
        db.execute("CREATE INDEX by_owner ON found (owner)")
        owners = "SELECT owner FROM found WHERE owner GLOB 'P*' GROUP BY owner ORDER BY min(rowid)"
        shared = self._of(_ABOUT_EVERYONE, _MOST_ABOUT_EVERYONE)
        for (owner,) in db.execute(owners):
            row, fault = self._read(owner, shared)
            db.execute("INSERT INTO people VALUES (?, ?)", (json.dumps(row), fault))

    def rows(self) -> Iterator[Row]:
        for number, cells, fault in self._db.execute("SELECT rowid, cells, fault FROM people"):
            yield Row(number, json.loads(cells), fault)

    def _lines(self, path: Path) -> Iterator[tuple[str, bytes]]:
        """A line that cannot be read stops the run, since it might be anyone's diagnosis."""
        number = 0
        try:
            with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
                for line in file:
                    number += 1
                    if line.strip() and (owner := self._owner(json.loads(line))) is not None:
                        yield owner, line
        except (OSError, EOFError, zlib.error) as error:
            raise TableError(f"cannot read {path}: {error}") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise TableError(f"{path}, line {number}: is not a FHIR resource in JSON") from None

    def _owner(self, resource: Json) -> str | None:
        self._kinds.add(kind := resource["resourceType"])
        if kind in ("Patient", "Medication"):
            return f"{kind}/{resource['id']}"
        if kind not in (*SEARCHED_AS, "OperationOutcome"):
            return None
        subject = text(resource, "subject.reference", "patient.reference")
        if subject is None:
            return _ABOUT_EVERYONE
        return f"Patient/{_id_in(subject)}" if "Patient/" in subject or "/" not in subject else None

    def _of(self, owner: str, most: int = -1) -> list[Json]:
        query = "SELECT resource FROM found WHERE owner = ? LIMIT ?"
        return [json.loads(line) for (line,) in self._db.execute(query, (owner, most))]

    def _read(self, owner: str, shared: list[Json]) -> tuple[list[Cell], str | None]:
        name, resources = owner.partition("/")[2], self._of(owner)
        merged = [link for link in each(resources, "link") if text(link, "type") == "replaces"]
        for kind, nodes, path in (
            ("Patient", merged, "other"),
            ("Medication", resources, "medicationReference"),
        ):
            for other in sorted({_id_in(str(found)) for found in each(nodes, f"{path}.reference")}):
                resources += self._of(f"{kind}/{other}")
        blank: list[Cell] = [name, *[""] * (len(self.columns) - 1)]
        bundle = {"resourceType": "Bundle", "entry": [{"resource": r} for r in resources + shared]}
        try:
            record = Record(
                bundle,
                self._as_of,
                name,
                self._kinds & SEARCHED_AS.keys() - {"MedicationStatement"},
            )
        except RequestError as error:
            return blank, f"cannot be read: {error}"
        if record.is_deceased:
            return blank, "is of a patient who has died"
        if "replaced-by" in each(record.patient, "link.type"):
            return blank, "is of a record that was merged into another"
        found = self._extractor.extract(record)
        values = dict.fromkeys(found.doubtful, UNKNOWN) | found.instance
        cells: list[Cell] = [
            v if isinstance(v := values.get(n, ""), float) else str(v) for n in self._features
        ]
        notes = " ".join(w.message for w in found.warnings if w.code not in _ROUTINE)
        return [name, notes, *cells], None


def _id_in(reference: str) -> str:
    return reference.partition("/_history/")[0].rpartition("/")[2].removeprefix("urn:uuid:")
