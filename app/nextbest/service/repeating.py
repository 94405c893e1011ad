"""A task that is done again and again, on a thread of its own."""

import threading
from collections.abc import Callable

from nextbest.service import logs


class Repeating(threading.Thread):
    """With zero seconds, never."""

    def __init__(self, task: Callable[[], None], seconds: float) -> None:
        super().__init__(daemon=True)
        self._task, self._seconds, self._is_over = task, seconds, threading.Event()
        self.start()

    def run(self) -> None:
        while self._seconds and not self._is_over.wait(self._seconds):
            try:
                self._task()
            except Exception as error:
                logs.log("error", "a background task failed", **logs.trace_of(error))

    def close(self) -> None:
        self._is_over.set()
        self.join()
