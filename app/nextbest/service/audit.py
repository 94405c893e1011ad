"""The audit trail: a line for every answer, on disk before the answer is sent.

A call that fails has no answer to replay. It gets a line in a second file, without any value.
"""

import asyncio
import json
import os
import re
import stat
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import lock_descriptor, unlock_descriptor
from starlette.exceptions import HTTPException
from starlette.requests import Request

from nextbest.errors import NextbestError, RequestError
from nextbest.service.monitoring import RequestInfo, log
from nextbest.system import OWNER_ONLY

_NOT_FINITE = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|Infinity|NaN')  # Strings are passed over.


def check_writable(path: Path) -> None:
    try:
        _append(path, b"")
    except OSError as error:
        raise NextbestError(f"cannot write the audit trail {path}: {error.strerror}") from None


def record(
    request: Request, asked: dict[str, Any], answer: str, basis: dict[str, Any] | None = None
) -> None:
    """Add a line, or raise a 503. Sending `asked` again must give `answer`, which is JSON."""
    if (path := request.app.state.settings.audit_file) is None:
        return
    line = _head(request) | {"path": request.scope["path"], "subject": asked.get("subject")}
    line |= {"request": asked} | ({"basis": basis} if basis else {})
    # Some programs break lines at these characters too, so they are written as escapes.
    answer = answer.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})
    try:
        _append(path, f'{_strict(line)[:-1]}, "answer": {answer}}}\n'.encode())
    except OSError as error:
        log("error", "the audit trail cannot be written", reason=error.strerror)
        detail = "the answer could not be recorded in the audit trail, so it is withheld"
        raise HTTPException(503, detail, {"Retry-After": "10"}) from None


async def record_failure(request: Request, status: int, error: Exception) -> None:
    """Only features of the model are named, since any other name is the client's own text."""
    path, name = request.app.state.settings.audit_file, request.scope["info"].model
    if path is None or request.method != "POST" or "route" not in request.scope:
        return
    info = request.app.state.registry.current.descriptions.get(name)
    faults = error.faults if isinstance(error, RequestError) else ()
    pointed = {fault.pointer.rpartition("/")[2] for fault in faults}
    line = _head(request) | {"path": request.scope["route"].path, "status": status}
    line["features"] = [f.name for f in (info.features if info else ()) if f.name in pointed]
    with suppress(OSError):  # The client must still learn why the call failed.
        failures = path.with_name(f"{path.name}.errors")
        await asyncio.to_thread(_append, failures, f"{json.dumps(line)}\n".encode())


def _head(request: Request) -> dict[str, Any]:
    info: RequestInfo = request.scope["info"]
    return {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "request_id": info.request_id,
        "caller": info.caller,
        "model": info.model,
        "model_version": info.model_version,
    }


def _strict(line: dict[str, Any]) -> str:
    """JSON has no word for infinity or NaN. A number that is too large is refused just as they are,
    so with that in their place the request can still be replayed.
    """
    try:
        return json.dumps(line, allow_nan=False)
    except ValueError:
        return _NOT_FINITE.sub(lambda found: found[1] or "1e308", json.dumps(line))


def _append(path: Path, line: bytes) -> None:
    """The file is opened anew each time, so that it can be rotated by renaming it."""
    with open(path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, OWNER_ONLY)) as file:
        # `touch` or a log rotator may have made the file. If another account owns it, they decide.
        if stat.S_ISREG(mode := os.fstat(file.fileno()).st_mode) and mode & 0o077:
            with suppress(OSError):
                path.chmod(OWNER_ONLY)
        lock_descriptor(file.fileno(), poll_interval=0.001)
        size = os.fstat(file.fileno()).st_size
        try:
            if size:
                # A writer that was killed may have left half a line, whose answer was never sent.
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    line = b"\n" + line
            while line:
                line = line[file.write(line) :]
        except OSError:
            file.truncate(size)
            raise
        finally:
            unlock_descriptor(file.fileno())
        os.fsync(file.fileno())
