"""A table's outcome: its classes, each row's label, and the weights that follow-up calls for."""

from dataclasses import replace

import numpy as np

from nextbest.arrays import Bools, Floats
from nextbest.errors import FollowUpError, SpecError, TableError, listed, quoted
from nextbest.spec.features import FeatureSpec
from nextbest.spec.model_toml import MAX_CLASSES, TargetSpec
from nextbest.spec.values import Choices
from nextbest.tables.cells import with_codes
from nextbest.training.data.censoring import FollowUp, design_of
from nextbest.training.data.columns import ColumnReader, plain_number
from nextbest.training.data.dataset import Dataset

_ARM_SCALE = 6.0  # It keeps the penalty on the other inputs from shrinking a treatment's effect.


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
    values = reader.distinct(target.column, plain_number(reader, target.missing))
    if not 2 <= len(values) <= MAX_CLASSES:
        message = (
            f"{reader.name}: the target column {quoted(target.column)} must hold 2 to "
            f"{MAX_CLASSES} classes, but holds {len(values)}: {listed(values)}"
        )
        if len(values) > 2 and not any(isinstance(value, str) for value in values):
            message += "; target.at_most or target.at_least cuts a number in two"
        raise TableError(message)
    return [str(value) for value in values]


def classes_in(target: TargetSpec, known: list[str], reader: ColumnReader) -> list[str]:
    """Those of another table than the model's. It may have competing events, or name no others."""
    is_open = target.competing or known[0] == f"not {known[1]}"
    return read_classes(target, reader) if is_open else known


def read_labels(target: TargetSpec, classes: list[str], reader: ColumnReader) -> Floats:
    """Shape (rows,): each row's position in `classes`, or NaN if its target is empty."""
    if target.condition:
        return _meets_condition(target, reader)
    feature = FeatureSpec(type="category", values=list(classes))
    codes = plain_number(reader, target.missing).missing
    return reader.numbers(target.column, with_codes(feature, codes))


def _meets_condition(target: TargetSpec, reader: ColumnReader) -> Floats:
    numbers = reader.numbers(target.column, plain_number(reader, target.missing))
    within = np.clip(numbers, target.at_least, target.at_most) == numbers
    return np.where(np.isnan(numbers), np.nan, within)


def avoided_class(target: TargetSpec, classes: list[str]) -> int:
    try:
        return Choices(classes).position(target.avoid)
    except ValueError as error:
        raise SpecError(f"target.avoid: {error}") from None


def weighted(data: Dataset, target: TargetSpec, reader: ColumnReader, labelled: Bools) -> Dataset:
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
    if data.treated is not None:  # Otherwise one arm's censored would lend weight to the other's.
        design = np.hstack([design, _ARM_SCALE * (data.treated - data.treated.mean(axis=0))])
    follow_up = FollowUp(design, times[counts], data.labels == event, is_competing, weights[counts])
    if fault := follow_up.fault(horizon):
        raise FollowUpError(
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
