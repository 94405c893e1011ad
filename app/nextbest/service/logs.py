"""Logs as JSON lines, with nothing in them that a client sent."""

import json
import logging
import sys
import traceback
import warnings
from datetime import UTC, datetime
from typing import Any

from nextbest.errors import EstimatorError


def log(level: str, message: str, **fields: object) -> None:
    """Write one line to standard error. No argument may hold anything that a client sent."""
    time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    line = {"time": time, "level": level, "message": message, **fields}
    sys.stderr.write(json.dumps(line) + "\n")


def trace_of(error: BaseException) -> dict[str, object]:
    """The error's type and stack, without its message, which may quote a patient's values."""
    frames = traceback.extract_tb(error.__traceback__)
    cause = (
        {"cause": trace_of(error.__cause__)}
        if isinstance(error, EstimatorError) and error.__cause__
        else {}
    )
    return {
        "error": type(error).__name__,
        "trace": [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames],
        **cause,
    }


def capture_libraries() -> None:
    """Write other libraries' logs and warnings as JSON lines too, with their text left out."""
    logging.basicConfig(handlers=[_Handler()], level=logging.WARNING, force=True)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    warnings.showwarning = _show_warning


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else getattr(record, "error", None)
        if record.name.startswith(("uvicorn", "nextbest")):
            message = record.getMessage().strip()
        else:
            # Another library's text may quote the values that it was working on.
            message = f"{record.name} logged something at {record.pathname}:{record.lineno}"
        log(record.levelname.lower(), message, **(trace_of(error) if error else {}))


def _show_warning(
    message: Any, category: type, filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    log("warning", f"{category.__name__} at {filename}:{lineno}")
