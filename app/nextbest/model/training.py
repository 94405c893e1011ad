"""From a spec and its table to a trained model."""

from collections.abc import Callable
from importlib.metadata import version

import numpy as np

from nextbest.arrays import Part
from nextbest.diagnose.fitting.binning import fit_bins
from nextbest.diagnose.fitting.mixture import Recipe, fit_profiles
from nextbest.diagnose.fitting.selection import select_beliefs
from nextbest.diagnose.policy import cost_matrix
from nextbest.errors import RequestError, SpecError, listed
from nextbest.messages import Faults
from nextbest.model.model import Model
from nextbest.model.recommend_training import AdviceFitter
from nextbest.model.sources import Sources
from nextbest.model.trained import Engines, record
from nextbest.spec.model_toml import DiagnoseSpec, Spec
from nextbest.storage import folder
from nextbest.storage.manifest import (
    BeliefQuality,
    Manifest,
    Quality,
    TrainingFacts,
    version_of,
)
from nextbest.tables.dataset import Dataset, read_dataset

Progress = Callable[[str], None]
_LIBRARIES = ("nextbest", "scikit-learn", "numpy", "joblib")


def train(spec: Spec, sources: Sources, progress: Progress) -> Model:
    progress("Reading the table")
    return fit(spec, read_dataset(spec, sources.home, sources.data), sources, progress)


def fit(spec: Spec, data: Dataset, sources: Sources, progress: Progress) -> Model:
    facts = _facts(spec, data, progress)
    parts: dict[str, Part] = {}
    quality = Quality()
    if spec.diagnose:
        _check_error_cost(spec.diagnose, data.classes)
    if spec.recommend:
        parts |= AdviceFitter(spec, spec.recommend, data, quality, progress).parts(sources)
    if spec.diagnose:
        parts |= _fit_beliefs(data, quality, progress)

    packed = {name: folder.pack(part) for name, part in parts.items()}
    manifest = Manifest(
        libraries={name: version(name) for name in _LIBRARIES},
        spec=spec,
        classes=data.classes,
        features=list(data.schema),
        training=facts,
        quality=quality,
        checksums={name: folder.checksum(content) for name, content in packed.items()},
    )
    progress("Checking the trained model")
    manifest.model_version = version_of(manifest.to_document())
    try:
        manifest.probes = record(Engines.build(manifest, parts))
    except RequestError as error:
        raise SpecError(
            f"recommend.estimator: fails on values that the spec allows ({error.__cause__}); "
            "narrow the feature's type or values"
        ) from None
    return Model(manifest, packed)


def _facts(spec: Spec, data: Dataset, progress: Progress) -> TrainingFacts:
    counts = np.bincount(data.labels, minlength=len(data.classes)).tolist()
    facts = TrainingFacts(
        rows=len(data.rows),
        class_counts=dict(zip(data.classes, counts, strict=True)),
        rows_without_target=data.unlabelled,
        empty_cells=data.empty_cells(),
    )
    progress(
        f"Read {facts.rows:,} rows of {len(data.schema):,} features; classes {listed(data.classes)}"
    )
    if data.unlabelled:
        progress(f"Left out {data.unlabelled:,} rows whose target is empty")
    if empty := facts.empty_cells:
        emptiest = sorted(empty, key=lambda name: -empty[name])
        cells = f"{sum(empty.values()):,} empty cells in {listed(emptiest)}"
        if spec.recommend:
            progress(f"Imputed {cells}, with the training median or mode")
        if spec.diagnose:
            progress(f"Skipped {cells}, for diagnosis")
    return facts


def _check_error_cost(settings: DiagnoseSpec, classes: list[str]) -> None:
    faults = Faults()
    cost_matrix(settings.error_cost, classes, faults)
    try:
        faults.raise_any()
    except RequestError as error:
        lines = (f"diagnose{f.pointer.replace('/', '.')}: {f.detail}" for f in error.faults)
        raise SpecError("\n".join(lines)) from None


def _fit_beliefs(data: Dataset, quality: Quality, progress: Progress) -> dict[str, Part]:
    progress(f"Binning {len(data.schema):,} features and counting their answers")
    naive_bayes = fit_profiles(data, fit_bins(data, "supervised"), Recipe())
    selection = select_beliefs(data, progress)
    chosen, binning = selection.chosen, selection.chosen.recipe.binning
    quality.beliefs = BeliefQuality(
        kind="mixture" if selection.beliefs.is_mixture else "naive_bayes",
        profiles=len(selection.beliefs.prior),
        bins=f"{binning} quantiles" if isinstance(binning, int) else binning,
        doubt=round(chosen.doubt, 4),
        accuracy=round(chosen.accuracy, 4),
        log_loss=round(chosen.losses.mean(), 4),
        log_loss_of_naive_bayes=round(selection.naive_bayes.losses.mean(), 4),
    )
    progress(f"Chose {quality.beliefs}")
    return {"ifco_beliefs": naive_bayes.to_part(), "auto_beliefs": selection.beliefs.to_part()}
