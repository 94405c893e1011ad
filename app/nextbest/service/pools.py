"""The thread pools that keep solving off the event loop, so that health checks always answer."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from nextbest.service.metrics import Metrics
from nextbest.service.problems import CLIENT_CLOSED_REQUEST

LARGE_BODY_BYTES = 256 * 1024
"""A larger body is parsed, and then answered, in the slow pool."""

# The threads share the GIL, so more of them add no throughput. Having several lets a short request
# overtake a long one.
_QUICK_THREADS, _SLOW_THREADS = 3, 2
_MAX_QUICK_PLANS = 64
_Result = TypeVar("_Result")


class WorkerPool:
    """A few threads behind a bounded queue. The metrics call a pool a `lane`."""

    def __init__(self, name: str, threads: int, queue_size: int, metrics: Metrics) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        # Requests wait here and not in the executor, whose queue has no limit.
        self._free_threads = asyncio.Semaphore(threads)
        self._queue_size, self._waiting = queue_size, 0
        self._queue_depth = metrics.queue_depth.labels(name)

    async def run(self, work: Callable[[], _Result], request: Request) -> _Result:
        """Run `work` on a thread, unless the queue is full (503) or the client has left (499)."""
        must_wait = self._free_threads.locked()
        await (self._wait_in_queue() if must_wait else self._free_threads.acquire())
        try:
            if must_wait and await request.is_disconnected():
                raise HTTPException(CLIENT_CLOSED_REQUEST, "the client left")
            return await asyncio.get_running_loop().run_in_executor(self._executor, work)
        finally:
            self._free_threads.release()

    async def _wait_in_queue(self) -> None:
        if self._waiting >= self._queue_size:
            detail = "too many requests are waiting; try again in a moment"
            raise HTTPException(503, detail, {"Retry-After": "1"})
        self._add_waiting(+1)
        try:
            await self._free_threads.acquire()
        finally:
            self._add_waiting(-1)

    def _add_waiting(self, change: int) -> None:
        self._waiting += change
        self._queue_depth.set(self._waiting)


class WorkerPools:
    """A quick pool and a slow one, so that long requests cannot take every thread."""

    def __init__(self, queue_size: int, metrics: Metrics) -> None:
        self.quick = WorkerPool("quick", _QUICK_THREADS, queue_size, metrics)
        self.slow = WorkerPool("slow", _SLOW_THREADS, queue_size, metrics)

    def choose(self, fields: Mapping[str, Any], body_bytes: int) -> WorkerPool:
        return self.slow if body_bytes > LARGE_BODY_BYTES or _is_slow(fields) else self.quick


def pools_of(request: Request) -> WorkerPools:
    pools: WorkerPools = request.app.state.pools
    return pools


def _is_slow(fields: Mapping[str, Any]) -> bool:
    """The fields are not validated yet. Either pool will do for a request that is then refused."""
    budgets, alternatives = fields.get("budgets"), fields.get("max_alternatives", 0)
    if not isinstance(alternatives, int) or fields.get("solver", "auto") != "auto":
        return True
    plans = (len(budgets) if isinstance(budgets, list) else 1) * (1 + alternatives)
    return plans > _MAX_QUICK_PLANS or "instances" in fields
