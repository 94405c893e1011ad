"""Keeping a private copy of the good models in a folder that an operator may change at any time."""

import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from nextbest.errors import ModelFolderError, quoted
from nextbest.models.catalogue import check_defaults
from nextbest.models.description import ModelInfo
from nextbest.models.folder import MANIFEST, stamp
from nextbest.models.model import load
from nextbest.models.warm_up import warm_up

GRACE_SECONDS = 30.0
"""A model outlives its folder by this long, so that deleting and copying leaves no gap."""


class Mirror:
    """Any fault at the start raises. Later ones are logged, and the earlier model stays."""

    def __init__(self, home: Path, copy: Path, log: Callable[..., None]) -> None:
        self._home, self._copy, self._log = home, copy, log
        self._served: dict[Path, ModelInfo] = {}
        self._missing_since: dict[Path, float] = {}
        self.refused: dict[Path, str] = {}
        self._stamps = self._look()
        for place in self._stamps:
            self._take(place, self._stamps.keys())
        if not self._served:
            is_model = (home / MANIFEST).exists()
            remedy = "name the folder above it" if is_model else "`nextbest train` makes one"
            raise ModelFolderError(f"no subfolder of {home} holds a trained model; {remedy}")

    def refresh(self) -> None:
        if not self._home.is_dir():  # A lost mount withdraws nothing.
            return
        earlier, self._stamps = self._stamps, self._look()
        has_withdrawn = self._withdraw_missing()
        if self._stamps == earlier and not has_withdrawn:
            return
        reasons, self.refused = self.refused, {}
        for place, now in self._stamps.items():
            # What was refused may fit, now that the models around it have changed.
            if now == earlier.get(place) and place not in reasons:
                continue
            try:
                self._take(place, self._stamps.keys())
            except ModelFolderError as error:
                self.refused[place] = str(error)
                if reasons.get(place) != str(error):
                    kept = self._served[place].model_version if place in self._served else None
                    self._log("error", "model refused", reason=str(error), still_serving=kept)

    def _look(self) -> dict[Path, object]:
        stamps: dict[Path, object] = {}
        for place in sorted(self._home.glob("[!.]*")):
            with suppress(OSError):
                if place in self._served or (place / MANIFEST).exists():
                    stamps[place] = stamp(place)
        return stamps

    def _take(self, place: Path, present: Collection[Path]) -> None:
        model = load(place)
        info = model.describe()
        if self._served.get(place) == info:
            return
        others = {at: other for at, other in self._served.items() if at != place}
        for at, other in list(others.items()):
            if other.name == info.name and at in present:
                raise ModelFolderError(
                    f"{at} and {place} both hold a model named {quoted(info.name)}; remove or "
                    "rename one of these duplicates"
                )
            if other.name == info.name:  # Its folder was renamed.
                del others[at]
        check_defaults([*others.values(), info])
        warm_up(model)  # Here, so that the workers find the kernels compiled.
        model.save(self._copy / info.name)
        replaced, self._served = self._served.get(place), others | {place: info}
        self._log("info", "model loaded", model=info.name, model_version=info.model_version)
        if replaced and replaced.name != info.name:
            self._withdraw(replaced)

    def _withdraw_missing(self) -> bool:
        now, missing = time.monotonic(), self._served.keys() - self._stamps.keys()
        self._missing_since = {place: self._missing_since.get(place, now) for place in missing}
        overdue = [p for p, since in self._missing_since.items() if now - since >= GRACE_SECONDS]
        for place in overdue:
            self._withdraw(self._served.pop(place))
        return bool(overdue)

    def _withdraw(self, info: ModelInfo) -> None:
        (self._copy / info.name / MANIFEST).unlink()
        shutil.rmtree(self._copy / info.name, ignore_errors=True)
        self._log("warning", "model withdrawn", model=info.name, model_version=info.model_version)
