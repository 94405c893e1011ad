"""Adopting a user's fitted classifier: reading it, checking it, and compiling it if possible."""

import pickle
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
from sklearn.exceptions import InconsistentVersionWarning

from nextbest.errors import listed
from nextbest.fitted.estimator import BatchedEstimator
from nextbest.fitted.risk import Caveats, RiskModel
from nextbest.fitted.trees import TreeEnsemble
from nextbest.training.data.dataset import Dataset
from nextbest.training.estimators.inputs import build_input
from nextbest.training.estimators.plausibility import (
    Gaps,
    check_direction,
    check_scale,
    has_class_weights,
    miscalibration,
    uncalibrated,
)
from nextbest.training.estimators.source_trees import NotCompilableError, refusal
from nextbest.training.estimators.translate import translate
from nextbest.training.estimators.trials import check_input

_ROWS_SCORED = 20_000


def adopt(
    estimator: Any,
    data: Dataset,
    held_out: Dataset | None,
    avoid: int,
    progress: Callable[[str], None],
) -> RiskModel:
    """The estimator as a risk model: flat trees if it compiles, and else a wrapper around it."""
    trial, remarks = check_input(build_input(estimator, data, avoid), data.schema)
    remarks.append(
        f"Its risks for {len(trial.rows):,} rows match its own predict_proba on the table as "
        "pandas reads it"
    )
    model: TreeEnsemble | BatchedEstimator
    try:
        model = translate(trial.batched, data.schema, trial.rows)
        remarks.append("Compiled the estimator, and checked it against its own predict_proba")
    except NotCompilableError as reason:
        model = trial.batched
        _check_storable(estimator)
        remarks.append(f"The estimator will be called in batches, through predict_proba: {reason}")
        if not model.sums_to_one:
            remarks.append("Its probabilities do not sum to 1, and are reported as it gives them")

    gaps, scored = Gaps(trial, data), data.sample(_ROWS_SCORED)
    probabilities = gaps.probabilities(scored)
    check_scale(model, scored, probabilities[:, avoid])
    remarks += check_direction(probabilities[:, avoid], scored.labels == avoid)
    if symptom := miscalibration(probabilities, scored, has_class_weights(estimator)):
        raise uncalibrated(symptom, "the table")
    if held_out:
        unseen = held_out.sample(_ROWS_SCORED)
        if symptom := miscalibration(gaps.probabilities(unseen), unseen, False, len(data.rows)):
            raise uncalibrated(symptom, "the held-out rows")
    if informative := gaps.informative():
        remarks.append(
            f"The estimator reads an empty cell in {listed(informative)} as telling something by "
            "itself, so a person who lacks such a value will get no risk"
        )
    for remark in remarks:
        progress(remark)
    return replace(model, caveats=Caveats(informative))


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
        remedy = "save it with joblib.dump, under the library versions that are installed here"
        if "__main__" in str(error):
            remedy = (
                "it uses code from the script or notebook that saved it (__main__), so move that "
                "code into a module that can be imported, and refit"
            )
        elif isinstance(error, ImportError):
            remedy = "it must import that module, so install it, or put it on PYTHONPATH"
        raise refusal(f"{path} does not unpickle ({error!r}); {remedy}") from None


def _check_storable(estimator: Any) -> None:
    try:
        pickle.dumps(estimator)
    except Exception as error:  # Pickling runs the user's code, which may raise anything.
        raise refusal(
            f"cannot be pickled ({error}); move each lambda or local function into a module that "
            "the server can import"
        ) from None
