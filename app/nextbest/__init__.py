"""The changes that lower a predicted risk most, and the next test worth its price.

The names in `__all__` are the public interface. The subpackages are internal.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextbest.diagnose.messages import DiagnoseRequest, Step
from nextbest.errors import (
    ModelChangedError,
    ModelFolderError,
    NextbestError,
    RequestError,
    SpecError,
    TableError,
    UnknownModelError,
)
from nextbest.model.description import ModelInfo
from nextbest.model.model import Model, load
from nextbest.recommend.batch import Batch, BatchRequest
from nextbest.recommend.plan import Frontier, Plan
from nextbest.recommend.predictor import Prediction, PredictRequest
from nextbest.recommend.request import FrontierRequest, RecommendRequest
from nextbest.storage.folder import check_writable as _check_writable

if TYPE_CHECKING:
    import pandas as pd

_File = str | os.PathLike[str]

__all__ = [
    "Batch",
    "BatchRequest",
    "DiagnoseRequest",
    "Frontier",
    "FrontierRequest",
    "Model",
    "ModelChangedError",
    "ModelFolderError",
    "ModelInfo",
    "NextbestError",
    "Plan",
    "PredictRequest",
    "Prediction",
    "RecommendRequest",
    "RequestError",
    "SpecError",
    "Step",
    "TableError",
    "UnknownModelError",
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
    from nextbest.model import sources, training

    if out is not None:
        _check_writable(Path(out))
    settings, found = sources.gather(spec, data, estimator, held_out)
    model = training.train(settings, found, progress or (lambda _: None))
    if out is not None:
        model.save(out)
    return model
