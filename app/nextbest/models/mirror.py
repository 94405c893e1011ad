"""Keeping a private copy of the good models in a folder that an operator may change at any time."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from nextbest.errors import ModelFolderError, quoted
from nextbest.models.catalogue import check_defaults
from nextbest.models.description import ModelInfo
from nextbest.models.folder import MANIFEST, stamp
from nextbest.models.model import Model, load
from nextbest.models.warm_up import warm_up

GRACE_SECONDS = 30.0
"""A model outlives its folder by this long, so that deleting and copying leaves no gap."""


class Mirror:
    """Any fault at the start raises. Later ones are logged, and the earlier model stays."""

    def __init__(self, home: Path, copy: Path, log: Callable[..., None]) -> None:
        self._home, self._copy, self._log = home, copy, log
        self._served: dict[Path, ModelInfo] = {}
        self._missing_since: dict[Path, float] = {}
        self._stamps = self._look()
        self.refused = self._take(list(self._stamps))
        if self.refused:
            raise ModelFolderError("\n".join(self.refused.values()))
        if not self._served:
            is_model = (home / MANIFEST).exists()
            remedy = "name the folder above it" if is_model else "`nextbest train` makes one"
            raise ModelFolderError(f"no subfolder of {home} holds a trained model; {remedy}")

    def refresh(self) -> None:
        if not any(self._home.glob("*")):  # A lost mount withdraws nothing.
            return
        earlier, self._stamps = self._stamps, self._look()
        has_withdrawn = self._withdraw_missing()
        if self._stamps == earlier and not has_withdrawn:
            return
        # What was refused may fit, now that the models around it have changed.
        changed = [
            p for p, now in self._stamps.items() if now != earlier.get(p) or p in self.refused
        ]
        known, self.refused = self.refused, self._take(changed)
        for place, reason in self.refused.items():
            if known.get(place) != reason:
                kept = self._served[place].model_version if place in self._served else None
                self._log("error", "model refused", reason=reason, still_serving=kept)

    def _look(self) -> dict[Path, object]:
        stamps: dict[Path, object] = {}
        for place in sorted(self._home.glob("[!.]*")):
            try:
                if place in self._served or (place / MANIFEST).exists():
                    stamps[place] = stamp(place)
            except PermissionError:
                if place.name != "lost+found":
                    stamps[place] = "unreadable"  # Loading it will say so.
            except OSError:
                continue
        return stamps

    def _take(self, places: list[Path]) -> dict[Path, str]:
        """Returns the reason for each that is refused."""
        refused, models = {}, {}
        for place in places:
            try:
                models[place] = load(place)
            except ModelFolderError as error:
                refused[place] = str(error)
        # Together if they can be, since two may have swapped their folders, or `default`.
        if self._serve(models) is not None:
            for place, model in models.items():
                if (reason := self._serve({place: model})) is not None:
                    refused[place] = reason
        return refused

    def _serve(self, models: dict[Path, Model]) -> str | None:
        """Returns why these do not fit among the others, if they do not."""
        names = {model.name for model in models.values()}
        # A missing folder's model may have come back in another.
        served = {p: i for p, i in self._served.items() if p in self._stamps or i.name not in names}
        served |= {place: model.describe() for place, model in models.items()}
        try:
            _check_names(served)
            check_defaults(list(served.values()))
        except ModelFolderError as error:
            return str(error)
        versions = {info.name: info.model_version for info in self._served.values()}
        for model in models.values():
            if versions.get(model.name) != model.version:
                warm_up(model)  # Here, so that the workers find the kernels compiled.
                try:
                    model.save(self._copy / model.name)
                except ModelFolderError as error:
                    return str(error)
                self._log("info", "model loaded", model=model.name, model_version=model.version)
        self._keep_only(served)
        return None

    def _withdraw_missing(self) -> bool:
        now, missing = time.monotonic(), self._served.keys() - self._stamps.keys()
        self._missing_since = {place: self._missing_since.get(place, now) for place in missing}
        overdue = [p for p, since in self._missing_since.items() if now - since >= GRACE_SECONDS]
        self._keep_only({p: info for p, info in self._served.items() if p not in overdue})
        return bool(overdue)

    def _keep_only(self, served: dict[Path, ModelInfo]) -> None:
        gone = {i.name for i in self._served.values()} - {i.name for i in served.values()}
        self._served = served
        for name in gone:
            shutil.rmtree(self._copy / name, ignore_errors=True)
            self._log("warning", "model withdrawn", model=name)


def _check_names(served: dict[Path, ModelInfo]) -> None:
    places: dict[str, Path] = {}
    for place, info in served.items():
        if places.setdefault(info.name, place) != place:
            raise ModelFolderError(
                f"{places[info.name]} and {place} both hold a model named {quoted(info.name)}; "
                "remove or rename one of these duplicates"
            )
