"""From a file of people to a file of plans."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from joblib import cpu_count

from nextbest.cohort import workers
from nextbest.cohort.job import Job, Stretch, format_of
from nextbest.cohort.output import Bookmark, resumable
from nextbest.errors import NextbestError, listed
from nextbest.model.model import Model, recommender_of
from nextbest.recommend.request import BudgetedSettings
from nextbest.spec.model_toml import TableSpec
from nextbest.tables.people import People, in_chunks
from nextbest.tables.table import AS_A_FLAG, Table

_CHUNK = 100


@dataclass(frozen=True)
class Cohort:
    path: Path
    table: TableSpec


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
) -> Bookmark:
    """`advance` is told how many rows are done, of how many."""
    schema, format_ = recommender_of(model).predictor.schema, format_of(out)
    if settings.max_alternatives and format_ != ".jsonl":
        raise NextbestError("alternatives do not fit in a table; write a .jsonl file")
    table = Table(cohort.path, list(schema.columns), cohort.table, AS_A_FLAG)
    if out.exists() and (out.is_dir() or out.samefile(cohort.path)):
        raise NextbestError(f"{out} is a folder, or the table of people itself; name another file")
    job = Job(model, settings, People.survey(table, schema, settings.impute), format_)
    if absent := [name for name in schema.columns if name not in job.people.features]:
        say(f"The table has no column {listed(absent)}, so that is imputed for everyone")

    with resumable(out, _digest(job, cohort)) as output:
        done, total = output.bookmark.rows, job.people.count
        if output.dropped_other_work:
            say("Starting afresh: the unfinished run had another model, table or settings")
        if done:
            say(f"Resuming after {done:,} of {total:,} rows")
        if not output.bookmark.size:
            output.append(Stretch(job.header(), 0, 0))
        advance(done, total)
        chunks = in_chunks(islice(table.rows(), done, None), _CHUNK)
        processes = min(processes or cpu_count(), 1 + (total - done) // _CHUNK)
        for stretch in (
            workers.on_a_cluster(job, chunks, scheduler)
            if scheduler
            else workers.on_this_machine(job, chunks, processes)
        ):
            output.append(stretch)
            advance(output.bookmark.rows, total)
        if output.bookmark.job != _digest(job, cohort):
            raise NextbestError(f"{cohort.path} changed during the run; run the command again")
    return output.bookmark


def _digest(job: Job, cohort: Cohort) -> str:
    with cohort.path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    settings = job.settings.model_dump_json(exclude_unset=True)
    digest.update(repr((version("nextbest"), job.model.version, settings, cohort.table)).encode())
    return digest.hexdigest()
