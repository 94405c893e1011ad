"""Steps that have been worked out before.

A step depends on each finding's bin, not on its value, and interviews that follow one policy go
down the same few paths. So most steps have been asked before.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable

_MOST_BYTES = 4 * 2**20


class Memory:
    """The steps most recently used, as JSON, which no caller can alter."""

    def __init__(self) -> None:
        self._steps: OrderedDict[Hashable, tuple[bytes, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def recall(self, key: Hashable) -> bytes | None:
        with self._lock:
            if (found := self._steps.get(key)) is None:
                return None
            self._steps.move_to_end(key)
            return found[0]

    def keep(self, key: Hashable, key_bytes: int, step: bytes) -> None:
        with self._lock:
            if key not in self._steps:
                self._steps[key] = step, key_bytes + len(step)
                self._bytes += key_bytes + len(step)
            while self._bytes > _MOST_BYTES:
                self._bytes -= self._steps.popitem(last=False)[1][1]
