"""Adopting a user's fitted classifier: matching it to the spec, and compiling it if possible."""

import pickle
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.exceptions import InconsistentVersionWarning

from nextbest.arrays import Floats
from nextbest.errors import RequestError, listed
from nextbest.risk.estimator import Argument, BatchedEstimator
from nextbest.risk.importers.categories import encoded_columns, pandas_categories, spellings_for
from nextbest.risk.importers.source_trees import NotCompilableError, refusal
from nextbest.risk.importers.translate import translate
from nextbest.risk.model import RiskModel
from nextbest.spec.values import Choices
from nextbest.tables.dataset import Dataset

_CHECKED_ROWS = 500


def read_estimator(path: Path) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", InconsistentVersionWarning)
            return joblib.load(path)
    except InconsistentVersionWarning as mismatch:
        raise refusal(
            f"{path} was saved by scikit-learn {mismatch.original_sklearn_version}, and may "
            f"predict wrongly under {mismatch.current_sklearn_version}; refit it, or install "
            "that version"
        ) from None
    except OSError as error:
        raise refusal(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # Unpickling runs the user's code, which may raise anything.
        raise refusal(
            f"{path} does not unpickle ({error!r}); save it with joblib.dump, under the library "
            "versions that are installed here"
        ) from None


def adopt(estimator: Any, data: Dataset, avoid: int, progress: Callable[[str], None]) -> RiskModel:
    """The estimator as a risk model: flat trees if it compiles, and else a wrapper around it."""
    if not (hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_")):
        raise refusal("must be a fitted classifier, with predict_proba and classes_")
    if getattr(estimator, "n_outputs_", 1) != 1:
        raise refusal("predicts several targets at once; fit it on the spec's target alone")
    rows = data.imputed_rows()[:_CHECKED_ROWS]
    batched = _batched_estimator(estimator, data, avoid, rows)
    if not data.float32_columns and _depends_on_precision(batched, rows):
        progress(
            "The estimator answers differently for float32 and float64, and is given float64. If "
            "it was fitted on float32, train on a DataFrame or a Parquet file with that type"
        )
    try:
        forest = translate(batched, data.schema, rows)
    except NotCompilableError as reason:
        _check_storable(estimator)
        progress(f"The estimator will be called in batches, through predict_proba: {reason}")
        return batched
    progress("Compiled the estimator, and checked it against its own predict_proba")
    return forest


def _batched_estimator(estimator: Any, data: Dataset, avoid: int, rows: Floats) -> BatchedEstimator:
    """Wrap the estimator so that it takes rows in array form, and try it on `rows`.

    Values are first passed as the table spells them. If the estimator fails on those, they are
    passed as the spec spells them.
    """
    theirs = [str(name) for name in getattr(estimator, "feature_names_in_", [])]
    by_name = theirs != [f"Column_{i}" for i in range(len(theirs))]  # LightGBM makes those up.
    ours = _matched_names(theirs, data) if by_name else _names_by_position(estimator, data)
    names, columns = theirs if by_name else ours, [data.schema.columns[name] for name in ours]
    class_order = _class_order(estimator, data.classes)
    encoded = encoded_columns(estimator, names)
    typed = pandas_categories(estimator, [data.schema[column] for column in columns])
    for written in (data.spellings, {}):
        arguments = []
        for name, column in zip(names, columns, strict=True):
            feature = data.schema[column]
            categories = typed.get(feature.name)
            known = categories or encoded.get(name)
            spellings = spellings_for(feature, known, written.get(feature.name, {}))
            dtype = "float32" if feature.name in data.float32_columns else "float64"
            arguments.append(Argument(name, column, spellings, feature.levels, categories, dtype))
        batched = BatchedEstimator(estimator, arguments, by_name, class_order, avoid)
        try:
            batched.probabilities(rows)
        except RequestError as error:
            failure = error.__cause__
        else:
            return batched
    raise refusal(f"fails on the training rows, given with the spec's names and values: {failure}")


def _depends_on_precision(batched: BatchedEstimator, rows: Floats) -> bool:
    as_float32 = replace(
        batched, arguments=[replace(a, dtype="float32") for a in batched.arguments]
    )
    with suppress(RequestError), warnings.catch_warnings(action="ignore"):
        return bool(
            np.abs(as_float32.probabilities(rows) - batched.probabilities(rows)).max() > 1e-3
        )
    return False


def _check_storable(estimator: Any) -> None:
    try:
        pickle.dumps(estimator)
    except Exception as error:  # Pickling runs the user's code, which may raise anything.
        raise refusal(
            f"cannot be pickled ({error}); move each lambda or local function into a module that "
            "the server can import"
        ) from None


def _matched_names(theirs: list[str], data: Dataset) -> list[str]:
    """The spec's name for each of the estimator's. LightGBM writes "_" for a space."""
    features = data.schema.columns
    spaced = {name.replace(" ", "_"): name for name in features}
    names = [name if name in features else spaced.get(name, name) for name in theirs]
    faults = []
    if unknown := [name for name in names if name not in features]:
        faults.append(f"takes {listed(unknown)}, which the spec does not declare as features")
    if unused := [name for name in features if name not in names]:
        faults.append(f"was not fitted on the spec's features {listed(unused)}")
    if faults:
        raise refusal(", and ".join(faults))
    return names


def _names_by_position(estimator: Any, data: Dataset) -> list[str]:
    """Without names, the order is trusted only where the spec and the table agree on it."""
    names = list(data.schema.columns)
    if getattr(estimator, "n_features_in_", len(names)) != len(names):
        raise refusal(f"takes {estimator.n_features_in_} features, but the spec has {len(names)}")
    if names != data.table_order:
        raise refusal(
            "was fitted without feature names, and the spec and the table order the features "
            "differently; fit it on a DataFrame, or put both in the estimator's order"
        )
    return names


def _class_order(estimator: Any, classes: list[str]) -> list[int]:
    """For each of the target's classes, its column in the estimator's `predict_proba`."""
    theirs = Choices(np.asarray(estimator.classes_).tolist())
    order = [position for name in classes if (position := theirs.find(name)) is not None]
    if not len(order) == len(classes) == len(theirs.values):
        raise refusal(
            f"has the classes {listed(theirs.values)}, but the target has {listed(classes)}; "
            "put the labels that it was fitted on in the target column"
        )
    return order
