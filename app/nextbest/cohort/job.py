"""What a worker does: turn a chunk of rows into a stretch of the output file."""

import csv
import io
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from nextbest.errors import NextbestError
from nextbest.messages import Value
from nextbest.model.model import Model, recommender_of
from nextbest.recommend import tabular
from nextbest.recommend.request import BudgetedSettings
from nextbest.recommend.tabular import RowAdviser
from nextbest.spec.values import is_numeral
from nextbest.tables.people import People
from nextbest.tables.table import Row

Format = Literal[".csv", ".tsv", ".jsonl"]
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_STARTS = tuple("=+-@\t\r\uff1d\uff0b\uff0d\uff20")


class Stretch(NamedTuple):
    text: bytes
    rows: int
    bad_rows: int


def format_of(out: Path) -> Format:
    formats: tuple[Format, ...] = get_args(Format)
    for known in formats:
        if out.suffix.lower() == known:
            return known
    raise NextbestError(f"the name {out} must end in .csv, .tsv or .jsonl")


@dataclass(frozen=True)
class Job:
    model: Model
    settings: BudgetedSettings
    people: People
    format: Format

    def header(self) -> bytes:
        if self.format == ".jsonl":
            return b""
        results = tabular.result_columns(recommender_of(self.model).predictor.schema)
        kept = tabular.clear_of(["row", *results], self.people.others)
        return self._line(["row", *kept, *results]).encode()

    def run(self, rows: list[Row]) -> Stretch:
        lines, bad_rows = [], 0
        for row in rows:
            (plan, errors), identifiers = self._adviser.advise(row), self.people.identifiers(row)
            bad_rows += plan is None
            if self.format == ".jsonl":
                result = {"row": row.number, "identifiers": identifiers}
                result |= {"plan": plan and plan.model_dump(), "errors": list(map(asdict, errors))}
                lines.append(json.dumps(result) + "\n")
            else:
                results = tabular.result_cells(plan, errors, self._adviser.schema)
                lines.append(self._line([row.number, *identifiers.values(), *results]))
        return Stretch("".join(lines).encode(), len(rows), bad_rows)

    @cached_property
    def _adviser(self) -> RowAdviser:
        return RowAdviser(recommender_of(self.model), self.settings, self.people)

    def _line(self, cells: Iterable[Value | None]) -> str:
        line = io.StringIO()
        writer = csv.writer(line, delimiter=_SEPARATORS[self.format], quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_inert, cells))
        return line.getvalue()


def _inert(cell: Value | None) -> Value | None:
    """A spreadsheet would run text that starts like a formula. An apostrophe keeps it text."""
    if not isinstance(cell, str) or (cell.startswith("-") and is_numeral(cell)):
        return cell
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
