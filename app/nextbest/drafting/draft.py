"""All that a table suggests about its spec."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from nextbest.arrays import Bools, Floats, Ints
from nextbest.drafting.columns import Column, filled, infer, is_numeral, left_out
from nextbest.errors import TableError, listed, quoted
from nextbest.spec.features import FeatureSpec
from nextbest.spec.model_toml import TableSpec, TargetSpec
from nextbest.spec.values import identity, read_boolean, tidy
from nextbest.tables.columns import ColumnReader
from nextbest.tables.dataset import read_classes, read_labels
from nextbest.tables.header import require
from nextbest.tables.table import AS_A_FLAG, Table

_MOST_NUMBERED_CLASSES = 10
_SUSPICIOUS, _GIVES_IT_AWAY = 0.9, 0.95
_FEWEST_ROWS_TO_JUDGE = 20


@dataclass(frozen=True)
class Draft:
    path: Path
    table: TableSpec
    target: TargetSpec
    class_counts: dict[str, int]
    columns: list[Column]

    def remarks(self) -> Iterator[str]:
        if self.target.condition:
            yield f"Check the outcome, which was guessed from a number: {self.target.condition}."
        else:
            yield f"Check the class to avoid, which was guessed: {quoted(self.target.avoid)}."
        if rare := [name for name, count in self.class_counts.items() if count == 1]:
            yield f"Check the target's {listed(rare)}: a class of one row may be a slip."
        for column in self.columns:
            if column.remark:
                verdict = "Check" if column.is_used else "Left out"
                yield f"{verdict} {quoted(column.name)}: it {column.remark}."


def draft(path: Path, target_name: str, settings: TableSpec) -> Draft:
    table = Table(path, [target_name], settings, AS_A_FLAG)
    require([target_name], table.columns, table.name)
    reader = ColumnReader(table)
    numeric = [name for name in reader.cells if all(map(is_numeral, filled(name, reader)))]
    reader.settle_decimal(numeric)
    target = _target(target_name, target_name in numeric, reader)
    classes = read_classes(target, reader)
    labels = read_labels(target, classes, reader)
    reader.raise_any()
    counts = {name: int(np.sum(labels == position)) for position, name in enumerate(classes)}
    columns = [infer(name, reader) for name in reader.cells if name != target_name]
    reader.raise_any()
    columns = _with_leaks_flagged(columns, labels, reader)
    if not any(column.is_used for column in columns):
        reasons = "".join(f"\n  {quoted(c.name)} {c.remark}" for c in columns[:20])
        raise TableError(f"{path} has no column that could be a feature{reasons}")
    # Other columns may have settled the decimal mark, and training does not see those.
    if reader.decimal and table.separator not in ("", ","):
        settings = settings.model_copy(update={"decimal": reader.decimal})
    target = target.model_copy(update={"avoid": _likely_bad_class(counts)})
    return Draft(path, settings, target, counts, columns)


def _target(name: str, is_numeric: bool, reader: ColumnReader) -> TargetSpec:
    """A score is no set of classes, so it is cut at about its lowest quarter."""
    if is_numeric and len(filled(name, reader)) > _MOST_NUMBERED_CLASSES:
        numbers = reader.numbers(name, FeatureSpec())
        reader.raise_any()
        cut = np.nanquantile(numbers[numbers < np.nanmax(numbers)], 0.25, method="lower")
        return TargetSpec(column=name, at_most=float(cut))
    return TargetSpec(column=name)


def _likely_bad_class(counts: dict[str, int]) -> bool | int | float | str:
    """The yes of a yes and a no, or else the rarest. A class of one row may be a slip."""
    counts = {name: count for name, count in counts.items() if count > 1} or counts
    try:
        truths = {read_boolean(name, fractions=False): name for name in counts}
        name = truths[1] if len(counts) == 2 else min(counts, key=counts.__getitem__)
    except (ValueError, KeyError):
        name = min(counts, key=counts.__getitem__)
    if name == "true":
        return True
    number = identity(name)
    return tidy(number) if isinstance(number, int | float) and str(tidy(number)) == name else name


def _with_leaks_flagged(
    columns: list[Column], labels: Floats, reader: ColumnReader
) -> list[Column]:
    known, flagged, is_leak = ~np.isnan(labels), [], []
    for column in columns:
        power = 0.0
        if column.is_used and (feature := column.feature):
            values = reader.numbers(column.name, feature)[known]
            if np.isnan(values).all():
                column = left_out(column.name, "is empty wherever the target is known")
            elif len(values) >= _FEWEST_ROWS_TO_JUDGE:
                power = telling_power(values, labels[known].astype(int), feature.is_numeric)
        if power >= _SUSPICIOUS:
            remark = f"alone tells the outcome (AUC {power:.2f}), so it may leak it"
            column = replace(column, remark=remark)
        flagged.append(column)
        is_leak.append(power >= _GIVES_IT_AWAY)
    pairs = list(zip(flagged, is_leak, strict=True))
    if not any(column.is_used and not leaks for column, leaks in pairs):
        return flagged
    return [replace(column, is_used=False) if leaks else column for column, leaks in pairs]


_BINS = 20
_FOLDS = 5


def telling_power(values: Floats, labels: Ints, is_ordered: bool) -> float:
    """The AUC of each class against the rest, averaged by their sizes. Being empty counts too."""
    is_empty = np.isnan(values)
    is_class = labels[:, None] == np.unique(labels)
    codes = np.unique(values, return_inverse=True)[1]
    if is_ordered and codes.max() > max(_BINS, is_class.shape[1]):
        edges = np.quantile(values[~is_empty], np.linspace(0, 1, _BINS + 1)[1:-1])
        codes = np.where(is_empty, _BINS, edges.searchsorted(values))
    areas = _areas(_rates_elsewhere(codes, is_class), is_class)
    if is_ordered and not is_empty.any():
        by_size = _areas(values[:, None], is_class)
        areas = np.maximum(areas, np.maximum(by_size, 1 - by_size))
    return float(areas @ is_class.mean(axis=0))


def _rates_elsewhere(codes: Ints, is_class: Bools) -> Floats:
    """For each row, how much its code favours each class among the rows of the other folds."""
    fold = np.random.default_rng(0).permutation(len(codes)) % _FOLDS
    counts = np.zeros((_FOLDS, codes.max() + 1, is_class.shape[1]))
    np.add.at(counts, (fold, codes), is_class)
    others = (counts.sum(axis=0) - counts)[fold, codes] + is_class.mean(axis=0)
    return np.asarray(others / others.sum(axis=1, keepdims=True))


def _areas(scores: Floats, is_class: Bools) -> Floats:
    members = is_class.sum(axis=0)
    above = (rankdata(scores, axis=0) * is_class).sum(axis=0) - members * (members + 1) / 2
    return np.asarray(above / (members * (len(is_class) - members)))
