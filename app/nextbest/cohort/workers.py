"""Turning chunks of rows into lines of output, in local processes or on a Dask cluster."""

import csv
import io
import json
import multiprocessing
import os
import pickle
import signal
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from nextbest.api import Value
from nextbest.errors import NextbestError, RequestError
from nextbest.model import Model
from nextbest.plan import tabular
from nextbest.plan.many import Planners
from nextbest.plan.request import BudgetedSettings
from nextbest.spec.values import is_numeral
from nextbest.system import collect_seldom, when_orphaned
from nextbest.tables.people import People
from nextbest.tables.table import Row

Chunks = Iterable[list[Row]]
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_STARTS = tuple("=+-@\t\r\uff1d\uff0b\uff0d\uff20")  # The last four are full-width forms.
_CHUNKS_PER_WORKER = 4  # Enough that no worker idles, and few enough to bound the memory used.
_RESUME = "run the same command again to resume"
_worker_job: "Job"
"""Set once in each process of the pool, so that the model is not sent again with every chunk."""


class ChunkResult(NamedTuple):
    """A chunk's lines of the output file. A bad row has an error in place of a plan."""

    text: bytes
    rows: int
    bad_rows: int
    first_error: str = ""


@dataclass(frozen=True)
class Job:
    """All that a worker needs to turn rows into lines of output. It is pickled to each worker."""

    model: Model
    settings: BudgetedSettings
    people: People
    format: str
    """The output's suffix: .csv, .tsv or .jsonl."""

    @cached_property
    def planners(self) -> Planners:
        return Planners(self.model.fitted, self.settings)

    def header(self) -> bytes:
        if self.format == ".jsonl":
            return b""
        results = tabular.result_columns(self.model.fitted, self.settings)
        kept = tabular.clear_of(["row", *results], self.people.others)
        return as_text([["row", *kept, *results]], self.format).encode()

    def run(self, rows: list[Row]) -> ChunkResult:
        lines, cells, failures = [], [], []
        columns = tabular.result_columns(self.model.fitted, self.settings)
        advised = tabular.advise_rows(self.planners, self.people, rows)
        for row, (plan, errors) in zip(rows, advised, strict=True):
            identifiers = self.people.identifiers(row)
            if plan is None:
                failures.append(f"row {row.number}: {RequestError(errors)}")
            if self.format == ".jsonl":
                result = {"row": row.number, "identifiers": identifiers}
                result |= {"plan": plan and plan.model_dump(), "errors": list(map(asdict, errors))}
                lines.append(json.dumps(result) + "\n")
            else:
                results = tabular.result_cells(plan, errors, columns)
                cells.append([row.number, *identifiers.values(), *results])
        text = as_text(cells, self.format) if cells else "".join(lines)
        return ChunkResult(text.encode(), len(rows), len(failures), "".join(failures[:1]))


def as_text(rows: Iterable[Iterable[Value | None]], suffix: str) -> str:
    """Lines of a .csv or .tsv file, which a spreadsheet takes for data and never for formulas."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=_SEPARATORS[suffix], quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(
        [_spreadsheet_safe(c) if isinstance(c, str) else c for c in row] for row in rows
    )
    return text.getvalue()


def _spreadsheet_safe(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    is_formula = cell.startswith(_FORMULA_STARTS) and not (cell[0] == "-" and is_numeral(cell))
    return f"'{cell}" if is_formula else cell


def on_this_machine(job: Job, chunks: Chunks, processes: int) -> Iterator[ChunkResult]:
    """Yield each chunk's result in order, from a process pool or, for one process, this one."""
    if processes == 1:
        with threadpool_limits(1):
            yield from map(job.run, chunks)
        return
    pool = ProcessPoolExecutor(
        processes, multiprocessing.get_context("spawn"), _start_worker, (job,)
    )
    try:
        yield from _in_order(lambda rows: pool.submit(_run, rows), chunks, lambda: processes)
    except BrokenProcessPool:
        raise NextbestError(f"a worker process was killed; {_RESUME}") from None
    finally:
        pool.shutdown(cancel_futures=True)


def on_a_cluster(job: Job, chunks: Chunks, address: str) -> Iterator[ChunkResult]:
    """Yield each chunk's result in order, from the Dask cluster whose scheduler is at `address`."""
    try:
        import distributed
    except ImportError:
        raise NextbestError(
            '--scheduler needs the extra "dask"; in a clone, pip install ".[dask]"'
        ) from None
    try:
        with distributed.Client(address, set_as_default=False) as client:
            # The job is sent as a task, not with `scatter`, so that Dask can rebuild it when a
            # worker is lost. The warning that such a task is large is therefore expected.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                shared = client.submit(pickle.loads, pickle.dumps(job), pure=False)
            yield from _in_order(
                # The rows are pickled, or Dask would search every cell for keys of other tasks.
                lambda rows: client.submit(_run_pickled, shared, pickle.dumps(rows), pure=False),
                chunks,
                lambda: sum(client.nthreads().values()),
            )
    except (OSError, ValueError, ImportError, CancelledError, distributed.KilledWorker) as error:
        raise NextbestError(
            f"the Dask cluster at {address} failed ({error!r}); see that it is up and has this "
            f"version of nextbest, then {_RESUME}"
        ) from None


def _in_order(
    submit: Callable[[list[Row]], Any], chunks: Chunks, workers: Callable[[], int]
) -> Iterator[ChunkResult]:
    """Submit chunks a few ahead of the results. A cluster's `workers()` may change meanwhile."""
    waiting: deque[Any] = deque()
    for chunk in chunks:
        waiting.append(submit(chunk))
        if len(waiting) > _CHUNKS_PER_WORKER * workers():
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _start_worker(job: Job) -> None:
    global _worker_job
    _worker_job = job
    threadpool_limits(1)
    collect_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    when_orphaned(lambda: os._exit(1))


def _run(rows: list[Row]) -> ChunkResult:
    return _worker_job.run(rows)


def _run_pickled(job: Job, rows: bytes) -> ChunkResult:
    return job.run(pickle.loads(rows))
