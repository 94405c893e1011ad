"""The models being served, and which one a request means."""

from collections.abc import Iterable, Iterator, Sequence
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
from nextbest.models.description import ModelInfo, Route
from nextbest.models.model import Model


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
