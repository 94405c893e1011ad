"""A spec's training table as arrays."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from nextbest.arrays import Bools, Floats, Ints
from nextbest.errors import SpecError, TableError, listed, quoted
from nextbest.features.columns import ColumnReader
from nextbest.features.defaults import complete
from nextbest.features.feature import FeatureSpec
from nextbest.features.schema import Schema
from nextbest.features.spec import Spec, by_key
from nextbest.features.table import read_cells
from nextbest.messages import Value

MAX_CLASSES = 200


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    rows: Floats
    """One row a person, with NaN for an empty cell."""
    labels: Ints
    classes: list[str]
    unlabelled: int
    """How many rows of the table were left out because their target is empty."""
    table_order: list[str]
    """The features in the order of the table's columns."""
    spellings: dict[str, dict[float, Value]]
    """How the table writes each value of a feature with listed values."""

    def imputed_rows(self) -> Floats:
        typical = [feature.encode(feature.typical) for feature in self.schema]
        return np.where(np.isnan(self.rows), typical, self.rows)

    def empty_cells(self) -> dict[str, int]:
        counts = np.isnan(self.rows).sum(axis=0)
        return {f.name: int(count) for f, count in zip(self.schema, counts, strict=True) if count}

    def folds(self, count: int, seed: int = 0) -> Ints:
        """Each row's fold. Rows are shuffled, and then dealt out class by class."""
        order = np.random.default_rng(seed).permutation(len(self.rows))
        order = order[np.argsort(self.labels[order], kind="stable")]
        return np.argsort(order) % count

    def sample(self, at_most: int) -> "Dataset":
        if len(self.rows) <= at_most:
            return self
        return self.subset(np.random.default_rng(0).permutation(len(self.rows))[:at_most])

    def subset(self, keep: Bools | Ints) -> "Dataset":
        return replace(self, rows=self.rows[keep], labels=self.labels[keep])


def read_dataset(spec: Spec, folder: Path) -> Dataset:
    """Read the table that the spec names, relative to `folder`."""
    path, target = folder / spec.data, spec.target.column
    cells, separator = read_cells(path, [target, *spec.features], spec.table.encoding)
    declared = dict(spec.features)
    if spec.other_features is not None:
        others = [name for name in cells.columns if name != target and name not in declared]
        declared |= dict.fromkeys(others, spec.other_features)
    if not declared:
        raise TableError(f"{path} has no column besides the target, {quoted(target)}")

    reader = ColumnReader(path, cells, separator)
    reader.settle_decimal(spec.table.decimal, [n for n, f in declared.items() if not f.is_coded])
    classes = _classes(reader, target, path)
    declared = {name: _with_values(name, f, reader) for name, f in declared.items()}
    labels = reader.numbers(target, FeatureSpec(type="category", values=list(classes)))
    columns = {name: reader.numbers(name, feature) for name, feature in declared.items()}
    reader.raise_any()

    labelled = ~np.isnan(labels)
    features = []
    for name, column in columns.items():
        present = column[labelled & ~np.isnan(column)]
        if not present.size:
            raise TableError(f"{path}: column {quoted(name)} is empty; fill it, or leave it out")
        features.append(complete(name, declared[name], present))
    return Dataset(
        schema=Schema(features),
        rows=np.column_stack(list(columns.values()))[labelled],
        labels=labels[labelled].astype(np.int64),
        classes=classes,
        unlabelled=int((~labelled).sum()),
        table_order=[name for name in cells.columns if name in declared],
        spellings={
            f.name: reader.as_pandas_reads(f.name, columns[f.name]) for f in features if f.levels
        },
    )


def read_more_rows(spec: Spec, path: Path, like: Dataset) -> Dataset:
    """Another table with the features and classes of one that is already read."""
    target, schema = spec.target.column, like.schema
    cells, separator = read_cells(path, [target, *schema.columns], spec.table.encoding)
    reader = ColumnReader(path, cells, separator)
    reader.settle_decimal(spec.table.decimal, [f.name for f in schema if not f.is_coded])
    labels = reader.numbers(target, FeatureSpec(type="category", values=list(like.classes)))
    rows = np.column_stack([reader.numbers(feature.name, feature) for feature in schema])
    reader.raise_any()
    labelled = ~np.isnan(labels)
    if not labelled.any():
        raise TableError(f"{path}: column {quoted(target)} is empty")
    return replace(like, rows=rows[labelled], labels=labels[labelled].astype(np.int64))


def _classes(reader: ColumnReader, target: str, path: Path) -> list[str]:
    classes = [str(value) for value in reader.distinct(target)]
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise TableError(
            f"{path}: the target column {quoted(target)} must hold 2 to {MAX_CLASSES} classes, "
            f"but holds {len(classes)}: {listed(classes)}"
        )
    return classes


def _with_values(name: str, feature: FeatureSpec, reader: ColumnReader) -> FeatureSpec:
    """A category, or an ordinal of numbers, may leave its values to the table."""
    if feature.is_numeric or feature.levels:
        return feature
    values = reader.distinct(name)
    if feature.type == "ordinal" and any(isinstance(value, str) for value in values):
        raise SpecError(f"features.{name}.values: list {listed(values)} from lowest to highest")
    try:
        return FeatureSpec.model_validate(feature.model_dump() | {"values": values})
    except ValidationError as error:
        raise SpecError(by_key(error, ["features", name]).strip()) from None
