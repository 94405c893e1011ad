"""A spec's training table as arrays: its features, its classes and each row's label."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from sklearn.model_selection import KFold, StratifiedKFold

from nextbest.api import LARGEST_NUMBER
from nextbest.arrays import Bools, Floats, Ints
from nextbest.errors import SpecError, TableError, listed, quoted
from nextbest.spec.derived import Derivation, agrees
from nextbest.spec.features import FeatureSpec
from nextbest.spec.model_toml import MAX_CLASSES, Spec, TargetSpec, by_key
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices
from nextbest.tables.cells import readings, with_codes
from nextbest.tables.header import refuse_repeated, require
from nextbest.tables.missing_codes import describe_codes, evident_codes
from nextbest.tables.table import Source, Table
from nextbest.training.data.censoring import FollowUp, design_of
from nextbest.training.data.columns import ColumnReader, how_to_mend
from nextbest.training.defaults import complete

# A table may round a derived column, or hold a few slips. More than this is another quantity.
_FAR_FROM_FORMULA, _MOST_ROWS_FAR = 0.1, 0.05


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    rows: Floats
    """Shape (rows, features), in array form, with NaN for an empty cell."""
    labels: Ints
    """Shape (rows,): each row's position in `classes`."""
    classes: list[str]
    unlabelled: int
    """How many rows of the table were left out because their target is empty."""
    origin: tuple[Table, Ints] | None = None
    """The table that it was read from, and each row's `Row.number` there."""
    overridden: dict[str, int] = field(default_factory=dict)
    """For each derived feature, how many of the table's own values disagree with its formula."""
    weights: Floats | None = None
    """Shape (rows,), if the spec has weights or follow-up. Only their proportions matter."""
    censored: int = 0
    """How many of the rows' follow-up ended before the horizon, without the event."""
    target_values: list[str] | None = None
    """With competing events, the table's own classes. `classes` is then the event or not."""

    @property
    def row_weights(self) -> Floats:
        """`weights` with a mean of 1, or else ones."""
        if self.weights is None:
            return np.ones(len(self.rows))
        return np.asarray(self.weights / self.weights.mean())

    @property
    def effective_rows(self) -> float:
        """How many equally weighted rows would tell as much, by Kish's formula."""
        return len(self.rows) / float(np.mean(self.row_weights**2)) if len(self.rows) else 0.0

    def imputed_rows(self) -> Floats:
        """`rows`, with each empty cell set to its feature's training median or mode.

        An empty derived cell follows from the imputed values, unless they leave it undefined.
        """
        typical, is_empty = self.schema.typical_row(), np.isnan(self.rows)
        rows = np.where(is_empty, typical, self.rows)
        for column, formula in self.schema.derivation.formulas.items():
            values = formula(rows)
            is_new = is_empty[:, column] & (np.abs(values) <= LARGEST_NUMBER)
            rows[is_new, column] = values[is_new]
        return rows

    def empty_cells(self) -> dict[str, int]:
        counts = np.isnan(self.rows).sum(axis=0)
        counts[self.schema.with_role("derived")] = 0
        return {f.name: int(count) for f, count in zip(self.schema, counts, strict=True) if count}

    def folds(self, count: int) -> list[tuple["Dataset", "Dataset"]]:
        """The training rows and the held-out rows of each fold, stratified where classes allow."""
        kind = StratifiedKFold if np.bincount(self.labels).max() >= count else KFold
        splitter = kind(min(count, len(self.rows)), shuffle=True, random_state=0)
        with warnings.catch_warnings(action="ignore"):  # A rare class may be absent from a fold.
            splits = list(splitter.split(self.rows, self.labels))
        return [(self.subset(training), self.subset(held_out)) for training, held_out in splits]

    def sample(self, at_most: int) -> "Dataset":
        if len(self.rows) <= at_most:
            return self
        return self.subset(np.random.default_rng(0).permutation(len(self.rows))[:at_most])

    def subset(self, keep: Bools | Ints) -> "Dataset":
        origin = self.origin and (self.origin[0], self.origin[1][keep])
        weights = None if self.weights is None else self.weights[keep]
        rows, labels = self.rows[keep], self.labels[keep]
        return replace(self, rows=rows, labels=labels, weights=weights, origin=origin)


