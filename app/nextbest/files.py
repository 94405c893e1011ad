"""Writing a file so that a reader, or a crash, meets the old content or the new."""

import os
import secrets
from pathlib import Path

PARTIAL = r"\.partial-[0-9a-f]{16}"
"""What a crash may leave behind."""


def write_whole(path: Path, content: bytes | memoryview) -> None:
    partial = path.with_name(f".partial-{secrets.token_hex(8)}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
