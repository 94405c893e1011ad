"""Building an estimator's input: the columns that it names, each as pandas reads it from the table.

If its classes, names or categories show that it was fitted on anything else, training stops and
says what to pass. What shows only in its answers is left to `trials`.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nextbest.arrays import Floats
from nextbest.errors import listed, quoted
from nextbest.fitted.estimator import Argument, BatchedEstimator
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

_SAMPLED_ROWS = 500
_MADE_UP = re.compile(r"(?:Column_|f|x)?(\d+)")  # What libraries call the columns of an array.
AS_FITTED = "train on the DataFrame that it was fitted on, which may be saved as Parquet"


@dataclass(frozen=True)
class EstimatorInput:
    """An estimator with its arguments, and what the trials need in order to check them."""

    batched: BatchedEstimator
    rows: Floats
    """A sample of the table, in array form."""
    table: dict[str, pd.Series]
    """The same rows as pandas reads them, by the estimator's names."""
    known: dict[str, Known]
    doubts: dict[str, str]
    """By column, how its values miss the `known` ones. Code of the user's may yet convert them."""
    has_own_code: bool
    has_float32: bool


def build_input(estimator: Any, data: Dataset, avoid: int) -> EstimatorInput:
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
    return EstimatorInput(batched, rows, table, known, doubts, has_own_code, has_float32)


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
            f"{AS_FITTED}"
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


def holds_numbers(cells: pd.Series) -> bool:
    """Whether the column's type is a float, an integer or a boolean."""
    return cells.dtype.kind in "fiub"
