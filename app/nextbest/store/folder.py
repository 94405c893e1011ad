"""A trained model on disk.

Parts are named after their content, and the manifest that lists them is replaced last, in one
step. So a reader, or a crash, meets the old model or the new one, and never a mixture.
The old one is first copied to versions/VERSION/NAME, so that its audited answers can be replayed.
versions/history lists those, from the first that was replaced to the last.
"""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from pydantic import ValidationError

from nextbest.arrays import Part
from nextbest.errors import ModelFolderError, listed, quoted
from nextbest.spec.model_toml import by_key
from nextbest.store.formats import CURRENT_FORMAT, READERS
from nextbest.store.manifest import Manifest, version_of
from nextbest.store.unpacking import Packed, unpack
from nextbest.system import LOCK, PARTIAL, locked, make_private_folder, write_atomically

MANIFEST = "manifest.json"
_VERSIONS, _HISTORY = "versions", "history"
_OUR_FILES = re.compile(rf"[a-z_]+-[0-9a-f]{{16}}\.joblib|{PARTIAL}")


def pack(part: Part) -> bytes:
    buffer = io.BytesIO()
    joblib.dump(part, buffer, protocol=5)
    return buffer.getvalue()


def mapped(folder: Path, manifest: Manifest) -> tuple[dict[str, Packed], dict[str, Part]]:
    """The parts, packed and unpacked, as memory maps. Their files must never be written to."""
    packed: dict[str, Packed] = {}
    parts = {}
    for name, digest in manifest.checksums.items():
        path = folder / _file_name(name, digest)
        packed[name] = np.memmap(path, mode="r").data
        parts[name] = unpack(path, name)
    return packed, parts


