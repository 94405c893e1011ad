"""A trained model, and the questions that it answers."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from nextbest.arrays import Part
from nextbest.diagnose.messages import DiagnoseRequest, Step
from nextbest.errors import Fault, ModelChangedError, RequestError, UnknownModelError, quoted
from nextbest.messages import Faults, Request
from nextbest.model.description import ModelInfo, describe
from nextbest.model.trained import Engines, replay
from nextbest.recommend.batch import Batch, BatchRequest
from nextbest.recommend.plan import Frontier, Plan
from nextbest.recommend.predictor import Prediction, PredictRequest
from nextbest.recommend.recommender import Recommender
from nextbest.recommend.request import BudgetedSettings, FrontierRequest, RecommendRequest
from nextbest.storage import folder
from nextbest.storage.manifest import Manifest

if TYPE_CHECKING:
    import pandas as pd

_Person: TypeAlias = "Mapping[str, Any] | pd.Series | pd.DataFrame"
_People: TypeAlias = "Sequence[Mapping[str, Any]] | pd.DataFrame"

_Request = TypeVar("_Request", bound=Request)
_Engine = TypeVar("_Engine")


class Model:
    """Made by `nextbest.train` or `nextbest.load`. Immutable, and safe to share between threads.

    Each question takes the fields of its HTTP request as keywords, or the request object itself.
    A person is a dict, a pandas Series, or a DataFrame of one row.
    """

    def __init__(
        self,
        manifest: Manifest,
        parts: Mapping[str, folder.Packed],
        unpacked: Mapping[str, Part] | None = None,
    ) -> None:
        self._manifest = manifest
        self._parts = parts
        unpacked = unpacked or {name: folder.unpack(part) for name, part in parts.items()}
        self._engines = Engines.build(manifest, unpacked)
        replay(self._engines, manifest.probes)
        self._info = describe(manifest, self._engines)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._manifest, {name: bytes(p) for name, p in self._parts.items()})

    def __repr__(self) -> str:
        return f"<nextbest.Model {self.name} {self.version}>"

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def version(self) -> str:
        return self._info.model_version

    def describe(self) -> ModelInfo:
        """Its features with every default filled in, its settings and its measured quality."""
        return self._info.model_copy(deep=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model into a folder that is new, empty, or holds a trained model."""
        folder.write(Path(path), self._manifest, self._parts)

    def predict(
        self, instance: "_Person | PredictRequest | None" = None, /, **fields: Any
    ) -> Prediction:
        """The person's risk, and the probability of each class."""
        request, faults = self._parse(PredictRequest, "instance", instance, fields)
        return recommender_of(self).predictor.predict(request, faults)

    def recommend(
        self, instance: "_Person | RecommendRequest | None" = None, /, **fields: Any
    ) -> Plan:
        """The changes that lower the person's predicted risk most within the budget."""
        recommender = recommender_of(self)
        return recommender.recommend(*self._parse(RecommendRequest, "instance", instance, fields))

    def frontier(
        self, instance: "_Person | FrontierRequest | None" = None, /, **fields: Any
    ) -> Frontier:
        """A plan for each of `budgets`. The risk never rises with the budget."""
        recommender = recommender_of(self)
        return recommender.frontier(*self._parse(FrontierRequest, "instance", instance, fields))

    def recommend_batch(
        self, instances: "_People | BatchRequest | None" = None, /, **fields: Any
    ) -> Batch:
        """A plan, or its faults, for each of up to 1,000 people."""
        if is_frame(instances):
            instances = as_records(instances)
        request, faults = self._parse(BatchRequest, "instances", instances, fields)
        return recommender_of(self).batch(request, faults)

    def recommend_table(self, people: "pd.DataFrame", /, **fields: Any) -> "pd.DataFrame":
        """A line for each row, with its index and other columns, as `nextbest recommend` writes."""
        from nextbest.recommend.tabular import advise_frame  # Serving starts sooner without pandas.

        return advise_frame(recommender_of(self), plan_settings(self, fields), people)

    def diagnose(
        self, observed: "_Person | DiagnoseRequest | None" = None, /, **fields: Any
    ) -> Step:
        """The next test that is worth its price, or the final class."""
        interviewer = self._serving(self._engines.interviewer, "diagnose")
        return interviewer.step(*self._parse(DiagnoseRequest, "observed", observed, fields))

    def _serving(self, engine: _Engine | None, table: str) -> _Engine:
        if engine is None:
            detail = f"{quoted(self.name)} has no [{table}] in its spec, so it cannot answer this"
            raise RequestError([Fault("/model", detail)])
        return engine

    def _parse(
        self, kind: type[_Request], first_field: str, first: object, fields: dict[str, Any]
    ) -> tuple[_Request, Faults]:
        if isinstance(first, Request):
            fields = {name: getattr(first, name) for name in first.model_fields_set} | fields
        elif first is not None:
            fields = {first_field: first} | fields
        if first_field in fields:
            fields[first_field] = as_values(fields[first_field], first_field)
        faults = Faults()
        request = faults.parse(kind, fields)
        if request.model not in (None, self.name):
            raise UnknownModelError(f"this is {quoted(self.name)}, not {quoted(request.model)}")
        if request.model_version not in (None, self.version):
            raise ModelChangedError(
                f"{quoted(self.name)} is now version {self.version}, not "
                f"{quoted(request.model_version)}; start again with the new version"
            )
        return request, faults


def recommender_of(model: Model) -> Recommender:
    return model._serving(model._engines.recommender, "recommend")


def plan_settings(model: Model, fields: dict[str, Any]) -> BudgetedSettings:
    """The fields of /recommend, but for the person, checked once for a whole table."""
    settings, faults = model._parse(BudgetedSettings, "", None, fields)
    recommender_of(model).check(settings, faults)
    return settings


def remembered_step(model: Model, fields: dict[str, Any]) -> bytes | None:
    """What `diagnose` would answer, as JSON, if that takes no planning."""
    interviewer = model._serving(model._engines.interviewer, "diagnose")
    return interviewer.remembered(*model._parse(DiagnoseRequest, "observed", None, fields))


def load_mapped(place: Path) -> Model:
    """Processes that map one folder share its arrays. It must have been checked, and be private."""
    manifest = folder.read_manifest(place)
    return Model(manifest, *folder.mapped(place, manifest))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a trained model. Its parts are pickles, so load only folders that you trust."""
    manifest, parts = folder.read(Path(path))
    try:
        return Model(manifest, parts)
    except Exception as error:  # Unpickling an estimator runs foreign code.
        raise folder.damaged(Path(path), f"{type(error).__name__}: {error}") from error


def is_frame(value: object) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "columns")


def as_records(frame: Any) -> list[dict[str, Any]]:
    """Whatever pandas takes for missing becomes None."""
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def as_values(person: Any, field: str) -> Any:
    """A Series, or a DataFrame of one row, as a dict. Anything else stays as it is."""
    if not hasattr(person, "iloc"):
        return person
    frame = person if is_frame(person) else person.to_frame().T
    if len(frame) != 1:
        detail = f"must be one person, not {len(frame)} rows; recommend_table takes many"
        raise RequestError([Fault.at(field, detail=detail)])
    return as_records(frame)[0]
