"""Giving an estimator its input, and refusing it if that may not be what it was fitted on.

It gets the columns that it names, each as pandas reads it from the table. If it was fitted on
anything else, training stops and says what to pass.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nextbest.arrays import Bools, Floats
from nextbest.errors import EstimatorError, listed, quoted
from nextbest.fitted.estimator import ROUNDING, Argument, BatchedEstimator
from nextbest.spec.features import Feature
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices
from nextbest.tables.header import name_key
from nextbest.training.data.dataset import Dataset
from nextbest.training.estimators.categories import (
    Known,
    booster_categories,
    encoder_categories,
    is_categorical,
    mismatch,
)
from nextbest.training.estimators.preprocessing import is_own_code, parts_of
from nextbest.training.estimators.source_trees import refusal

_SAMPLED_ROWS, _ROWS_TRIED_ALONE = 500, 8
_TOLERANCE = 2e-5  # Compiled XGBoost may be 1e-5 from the original, which adds in float32.
_MADE_UP = re.compile(r"(?:Column_|f|x)?(\d+)")  # What libraries call the columns of an array.
# An estimator that looks values up gives one answer for both of a pair, since it knows neither.
_UNSEEN_PAIRS = (("never seen", "~"), (-987654, 987654))
_AS_FITTED = "train on the DataFrame that it was fitted on, which may be saved as Parquet"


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


def connect(estimator: Any, data: Dataset, avoid: int) -> tuple[Trial, list[str]]:
    """A trial of the estimator with its input checked, and remarks for the user."""
    if not (hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_")):
        raise refusal("must be a fitted classifier, with predict_proba and classes_")
    if getattr(estimator, "n_outputs_", 1) != 1:
        raise refusal("predicts several targets at once; fit it on the spec's target alone")
    schema, class_order = data.schema, _class_order(estimator, data)
    names = _stated_names(estimator, schema)
    columns = _columns_by_name(names, schema) if names else _columns_in_order(estimator, data)
    rows, table = _sample(data, columns)

    known = encoder_categories(estimator, list(table)) | booster_categories(estimator, table)
    has_own_code = any(map(is_own_code, parts_of(estimator)))
    for name, column in columns.items():
        cells = _with_known_words(table[name], schema[column], rows[:, column], known.get(name))
        table[name] = _typed(cells, known.get(name), has_own_code)
    has_float32 = any(str(cells.dtype).lower().startswith("float32") for cells in table.values())
    arguments = [
        _argument(name, schema[column], column, rows, table[name], known.get(name), has_float32)
        for name, column in columns.items()
    ]
    doubts = {
        a.name: doubt
        for a in arguments
        if a.name in known and (doubt := mismatch(schema[a.column], a.spellings, known[a.name]))
    }
    for name, doubt in doubts.items():
        if known[name].is_direct or known[name].library:
            raise refusal(doubt)

    batched = BatchedEstimator(estimator, arguments, bool(names), class_order, avoid, False)
    trial = _first_trial(batched, rows)
    for name, doubt in doubts.items():
        if not trial.reads(name):  # Its own code has not turned the values into those it knows.
            raise refusal(doubt)
    _compare(trial, table)
    _check_fractions(trial, schema)
    _check_rows_are_independent(trial)
    if has_own_code:
        _check_spellings(trial, schema)

    sums_to_one = bool(np.all(np.abs(trial.answers.sum(axis=1) - 1) < ROUNDING))
    trial.batched = replace(batched, sums_to_one=sums_to_one)
    return trial, _remarks(trial, known, has_float32)


def _class_order(estimator: Any, data: Dataset) -> list[int]:
    """For each of the target's classes, its column in the estimator's `predict_proba`."""
    classes, theirs = data.classes, Choices(np.asarray(estimator.classes_).tolist())
    if data.target_values:
        # The table has no one label for all who lack the event, so any name for them will do.
        event = theirs.find(True if theirs.find(classes[1]) is None else classes[1])
        if event is None or len(theirs.values) != 2:
            raise refusal(
                f"has the classes {listed(theirs.values)}, but target.competing needs two; fit it "
                f"on whether {quoted(classes[1])} came by the horizon, as true or false"
            )
        return [1 - event, event]
    order = [position for name in classes if (position := theirs.find(name)) is not None]
    if not len(order) == len(classes) == len(theirs.values):
        raise refusal(
            f"has the classes {listed(theirs.values)}, but the target has {listed(classes)}; "
            "put the labels that it was fitted on in the target column"
        )
    return order


def _stated_names(estimator: Any, schema: Schema) -> list[str]:
    """The names of the columns that it was fitted on, or none if that was a bare array.

    Not every wrapper repeats the names that the classifier within it has.
    """
    for part in parts_of(estimator):
        names = _own_names(part)
        numbers = [(match := _MADE_UP.fullmatch(name)) and int(match[1]) for name in names]
        is_made_up = numbers == list(range(len(names))) and not set(names) <= set(schema.columns)
        if names:
            return [] if is_made_up else names
    return []


def _own_names(part: Any) -> list[str]:
    for attribute in ("feature_names_in_", "feature_names_"):  # The second is CatBoost's.
        with suppress(AttributeError, TypeError, ValueError):  # It is absent, None or not fitted.
            return [str(name) for name in getattr(part, attribute)]
    return []


def _columns_by_name(names: list[str], schema: Schema) -> dict[str, int]:
    """The schema's column for each name. Only a derived feature or its sources may be left out."""
    features = _matching_names(names, schema.columns)
    columns = {name: schema.columns[feature] for name, feature in features.items()}
    allowed = set(columns.values())
    for derived, formula in schema.derivation.formulas.items():
        allowed |= {derived, *formula.columns}
    faults = []
    if unknown := [name for name in names if name not in columns]:
        faults.append(f"takes {listed(unknown)}, which the spec does not declare as features")
    if unused := [name for name, column in schema.columns.items() if column not in allowed]:
        faults.append(f"was not fitted on the spec's features {listed(unused)}")
    if not faults and len(set(columns.values())) < len(names):
        faults.append(f"takes {listed(names)}, of which some match the same feature")
    if faults:
        raise refusal(", and ".join(faults))
    return columns


