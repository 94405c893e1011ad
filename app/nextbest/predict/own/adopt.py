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
from nextbest.predict.estimator import Argument, BatchedEstimator
from nextbest.predict.own.categoricals import pandas_categories
from nextbest.predict.own.encoders import encoded_columns
from nextbest.predict.own.foreign import NotCompilableError
from nextbest.predict.own.translate import translate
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
    batched = _callable_form(estimator, data, rows)
    try:
        forest = translate(batched, data.schema, rows)
    except NotCompilableError as reason:
        progress(f"The estimator will be called in batches, through predict_proba: {reason}")
        return batched
    progress("Compiled the estimator, and checked it against its own predict_proba")
    return forest


def _callable_form(estimator: Any, data: Dataset, rows: Floats) -> BatchedEstimator:
    """Values go in as the table writes them or, failing that, as the spec does."""
    theirs = [str(name) for name in getattr(estimator, "feature_names_in_", [])]
    by_name = theirs != [f"Column_{i}" for i in range(len(theirs))]  # LightGBM makes those up.
    ours = _names(theirs, data) if by_name else _names_by_position(estimator, data)
    names, columns = theirs if by_name else ours, [data.schema.columns[name] for name in ours]
    class_order = _class_order(estimator, data.classes)
    encoded = encoded_columns(estimator, names)
    typed = pandas_categories(estimator, [data.schema[column] for column in columns])
    for written in (data.spellings, {}):
        arguments = []
        for position, (name, column) in enumerate(zip(names, columns, strict=True)):
            feature, categories = data.schema[column], typed.get(position)
            known = categories or encoded.get(name)
            spellings = _spellings(feature, known, written.get(feature.name, {}))
            arguments.append(Argument(name, column, spellings, feature.levels, categories))
        batched = BatchedEstimator(estimator, arguments, by_name, class_order)
        try:
            batched.probabilities(rows)
        except RequestError as error:
            failure = error.__cause__
        else:
            return batched
    raise _refusal(f"fails on the training rows, given with the spec's names and values: {failure}")


def _names(theirs: list[str], data: Dataset) -> list[str]:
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
        raise _refusal(", and ".join(faults))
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
        raise _refusal(
            f"has the classes {listed(theirs.values)}, but the target has {listed(classes)}; "
            "put the labels that it was fitted on in the target column"
        )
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
    is_plain_number = not (feature.is_coded or feature.type == "boolean" or encoded)
    if is_plain_number or not feature.levels or feature.role == "indirect":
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
    values = zip(feature.levels, feature.values or [0, 1], strict=True)
    return [known.get(level, value) for level, value in values]


def _refusal(reason: str) -> SpecError:
    return SpecError(f"recommend.estimator: {reason}")
