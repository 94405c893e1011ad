"""Trying an estimator on its input, and refusing it if that may not be what it was fitted on.

Each check changes the input in a way that should or should not matter, and compares the answers.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nextbest.arrays import Bools, Floats
from nextbest.errors import EstimatorError, listed, quoted
from nextbest.fitted.estimator import ROUNDING, BatchedEstimator
from nextbest.spec.features import Feature
from nextbest.spec.schema import Schema
from nextbest.training.estimators.categories import Known
from nextbest.training.estimators.inputs import AS_FITTED, EstimatorInput
from nextbest.training.estimators.source_trees import refusal

_ROWS_TRIED_ALONE = 8
_TOLERANCE = 2e-5  # Compiled XGBoost may be 1e-5 from the original, which adds in float32.
# An estimator that looks values up gives one answer for both of a pair, since it knows neither.
_UNSEEN_PAIRS = (("never seen", "~"), (-987654, 987654))


class Trial:
    """An estimator's `answers` (rows, classes) for `rows` of the table, given to it as `frame`."""

    def __init__(self, batched: BatchedEstimator, rows: Floats) -> None:
        self.batched, self.rows, self.frame = batched, rows, batched.frame(rows)
        self.answers = self._predict(self.frame)

    def answers_for(self, frame: pd.DataFrame) -> Floats | None:
        """None if the estimator fails."""
        with suppress(EstimatorError):
            return self._predict(frame)
        return None

    def answers_with(self, columns: Mapping[str, Any]) -> Floats | None:
        """The answers with these columns in place of the frame's, or None if it fails on them."""
        frame = self.frame.copy(deep=False)
        for name, cells in columns.items():
            frame[name] = cells
        return self.answers_for(frame)

    def is_unchanged_by(self, columns: Mapping[str, Any]) -> bool:
        return agree(self.answers_with(columns), self.answers)

    def reads(self, name: str) -> bool:
        """Whether the values in that column make any difference to it."""
        shuffled = self.frame[name].sample(frac=1, random_state=0).reset_index(drop=True)
        return not self.is_unchanged_by({name: shuffled})

    def _predict(self, frame: pd.DataFrame) -> Floats:
        # Trials provoke warnings on purpose, and a step may write into its input.
        with warnings.catch_warnings(action="ignore"):
            return self.batched.predict(frame.copy())


def check_input(given: EstimatorInput, schema: Schema) -> tuple[Trial, list[str]]:
    """A trial of the estimator with its input checked, and remarks for the user."""
    trial = _first_trial(given.batched, given.rows)
    for name, doubt in given.doubts.items():
        if not trial.reads(name):  # Its own code has not turned the values into those it knows.
            raise refusal(doubt)
    _compare(trial, given.table)
    _check_fractions(trial, schema)
    _check_rows_are_independent(trial)
    if given.has_own_code:
        _check_spellings(trial, schema)

    sums_to_one = bool(np.all(np.abs(trial.answers.sum(axis=1) - 1) < ROUNDING))
    trial.batched = replace(given.batched, sums_to_one=sums_to_one)
    return trial, _remarks(trial, given.known, given.has_float32)


def _first_trial(batched: BatchedEstimator, rows: Floats) -> Trial:
    try:
        trial = Trial(batched, rows)
    except EstimatorError as error:
        cause = str(error.__cause__).partition("Stack trace")[0].strip()
        remedy = f"give a column of codes or text the type category, or {AS_FITTED}"
        if not batched.by_name:
            remedy += ". It is given a bare array, since it has no feature_names_in_"
        raise refusal(
            f"fails on the training rows with {type(error.__cause__).__name__} ({cause}); {remedy}"
        ) from error.__cause__
    if not trial.is_unchanged_by({}):
        raise refusal("answers differently each time, so it cannot be checked; fix its random seed")
    return trial


def _compare(trial: Trial, table: Mapping[str, pd.Series]) -> None:
    """Refuse an estimator that answers differently for our input than for the table's own cells."""
    if trial.is_unchanged_by(table):
        return
    names = [name for name in table if not trial.is_unchanged_by({name: table[name]})]
    examples = []
    for name in (names or list(table))[:5]:
        pairs = zip(table[name].tolist(), trial.frame[name].tolist(), strict=True)
        cell, ours = next(((a, b) for a, b in pairs if repr(a) != repr(b)), (None, None))
        example = "" if ours is None else f": for {quoted(cell)} it is given {quoted(ours)}"
        examples.append(f"{quoted(name)}{example}")
    raise refusal(
        "our risks would differ from its own predict_proba on the table as pandas reads it, "
        f"because of the column {'; '.join(examples)}. Spell each value in one way, give a column "
        f"of codes the type category, or {AS_FITTED}"
    )


