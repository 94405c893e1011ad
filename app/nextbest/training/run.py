"""From a spec and its table to a trained model."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nextbest.arrays import Part
from nextbest.errors import EstimatorError, SpecError, TableError, listed, quoted
from nextbest.model import Model
from nextbest.spec.fhir_formulas import check_mappings
from nextbest.spec.model_toml import RecommendSpec, Spec, checked_spec, read_spec
from nextbest.spec.rules import RuleSet
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices, identity
from nextbest.store import folder
from nextbest.store.manifest import Manifest, Quality, TrainingFacts, version_of
from nextbest.tables.table import Source
from nextbest.training.advice import RecommendTrainer
from nextbest.training.baseline import BASELINE, fit_baseline
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.reading import read_dataset, read_more_rows
from nextbest.training.data.target import avoided_class
from nextbest.training.defaults import complete_without_table
from nextbest.training.diagnosis.stated import check_pretest, unread_features
from nextbest.training.diagnosis.training import DiagnoseTrainer, check_settings
from nextbest.training.effects import check_moves_with
from nextbest.training.estimators.adopt import read_estimator
from nextbest.training.implied_rules import with_implied_rules

Progress = Callable[[str], None]

_LIBRARIES = ("nextbest", "scikit-learn", "numpy", "joblib")
_NO_ROWS = TrainingFacts(rows=0, class_counts={}, rows_without_target=0, empty_cells={})
_STAGE = re.compile(r"[A-Z][a-z-]+ing ")


@dataclass(frozen=True)
class Sources:
    """Where to find what a spec refers to. What the caller passed takes the place of a file."""

    home: Path = Path()
    """The folder that the spec's paths are relative to."""
    data: Source | None = None
    estimator: Any = None
    held_out: Source | None = None
    will_be_saved: bool = False


def gather(spec: Any, data: Any, estimator: Any, held_out: Any) -> tuple[Spec, Sources]:
    """Check the arguments of `nextbest.train`, and sort them into a spec and its sources."""
    given = {"estimator": estimator, "held_out": held_out}
    keys = {key: "(passed in Python)" for key, value in given.items() if value is not None}
    if isinstance(spec, Mapping):
        settings, home = checked_spec(spec, "the spec", **keys), Path()
    else:
        settings, home = read_spec(Path(spec), **keys), Path(spec).parent
    return settings, Sources(home, _table(data, "data"), estimator, _table(held_out, "held_out"))


def _table(table: Any, name: str) -> Source | None:
    if table is None or isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, str | os.PathLike):
        return Path(table)
    raise TableError(f"{name} must be a pandas DataFrame or a path, not {type(table).__name__}")


def train(spec: Spec, sources: Sources, progress: Progress) -> Model:
    if spec.has_pretest:
        if sources.data is not None:
            raise SpecError("diagnose.pretest learns nothing from a table; measure it with --test")
        return _from_published_figures(spec, progress)
    has_formula = spec.recommend is not None and spec.recommend.formula is not None
    if has_formula and spec.data is None and sources.data is None:
        return _without_table(spec)
    progress("Reading the table")
    return fit(spec, read_dataset(spec, sources.home, sources.data), sources, progress)


def _without_table(spec: Spec) -> Model:
    assert spec.recommend
    if spec.diagnose or spec.other_features or spec.recommend.is_joint or spec.learned:
        raise SpecError(
            "data: is required for [diagnose], [other_features], learn and joint effects"
        )
    schema, avoid = Schema(complete_without_table(spec.features)), spec.target.avoid
    check_moves_with(schema, spec.recommend)
    check_mappings(schema)
    classes = [f"not {avoid}", str(avoid)]
    if identity(avoid) in (0, 1) and not spec.target.competing:
        is_number = str(avoid) in ("0", "1") and not spec.target.condition
        classes = ["0", "1"] if is_number else ["false", "true"]
    return _assembled(spec, schema, classes, _NO_ROWS, Quality(), {})


def _from_published_figures(spec: Spec, progress: Progress) -> Model:
    assert spec.diagnose
    schema, classes = Schema(complete_without_table(spec.features)), spec.diagnose.classes or []
    check_mappings(schema)
    check_settings(spec.diagnose, schema, classes)
    rules = RuleSet(spec.rules, schema)
    check_pretest(schema, spec.diagnose, rules)
    if unread := unread_features(schema, spec.diagnose, rules):
        progress(f"Warning: no formula or rule reads {listed(unread)}; is a likelihood missing?")
    return _assembled(spec, schema, classes, _NO_ROWS, Quality(), {})


def log_warnings(line: str) -> None:
    """The `Progress` of a caller who asked for none. All but the stages' names must reach them.

    A stage's name starts as "Reading the table" does, with what is being done.
    """
    level = logging.INFO if _STAGE.match(line) else logging.WARNING
    logging.getLogger("nextbest").log(level, line)


