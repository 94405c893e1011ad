"""Keeping a worker process from outliving the process that started it."""

import multiprocessing
import threading
from collections.abc import Callable


def when_orphaned(stop: Callable[[], object]) -> None:
    """Calls `stop`, on a thread of its own, once the parent has ended in any way."""
    if (parent := multiprocessing.parent_process()) is None:
        return

    def watch() -> None:
        parent.join()
        stop()

    threading.Thread(target=watch, daemon=True).start()
