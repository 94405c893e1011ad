"""The models being served, and which one a request means."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from nextbest.errors import (
    Fault,
    ModelFolderError,
    RequestError,
    UnknownModelError,
    listed,
    quoted,
    suggestion,
)
from nextbest.models.description import Route
from nextbest.models.folder import MANIFEST
from nextbest.models.model import Model, load


class Catalogue:
    def __init__(self, models: Iterable[Model]) -> None:
        self._models = {model.name: model for model in models}
        self.descriptions = {name: model.describe() for name, model in self._models.items()}
        for route in ("recommend", "diagnose"):
            if len(defaults := self._defaults(route)) > 1:
                raise ModelFolderError(
                    f"{listed(defaults)} all say default = true under [{route}]; only one may"
                )

    @classmethod
    def from_folder(cls, home: Path) -> "Catalogue":
        """Every trained model in the subfolders of `home`."""
        places: dict[str, Path] = {}
        models = []
        for manifest in sorted(home.glob(f"[!.]*/{MANIFEST}")):
            models.append(model := load(manifest.parent))
            if model.name in places:
                raise ModelFolderError(
                    f"{places[model.name]} and {manifest.parent} both hold a model named "
                    f"{quoted(model.name)}; remove or rename one of these duplicates"
                )
            places[model.name] = manifest.parent
        if not models:
            is_model = (home / MANIFEST).exists()
            remedy = "name the folder above it" if is_model else "`nextbest train` makes one"
            raise ModelFolderError(f"no subfolder of {home} holds a trained model; {remedy}")
        return cls(models)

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
        serving = self._serving(route)
        if not serving:
            raise UnknownModelError(
                f"no model here serves /{route}; GET /models lists what is served"
            )
        if len(chosen := self._defaults(route) or serving) > 1:
            raise RequestError([Fault("/model", f"is needed here; use one of {listed(serving)}")])
        return self._models[chosen[0]]

    def _serving(self, route: str) -> list[str]:
        return [name for name, info in self.descriptions.items() if route in info.routes]

    def _defaults(self, route: str) -> list[str]:
        table = "diagnose" if route == "diagnose" else "recommend"
        return [n for n in self._serving(route) if getattr(self.descriptions[n], table).default]