def fit(spec: Spec, data: Dataset, sources: Sources, progress: Progress) -> Model:
    try:
        return _fit(spec, data, sources, progress)
    except EstimatorError as error:
        raise SpecError(
            f"recommend.estimator: fails on values that the spec allows ({error.__cause__!r}); "
            "narrow the feature's type or values"
        ) from error.__cause__


def _fit(spec: Spec, data: Dataset, sources: Sources, progress: Progress) -> Model:
    facts = _facts(spec, data, progress)
    check_mappings(data.schema)
    # This also refuses a bad rule, before the slow work starts.
    spec = with_implied_rules(spec, data, progress)
    parts: dict[str, Part] = {}
    quality = Quality()
    rules = RuleSet(spec.rules, data.schema, spec.actions)
    diagnosis = (
        DiagnoseTrainer(spec.diagnose, data, progress, rules, spec.target)
        if spec.diagnose
        else None
    )
    if spec.recommend:
        trainer = RecommendTrainer(spec, data, quality, progress)
        parts |= trainer.fit(
            *_own_estimator(spec, spec.recommend, data, sources), sources.will_be_saved
        )
    if diagnosis:
        class_models, quality.beliefs, quality.min_recall = diagnosis.fit()
        parts |= class_models
        if len(data.classes) == 2 and not spec.recommend:
            sought = 1 if spec.target.avoid is None else avoided_class(spec.target, data.classes)
            parts[BASELINE] = fit_baseline(data, sought)

    progress("Checking the trained model")
    return _assembled(spec, data.schema, data.classes, facts, quality, parts)


def _assembled(
    spec: Spec,
    schema: Schema,
    classes: list[str],
    facts: TrainingFacts,
    quality: Quality,
    parts: Mapping[str, Part],
) -> Model:
    packed = {name: folder.pack(part) for name, part in parts.items()}
    manifest = Manifest(
        libraries={name: version(name) for name in _LIBRARIES},
        spec=spec,
        classes=classes,
        features=list(schema),
        training=facts,
        quality=quality,
        shares_chances=True,
        checksums={name: folder.checksum(content) for name, content in packed.items()},
    )
    manifest.model_version = version_of(manifest.to_document())
    trained = Model(manifest, packed)
    manifest.probes = trained.record_probes()
    return trained


def _facts(spec: Spec, data: Dataset, progress: Progress) -> TrainingFacts:
    counts = np.bincount(data.labels, minlength=len(data.classes)).tolist()
    facts = TrainingFacts(
        rows=len(data.rows),
        class_counts=dict(zip(data.classes, counts, strict=True)),
        rows_without_target=data.unlabelled,
        rows_censored=data.censored,
        empty_cells=data.empty_cells(),
    )
    progress(
        f"Read {facts.rows:,} rows of {len(data.schema):,} features; classes {listed(data.classes)}"
    )
    for name in (
        k for k in spec.target.labels if Choices(data.target_values or data.classes).find(k) is None
    ):
        raise SpecError(f"target.labels: {quoted(name)} is not one of {listed(data.classes)}")
    if data.people is not None:
        progress(f"The rows are of {data.persons.max() + 1:,} people, each of whom counts once")
    if data.in_other_arms:
        progress(
            f"Left out {data.in_other_arms:,} rows whose treatment is empty, or is no action's"
        )
    if data.unlabelled:
        progress(f"Left out {data.unlabelled:,} rows whose target is empty")
    if data.censored:
        progress(f"{data.censored:,} rows are censored, and the weights allow for that")
    if data.weights is not None:
        progress(f"With their weights, the rows are worth about {data.effective_rows:,.0f}")
    for name, count in data.overridden.items():
        progress(f"In {count:,} rows the formula for {quoted(name)} replaces the table's own value")
    if empty := facts.empty_cells:
        emptiest = sorted(empty, key=lambda name: -empty[name])
        cells = f"{sum(empty.values()):,} empty cells in {listed(emptiest)}"
        if spec.recommend:
            progress(f"Imputed {cells}, with the training median or mode")
        if spec.diagnose:
            progress(f"Skipped {cells}, for diagnosis")
    return facts


def _own_estimator(
    spec: Spec, settings: RecommendSpec, data: Dataset, sources: Sources
) -> tuple[Any, Dataset | None]:
    """The user's estimator and its held-out rows, each None if the spec names none."""
    estimator, held_out = sources.estimator, sources.held_out
    if estimator is None and settings.estimator is not None:
        estimator = read_estimator(sources.home / settings.estimator)
    if held_out is None and settings.held_out is not None:
        held_out = sources.home / settings.held_out
    return estimator, None if held_out is None else read_more_rows(spec, held_out, data)
