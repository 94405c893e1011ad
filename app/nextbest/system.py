"""Helpers for files and processes: atomic writes, locks, orphaned workers and shipped folders."""

import gc
import multiprocessing
import os
import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

PARTIAL = r"\.partial-[0-9a-f]{16}"
"""Matches the temporary file that `write_atomically` leaves behind if the process is killed."""

OWNER_ONLY = 0o600
"""The permissions of every file that may hold patient data."""

LOCK = ".lock"
_PACKAGE = Path(__file__).parent


def write_atomically(files: Mapping[Path, bytes | memoryview], mode: int = OWNER_ONLY) -> None:
    """Replace the files in order, once all of them are on disk. So a full disk changes none."""
    partials = {path: path.with_name(f".partial-{secrets.token_hex(8)}") for path in files}
    try:
        for path, partial in partials.items():
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)


def write_output(files: Mapping[Path, str], mode: int = OWNER_ONLY) -> None:
    """Write text atomically where a user asked for it, which may be through a symbolic link."""
    regular = {}
    for path, text in files.items():
        if path.exists() and not path.is_file():
            path.write_bytes(text.encode())  # A device or a pipe must not be replaced by a file.
        else:
            regular[Path(os.path.realpath(path))] = text.encode()
    write_atomically(regular, mode)


def make_private_folder(folder: Path) -> None:
    """Make a folder that only its owner can enter, or close an existing one to everyone else."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # A mount or another account's folder may refuse this. The files in it are owner-only anyway.
    with suppress(OSError):
        folder.chmod(0o700)


def locked(folder: Path) -> BaseFileLock:
    """A lock by which the processes and threads that write to a folder take turns."""
    return FileLock(folder / LOCK, mode=OWNER_ONLY)


def when_orphaned(stop: Callable[[], object]) -> None:
    """Call `stop`, on a thread of its own, once the parent process has exited or been killed."""
    if (parent := multiprocessing.parent_process()) is None:
        return

    def watch() -> None:
        parent.join()
        stop()

    threading.Thread(target=watch, daemon=True).start()


def collect_seldom() -> None:
    """For a process that works through a table. Scanning the libraries' objects again and again
    for garbage would take a quarter of its time.
    """
    gc.freeze()
    gc.set_threshold(20_000)


def shipped(folder: str) -> Path:
    """The path of a data folder: inside the package in a wheel, or at the top of a clone."""
    packaged = _PACKAGE / "shipped" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / folder
