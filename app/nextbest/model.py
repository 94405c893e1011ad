"""`Model`, through which Python callers, the commands and the service all ask their questions."""

import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import numpy as np

from nextbest.api import Faults, Request
from nextbest.arrays import Floats, Part
from nextbest.description import ModelInfo, describe
from nextbest.diagnose.interviewer import Interviewer
from nextbest.diagnose.messages import DiagnoseRequest, Step
from nextbest.errors import (
    EstimatorError,
    Fault,
    ModelChangedError,
    ModelFolderError,
    RequestError,
    UnknownModelError,
    listed,
    quoted,
)
from nextbest.fitted.estimator import names_from_main
from nextbest.fitted.parts import Fitted
from nextbest.fitted.recalibration import Recalibration
from nextbest.keywords import (
    BatchKeywords,
    DiagnoseKeywords,
    FrontierKeywords,
    ManyPeople,
    OnePerson,
    PredictKeywords,
    RecommendKeywords,
    TableKeywords,
    WorklistKeywords,
)
from nextbest.plan import many, plans
from nextbest.plan.replies import Batch, Frontier, Plan, Prediction, Worklist
from nextbest.plan.reply import prediction
from nextbest.plan.request import (
    BatchRequest,
    BudgetedSettings,
    FrontierRequest,
    PredictRequest,
    RecommendRequest,
    WholePanel,
)
from nextbest.plan.settings import settings_for
from nextbest.plan.worklist import Panel, check_limits
from nextbest.spec.features import Feature
from nextbest.spec.rules import RuleSet
from nextbest.spec.schema import Schema
from nextbest.store import folder
from nextbest.store.formats import READERS, Parts
from nextbest.store.manifest import Manifest, Probes, version_of
from nextbest.store.unpacking import CODE, Packed, unpack

if TYPE_CHECKING:
    import pandas as pd

_Request = TypeVar("_Request", bound=Request)

_PROBE_ROWS = 4
# Another processor may round differently, and some estimators compute in float32.
_PROBE_TOLERANCE = 1e-6


