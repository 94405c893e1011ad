"""Where the folders that ship with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def shipped(folder: str) -> Path:
    """A wheel holds the folder inside the package; a clone has it at the top."""
    packaged = _PACKAGE / "shipped" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / folder