def stamp(folder: Path) -> object:
    """A value that changes whenever a file in the folder does."""
    states = ((path.name, path.stat()) for path in folder.iterdir() if path.exists())
    return {name: (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in states}


def checksum(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()


def check_writable(folder: Path) -> None:
    """Refuse a place that holds anything but a trained model, or the remains of an attempt."""
    try:
        names = {path.name for path in folder.iterdir()} if folder.exists() else set()
        names -= {_VERSIONS, LOCK}
        ours = set(filter(_OUR_FILES.fullmatch, names))
        if names == ours or (MANIFEST in names and (ours or _holds_our_manifest(folder, names))):
            return
    except OSError:
        pass
    raise ModelFolderError(
        f"{folder} exists and is not a trained model, so it is left alone; "
        "choose another folder, or remove this one"
    )


def _holds_our_manifest(folder: Path, names: set[str]) -> bool:
    """A manifest that is cut short counts, if it starts as ours do or the folder has no more."""
    content = (folder / MANIFEST).read_bytes()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        return names == {MANIFEST} or b'"format_version"' in content
    return _is_ours(document)


def _is_ours(document: object) -> bool:
    return isinstance(document, dict) and {"format_version", "checksums"} <= document.keys()


def write(
    folder: Path, manifest: Manifest, parts: Mapping[str, Packed], *, keep_replaced: bool = True
) -> None:
    """Writers take turns. Otherwise each would take the other's parts for leftovers."""
    check_writable(folder)
    try:
        make_private_folder(folder)
        with locked(folder):
            if keep_replaced:
                _keep_version(folder, unless=manifest.model_version)
            _replace_files(folder, _files_of(manifest, parts))
    except OSError as error:
        raise ModelFolderError(f"cannot write to {folder}: {error.strerror}") from error


def _files_of(manifest: Manifest, parts: Mapping[str, Packed]) -> dict[str, Packed]:
    files = {_file_name(name, manifest.checksums[name]): packed for name, packed in parts.items()}
    return files | {MANIFEST: json.dumps(manifest.to_document(), indent=1).encode()}


def _replace_files(folder: Path, files: Mapping[str, Packed]) -> None:
    """The manifest must be the last of the `files`."""
    earlier = {path.name for path in folder.iterdir() if _OUR_FILES.fullmatch(path.name)}
    write_atomically({folder / name: content for name, content in files.items()})
    for name in earlier - files.keys():
        (folder / name).unlink(missing_ok=True)


def _keep_version(folder: Path, unless: str) -> None:
    """Copy the folder's model, even one that only another release or machine can open."""
    try:
        stored = (folder / MANIFEST).read_bytes()
        document = json.loads(stored)
        digests = {_file_name(*each): each[1] for each in document["checksums"].items()}
        files = {n: (folder / n).read_bytes() for n in digests if _OUR_FILES.fullmatch(n)}
    except (FileNotFoundError, ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return  # There is no model here, or only one that is too damaged to replay.
    version = version_of(document)
    if version != unless and digests == {name: checksum(each) for name, each in files.items()}:
        # Each version has a folder of models to itself, which `serve --models` can be given.
        place = folder / _VERSIONS / version / folder.resolve().name
        for each in (place.parent.parent, place.parent, place):
            make_private_folder(each)
        _replace_files(place, files | {MANIFEST: stored})
        _write_history(folder, [*_history(folder), version])


def roll_back(folder: Path, version: str | None = None) -> Manifest:
    """Bring back a kept version. The one that it replaces is kept too, for its audited answers.

    Without a `version` it is the last that was replaced, so each call goes one further back.
    """
    if not (kept := sorted(folder.glob(f"{_VERSIONS}/*/*/{MANIFEST}"))):
        read_manifest(folder)
        raise ModelFolderError(f"{folder} has kept no earlier version")
    places, current = {path.parts[-3]: path.parent for path in kept}, None
    try:
        with locked(folder):
            with suppress(ModelFolderError):  # A damaged model is a good reason to go back.
                current = read(folder)[0].model_version
            history = _history(folder)
            while history[-1:] == [current]:
                history.pop()
            if (wanted := version or (history or [""])[-1]) not in places:
                problem = f"no version {quoted(wanted)}" if wanted else "no earlier version"
                raise ModelFolderError(
                    f"{folder} has kept {problem}; with --to, name one of {listed(places)}"
                )
            manifest, parts = read(places[wanted])
            _keep_version(folder, unless=wanted)
            _replace_files(folder, _files_of(manifest, parts))
            if version is None:
                _write_history(folder, history[:-1])
    except OSError as error:
        raise ModelFolderError(f"cannot write to {folder}: {error.strerror}") from error
    return manifest


def _history(folder: Path) -> list[str]:
    path = folder / _VERSIONS / _HISTORY
    return path.read_text().split() if path.exists() else []


def _write_history(folder: Path, versions: list[str]) -> None:
    write_atomically({folder / _VERSIONS / _HISTORY: "".join(f"{v}\n" for v in versions).encode()})


def read(folder: Path) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest and the parts, checked before anything is unpickled."""
    document = _read_document(folder)
    manifest = _checked_manifest(document, folder)
    parts = {}
    for name, expected in manifest.checksums.items():
        path = folder / _file_name(name, expected)
        try:
            parts[name] = path.read_bytes()
        except OSError as error:
            if _read_document(folder) != document:
                return read(folder)  # It was retrained while we read.
            raise damaged(folder, f"cannot read {path.name} ({error.strerror})") from error
        if checksum(parts[name]) != expected:
            raise damaged(folder, f"{path.name} does not match its checksum")
    return manifest, parts


def read_manifest(folder: Path) -> Manifest:
    return _checked_manifest(_read_document(folder), folder)


def damaged(folder: Path, reason: str) -> ModelFolderError:
    return ModelFolderError(f"the model in {folder} is damaged: {reason}; copy or train it again")


def unusable_here(folder: Path, reason: str) -> ModelFolderError:
    """For a model whose files are sound, but whose estimator cannot or may not run here."""
    return ModelFolderError(f"the model in {folder} holds an estimator that {reason}")


def _newer(folder: Path, reason: str) -> ModelFolderError:
    return ModelFolderError(
        f"the model in {folder} was made by a newer nextbest; upgrade nextbest, or train the model "
        f"again with this one ({reason})"
    )


def _read_document(folder: Path) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
    except PermissionError as error:
        raise ModelFolderError(
            f"cannot read the model in {folder}: {error.strerror}; only its owner may read a "
            "model, so run as that account (MODELS_OWNER under Compose), or chown the folder"
        ) from error
    except OSError as error:
        raise ModelFolderError(
            f"{folder} is not a trained model: cannot read {MANIFEST} ({error.strerror}); "
            "`nextbest train` makes one"
        ) from error
    except (ValueError, RecursionError):
        raise damaged(folder, f"{MANIFEST} is not valid JSON") from None
    if not _is_ours(document):
        raise ModelFolderError(f"{folder} is not a trained model: {MANIFEST} is not nextbest's")
    return document


def _checked_manifest(document: dict[str, Any], folder: Path) -> Manifest:
    found = document["format_version"]
    if isinstance(found, int) and found > CURRENT_FORMAT:
        raise _newer(
            folder, f"it has format version {found}, and this reads up to {CURRENT_FORMAT}"
        )
    if not isinstance(found, int) or found not in READERS:
        raise damaged(folder, f"{MANIFEST} has no valid format_version")
    # A manifest that matches its digest is as training wrote it, so what this version does not
    # understand in it was added by a later one.
    is_intact = version_of(document) == document.get("model_version")
    try:
        manifest = Manifest.from_document(document)
    except ValidationError as error:
        if is_intact:
            raise _newer(folder, f"this one does not understand:\n{by_key(error)}") from None
        raise damaged(folder, f"{MANIFEST} has faults:\n{by_key(error)}") from None
    if not is_intact:
        raise damaged(folder, f"{MANIFEST} was edited after training")
    return manifest


def _file_name(part: str, digest: str) -> str:
    return f"{part}-{digest[:16]}.joblib"