class Model:
    """Made by `nextbest.train` or `nextbest.load`. Immutable, and safe to share between threads.

    Each question takes the fields of its HTTP request as keywords. A person is a dict, a pandas
    Series, or a DataFrame of one row. What the docs do not show is internal.
    """

    def __init__(
        self, manifest: Manifest, packed: Mapping[str, Packed], parts: Parts | None = None
    ) -> None:
        """`packed` holds the bytes of each part. Pass `parts` too if they are already unpacked."""
        self.manifest, self._packed = manifest, packed
        self.name, self.version = manifest.spec.name, manifest.model_version
        """The version is a digest of everything that decides the model's answers."""
        self.schema = Schema(manifest.features, manifest.training.rows)

        parts = parts or {name: unpack(content, name) for name, content in packed.items()}
        parts = READERS[manifest.format_version](parts)
        spec, classes = manifest.spec, manifest.classes
        heading = {"model": self.name, "model_version": self.version}
        self.rules = RuleSet(spec.rules, self.schema, spec.actions)
        self._fitted: Fitted | None = None
        self._interviewer: Interviewer | None = None
        if spec.recommend:
            self._fitted = Fitted.from_parts(parts, spec, self.schema, classes, self.version)
        trained = self._fitted  # An interview's other chances know nothing of a recalibration.
        if line := manifest.recalibration:
            self._fitted = self.fitted.recalibrated(line)
        if spec.diagnose:
            self._interviewer = Interviewer(
                parts,
                spec.diagnose,
                manifest.quality.min_recall,
                self.schema,
                classes,
                self.rules,
                heading,
                {name: spec.target.label(name) for name in classes},
                trained.risk_model if trained and manifest.shares_chances else None,
            )

    def __repr__(self) -> str:
        return f"<nextbest.Model {self.name} {self.version}>"

    def __reduce__(self) -> tuple[Any, ...]:
        packed = {name: bytes(content) for name, content in self._packed.items()}
        return Model, (self.manifest, packed)

    def describe(self) -> ModelInfo:
        """Its features with every default filled in, its settings and its measured quality."""
        return describe(self.manifest, self.schema, self._fitted).model_copy(deep=True)

    def save(self, path: str | os.PathLike[str], *, keep_replaced: bool = True) -> None:
        """Write the model into a folder that is new, empty, or holds a trained model.

        Only its owner can read it. A model that it replaces is kept, under `versions`.
        """
        if CODE in self._packed:
            check_opens_elsewhere(unpack(self._packed[CODE], CODE))
        folder.write(Path(path), self.manifest, self._packed, keep_replaced=keep_replaced)

    def predict(
        self,
        instance: "OnePerson | None" = None,
        /,
        **fields: Unpack[PredictKeywords],
    ) -> Prediction:
        """The person's risk, and the probability of each class."""
        parsed = self.parse(PredictRequest, _with_person("instance", instance, fields))
        return prediction(self.fitted, *parsed)

    def recommend(
        self,
        instance: "OnePerson | None" = None,
        /,
        **fields: Unpack[RecommendKeywords],
    ) -> Plan:
        """The changes that lower the person's predicted risk most within the budget."""
        given = _with_person("instance", instance, fields)
        return plans.recommend(self.fitted, *self.parse(RecommendRequest, given))

    def frontier(
        self,
        instance: "OnePerson | None" = None,
        /,
        **fields: Unpack[FrontierKeywords],
    ) -> Frontier:
        """A plan for each of `budgets`. The risk never rises with the budget."""
        given = _with_person("instance", instance, fields)
        return plans.frontier(self.fitted, *self.parse(FrontierRequest, given))

    def recommend_batch(
        self,
        instances: "ManyPeople | None" = None,
        /,
        **fields: Unpack[BatchKeywords],
    ) -> Batch:
        """A plan, or its faults, for each of up to 1,000 people."""
        return many.batch(self.fitted, *self.parse(BatchRequest, _with_people(instances, fields)))

    def worklist(
        self, instances: "ManyPeople | None" = None, /, **fields: Unpack[WorklistKeywords]
    ) -> Worklist:
        """Whom to see first, and for what. A DataFrame's other columns are its identifiers."""
        given = _with_people(instances, fields)
        if _is_frame(frame := fields.get("instances", instances)):
            others = [
                name for name in getattr(frame, "columns", ()) if name not in self.schema.columns
            ]
            given.setdefault("identifiers", others)
        request, faults = self.parse(WholePanel, given)
        check_limits(self.fitted, request, faults)
        reader = many.Instances(self.fitted, request.identifiers)
        return Panel(self.fitted, request, request.instances, reader.values_of).worklist(
            reader.identifiers_of
        )

    def recommend_table(
        self, people: "pd.DataFrame", /, **fields: Unpack[TableKeywords]
    ) -> "pd.DataFrame":
        """A line for each row, with its index and other columns, as `nextbest recommend` writes."""
        from nextbest.plan.tabular import advise_frame  # Serving starts sooner without pandas.

        return advise_frame(self.fitted, self.plan_settings(fields), people)

    def diagnose(
        self,
        observed: "OnePerson | None" = None,
        /,
        **fields: Unpack[DiagnoseKeywords],
    ) -> Step:
        """The next test that is worth its price, or the final class."""
        interviewer, given = self.interviewer, _with_person("observed", observed, fields)
        return interviewer.step(*self.parse(DiagnoseRequest, given))

    @property
    def fitted(self) -> Fitted:
        """Raises RequestError if the spec has no [recommend] table."""
        if self._fitted is None:
            raise self._not_served("recommend")
        return self._fitted

    @property
    def interviewer(self) -> Interviewer:
        """Raises RequestError if the spec has no [diagnose] table."""
        if self._interviewer is None:
            raise self._not_served("diagnose")
        return self._interviewer

    def parse(self, kind: type[_Request], fields: Mapping[str, Any]) -> tuple[_Request, Faults]:
        """Parse a request to this model. Its faults are returned, so that more can be added."""
        faults = Faults()
        request = faults.parse(kind, fields)
        if request.model not in (None, self.name):
            raise UnknownModelError(f"this is {quoted(self.name)}, not {quoted(request.model)}")
        check_version(self.name, self.version, request.model_version)
        return request, faults

    def plan_settings(self, fields: Mapping[str, Any]) -> BudgetedSettings:
        """The fields of /recommend other than the person, checked once for a whole table."""
        settings, faults = self.parse(BudgetedSettings, fields)
        settings_for(self.fitted, settings, faults)
        return settings

    def part(self, name: str) -> Part | None:
        """A stored part that serving does not read."""
        return unpack(self._packed[name], name) if name in self._packed else None

    def recalibrated(self, line: Recalibration) -> "Model":
        """A new version with the same parts, in which `line` replaces any earlier one."""
        document = self.manifest.to_document() | {"recalibration": line.model_dump()}
        document["model_version"] = version_of(document)
        unprobed = Model(Manifest.from_document(document), self._packed)
        probes = unprobed.record_probes().model_dump()
        return Model(Manifest.from_document(document | {"probes": probes}), self._packed)

    def record_probes(self) -> Probes:
        """Make up a few rows, and note what each part says of them, for `load` to compare with."""
        rng = np.random.default_rng(0)
        rows = [[_made_up(feature, rng) for feature in self.schema] for _ in range(_PROBE_ROWS)]
        results = self._probe(np.array(rows))
        return Probes(rows=rows, expected={name: r.tolist() for name, r in results.items()})

    def replay_probes(self) -> None:
        probes = self.manifest.probes
        rows, (low, high) = np.array(probes.rows), self.schema.bounds
        if rows.shape[1:] != low.shape or not np.all((rows >= low) & (rows <= high)):
            raise ValueError("its probe rows do not fit its features")
        for name, result in self._probe(rows).items():
            if not np.allclose(result, probes.expected[name], _PROBE_TOLERANCE, _PROBE_TOLERANCE):
                raise ValueError(
                    f"its {name} part no longer gives the results recorded at training"
                )

    def _probe(self, rows: Floats) -> dict[str, Floats]:
        results = self._fitted.probe(rows) if self._fitted else {}
        return results | (self._interviewer.probe(rows) if self._interviewer else {})

    def _not_served(self, table: str) -> RequestError:
        detail = f"{quoted(self.name)} has no [{table}] in its spec, so it cannot answer this"
        return RequestError([Fault("/model", detail)])


