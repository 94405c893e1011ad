"""From a file of people to a file of plans, in a way that survives being killed.

The output grows in the folder OUT.unfinished, beside a checkpoint. The checkpoint advances only
once the rows before it are on disk, and a new run truncates the output back to it. So no row is
lost or doubled, and the file gets its real name only when it is complete.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from filelock import Timeout
from joblib import cpu_count
from pydantic import BaseModel

from nextbest.cohort.workers import ChunkResult, Job, on_a_cluster, on_this_machine
from nextbest.errors import NextbestError, TableError, listed
from nextbest.fhir.bulk import BulkExport, files_of
from nextbest.fhir.extract import Extractor
from nextbest.fhir.messages import today
from nextbest.model import Model
from nextbest.plan.many import Planners
from nextbest.plan.request import BudgetedSettings
from nextbest.spec.model_toml import TableSpec
from nextbest.system import OWNER_ONLY, locked, make_private_folder, write_atomically
from nextbest.tables.people import People, in_chunks
from nextbest.tables.table import AS_A_FLAG, Table

_ROWS_PER_CHUNK = 100


@dataclass(frozen=True)
class Cohort:
    """A file of people or a folder of FHIR records, and how to read it."""

    path: Path
    table: TableSpec
    as_of: date | None = None

    def open(self, model: Model) -> Table:
        if self.path.is_dir():
            return BulkExport(self.path, Extractor(model.describe()), self.as_of or today())
        return Table(self.path, list(model.schema.columns), self.table, AS_A_FLAG)

    @property
    def files(self) -> list[Path]:
        return files_of(self.path) if self.path.is_dir() else [self.path]


class Checkpoint(BaseModel):
    """How far a run has got, as it is stored in bookmark.json."""

    job: str
    """A hash of everything that decides the output. Only a run with the same hash may resume."""
    size: int = 0
    """The bytes of output that are safely on disk."""
    rows: int = 0
    bad_rows: int = 0
    first_error: str = ""

    @property
    def has_plans(self) -> bool:
        return self.rows > self.bad_rows


def advise_cohort(
    model: Model,
    settings: BudgetedSettings,
    cohort: Cohort,
    out: Path,
    *,
    processes: int | None,
    scheduler: str | None,
    say: Callable[[str], None],
    advance: Callable[[int, int], None],
) -> Checkpoint:
    """Write a plan for each person into `out`, resuming an interrupted run of the same job.

    The work is done on the Dask cluster at `scheduler` if there is one, and otherwise in local
    `processes`, by default one for each core. `say` gets remarks for the user, and `advance` gets
    the rows done and the total. Returns the last checkpoint, which has the counts of rows.
    """
    schema, format_ = model.schema, out.suffix.lower()
    if format_ not in (".csv", ".tsv", ".jsonl"):
        raise NextbestError(f"the name {out} must end in .csv, .tsv or .jsonl")
    if settings.max_alternatives and format_ != ".jsonl":
        raise NextbestError("alternatives do not fit in a table; write a .jsonl file")
    state = list(map(_state_of, cohort.files))
    table = cohort.open(model)
    if out.exists() and (not out.is_file() or out.samefile(cohort.path)):
        raise NextbestError(f"{out} is not a file, or is the table of people itself; name another")
    job = Job(model, settings, People.survey(table, schema, bool(settings.impute)), format_)
    sent = [feature.name for feature in schema if not feature.is_optional]
    if absent := [name for name in sent if name not in job.people.features]:
        say(f"The table has no column {listed(absent)}, so that is imputed for everyone")

    def check_unchanged() -> None:
        """Rows from a table that has changed must never be saved as this job's progress."""
        if list(map(_state_of, cohort.files)) != state:
            raise changed

    changed = NextbestError(f"{cohort.path} changed during the run; run the command again")
    digest = _digest(job, cohort)
    check_unchanged()
    with _resumable(out, digest) as output:
        done, total = output.checkpoint.rows, job.people.count
        if output.dropped_other_work:
            say("Starting afresh: the unfinished run had another model, table or settings")
        if done:
            say(f"Resuming after {done:,} of {total:,} rows")
        if not output.checkpoint.size:
            output.append(ChunkResult(job.header(), 0, 0))
        advance(done, total)
        size = _ROWS_PER_CHUNK * (5 if Planners(model.fitted, settings).alike else 1)
        chunks = in_chunks(islice(table.rows(), done, None), size)
        processes = min(processes or cpu_count(), 1 + (total - done) // size)
        if scheduler:
            results = on_a_cluster(job, chunks, scheduler)
        else:
            results = on_this_machine(job, chunks, processes)
        for result in results:
            check_unchanged()
            output.append(result)
            advance(output.checkpoint.rows, total)
        check_unchanged()
        # Some file systems keep times too coarsely to show every write.
        if (digest, total) != (_digest(job, cohort), output.checkpoint.rows):
            output.forget()
            raise changed
    if not output.checkpoint.has_plans:
        raise TableError(
            f"no row of {cohort.path} got a plan, so {out} was not written. The first fault is in "
            f"{output.checkpoint.first_error}"
        )
    return output.checkpoint


def _state_of(path: Path) -> object:
    """A value that changes with any write to the file, even one that was undone."""
    with suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None


def _digest(job: Job, cohort: Cohort) -> str:
    digest = hashlib.sha256(str(cohort.as_of or today() if cohort.path.is_dir() else "").encode())
    for path in cohort.files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    settings = job.settings.model_dump_json(exclude_unset=True)
    digest.update(repr((version("nextbest"), job.model.version, settings, cohort.table)).encode())
    return digest.hexdigest()


class _PartialOutput:
    """The unfinished output file, cut back to its checkpoint or, for another job, emptied."""

    def __init__(self, file: BinaryIO, checkpoint_path: Path, job: str) -> None:
        self._file, self._checkpoint_path = file, checkpoint_path
        size = file.seek(0, os.SEEK_END)
        self.checkpoint = Checkpoint(job=job)
        with suppress(OSError, ValueError):
            earlier = Checkpoint.model_validate_json(checkpoint_path.read_bytes())
            if earlier.job == job and earlier.size <= size:
                self.checkpoint = earlier
        self.dropped_other_work = size > 0 and not self.checkpoint.size
        self._save_checkpoint()
        file.truncate(self.checkpoint.size)

    def forget(self) -> None:
        self._checkpoint_path.unlink()

    def append(self, result: ChunkResult) -> None:
        self._file.write(result.text)
        self._file.flush()
        os.fsync(self._file.fileno())
        self.checkpoint.size += len(result.text)
        self.checkpoint.rows += result.rows
        self.checkpoint.bad_rows += result.bad_rows
        self.checkpoint.first_error = self.checkpoint.first_error or result.first_error
        self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        write_atomically({self._checkpoint_path: self.checkpoint.model_dump_json().encode()})


@contextmanager
def _resumable(out: Path, job: str) -> Iterator[_PartialOutput]:
    """Lock and open the unfinished output. It becomes `out` if the block ends with any plan."""
    target = Path(os.path.realpath(out))
    work = target.with_name(f"{target.name}.unfinished")
    try:
        make_private_folder(work)
        with locked(work).acquire(timeout=0):
            with (work / "rows").open("ab") as file:
                with suppress(OSError):  # Some file systems have no permissions to set.
                    (work / "rows").chmod(OWNER_ONLY)
                output = _PartialOutput(file, work / "bookmark.json", job)
                yield output
            if output.checkpoint.has_plans:
                (work / "rows").replace(target)
        shutil.rmtree(work)
    except Timeout:
        raise NextbestError(f"another run is writing {out}; wait for it, or end it") from None
    except OSError as error:
        raise NextbestError(f"cannot write {out}: {error.strerror}") from None
