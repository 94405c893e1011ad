"""Dividing a table into the rows that train and the rows that judge."""

from dataclasses import replace

import numpy as np

from nextbest.errors import TableError, quoted
from nextbest.spec.features import FeatureSpec, complete
from nextbest.spec.model_toml import Spec
from nextbest.spec.schema import Schema
from nextbest.tables.dataset import Dataset

_FEWEST_ROWS_A_FOLD = 10


def folds(spec: Spec, data: Dataset, count: int) -> list[tuple[Dataset, Dataset]]:
    """Each fold's training rows and held-out rows, with the classes spread evenly."""
    if len(data.rows) < _FEWEST_ROWS_A_FOLD * count:
        raise TableError(f"{len(data.rows)} rows are too few to split into {count} parts")
    fold, splits = data.folds(count), []
    for each in range(count):
        known = replace(data, schema=_schema_of(spec, data.subset(fold != each)))
        splits.append((known.subset(fold != each), known.subset(fold == each)))
    return splits


def _schema_of(spec: Spec, training: Dataset) -> Schema:
    """The features' defaults anew, so that they owe nothing to the held-out rows."""
    features = []
    for feature, column in zip(training.schema, training.rows.T, strict=True):
        if np.isnan(column).all():
            raise TableError(f"column {quoted(feature.name)} has too few values to be split")
        declared = spec.features.get(feature.name) or spec.other_features or feature
        declared = FeatureSpec.model_validate(declared.model_dump() | {"values": feature.values})
        features.append(complete(feature.name, declared, column[~np.isnan(column)]))
    return Schema(features)
