"""The models being served: which one a request means, and reloading them as they change."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from nextbest.errors import (
    Fault,
    ModelFolderError,
    RequestError,
    UnknownModelError,
    listed,
    quoted,
    suggestion,
)
from nextbest.model.description import ModelInfo, Route
from nextbest.model.model import Model, load, load_mapped
from nextbest.model.warmup import warm_up
from nextbest.storage.folder import MANIFEST, stamp


class Catalogue:
    def __init__(self, models: Iterable[Model]) -> None:
        self._models = {model.name: model for model in models}
        self.descriptions = {name: model.describe() for name, model in self._models.items()}
        infos = self.descriptions.values()
        self._serving = {
            route: [info.name for info in infos if route in info.routes]
            for route in get_args(Route)
        }
        self._defaults = {route: _defaults(infos, route) for route in get_args(Route)}

    def __iter__(self) -> Iterator[Model]:
        return iter(self._models.values())

    def named(self, name: str) -> Model:
        if name not in self._models:
            raise UnknownModelError(
                f"no model is named {quoted(name)}; {suggestion(name, self._models)}"
            )
        return self._models[name]

    def for_request(self, route: Route, name: object) -> Model:
        if isinstance(name, str):
            return self.named(name)
        serving = self._serving[route]
        if not serving:
            raise UnknownModelError(
                f"no model here serves /{route}; GET /models lists what is served"
            )
        if len(chosen := self._defaults[route] or serving) > 1:
            raise RequestError([Fault("/model", f"is needed here; use one of {listed(serving)}")])
        return self._models[chosen[0]]


def check_defaults(infos: Sequence[ModelInfo]) -> None:
    for route in ("recommend", "diagnose"):
        if len(defaults := _defaults(infos, route)) > 1:
            raise ModelFolderError(
                f"{listed(defaults)} all say default = true under [{route}]; only one may"
            )


def _defaults(infos: Iterable[ModelInfo], route: str) -> list[str]:
    return [info.name for info in infos if route in info.default_for]


class LiveCatalogue:
    """A request keeps the model that it began with. A new one is warm before it is swapped in."""

    def __init__(self, copy: Path, announce: Callable[[Catalogue], None]) -> None:
        self._copy, self._announce = copy, announce
        self._loaded: dict[Path, tuple[object, Model]] = {}
        self.catalogue = Catalogue([])
        self._load()

    def refresh(self) -> None:
        # The mirror may be halfway through its next change. The next look will find it whole.
        with suppress(OSError, ModelFolderError):
            self._load()

    def _load(self) -> None:
        loaded = {}
        for manifest in sorted(self._copy.glob(f"*/{MANIFEST}")):
            place, now = manifest.parent, stamp(manifest.parent)
            if place in self._loaded and self._loaded[place][0] == now:
                loaded[place] = self._loaded[place]
            else:
                loaded[place] = now, load_mapped(place)
                warm_up(loaded[place][1])
        if loaded != self._loaded:
            self.catalogue = Catalogue(model for _, model in loaded.values())
            self._loaded = loaded
            self._announce(self.catalogue)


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
