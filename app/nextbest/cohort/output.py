"""An output file that survives a kill: it grows under another name, beside a bookmark.

The bookmark moves only once the rows before it are on the disk, and a new run cuts the file back to
it. So no row is lost or doubled, and the file gets its real name only when it is whole.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout
from pydantic import BaseModel

from nextbest.cohort.job import Stretch
from nextbest.errors import NextbestError
from nextbest.system import write_atomically


class Bookmark(BaseModel):
    job: str
    """A digest of all that decides the output."""
    size: int = 0
    rows: int = 0
    bad_rows: int = 0


class Output:
    def __init__(self, file: BinaryIO, bookmark_path: Path, job: str) -> None:
        self._file, self._bookmark_path = file, bookmark_path
        size = file.seek(0, os.SEEK_END)
        self.bookmark = Bookmark(job=job)
        with suppress(OSError, ValueError):
            earlier = Bookmark.model_validate_json(bookmark_path.read_bytes())
            if earlier.job == job and earlier.size <= size:
                self.bookmark = earlier
        self.dropped_other_work = size > 0 and not self.bookmark.size
        write_atomically(bookmark_path, self.bookmark.model_dump_json().encode())
        file.truncate(self.bookmark.size)

    def append(self, stretch: Stretch) -> None:
        self._file.write(stretch.text)
        self._file.flush()
        os.fsync(self._file.fileno())
        self.bookmark.size += len(stretch.text)
        self.bookmark.rows += stretch.rows
        self.bookmark.bad_rows += stretch.bad_rows
        write_atomically(self._bookmark_path, self.bookmark.model_dump_json().encode())


@contextmanager
def resumable(out: Path, job: str) -> Iterator[Output]:
    work = out.with_name(f"{out.name}.unfinished")
    try:
        work.mkdir(parents=True, exist_ok=True)
        with FileLock(work / "lock", timeout=0):
            with (work / "rows").open("ab") as file:
                yield Output(file, work / "bookmark.json", job)
            (work / "rows").replace(out)
        shutil.rmtree(work)
    except Timeout:
        raise NextbestError(f"another run is writing {out}; wait for it, or end it") from None
    except OSError as error:
        raise NextbestError(f"cannot write {out}: {error.strerror}") from None
