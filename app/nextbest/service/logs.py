"""Logs as JSON lines, with nothing in them that a client sent."""

import json
import logging
import sys
import time
import traceback
import warnings
from functools import lru_cache
from typing import Any


def log(level: str, message: str, **fields: object) -> None:
    """Straight to the stream, since `logging` would cost more than a remembered step does."""
    now = time.time()
    line = {"time": f"{_second(int(now))}.{int(now % 1 * 1000):03}Z", "level": level}
    sys.stderr.write(json.dumps(line | {"message": message} | fields) + "\n")


def trace_of(error: BaseException) -> dict[str, object]:
    """Its type and where it arose. Its message may quote a patient's values, so that stays out."""
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "error": type(error).__name__,
        "trace": [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames],
    }


def capture_libraries() -> None:
    """Send the logs and warnings of other libraries through the same door."""
    logging.basicConfig(handlers=[_Handler()], level=logging.WARNING, force=True)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    warnings.showwarning = _show_warning


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if record.name.startswith("uvicorn"):
            message = record.getMessage().strip()
        else:  # An estimator's library, or asyncio, may show the values that it was working on.
            message = f"{record.name} logged something at {record.pathname}:{record.lineno}"
        log(record.levelname.lower(), message, **(trace_of(error) if error else {}))


def _show_warning(
    message: Any, category: type, filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    log("warning", f"{category.__name__} at {filename}:{lineno}")


@lru_cache(maxsize=1)
def _second(since_epoch: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(since_epoch))
