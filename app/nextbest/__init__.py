"""The changes that lower a predicted risk most, and the next test worth its price.

The names in `__all__` are the public interface. The subpackages are internal.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import version as _installed_version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextbest import in_a_container as _in_a_container  # noqa: F401
from nextbest.api import Notice
from nextbest.description import DiagnoseInfo, ModelInfo, RecommendInfo
from nextbest.diagnose.messages import Answer, BeliefQuality, Evidence, Question, RunnerUp, Step
from nextbest.errors import (
    EstimatorError,
    Fault,
    ModelChangedError,
    ModelFolderError,
    NextbestError,
    RequestError,
    SpecError,
    TableError,
    UnknownModelError,
)
from nextbest.model import Model, load
from nextbest.plan.replies import (
    Batch,
    BatchResult,
    Change,
    Effect,
    Frontier,
    Plan,
    Prediction,
    Worklist,
)
from nextbest.plan.request import FeatureOverride
from nextbest.spec.features import Feature
from nextbest.spec.model_toml import Rule
from nextbest.store.folder import check_writable as _check_writable
from nextbest.store.manifest import IndirectQuality, Quality, RiskQuality, TrainingFacts

if TYPE_CHECKING:
    import pandas as pd

_File = str | os.PathLike[str]

__version__ = _installed_version("nextbest")

__all__ = [
    "Answer",
    "Batch",
    "BatchResult",
    "BeliefQuality",
    "Change",
    "DiagnoseInfo",
    "Effect",
    "EstimatorError",
    "Evidence",
    "Fault",
    "Feature",
    "FeatureOverride",
    "Frontier",
    "IndirectQuality",
    "Model",
    "ModelChangedError",
    "ModelFolderError",
    "ModelInfo",
    "NextbestError",
    "Notice",
    "Plan",
    "Prediction",
    "Quality",
    "Question",
    "RecommendInfo",
    "RequestError",
    "RiskQuality",
    "Rule",
    "RunnerUp",
    "SpecError",
    "Step",
    "TableError",
    "TrainingFacts",
    "UnknownModelError",
    "Worklist",
    "__version__",
    "load",
    "train",
]


def train(
    spec: "_File | Mapping[str, Any]",
    out: _File | None = None,
    *,
    data: "pd.DataFrame | _File | None" = None,
    estimator: Any = None,
    held_out: "pd.DataFrame | _File | None" = None,
    progress: Callable[[str], None] | None = None,
) -> Model:
    """Train the model that a model.toml, or a dict of its keys, describes.

    `data`, a fitted `estimator` and its `held_out` rows take the place of the files that the spec
    names. The model is saved if `out` names a folder. `progress` gets a line of text at each stage.
    """
    # Serving starts sooner without scikit-learn and pandas.
    from nextbest.training import run as training

    if out is not None:
        _check_writable(Path(out))
    settings, sources = training.gather(spec, data, estimator, held_out)
    sources = replace(sources, will_be_saved=out is not None)
    model = training.train(settings, sources, progress or training.log_warnings)
    if out is not None:
        model.save(out)
    return model
