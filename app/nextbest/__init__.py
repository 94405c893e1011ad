"""The changes that lower a predicted risk most, and the next test worth its price.

The names in `__all__` are the public interface. The subpackages are internal.
"""

import os
from collections.abc import Callable
from pathlib import Path

from nextbest.diagnose.request import DiagnoseRequest
from nextbest.diagnose.step import Step
from nextbest.errors import (
    ModelChangedError,
    ModelFolderError,
    NextbestError,
    RequestError,
    SpecError,
    TableError,
    UnknownModelError,
)
from nextbest.features.spec import read_spec as _read_spec
from nextbest.models.description import ModelInfo
from nextbest.models.folder import check_writable as _check_writable
from nextbest.models.model import Model, load
from nextbest.predict.predictor import Prediction, PredictRequest
from nextbest.recommend.plan import Frontier, Plan
from nextbest.recommend.request import FrontierRequest, RecommendRequest

__all__ = [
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
    spec: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    progress: Callable[[str], None] | None = None,
) -> Model:
    """Train the model that a model.toml describes, and save it if `out` names a folder.

    `progress` is called with a line of text at each stage.
    """
    from nextbest.models import training  # Serving starts sooner without scikit-learn and pandas.

    if out is not None:
        _check_writable(Path(out))
    model = training.train(_read_spec(Path(spec)), Path(spec).parent, progress or (lambda _: None))
    if out is not None:
        model.save(out)
    return model