def read_dataset(spec: Spec, folder: Path, source: Source | None = None) -> Dataset:
    """Read `source` or else the table that the spec names, relative to `folder`."""
    if source is None and spec.data is None:
        raise SpecError("data: is required; it names the training table")
    target = spec.target.columns
    reader = _reader(spec, folder / str(spec.data) if source is None else source, spec.features)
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
    _refuse_missing_codes(spec, declared, rows, reader)
    columns = dict(zip(declared, rows.T, strict=True))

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
    )
    return _weighted(data, spec.target, reader, labelled)


def read_more_rows(spec: Spec, source: Source, like: Dataset) -> Dataset:
    """Read another table, such as a held-out one, with the features and classes of `like`."""
    features = {feature.name: feature for feature in like.schema}
    reader = _reader(spec, source, features)
    _find_decimal_marks(spec, features, reader)
    classes = like.target_values or like.classes
    labels = read_labels(spec.target, classes, reader)
    rows, _ = _read_rows(features, reader)
    _refuse_missing_codes(spec, features, rows, reader)
    labelled = ~np.isnan(labels)
    if not labelled.any():
        raise TableError(f"{reader.name}: column {quoted(spec.target.column)} is empty")
    origin = reader.table, reader.cells.index.to_numpy()[labelled]
    positions = labels[labelled].astype(np.int64)
    data = replace(like, rows=rows[labelled], labels=positions, origin=origin, weights=None)
    return _weighted(replace(data, classes=classes), spec.target, reader, labelled)


def _weighted(data: Dataset, target: TargetSpec, reader: ColumnReader, labelled: Bools) -> Dataset:
    """The rows with their weights, and with their outcomes as they stood at the horizon."""
    if target.time is None and target.weight is None:
        return data
    weights = np.ones(len(data.rows))
    if target.weight is not None:
        weights = _amounts(target.weight, reader, labelled)
    counts = weights > 0
    if len(np.unique(data.labels[counts])) < len(np.unique(data.labels)):
        raise TableError(f"{reader.name}: {quoted(target.weight)} is 0 for a whole class")
    data = replace(data, weights=weights).subset(counts)
    if target.time is None or (horizon := target.horizon) is None:
        return data
    is_competing = np.isin(data.labels, _competing_classes(target, data.classes, reader, labelled))
    times, event = _amounts(target.time, reader, labelled), avoided_class(target, data.classes)
    design = design_of(data.schema, data.imputed_rows())
    follow_up = FollowUp(design, times[counts], data.labels == event, is_competing, weights[counts])
    if fault := follow_up.fault(horizon):
        raise TableError(
            f"{reader.name}: target.horizon is {horizon:g}, but {fault}. {quoted(target.time)} "
            f"runs from {times.min():g} to {times.max():g}; check its units"
        )
    weights = follow_up.weights_at(horizon)
    if target.competing:
        # The others get a new name, since the table's word for them would read as "alive".
        name, event = data.classes[event], 1
        data = replace(data, classes=[f"not {name}", name], target_values=data.classes)
    return replace(
        data,
        labels=np.where(follow_up.had_event(horizon), event, 1 - event),
        weights=weights,
        censored=int(follow_up.is_censored(horizon).sum()),
    ).subset(weights > 0)


def _competing_classes(
    target: TargetSpec, classes: list[str], reader: ColumnReader, labelled: Bools
) -> list[int]:
    """Their positions in `classes`. One value may be left over, and it means censoring."""
    event, column = avoided_class(target, classes), quoted(target.column)
    try:
        competing = [Choices(classes).position(value) for value in target.competing or []]
    except ValueError as error:
        raise SpecError(f"target.competing: {error}") from None
    rest = [name for at, name in enumerate(classes) if at not in (event, *competing)]
    if len(rest) > 1:
        raise SpecError(
            f"target.competing: {column} also holds {listed(rest)}, and only one value can mean "
            "that follow-up ended without an event. List each that rules the event out, such as "
            "another cause of death, in competing = [...]. If several mean no event, such as alive "
            "and lost, write one value for them in the table"
        )
    if not rest and not labelled.all():
        raise TableError(
            f"{reader.name}: with target.competing, every value of {column} is an event, and "
            f"{(~labelled).sum():,} rows are empty there. If those had no event, give them a value "
            "such as 0. If their outcome is unknown, remove them"
        )
    return competing


