"""The thread pools that keep solving off the event loop, so that health checks always answer."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fastapi import HTTPException, Request

from nextbest.interruption import Call
from nextbest.service.monitoring import Metrics
from nextbest.service.problems import CLIENT_CLOSED_REQUEST
from nextbest.service.settings import Settings

# The threads share the GIL, so more of them add no throughput. Having several lets a short request
# overtake a long one.
_QUICK_THREADS, _SLOW_THREADS = 3, 2
_MOST_WAITING_BYTES = 128 * 2**20
_POLL_SECONDS = 0.05
_QUICK_SECONDS = 0.25
_LEAST_SECONDS_A_PLAN = 0.005
_PLANS_FOR_GAPS = 7  # What `impute` adds to a call.
_Result = TypeVar("_Result")


class Pool:
    """A few threads behind a bounded queue. The metrics call a pool a `lane`."""

    def __init__(self, name: str, threads: int, settings: Settings, metrics: Metrics) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        # Requests wait here and not in the executor, whose queue has no limit.
        self._free_threads = asyncio.Semaphore(threads)
        self._waiting_sizes: list[int] = []
        self._settings, self._queue_depth = settings, metrics.queue_depth.labels(name)

    async def run(self, work: Callable[[], _Result], request: Request, size: int = 0) -> _Result:
        """Run `work` on a thread. `size` is the bytes that the request holds while it waits.

        The answer is a 503 if the queue is full, a 499 if the client leaves, and a 422 if the
        work takes too long.
        """
        call = Call(self._settings.longest_call_seconds, request.scope["info"].started)
        task = asyncio.create_task(self._run_in_turn(work, call, size))
        try:
            while True:
                await asyncio.wait([task], timeout=_POLL_SECONDS)
                if task.done():
                    return task.result()
                if await request.is_disconnected():
                    raise HTTPException(CLIENT_CLOSED_REQUEST, "the client left")
                if time.monotonic() > call.started + call.seconds:
                    limit = f"the limit of {call.seconds:g} seconds"
                    raise HTTPException(422, f"the call was stopped at {limit}; ask for less")
        finally:
            call.stop()
            task.cancel()

    async def _run_in_turn(self, work: Callable[[], _Result], call: Call, size: int) -> _Result:
        if self._free_threads.locked():
            await self._wait_in_queue(size, call.seconds / 2)
        else:
            await self._free_threads.acquire()
        try:
            return await asyncio.wrap_future(self._executor.submit(call.run, work))
        finally:
            self._free_threads.release()

    async def _wait_in_queue(self, size: int, seconds: float) -> None:
        detail = "too many requests are waiting; try again in a moment"
        sizes = self._waiting_sizes
        if len(sizes) >= self._settings.queue_size or sum(sizes) + size > _MOST_WAITING_BYTES:
            raise HTTPException(503, detail, {"Retry-After": "1"})
        sizes.append(size)
        try:
            with self._queue_depth.track_inprogress():
                async with asyncio.timeout(seconds):
                    await self._free_threads.acquire()
        except TimeoutError:
            raise HTTPException(503, detail, {"Retry-After": "1"}) from None
        finally:
            sizes.remove(size)


class Pools:
    """A quick pool and a slow one, so that long requests cannot take every thread."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.quick = Pool("quick", _QUICK_THREADS, settings, metrics)
        self.slow = Pool("slow", _SLOW_THREADS, settings, metrics)
        self._seconds_a_plan: dict[str, float] = {}

    def choose(self, model: str, fields: Mapping[str, Any]) -> Pool:
        """The fields are not validated yet. Either pool will do for a request that is refused."""
        if (plans := _plans_by_auto(fields)) is None:
            return self.slow
        seconds = plans * max(self._seconds_a_plan.get(model, 0), _LEAST_SECONDS_A_PLAN)
        return self.slow if plans > 1 and seconds > _QUICK_SECONDS else self.quick

    def record(self, model: str, fields: Mapping[str, Any], seconds: float) -> None:
        """Learn from the processor time of a call what one of this model's plans takes."""
        if plans := _plans_by_auto(fields):
            earlier = self._seconds_a_plan.get(model, seconds / plans)
            self._seconds_a_plan[model] = 0.9 * earlier + 0.1 * seconds / plans


def _plans_by_auto(fields: Mapping[str, Any]) -> int | None:
    """About how many plans the request makes, or None for a batch or another solver."""
    budgets, alternatives = fields.get("budgets"), fields.get("max_alternatives", 0)
    is_auto = fields.get("solver", "auto") == "auto"
    if fields.keys() & {"instances", "content"} or not is_auto or not isinstance(alternatives, int):
        return None
    plans = (len(budgets) if isinstance(budgets, list) else 1) * (1 + min(alternatives, 1000))
    return plans + _PLANS_FOR_GAPS if fields.get("impute") else plans
