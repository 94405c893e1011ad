"""The target column: its classes, and each row's."""

import numpy as np

from nextbest.arrays import Floats
from nextbest.errors import TableError, listed, quoted
from nextbest.features.columns import ColumnReader
from nextbest.features.feature import FeatureSpec
from nextbest.features.spec import TargetSpec

MAX_CLASSES = 200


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
    values = reader.distinct(target.column)
    if not 2 <= len(values) <= MAX_CLASSES:
        is_numeric = len(values) > 2 and not any(isinstance(value, str) for value in values)
        raise TableError(
            f"{reader.name}: the target column {quoted(target.column)} must hold 2 to "
            f"{MAX_CLASSES} classes, but holds {len(values)}: {listed(values)}"
            + "; target.at_most or target.at_least cuts a number in two"
            * is_numeric
        )
    return [str(value) for value in values]


def read_labels(target: TargetSpec, classes: list[str], reader: ColumnReader) -> Floats:
    """Each row's position in `classes`, or NaN."""
    if target.condition:
        return _meets_condition(target, reader)
    return reader.numbers(target.column, FeatureSpec(type="category", values=list(classes)))


def _meets_condition(target: TargetSpec, reader: ColumnReader) -> Floats:
    numbers = reader.numbers(target.column, FeatureSpec())
    within = np.clip(numbers, target.at_least, target.at_most) == numbers
    return np.where(np.isnan(numbers), np.nan, within)