def load(path: str | os.PathLike[str], *, trust_code: bool | None = None) -> Model:
    """Open a trained model, without running any code from it.

    A model with your own estimator that could not be compiled is code, and opens only with
    `trust_code`. By default, the variable NEXTBEST_TRUST_CODE decides.
    """
    place = Path(path)
    manifest, packed = folder.read(place)
    if CODE in packed:
        _check_may_run(place, manifest, packed[CODE], trust_code)
    try:
        model = Model(manifest, packed)
        model.replay_probes()
    except MemoryError:
        raise
    except ImportError as error:
        raise folder.unusable_here(place, str(error)) from error
    except EstimatorError as error:
        reason = f"fails with {error.__cause__!r}; install what it was trained with"
        raise folder.unusable_here(place, reason) from error
    except Exception as error:  # Unpickling an estimator runs code that may raise anything.
        raise folder.damaged(place, f"{type(error).__name__}: {error}") from error
    return model


def load_mapped(place: Path) -> Model:
    """Memory-map a model, so that processes share its arrays.

    Neither checksums nor trust are checked, so the folder must be a private copy of a model
    that `load` has accepted.
    """
    manifest = folder.read_manifest(place)
    return Model(manifest, *folder.mapped(place, manifest))


def check_opens_elsewhere(risk_model: Part) -> None:
    if names := names_from_main(risk_model.get("estimator", b"")):
        raise ModelFolderError(
            f"the model cannot be saved: its estimator uses {listed(names)} from this script or "
            "notebook (__main__), which no other program could open. Move that code into a module "
            "that can be imported, then refit and train again; or use the model without saving it"
        )


def _check_may_run(place: Path, manifest: Manifest, code: bytes, trust_code: bool | None) -> None:
    if trust_code is None:
        setting = os.environ.get("NEXTBEST_TRUST_CODE", "")
        trust_code = setting.lower() in ("1", "true", "t", "yes", "y", "on")  # As `serve` reads it.
    if not trust_code:
        raise folder.unusable_here(
            place,
            "could not be compiled, so opening it runs its code; if you trust whoever can write to "
            "that folder, pass --trust-code, set NEXTBEST_TRUST_CODE=1, or call "
            "load(..., trust_code=True)",
        )
    saved, installed = manifest.libraries.get("scikit-learn"), version("scikit-learn")
    if b"sklearn" in code and saved != installed:
        raise folder.unusable_here(
            place,
            f"was pickled under scikit-learn {saved}, and this is {installed}; install "
            f"scikit-learn=={saved}, or refit and train again",
        )


def check_version(name: str, version: str, pinned: str | None) -> None:
    if pinned not in (None, version):
        raise ModelChangedError(
            f"{quoted(name)} is now version {version}, not {quoted(pinned)}; start again with the "
            "new version"
        )


def _made_up(feature: Feature, rng: np.random.Generator) -> float:
    if feature.levels:
        return float(rng.choice(feature.levels))
    if feature.typical is None:
        return feature.encode(feature.example)
    low, high = feature.training_min or 0.0, feature.training_max or 0.0
    value = rng.uniform(low, high)
    # A number whose range has whole ends may be a code, of which an estimator takes no fraction.
    is_code = feature.role == "fixed" and not (low % 1 or high % 1 or (feature.step or 1) % 1)
    is_whole = feature.type == "integer" or is_code
    return float(np.clip(round(value) if is_whole else value, *feature.bounds))


def _with_person(name: str, first: object, fields: Mapping[str, object]) -> dict[str, Any]:
    """All the fields of a call, with a Series or a DataFrame of one row turned into a dict."""
    given: dict[str, Any] = dict(fields) if first is None else {name: first, **fields}
    if hasattr(person := given.get(name, {}), "iloc"):
        frame = person if _is_frame(person) else person.to_frame().T
        if len(frame) != 1:
            detail = f"must be one person, not {len(frame)} rows; recommend_table takes many"
            raise RequestError([Fault.at(name, detail=detail)])
        given[name] = _as_records(frame)[0]
    return given


def _with_people(first: object, fields: Mapping[str, object]) -> dict[str, Any]:
    given: dict[str, Any] = dict(fields) if first is None else {"instances": first, **fields}
    if _is_frame(given.get("instances")):
        given["instances"] = _as_records(given["instances"])
    return given


def _is_frame(value: object) -> bool:
    """Judged by its attributes, because importing pandas is slow and most callers never need it."""
    return hasattr(value, "iloc") and hasattr(value, "columns")


def _as_records(frame: Any) -> list[dict[str, Any]]:
    """A dict for each row, with None for whatever pandas takes for missing."""
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))
