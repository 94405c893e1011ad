"""Reading a spec's table into a Dataset."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from nextbest.api import LARGEST_NUMBER
from nextbest.arrays import Bools, Floats, Ints
from nextbest.errors import SpecError, TableError, listed, quoted
from nextbest.spec.derived import Derivation, agrees
from nextbest.spec.features import FeatureSpec
from nextbest.spec.model_toml import Spec, by_key
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices
from nextbest.tables.cells import with_codes
from nextbest.tables.header import refuse_repeated, require
from nextbest.tables.table import Source, Table
from nextbest.training.data.checks import (
    refuse_missing_codes,
    refuse_what_predicts_nothing,
    skip_stray_rows,
)
from nextbest.training.data.columns import ColumnReader, how_to_mend, plain_number
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.layout import (
    people_of,
    person_column,
    stray_rows,
)
from nextbest.training.data.target import classes_in, read_classes, read_labels, weighted
from nextbest.training.defaults import complete

# A table may round a derived column, or hold a few slips. More than this is another quantity.
_FAR_FROM_FORMULA, _MOST_ROWS_FAR = 0.1, 0.05


def read_dataset(spec: Spec, folder: Path, source: Source | None = None) -> Dataset:
    """Read `source` or else the table that the spec names, relative to `folder`."""
    if source is None and spec.data is None:
        raise SpecError("data: is required; it names the training table")
    target = spec.other_columns
    reader = _reader(spec, folder / str(spec.data) if source is None else source, spec.features)
    skip_stray_rows(spec.table.skip_rows or [], reader)
    treated, in_other_arms = _keep_arms(spec, reader)
    declared = dict(spec.features)
    if spec.other_features is not None:
        others = [name for name in reader.cells if name not in target and name not in declared]
        refuse_repeated(list(dict.fromkeys(others)), others, reader.name)
        declared |= dict.fromkeys(others, spec.other_features)
    if not declared:
        raise TableError(f"{reader.name} has no column besides the target, {listed(target)}")

    # Each feature takes over the table's codes, so that requests and cohorts honour them too.
    declared = {name: with_codes(f, spec.table.missing) for name, f in declared.items()}
    _find_decimal_marks(spec, declared, reader)
    classes = read_classes(spec.target, reader)
    declared = {name: _with_values(name, f, reader) for name, f in declared.items()}
    labels = read_labels(spec.target, classes, reader)
    rows, overridden = _read_rows(declared, reader)
    refuse_missing_codes(spec, declared, rows, reader)
    columns = dict(zip(declared, rows.T, strict=True))
    refuse_what_predicts_nothing(spec, declared, columns, labels, classes, reader)

    labelled = ~np.isnan(labels)
    features = []
    for name, column in columns.items():
        present = column[labelled & ~np.isnan(column)]
        if not present.size:
            raise _empty_column(name, reader)
        features.append(complete(name, declared[name], present))
    data = Dataset(
        schema=Schema(features, int(labelled.sum())),
        rows=rows[labelled],
        labels=labels[labelled].astype(np.int64),
        classes=classes,
        unlabelled=int((~labelled).sum()),
        origin=(reader.table, reader.cells.index.to_numpy()[labelled]),
        overridden=overridden,
        people=_people(spec, declared, rows, reader, labelled),
        treated=None if treated is None else treated[labelled],
        in_other_arms=in_other_arms,
    )
    return weighted(data, spec.target, reader, labelled)


def read_more_rows(spec: Spec, source: Source, like: Dataset) -> Dataset:
    """Read another table, such as a held-out one, with the features and classes of `like`."""
    features = {feature.name: feature for feature in like.schema}
    reader = _reader(spec, source, features)
    # The numbers in `skip_rows` are those of the spec's own table.
    reader.cells = reader.cells.drop(index=list(stray_rows(reader.cells)))
    treated, _ = _keep_arms(spec, reader)
    _find_decimal_marks(spec, features, reader)
    classes = like.target_values or classes_in(spec.target, like.classes, reader)
    labels = read_labels(spec.target, classes, reader)
    rows, _ = _read_rows(features, reader)
    refuse_missing_codes(spec, features, rows, reader)
    labelled = ~np.isnan(labels)
    if not labelled.any():
        raise TableError(f"{reader.name}: column {quoted(spec.target.column)} is empty")
    origin = reader.table, reader.cells.index.to_numpy()[labelled]
    positions = labels[labelled].astype(np.int64)
    data = replace(like, rows=rows[labelled], labels=positions, origin=origin, weights=None)
    data = replace(data, treated=None if treated is None else treated[labelled])
    people = _people(spec, features, rows, reader, labelled)
    return weighted(replace(data, classes=classes, people=people), spec.target, reader, labelled)


def _keep_arms(spec: Spec, reader: ColumnReader) -> tuple[Bools | None, int]:
    """`Dataset.treated` and `Dataset.in_other_arms`. The reader loses the latter rows."""
    if not spec.learned:
        return None, 0
    treated, is_placed = [], dict[str, Bools]()
    for name, learn in spec.learned.items():
        cells = reader.cells[learn.column]
        arms = cells.map(Choices([learn.against, learn.value]).find).to_numpy()
        for arm, key in enumerate(("against", "value")):
            if arm not in arms:
                raise TableError(
                    f"actions.{name}.learn.{key}: 0 rows of {reader.name} have "
                    f"{quoted(getattr(learn, key))} in {quoted(learn.column)}, which holds "
                    f"{listed(cells.unique().tolist())}"
                )
        treated.append(arms == 1)
        is_placed[learn.column] = is_placed.get(learn.column, arms == 0) | (arms == 1)
    is_kept = np.all(list(is_placed.values()), axis=0)
    reader.cells = reader.cells[is_kept]
    return np.column_stack(treated)[is_kept], int((~is_kept).sum())


def _people(
    spec: Spec, features: Collection[str], rows: Floats, reader: ColumnReader, labelled: Bools
) -> Ints | None:
    cells = reader.cells[labelled]
    name = spec.target.person or person_column(
        cells.drop(columns=[*features, *spec.other_columns], errors="ignore")
    )
    return people_of(rows[labelled], cells[name] if name else None)


def _reader(spec: Spec, source: Source, features: Mapping[str, FeatureSpec]) -> ColumnReader:
    table = Table(source, [*spec.other_columns, *features], spec.table)
    # Few clinics do every test that has published figures.
    optional = [name for name, f in features.items() if f.likelihood and spec.has_pretest]
    needed = [name for name, f in features.items() if not (f.is_optional or name in optional)]
    require([*spec.other_columns, *needed], table.columns, table.name)
    return ColumnReader(table)


def _find_decimal_marks(
    spec: Spec, features: Mapping[str, FeatureSpec], reader: ColumnReader
) -> None:
    """Only an optional feature may lack its column."""
    present = {name: feature for name, feature in features.items() if name in reader.cells}
    reader.find_decimal_marks(present | dict.fromkeys(spec.target.columns, plain_number(reader)))


def _read_rows(
    features: Mapping[str, FeatureSpec], reader: ColumnReader
) -> tuple[Floats, dict[str, int]]:
    """`Dataset.rows` and `Dataset.overridden`, for every row of the table."""
    derivation, names = Derivation(features), list(features)
    given = np.full((len(reader.cells), len(names)), np.nan)
    for column, (name, feature) in enumerate(features.items()):
        if name in reader.cells:
            given[:, column] = reader.numbers(name, feature)
        if feature.default is not None:
            given[np.isnan(given[:, column]), column] = feature.encode(feature.default)
    reader.raise_any()

    rows, overridden = given.copy(), {}
    for column, formula in derivation.formulas.items():
        name, own, values = names[column], given[:, column], formula(rows)
        values[~(np.abs(values) <= LARGEST_NUMBER)] = np.nan
        low, high = features[name].bounds
        has_sources = ~np.isnan(rows[:, formula.columns]).any(axis=1)
        rows[:, column] = np.where(has_sources | np.isnan(own), values, own)
        if (impossible := has_sources & ~((low <= values) & (values <= high))).any():
            at = int(impossible.argmax())
            result = "is not finite" if np.isnan(values[at]) else "is beyond its min or max"
            raise TableError(
                f"{reader.name}: row {reader.cells.index[at]}: features.{name}.formula {result}; "
                f"check {listed([names[source] for source in formula.columns])} there"
            )
        has_both = has_sources & ~np.isnan(own)
        differs = has_both & ~agrees(own, values)
        size = np.median(np.abs(own[has_both])) if differs.any() else 0.0
        is_far = differs & (np.abs(own - values) > _FAR_FROM_FORMULA * np.maximum(abs(own), size))
        if is_far.sum() > _MOST_ROWS_FAR * has_both.sum():
            at = int(is_far.argmax())
            raise TableError(
                f"{reader.name}: column {quoted(name)} disagrees with features.{name}.formula in "
                f"{is_far.sum():,} of {has_both.sum():,} rows. Row {reader.cells.index[at]} has "
                f"{own[at]:.4g}, and the formula gives {values[at]:.4g}. Mend the formula or its "
                "units; if it is right, remove that column from the table"
            )
        if differs.any():
            overridden[name] = int(differs.sum())
    return rows, overridden


def _with_values(name: str, feature: FeatureSpec, reader: ColumnReader) -> FeatureSpec:
    """Fill in `values` from the table, for a category or numeric ordinal that lists none."""
    if feature.is_numeric or feature.levels:
        return feature
    if feature.recode:
        raise SpecError(f"features.{name}.values: must be listed, since the feature has a recode")
    if not (values := reader.distinct(name, feature)):
        raise _empty_column(name, reader)
    if texts := reader.text_among_numbers(name, feature):
        raise TableError(
            f"{reader.name}: column {quoted(name)} {how_to_mend(texts)}. Then give it type = "
            f'"number". If it really is a category, list its values in features.{name}.values'
        )
    if feature.type == "ordinal" and any(isinstance(value, str) for value in values):
        raise SpecError(f"features.{name}.values: list {listed(values)} from lowest to highest")
    try:
        return FeatureSpec.model_validate(feature.model_dump() | {"values": values})
    except ValidationError as error:
        raise SpecError(by_key(error, ["features", name]).strip()) from None


def _empty_column(name: str, reader: ColumnReader) -> TableError:
    return TableError(f"{reader.name}: column {quoted(name)} is empty; fill it, or leave it out")
