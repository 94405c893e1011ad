"""Where solving happens: off the event loop, with slow work kept apart from quick work."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from nextbest.service.metrics import Metrics

CLIENT_GONE = 499
_MOST_QUICK_PLANS = 64
_Result = TypeVar("_Result")


class Lane:
    """A few threads, and a bounded line in front of them."""

    def __init__(self, name: str, threads: int, queue_size: int, metrics: Metrics) -> None:
        self._threads = ThreadPoolExecutor(threads, name)
        self._turns = asyncio.Semaphore(threads)
        self._queue_size, self._waiting = queue_size, 0
        self._depth = metrics.queue_depth.labels(name)

    async def run(
        self, work: Callable[[], _Result], is_abandoned: Callable[[], Awaitable[bool]]
    ) -> _Result:
        must_wait = self._turns.locked()
        await (self._wait() if must_wait else self._turns.acquire())
        try:
            if must_wait and await is_abandoned():
                raise HTTPException(CLIENT_GONE, "the client left")
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._turns.release()

    async def _wait(self) -> None:
        if self._waiting >= self._queue_size:
            detail = "too many requests are waiting; try again in a moment"
            raise HTTPException(503, detail, {"Retry-After": "1"})
        self._count(+1)
        try:
            await self._turns.acquire()
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._waiting += change
        self._depth.set(self._waiting)


def is_slow(fields: Mapping[str, Any]) -> bool:
    """Judged before the fields are checked, so a wrong one only chooses the lane of its refusal."""
    budgets, alternatives = fields.get("budgets"), fields.get("max_alternatives", 0)
    if not isinstance(alternatives, int) or fields.get("solver", "auto") != "auto":
        return True
    plans = (len(budgets) if isinstance(budgets, list) else 1) * (1 + alternatives)
    return plans > _MOST_QUICK_PLANS or "instances" in fields
