"""The models that ship with nextbest, trained into the user's cache when first needed."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import nextbest.system
from nextbest.errors import ModelFolderError
from nextbest.spec.model_toml import read_spec
from nextbest.store import folder
from nextbest.system import locked, make_private_folder, shipped, write_atomically

_STAMP = "trained-from.txt"


def train_bundled(cache: Path, progress: Callable[[str], None]) -> Path:
    """Train those that are missing or out of date. Returns the folder that holds them all."""
    home = cache / "bundled"
    try:
        cache.mkdir(0o700, parents=True, exist_ok=True)
        make_private_folder(home)
        for spec in sorted(shipped("models").glob("*/model.toml")):
            out, stamp = home / spec.parent.name, _fingerprint(spec.parent)
            if not _is_current(out, stamp):
                with locked(home):
                    _train(spec, out, stamp, progress)
    except OSError as error:
        raise ModelFolderError(
            f"cannot write the bundled models to {home}: {error.strerror}; set NEXTBEST_CACHE_DIR"
        ) from None
    return home


def _train(spec: Path, out: Path, stamp: str, progress: Callable[[str], None]) -> None:
    if _is_current(out, stamp):
        return  # Another process trained it while this one waited for the lock.
    from nextbest.training.run import Sources, train  # Most starts are spared this slow import.

    progress(f"Training the bundled model in {spec.parent} into {out}")
    (out / _STAMP).unlink(missing_ok=True)
    try:
        folder.check_writable(out)
    except ModelFolderError:
        # This folder is ours, so even one that no longer reads as a model may be cleared.
        (out / folder.MANIFEST).unlink(missing_ok=True)
    train(read_spec(spec), Sources(spec.parent), progress).save(out)
    write_atomically({out / _STAMP: stamp.encode()})


def _is_current(out: Path, stamp: str) -> bool:
    try:
        folder.read(out)
        return (out / _STAMP).read_text() == stamp
    except (OSError, ModelFolderError):
        return False


def _fingerprint(source: Path) -> str:
    """A digest of the spec, its tables and the code, so that an upgrade trains the model again."""
    code = sorted(Path(nextbest.system.__file__).parent.rglob("*.py"))
    files = [source / "model.toml", *sorted(source.rglob("*.csv")), *code]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
