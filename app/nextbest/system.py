"""What nextbest needs of its surroundings: atomic writes, worker lifetimes and shipped files."""

import multiprocessing
import os
import secrets
import threading
from collections.abc import Callable
from pathlib import Path

PARTIAL = r"\.partial-[0-9a-f]{16}"
"""What a crash may leave behind."""


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    partial = path.with_name(f".partial-{secrets.token_hex(8)}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def when_orphaned(stop: Callable[[], object]) -> None:
    """Calls `stop`, on a thread of its own, once the parent has ended in any way."""
    if (parent := multiprocessing.parent_process()) is None:
        return

    def watch() -> None:
        parent.join()
        stop()

    threading.Thread(target=watch, daemon=True).start()


_PACKAGE = Path(__file__).parent


def shipped(folder: str) -> Path:
    """A wheel holds the folder inside the package; a clone has it at the top."""
    packaged = _PACKAGE / "shipped" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / folder