def _amounts(name: str, reader: ColumnReader, labelled: Bools) -> Floats:
    """A column of times or weights, which every row with a target must fill."""
    values = reader.numbers(name, plain_number(reader))
    reader.raise_any()
    if (is_bad := labelled & ~(values >= 0)).any():
        raise TableError(
            f"{reader.name}: row {reader.cells.index[is_bad.argmax()]}: column {quoted(name)} "
            f"needs a number of at least 0 if the target is known; {is_bad.sum():,} rows lack one"
        )
    return values[labelled]


def avoided_class(target: TargetSpec, classes: list[str]) -> int:
    try:
        return Choices(classes).position(target.avoid)
    except ValueError as error:
        raise SpecError(f"target.avoid: {error}") from None


def _reader(spec: Spec, source: Source, features: Mapping[str, FeatureSpec]) -> ColumnReader:
    table = Table(source, [*spec.target.columns, *features], spec.table)
    # Few clinics do every test that has published figures.
    optional = [name for name, f in features.items() if f.likelihood and spec.has_pretest]
    needed = [name for name, f in features.items() if not (f.is_optional or name in optional)]
    require([*spec.target.columns, *needed], table.columns, table.name)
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


def _refuse_missing_codes(
    spec: Spec, features: Mapping[str, FeatureSpec], rows: Floats, reader: ColumnReader
) -> None:
    """Stop at a number such as -99, unless the spec lists it as a value or says `missing = []`."""
    columns = {}
    for (name, feature), column in zip(features.items(), rows.T, strict=True):
        written = spec.features.get(name) or spec.other_features or feature
        is_vouched_for = written.missing == [] or written.values is not None
        if name in reader.cells and not feature.is_coded and not is_vouched_for:
            columns[name] = column
    plain = plain_number(reader)
    for name in filter(None, [spec.target.column, spec.target.time]):
        if spec.table.missing != [] and all(map(readings, reader.value_counts(name, plain))):
            columns[name] = reader.numbers(name, plain)
    faults = []
    for name, column in columns.items():
        numbers = column[~np.isnan(column)]
        if codes := evident_codes(name, numbers):
            place = f"[features.{name}]" if name in features else "[table]"
            faults.append(
                f"\n  column {quoted(name)} {describe_codes(codes, numbers)}; see {place}"
            )
    if faults:
        raise TableError(
            f"{reader.name}:{''.join(faults[:10])}\nList each code for unknown there, in missing = "
            "[...]. If one means none, write 0 in its place. If they are real values, say so with "
            "missing = []"
        )


def plain_number(reader: ColumnReader) -> FeatureSpec:
    """How to read a column that declares nothing of its own, such as the target."""
    return with_codes(FeatureSpec(), reader.table.settings.missing)


def _with_values(name: str, feature: FeatureSpec, reader: ColumnReader) -> FeatureSpec:
    """Fill in `values` from the table, for a category or numeric ordinal that lists none."""
    if feature.is_numeric or feature.levels:
        return feature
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


def read_classes(target: TargetSpec, reader: ColumnReader) -> list[str]:
    if target.condition:
        met = _meets_condition(target, reader)
        reader.raise_any()
        if not {0, 1} <= set(met.tolist()):
            raise TableError(
                f"{reader.name}: {quoted(target.condition)} must hold for some rows and not for "
                "others; check target.at_most and target.at_least"
            )
        return ["false", "true"]
    values = reader.distinct(target.column, plain_number(reader))
    if not 2 <= len(values) <= MAX_CLASSES:
        message = (
            f"{reader.name}: the target column {quoted(target.column)} must hold 2 to "
            f"{MAX_CLASSES} classes, but holds {len(values)}: {listed(values)}"
        )
        if len(values) > 2 and not any(isinstance(value, str) for value in values):
            message += "; target.at_most or target.at_least cuts a number in two"
        raise TableError(message)
    return [str(value) for value in values]


def read_labels(target: TargetSpec, classes: list[str], reader: ColumnReader) -> Floats:
    """Shape (rows,): each row's position in `classes`, or NaN if its target is empty."""
    if target.condition:
        return _meets_condition(target, reader)
    feature = FeatureSpec(type="category", values=list(classes))
    return reader.numbers(target.column, with_codes(feature, reader.table.settings.missing))


def _meets_condition(target: TargetSpec, reader: ColumnReader) -> Floats:
    numbers = reader.numbers(target.column, plain_number(reader))
    within = np.clip(numbers, target.at_least, target.at_most) == numbers
    return np.where(np.isnan(numbers), np.nan, within)
