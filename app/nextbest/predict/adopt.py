"""Taking on the user's own fitted classifier: matching it to the spec, and compiling it."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.exceptions import InconsistentVersionWarning

from nextbest.arrays import Floats
from nextbest.errors import RequestError, SpecError, listed, quoted
from nextbest.features.dataset import Dataset
from nextbest.features.feature import Feature
from nextbest.features.values import Choices
from nextbest.messages import Value
from nextbest.predict.compile_trees import Input, compile_trees, plain_trees
from nextbest.predict.encoders import encoded_columns
from nextbest.predict.estimator import Argument, BatchedEstimator
from nextbest.predict.risk_model import RiskModel

_CHECKED_ROWS = 500


def read_estimator(path: Path) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", InconsistentVersionWarning)
            return joblib.load(path)
    except InconsistentVersionWarning as mismatch:
        raise _refusal(
            f"{path} was saved by scikit-learn {mismatch.original_sklearn_version}, and may "
            f"predict wrongly under {mismatch.current_sklearn_version}; refit it, or install "
            "that version"
        ) from None
    except OSError as error:
        raise _refusal(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # Unpickling runs foreign code, which may raise anything.
        raise _refusal(
            f"{path} does not unpickle ({error!r}); save it with joblib.dump, under the library "
            "versions that are installed here"
        ) from None


def adopt(estimator: Any, data: Dataset, progress: Callable[[str], None]) -> RiskModel:
    if not (hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_")):
        raise _refusal("must be a fitted classifier, with predict_proba and classes_")
    if getattr(estimator, "n_outputs_", 1) != 1:
        raise _refusal("predicts several targets at once; fit it on the spec's target alone")
    rows = data.imputed_rows()[:_CHECKED_ROWS]
    batched, expected = _callable_form(estimator, data, rows)
    if trees := plain_trees(estimator):
        inputs = [
            Input(a.column, np.array(a.spellings, dtype=float))
            if data.schema[a.column].is_coded
            else Input(a.column)
            for a in batched.arguments
        ]
        forest = compile_trees(trees, inputs, batched.class_order, data.schema)
        if np.allclose(forest.probabilities(rows), expected, rtol=0, atol=1e-12):
            progress(f"Compiled the estimator's {len(trees)} trees")
            return forest
    progress(f"The {type(estimator).__name__} will be called in batches through predict_proba")
    return batched


def _callable_form(estimator: Any, data: Dataset, rows: Floats) -> tuple[BatchedEstimator, Floats]:
    """Values go in as the table writes them or, failing that, as the spec does."""
    by_name = hasattr(estimator, "feature_names_in_")
    names = _names(estimator, data) if by_name else _names_by_position(estimator, data)
    class_order = _class_order(estimator, data.classes)
    encoded = encoded_columns(estimator, names)
    for written in (data.spellings, {}):
        arguments = []
        for name in names:
            column = data.schema.columns[name]
            spellings = _spellings(data.schema[column], encoded.get(name), written.get(name, {}))
            arguments.append(Argument(name, column, spellings))
        batched = BatchedEstimator(estimator, arguments, by_name, class_order)
        try:
            return batched, batched.probabilities(rows)
        except RequestError as error:
            failure = error.__cause__
    raise _refusal(f"fails on the training rows, given with the spec's names and values: {failure}")


def _names(estimator: Any, data: Dataset) -> list[str]:
    names = [str(name) for name in estimator.feature_names_in_]
    if unknown := [name for name in names if name not in data.schema.columns]:
        raise _refusal(f"takes {listed(unknown)}, which the spec does not declare as features")
    if unused := [name for name in data.schema.columns if name not in names]:
        raise _refusal(f"was not fitted on the spec's features {listed(unused)}")
    return names


def _names_by_position(estimator: Any, data: Dataset) -> list[str]:
    """Without names, the order is trusted only where the spec and the table agree on it."""
    names = list(data.schema.columns)
    if getattr(estimator, "n_features_in_", len(names)) != len(names):
        raise _refusal(f"takes {estimator.n_features_in_} features, but the spec has {len(names)}")
    if names != data.table_order:
        raise _refusal(
            "was fitted without feature names, and the spec and the table order the features "
            "differently; fit it on a DataFrame, or put both in the estimator's order"
        )
    return names


def _class_order(estimator: Any, classes: list[str]) -> list[int]:
    theirs = Choices(np.asarray(estimator.classes_).tolist())
    order = [position for name in classes if (position := theirs.find(name)) is not None]
    if not len(order) == len(classes) == len(theirs.values):
        raise _refusal(f"has the classes {listed(theirs.values)}, but the target {listed(classes)}")
    return order


def _spellings(
    feature: Feature, encoded: list[Any] | None, written: dict[float, Value]
) -> list[Any] | None:
    takes_any_number = feature.role == "indirect" or (
        feature.role == "direct" and not feature.levels
    )
    if encoded is not None and takes_any_number:
        raise _refusal(
            f"encodes {quoted(feature.name)} as a category, so it cannot take the in-between "
            "values that a plan may give it; make it fixed, or a direct ordinal or category"
        )
    if not (feature.is_coded or feature.type == "boolean") or feature.role == "indirect":
        return None
    known = dict(written)
    # An encoder may ignore a spelling that it does not know, and so answer wrongly in silence.
    theirs = {}
    for category in encoded or []:
        with suppress(ValueError):
            theirs[feature.encode(category)] = category
    if encoded and not theirs:
        raise _refusal(f"knows {quoted(feature.name)} as {listed(encoded)}, unlike the spec")
    known |= theirs
    return [known.get(i, value) for i, value in enumerate(feature.values or [0, 1])]


def _refusal(reason: str) -> SpecError:
    return SpecError(f"recommend.estimator: {reason}")