def _columns_in_order(estimator: Any, data: Dataset) -> dict[str, int]:
    """Without names, the order is trusted only where the spec and the table agree on it."""
    assert data.origin
    names, in_table = list(data.schema.columns), data.origin[0].columns
    # CatBoost says 0 once it has been pickled, but keeps the names that it made up.
    count = getattr(estimator, "n_features_in_", 0) or len(_own_names(estimator))
    if count and count != len(names):
        names = [feature.name for feature in data.schema if feature.role != "derived"]
    if count and count != len(names):
        raise refusal(f"takes {count} features, but the spec has {len(data.schema)}")
    if [name for name in names if name in in_table] != [name for name in in_table if name in names]:
        raise refusal(
            "was fitted without feature names, and the spec and the table order the features "
            "differently; fit it on a DataFrame, or put both in the estimator's order"
        )
    return {name: data.schema.columns[name] for name in names}


def _matching_names(names: Iterable[str], among: Iterable[Any]) -> dict[str, Any]:
    """For each name, its equal `among` the others, or else the one that is spelt most like it.

    Letter case, spacing and underscores may differ. A name with no such match is left out.
    """
    exact = {str(other): other for other in among}
    alike: dict[str, list[Any]] = {}
    for text, other in exact.items():
        alike.setdefault(name_key(text), []).append(other)
    found = {}
    for name in names:
        matches = [exact[name]] if name in exact else alike.get(name_key(name), [])
        if len(matches) == 1:
            found[name] = matches[0]
    return found


def _sample(data: Dataset, columns: Mapping[str, int]) -> tuple[Floats, dict[str, pd.Series]]:
    """The same rows twice over: in array form, and by the estimator's names as pandas reads them.

    They are random rows, and one for each spelling of each listed value, however rare. On both
    sides, a gap is filled with another row's cell.
    """
    is_known, view = ~np.isnan(data.rows), pandas_view(data)
    chosen = set(np.random.default_rng(0).permutation(len(data.rows))[:_SAMPLED_ROWS])
    for column, feature in enumerate(data.schema):
        numbers, cells = data.rows[:, column], view[feature.name]
        if feature.levels:
            pairs = pd.DataFrame({"ours": numbers, "theirs": cells})
            chosen.update(pairs[is_known[:, column]].drop_duplicates().index)
        elif holds_numbers(cells):
            is_alike = np.isclose(cells.astype(float), numbers, rtol=1e-3)
            chosen.update(np.flatnonzero(is_known[:, column] & ~is_alike)[:10])
    rows = np.array(sorted(chosen))
    sources = np.where(is_known[rows], rows[:, None], is_known.argmax(axis=0))
    table = {
        name: view[data.schema[column].name].take(sources[:, column]).reset_index(drop=True)
        for name, column in columns.items()
    }
    return np.take_along_axis(data.rows, sources, axis=0), table


