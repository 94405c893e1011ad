"""Where chunks are worked on: here, in a process for each core, or on a Dask cluster."""

import multiprocessing
import os
import pickle
import signal
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from threadpoolctl import threadpool_limits

from nextbest.cohort.job import Job, Stretch
from nextbest.errors import NextbestError
from nextbest.system import when_orphaned
from nextbest.tables.table import Row

Chunks = Iterable[list[Row]]
_CHUNKS_A_WORKER = 4  # Enough in flight that nobody waits, and few enough that memory stays flat.
_RESUME = "run the same command again to resume"
_job: Job


def on_this_machine(job: Job, chunks: Chunks, processes: int) -> Iterator[Stretch]:
    if processes == 1:
        with threadpool_limits(1):
            yield from map(job.run, chunks)
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start, (job,))
    try:
        yield from _in_order(lambda rows: pool.submit(_run, rows), chunks, lambda: processes)
    except BrokenProcessPool:
        raise NextbestError(f"a worker process was killed; {_RESUME}") from None
    finally:
        pool.shutdown(cancel_futures=True)


def on_a_cluster(job: Job, chunks: Chunks, address: str) -> Iterator[Stretch]:
    try:
        import distributed
    except ImportError:
        raise NextbestError(
            '--scheduler needs the extra "dask"; in a clone, pip install ".[dask]"'
        ) from None
    try:
        with distributed.Client(address, set_as_default=False) as client:
            # A task, since what is scattered cannot be made again when its worker is lost.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                shared = client.submit(pickle.loads, pickle.dumps(job), pure=False)
            yield from _in_order(
                # Pickled, or Dask would search every cell for the keys of other tasks.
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
) -> Iterator[Stretch]:
    waiting: deque[Any] = deque()
    for chunk in chunks:
        waiting.append(submit(chunk))
        if len(waiting) > _CHUNKS_A_WORKER * workers():
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _start(job: Job) -> None:
    global _job
    _job = job
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    when_orphaned(lambda: os._exit(1))


def _run(rows: list[Row]) -> Stretch:
    return _job.run(rows)


def _run_pickled(job: Job, rows: bytes) -> Stretch:
    return job.run(pickle.loads(rows))
