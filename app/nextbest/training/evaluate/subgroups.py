"""A model's figures for each subgroup of the held-out rows, with bootstrap intervals."""

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from nextbest.arrays import Bools, Floats, Ints
from nextbest.errors import TableError, quoted, suggestion
from nextbest.spec.features import FeatureSpec
from nextbest.spec.values import tidy
from nextbest.tables.cells import count_marks
from nextbest.tables.table import Table
from nextbest.training.data.dataset import Dataset
from nextbest.training.evaluate.intervals import FEWEST_ROWS, Rate, auc, mean, rate

_MOST_NUMBERS, _MOST_GROUPS = 10, 50
_EMPTY = "(empty)"

Groups = dict[str, Bools]
"""By each subgroup's name, which rows are in it."""


class Subgroup(BaseModel):
    """A figure is null if the group has too few rows for it. Intervals are of 95%."""

    group: str
    rows: int
    auc: Rate | None = Field(description="For diagnosis, only with two classes.")
    predicted: Rate | None = Field(description="The mean risk, or confidence in the diagnosis.")
    observed: Rate | None = Field(description="The share with the outcome, or diagnosed rightly.")
    calibration_gap: Rate | None = Field(description="Predicted less observed.")
    benefit: Rate | None = Field(None, description="The mean estimate at the spec's budget.")
    misses: dict[str, Rate | None] = Field({}, description="By class, the share named wrongly.")
    referred: Rate | None = None
    no_plan_among_those_with_outcome: Rate | None = Field(
        None, description="Among those who had the outcome, the share who were advised nothing."
    )


def groups_of(parts: list[Dataset], column: str) -> Groups:
    """Group the rows of `parts`, joined in order. Many numbers are cut at their quartiles."""
    schema = parts[0].schema
    if column in schema.columns:
        feature, at = schema[schema.columns[column]], schema.columns[column]
        numbers = np.concatenate([part.rows[:, at] for part in parts])
        names = [_EMPTY if np.isnan(n) else str(feature.decode(n)) for n in numbers]
        is_number = feature.is_numeric
    else:
        names, numbers = _other_column(parts, column)
        is_number = bool(np.all(~np.isnan(numbers) | (np.array(names) == _EMPTY)))
    is_known = ~np.isnan(numbers)
    if is_number and len(np.unique(numbers[is_known])) > _MOST_NUMBERS:
        return _by_quartile(numbers, is_known)
    order = pd.DataFrame({"number": numbers, "name": names}).sort_values(["number", "name"])
    if len(distinct := order.name.unique()) > _MOST_GROUPS:
        raise TableError(
            f"--by {quoted(column)} makes {len(distinct):,} groups; the most is {_MOST_GROUPS}"
        )
    return {name: np.array(names) == name for name in distinct}


def _other_column(parts: list[Dataset], column: str) -> tuple[list[str], Floats]:
    """The cells of a column that is no feature, as text and, where they are one, as a number."""
    assert parts[0].origin
    read = parts[0].origin[0]
    table = Table(read.source, [column], read.settings)
    if column not in table.columns:
        hint = suggestion(column, table.columns)
        raise TableError(f"--by: {table.name} has no column {quoted(column)}; {hint}")
    cells = table.to_frame()[column].loc[
        np.concatenate([part.origin[1] for part in parts if part.origin])
    ]
    plain = FeatureSpec(missing=read.settings.missing)
    reader = table.cell_readers({column: count_marks(cells, plain)})[column]
    names, numbers = [], []
    for cell in cells:
        try:
            numbers.append(reader.number(cell, plain))
            names.append(_EMPTY if np.isnan(numbers[-1]) else str(tidy(numbers[-1])))
        except ValueError:
            numbers.append(np.nan)
            names.append(str(cell).strip())
    return names, np.array(numbers)


def _by_quartile(numbers: Floats, is_known: Bools) -> Groups:
    cuts = np.unique(np.quantile(numbers[is_known], [0.25, 0.5, 0.75], method="lower"))
    groups = {}
    for band in range(len(cuts) + 1):
        if (rows := is_known & (cuts.searchsorted(numbers) == band)).any():
            groups[f"{numbers[rows].min():.6g} to {numbers[rows].max():.6g}"] = rows
    return groups | ({} if is_known.all() else {_EMPTY: ~is_known})


def of_risks(name: str, happened: Bools, risks: Floats, weights: Floats, persons: Ints) -> Subgroup:
    """The arrays are for the group's own rows."""
    is_repeated = len(np.unique(persons)) < len(persons)
    return Subgroup(
        group=name,
        rows=len(risks),
        auc=auc(happened, risks, weights, persons),
        predicted=mean(risks, weights, persons),
        observed=mean(happened, weights, persons) if is_repeated else rate(happened, weights),
        calibration_gap=_gap(risks, happened, weights, persons),
    )


def of_diagnoses(
    name: str, labels: Ints, said: Ints, confidence: Floats, weights: Floats, classes: list[str]
) -> Subgroup:
    second = np.where(said == 1, confidence, 1 - confidence)
    misses = {
        each: rate(said[labels == c] != c, weights[labels == c]) for c, each in enumerate(classes)
    }
    figures = {"auc": auc(labels == 1, second, weights) if len(classes) == 2 else None}
    return of_risks(name, said == labels, confidence, weights, np.arange(len(said))).model_copy(
        update=figures | {"misses": misses}
    )


def _gap(chances: Floats, happened: Bools, weights: Floats, persons: Ints) -> Rate | None:
    """With next to no events, resampling rows would give a falsely narrow interval."""
    if min(happened.sum(), (~happened).sum()) >= FEWEST_ROWS:
        return mean(chances - happened, weights, persons)
    if (predicted := mean(chances, weights)) is None or (seen := rate(happened, weights)) is None:
        return None
    low, high = predicted.low - seen.high, predicted.high - seen.low
    return Rate(estimate=predicted.estimate - seen.estimate, low=low, high=high)