def pandas_view(data: Dataset) -> dict[str, pd.Series]:
    """By feature name, the table's column as pandas reads it, with a cell for each row.

    Our own numbers stand in for a derived feature, and where pandas leaves a file's numbers as
    text, as it does beside a "?" or with decimal commas.
    """
    assert data.origin
    table, row_numbers = data.origin
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = table.to_pandas().loc[row_numbers].reset_index(drop=True)
    except Exception as error:  # Each of pandas' readers has errors of its own.
        raise refusal(
            f"cannot be checked, since pandas cannot read {table.name} ({str(error).strip()}); "
            f"{_AS_FITTED}"
        ) from None
    view, labels = {}, _matching_names(data.schema.columns, frame.columns)
    for feature, numbers in zip(data.schema, data.rows.T, strict=True):
        cells = frame[labels[feature.name]] if feature.name in labels else pd.Series(numbers)
        is_text_in_a_file = table.first_row > 1 and not holds_numbers(cells)
        if feature.role == "derived" and holds_numbers(cells):
            own = Argument(feature.name, 0, None, table_dtype=str(cells.dtype))
            cells = pd.Series(own.cells(numbers[:, None]))
        elif is_text_in_a_file and not feature.is_coded and not _holds_words(cells, numbers):
            cells = pd.Series(numbers)
        view[feature.name] = cells
    return view


def _holds_words(cells: pd.Series, numbers: Floats) -> bool:
    """Whether the cells that have a value are words, such as yes and no, and not numerals."""
    return not cells[~np.isnan(numbers)].astype(str).str.contains(r"\d").all()


def _with_known_words(
    cells: pd.Series, feature: Feature, values: Floats, known: Known | None
) -> pd.Series:
    """pandas reads a word such as "None" as a gap. It is put back if the estimator knows it."""
    if known is None or not cells.isna().any():
        return cells
    words = pd.Series(map(feature.decode, values))
    return cells.mask(cells.isna() & words.isin(known.categories), words)


def _typed(cells: pd.Series, known: Known | None, has_own_code: bool) -> pd.Series:
    """The column in the type that the estimator's parts need.

    A booster gets its own categories. One that has none gets plain values, or it would read codes.
    """
    if known and known.library:
        is_ordered = is_categorical(cells) and cells.cat.ordered
        new = [cell for cell in cells.dropna().unique() if cell not in known.categories]
        return cells.astype(object).astype(pd.CategoricalDtype(known.categories + new, is_ordered))
    if is_categorical(cells) and not has_own_code:
        return cells.astype(cells.cat.categories.dtype)
    if not has_own_code and holds_numbers(cells.infer_objects()):
        return cells.infer_objects()  # Booleans are objects to pandas if the column has gaps.
    return cells


def _argument(
    name: str,
    feature: Feature,
    column: int,
    rows: Floats,
    cells: pd.Series,
    known: Known | None,
    has_float32: bool,
) -> Argument:
    """How to pass the feature so that `rows` give these `cells`."""
    dtype, is_numbers = str(cells.dtype), holds_numbers(cells)
    is_listed = feature.is_coded or feature.type == "boolean" or known or not is_numbers
    if not (is_listed and feature.levels) or feature.is_fractional:
        # NumPy makes float32 of a table of float32 and narrow integers. A fraction must not change
        # that, because a scaler would then round all the other columns differently.
        is_narrow = is_numbers and has_float32 and cells.dtype.itemsize <= 2
        floats = "float32" if is_narrow else "float64"
        return Argument(name, column, None, dtype=floats, table_dtype=dtype if is_numbers else None)

    pairs = Counter(zip(rows[:, column].tolist(), cells.tolist(), strict=True))
    seen = {level: cell for (level, cell), _ in reversed(pairs.most_common())}
    # A value that the table lacks is given the type of those that it has.
    kinds = {type(cell) for cell in seen.values()}
    convert = kinds.pop() if kinds in ({str}, {bool}) else lambda value: value
    declared = zip(feature.levels, feature.values or [0, 1], strict=True)
    spellings = [seen[level] if level in seen else convert(value) for level, value in declared]
    argument = Argument(name, column, spellings, feature.levels)
    if is_categorical(cells):
        categories = cells.cat.categories.tolist()
        categories += [s for s in spellings if s not in categories and not pd.isna(s)]
        if known and known.library:
            categories = known.categories
        return replace(argument, categories=categories, ordered=bool(cells.cat.ordered))
    with suppress(TypeError, ValueError, OverflowError):  # The type may not hold every value.
        pd.Series(spellings, dtype=dtype)
        return replace(argument, table_dtype=dtype)
    return argument


def _first_trial(batched: BatchedEstimator, rows: Floats) -> Trial:
    try:
        trial = Trial(batched, rows)
    except EstimatorError as error:
        cause = str(error.__cause__).partition("Stack trace")[0].strip()
        remedy = f"give a column of codes or text the type category, or {_AS_FITTED}"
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
        f"of codes the type category, or {_AS_FITTED}"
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
                        f"{_AS_FITTED}"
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


def holds_numbers(cells: pd.Series) -> bool:
    """Whether the column's type is a float, an integer or a boolean."""
    return cells.dtype.kind in "fiub"