def _check_fractions(trial: Trial, schema: Schema) -> None:
    """Refuse an estimator that needs whole numbers where a plan may give it a fraction.

    One fraction makes floats of its whole column, so every row of that batch would be misread.
    """
    as_floats = {
        argument.name: replace(argument, table_dtype=None).cells(trial.rows)
        for argument in trial.batched.arguments
        for feature in [schema[argument.column]]
        if feature.is_fractional or (feature.role == "direct" and feature.type == "number")
        if trial.frame[argument.name].dtype.kind != "f"
    }
    if not trial.is_unchanged_by(as_floats):
        names = [name for name in as_floats if not trial.is_unchanged_by({name: as_floats[name]})]
        raise refusal(
            f"tells 1 from 1.0 in {listed(names or as_floats)}, so it cannot take the in-between "
            "values that a plan may give; make that feature fixed, or a direct integer or category"
        )


def _check_rows_are_independent(trial: Trial) -> None:
    """Refuse an estimator whose answer for a row depends on the rows that come with it.

    `get_dummies(drop_first=True)` and `astype("category").cat.codes` do that. They are right on a
    whole table, and wrong for one person.
    """
    frame = trial.frame
    for row in np.linspace(0, len(frame) - 1, _ROWS_TRIED_ALONE).astype(int):
        copies = frame.iloc[np.full(len(frame), row)].reset_index(drop=True)

        def is_changed(answers: Floats | None, row: int = row) -> bool:
            return answers is not None and differing(answers, trial.answers)[row]

        if is_changed(trial.answers_for(copies)):
            names = [name for name in frame if is_changed(trial.answers_with({name: copies[name]}))]
            raise refusal(
                f"gives a person a risk that depends on the other rows' {listed(names or frame)}; "
                "replace the step that works from the rows at hand with one that is fitted, such "
                "as a OneHotEncoder or a StandardScaler"
            )


def _check_spellings(trial: Trial, schema: Schema) -> None:
    """Refuse code that knows a column's values only in another spelling, such as 1 for "yes".

    Code such as `get_dummies` raises no error for a value that it has never seen, and so would
    leave that feature out of every risk.
    """
    for argument in trial.batched.arguments:
        values = trial.rows[:, argument.column]
        if np.any(values % 1) and argument.spellings is None:
            continue
        for pair in _UNSEEN_PAIRS:
            unseen, other = (trial.answers_with({argument.name: value}) for value in pair)
            if unseen is None or not agree(unseen, other):
                continue
            recognised = set(values[differing(trial.answers, unseen)])
            for cells in _other_spellings(schema[argument.column], values):
                answers = trial.answers_with({argument.name: cells})
                if answers is not None and recognised < set(values[differing(answers, unseen)]):
                    raise refusal(
                        f"knows {quoted(argument.name)} as {listed(cells.unique().tolist())}, but "
                        f"the table has {listed(trial.frame[argument.name].unique().tolist())}; "
                        f"{AS_FITTED}"
                    )


def _other_spellings(feature: Feature, values: Floats) -> Iterator[pd.Series]:
    cells = pd.Series([feature.decode(value) for value in values])
    yield cells
    for kind in (str, int, float):
        with suppress(ValueError):
            yield cells.astype(kind)


def _remarks(trial: Trial, known: Mapping[str, Known], has_float32: bool) -> list[str]:
    """What had to be assumed about its input."""
    remarks = [
        f"Warning: XGBoost stored no categories for {quoted(name)}. Its risks are right only if it "
        f"was fitted on the categories {listed(each.categories)}, in that order"
        for name, each in known.items()
        if each.is_assumed
    ]
    if not has_float32 and _depends_on_precision(trial):
        remarks.append(
            "The estimator answers differently for float32 and float64, and is given float64. If "
            "it was fitted on float32, train on a DataFrame or a Parquet file with that type"
        )
    return remarks


def _depends_on_precision(trial: Trial) -> bool:
    numbers = trial.frame[[a.name for a in trial.batched.arguments if a.spellings is None]]
    if not trial.is_unchanged_by(numbers.astype("float64")):
        return False
    answers = trial.answers_with(numbers.astype("float32"))
    return answers is not None and bool(np.abs(answers - trial.answers).max() > 1e-3)


def differing(some: Floats, others: Floats) -> Bools:
    """From two sets of answers (rows, classes) to whether they differ on each row, (rows,)."""
    return np.asarray(np.abs(some - others).max(axis=1) > _TOLERANCE)


def agree(some: Floats | None, others: Floats | None) -> bool:
    return some is not None and others is not None and not differing(some, others).any()
