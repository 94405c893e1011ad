"""Drafting a spec from a table: its target, its features, and the columns that leak the target."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

from nextbest.api import Value
from nextbest.arrays import Bools, Floats
from nextbest.errors import TableError, listed, quoted
from nextbest.spec.model_toml import TableSpec, TargetSpec
from nextbest.spec.values import Choices, identity, read_boolean, tidy
from nextbest.tables.cells import readings
from nextbest.tables.header import require
from nextbest.tables.missing_codes import (
    describe_codes,
    evident_codes_of_a_target,
    likely_codes,
    means_unknown,
)
from nextbest.tables.table import AS_A_FLAG, Table
from nextbest.training.data.checks import about_intervals
from nextbest.training.data.columns import ColumnReader, how_to_mend, plain_number
from nextbest.training.data.layout import (
    design_columns,
    follows,
    intervals,
    is_follow_up,
    person_column,
    stray_rows,
)
from nextbest.training.data.one_hot import find_groups, requirement
from nextbest.training.data.target import avoided_class, read_classes, read_labels
from nextbest.training.drafting.columns import (
    Column,
    infer_column,
    left_out,
    read_column,
    usual_horizon,
)

_MOST_NUMBERED_CLASSES = 10
_AUC_TO_FLAG, _AUC_TO_LEAVE_OUT = 0.9, 0.95
_FEWEST_ROWS_TO_JUDGE = 20
_BINS = 20
_FOLDS = 5
_FOLLOW_UP = "looks like a follow-up time, which would leak the outcome"
_ITS_EVENT = ". So would a column that says whether another event happened by then"
_DESIGN = "looks like a survey's weight or stratum; a weight belongs in target.weight"
_NO_EVENT = re.compile(
    r"(\d+ ?[:=] ?)?(0|false|no|none|no event|(event|disease).?free|a|alive|living|surviv(ed|or)"
    r"|censor(ed)?|healthy|negative|benign|normal|control)",
    re.IGNORECASE,
)
_EVENT = re.compile(r"\b(dead|died|death|deceased|recurred|progressed|relapsed?)\b", re.IGNORECASE)
_SAYS_NO_EVENT = re.compile(r"cnsr|(is_?)?(alive|survived?|censored)", re.IGNORECASE)


@dataclass(frozen=True)
class OneHotGroup:
    names: list[str]
    requirement: str

    @property
    def remark(self) -> str:
        return (
            f"{listed(self.names)}: no row has two of them set, so they may be one category. "
            f"If a plan may change them, training adds a rule that requires {self.requirement}."
        )


@dataclass(frozen=True)
class Draft:
    path: Path
    table: TableSpec
    target: TargetSpec
    class_counts: dict[str, int]
    target_remark: str | None
    """What the user should check in the target's cells, worded to follow "it"."""
    columns: list[Column]
    groups: list[OneHotGroup]

    def remarks(self) -> Iterator[str]:
        if self.target.condition:
            yield f"Check the outcome, which was guessed from a number: {self.target.condition}."
        else:
            yield f"Check the class to avoid, which was guessed: {quoted(self.target.avoid)}."
        if (time := self.target.time) and self.target.horizon:
            yield f"Check the horizon, which was guessed: {quoted(time)} {self.target.horizon:g}."
        elif time:
            yield f"Give target.horizon, in the units of {quoted(time)}. Training needs it."
        if competing := self.target.competing:
            yield (
                "Give target.competing, the values that rule the event out, such as another cause "
                f"of death. They may be {listed(competing)}. Training needs it."
            )
        if rows := self.table.skip_rows:
            yield f"Left out as labels or totals, by `skip_rows`: the rows {listed(rows)}."
        if person := self.target.person:
            yield f"Rows with one {quoted(person)} are taken for one person, and kept together."
        if weight := self.target.weight:
            yield f"Check target.weight: {quoted(weight)} looks like a survey's weight."
        if self.target_remark:
            yield f"Check the target: it {self.target_remark}."
        if rare := [name for name, count in self.class_counts.items() if count == 1]:
            yield f"Check the target's {listed(rare)}: a class of one row may be a slip."
        for column in self.columns:
            if column.remark:
                verdict = "Check" if column.is_used else "Left out"
                yield f"{verdict} {quoted(column.name)}: it {column.remark}."
        for group in self.groups:
            yield f"Check {group.remark}"


def draft(path: Path, target_name: str, settings: TableSpec) -> Draft:
    table = Table(path, [target_name], settings, AS_A_FLAG)
    require([target_name], table.columns, table.name)
    reader = ColumnReader(table)
    if stray := list(stray_rows(reader.cells)):
        reader.cells, settings = (
            reader.cells.drop(index=stray),
            settings.model_copy(update={"skip_rows": stray}),
        )
    if pair := intervals(reader.cells):
        raise TableError(about_intervals(reader.name, *pair))
    copies = Counter(reader.cells.columns)
    single = [name for name, count in copies.items() if count == 1]
    reader.find_decimal_marks(dict.fromkeys(single, plain_number(reader)))
    target, target_remark = _target(target_name, reader)
    classes = read_classes(target, reader)
    labels = read_labels(target, classes, reader)
    reader.raise_any()
    counts = {name: int(np.sum(labels == position)) for position, name in enumerate(classes)}
    repeated = "is the name of more than one column; rename them to use them"
    columns = [
        infer_column(name, reader) if count == 1 else left_out(name, repeated)
        for name, count in copies.items()
        if name != target_name
    ]
    reader.raise_any()
    numbers = {
        column.name: read_column(column.name, column.feature, reader)
        for column in columns
        if column.is_used and column.feature and column.feature.is_numeric
    }
    weights, strata = design_columns(numbers)
    has_one_weight = (
        len(weights) == 1 and not np.isnan(numbers[weights[0]][~np.isnan(labels)]).any()
    )
    keys = {
        "avoid": _event(target, counts, labels, numbers),
        "weight": weights[0] if has_one_weight else None,
        "person": person_column(reader.cells[[name for name in single if name != target_name]]),
    }
    follow_up, target = _follow_up(numbers, target.model_copy(update=keys), counts, labels)
    reasons = dict.fromkeys(weights + strata if weights else [], _DESIGN)
    alike = [n for n, v in numbers.items() if any(follows(v, numbers[time]) for time in follow_up)]
    reasons |= dict.fromkeys(follow_up + alike, _FOLLOW_UP + _ITS_EVENT * (len(alike) > 1))
    columns = [
        left_out(c.name, reasons[c.name], c.feature) if c.name in reasons else c for c in columns
    ]
    columns = _with_leaks_flagged(columns, labels, reader)
    if not any(column.is_used for column in columns):
        remarks = "".join(f"\n  {quoted(c.name)} {c.remark}" for c in columns[:20])
        raise TableError(f"{path} has no column that could be a feature{remarks}")
    groups = _one_hot_groups(columns, reader)
    return Draft(path, settings, target, counts, target_remark, columns, groups)


def _target(name: str, reader: ColumnReader) -> tuple[TargetSpec, str | None]:
    """The target, and a remark on its cells.

    A numeric target with many values becomes two classes, cut at about its lower quartile.
    """
    cells = reader.value_counts(name, plain_number(reader))
    codes: list[Value] = [cell for cell in cells if means_unknown(cell)]
    plain = plain_number(reader, codes)
    cells, cut = reader.value_counts(name, plain), None
    has_many = sum(bool(readings(cell)) for cell in cells) > _MOST_NUMBERED_CLASSES
    remark = f"holds {listed(codes)}, so that is read as missing" if codes else None
    if texts := reader.text_among_numbers(name, plain):
        remark = how_to_mend(texts).replace("in `missing`", "with --missing")
        if has_many:
            raise TableError(f"{reader.name}: the target column {quoted(name)} {remark}")
    elif all(map(readings, cells)):
        numbers = reader.numbers(name, plain)
        reader.raise_any()
        numbers = numbers[~np.isnan(numbers)]
        if evident := evident_codes_of_a_target(name, numbers):
            remark = f"{describe_codes(evident, numbers)}, so target.missing lists that"
            codes, numbers = [*codes, *evident], numbers[~np.isin(numbers, evident)]
        elif likely := likely_codes(name, numbers):
            remark = (
                f"{describe_codes(likely, numbers)}; list that in target.missing if it is unknown"
            )
        if name.lower() == "cnsr" and len(np.unique(numbers)) > 2:
            cut = 0.0  # CDISC has 0 for the event, and a number for each reason to censor.
        elif has_many:
            cut = float(np.quantile(numbers[numbers < numbers.max()], 0.25, method="lower"))
    return TargetSpec(column=name, at_most=cut, missing=codes or None), remark


def _event(
    target: TargetSpec, counts: dict[str, int], labels: Floats, numbers: dict[str, Floats]
) -> Value:
    """Guess the class to avoid. The rarer one is a poor guess where most people died."""
    classes, guess = list(counts), _likely_bad_class(counts)
    if len(classes) != 2 or target.condition:
        return guess
    other = 1 - Choices(classes).position(guess)
    if _SAYS_NO_EVENT.fullmatch(target.column) and identity(guess) in (1, "yes"):
        return as_number(classes[other])
    if set(map(identity, classes)) == {1, 2}:
        # R's survival tables have 2 for the event, and questionnaires have 1 for yes.
        sides = [np.where(np.isnan(labels), np.nan, labels == side) for side in (0, 1)]
        if any(is_follow_up(n, times, side) for n, times in numbers.items() for side in sides):
            return 2
        return 1 if target.missing else guess
    return guess


def _follow_up(
    numbers: dict[str, Floats], target: TargetSpec, counts: dict[str, int], labels: Floats
) -> tuple[list[str], TargetSpec]:
    """The columns that may be the follow-up time, and the target, with one if it needs it."""
    classes, timed = list(counts), target
    if len(classes) == 2:
        no_event = classes[1 - avoided_class(target, classes)]
    else:
        no_event = max(counts, key=lambda name: (bool(_NO_EVENT.fullmatch(name)), counts[name]))
        events = {name: count for name, count in counts.items() if name != no_event}
        avoid = _likely_bad_class(events)
        competing = [as_number(name) for name in events if identity(name) != identity(avoid)]
        timed = target.model_copy(update={"avoid": avoid, "competing": competing})
    had_event = np.where(np.isnan(labels), np.nan, labels == avoided_class(timed, classes))
    had_any = np.where(np.isnan(labels), np.nan, labels != classes.index(no_event))
    names = [name for name, times in numbers.items() if is_follow_up(name, times, had_any)]
    for name in names:
        times = numbers[name]
        # Without a horizon, someone who left early would count as having stayed well.
        if np.nanmin(times[had_any == 0]) < np.nanmax(times[had_any == 1]):
            horizon = usual_horizon(name, times, had_event, had_any) if len(names) == 1 else None
            return names, timed.model_copy(update={"time": name, "horizon": horizon})
    return names, target


def _one_hot_groups(columns: list[Column], reader: ColumnReader) -> list[OneHotGroup]:
    flags = {
        column.name: read_column(column.name, column.feature, reader)
        for column in columns
        if column.is_used and column.feature and column.feature.type == "boolean"
    }
    return [
        OneHotGroup(names, requirement(names, np.column_stack([flags[name] for name in names])))
        for names in find_groups(flags)
    ]


def _likely_bad_class(counts: dict[str, int]) -> bool | int | float | str:
    """Guess the class to avoid: one that is named as an event or a yes, and otherwise the rarest.

    A class with a single row is passed over, since it may be a typing error.
    """
    counts = {name: count for name, count in counts.items() if count > 1} or counts
    counts = {n: c for n, c in counts.items() if _EVENT.search(n)} or counts
    counts = {n: c for n, c in counts.items() if not _NO_EVENT.fullmatch(n)} or counts
    try:
        truths = {read_boolean(name, fractions=False): name for name in counts}
        name = truths[1] if len(counts) == 2 else min(counts, key=counts.__getitem__)
    except (ValueError, KeyError):
        name = min(counts, key=counts.__getitem__)
    return True if name == "true" else as_number(name)


def as_number(text: str) -> int | float | str:
    """The number that is written exactly so, as 1 is and "01" is not, or else the text."""
    number = identity(text)
    return tidy(number) if isinstance(number, int | float) and str(tidy(number)) == text else text


def _with_leaks_flagged(
    columns: list[Column], labels: Floats, reader: ColumnReader
) -> list[Column]:
    """Add a remark to each column that predicts the target suspiciously well by itself.

    The worst of them are left out, unless no feature would remain.
    """
    known = ~np.isnan(labels)
    values = {
        at: read_column(column.name, column.feature, reader)[known]
        for at, column in enumerate(columns)
        if column.is_used and column.feature
    }
    columns, is_ordered = list(columns), []
    for at in list(values):
        if np.isnan(values[at]).all():
            columns[at] = left_out(columns[at].name, "is empty wherever the target is known")
            del values[at]
        else:
            feature = columns[at].feature
            is_ordered.append(feature is not None and feature.is_numeric)
    if not values or known.sum() < _FEWEST_ROWS_TO_JUDGE:
        return columns

    aucs = _aucs_alone(np.column_stack(list(values.values())), labels[known], np.array(is_ordered))
    for at, auc in zip(values, aucs, strict=True):
        if auc >= _AUC_TO_FLAG:
            remarks = (
                f"alone tells the outcome (AUC {auc:.2f}), so it may leak it",
                columns[at].remark,
            )
            is_used = bool(auc < _AUC_TO_LEAVE_OUT or aucs.min() >= _AUC_TO_LEAVE_OUT)
            remark = ". It also ".join(filter(None, remarks))
            columns[at] = replace(columns[at], remark=remark, is_used=is_used)
    return columns


def _aucs_alone(values: Floats, labels: Floats, is_ordered: Bools) -> Floats:
    """How well each column of `values` predicts the labels: one-vs-rest AUCs, by class size.

    NaN counts as a value of its own, since whether a cell is empty can leak the target too.
    """
    classes, is_empty = np.unique(labels), np.isnan(values)
    # No two columns share a code, so that one encoder serves them all. One each would be slow.
    codes = np.zeros(values.shape, np.int64)
    for at, column in enumerate(values.T):
        own = np.unique(column, return_inverse=True)[1]
        if is_ordered[at] and own.max() > max(_BINS, len(classes)):
            edges = np.nanquantile(column, np.linspace(0, 1, _BINS + 1)[1:-1])
            own = np.where(is_empty[:, at], _BINS, edges.searchsorted(column))
        codes[:, at] = own * len(is_ordered) + at

    result, rates = np.zeros(len(is_ordered)), np.zeros(values.shape)
    for members in labels == classes[:, None]:
        for seen, unseen in KFold(_FOLDS, shuffle=True, random_state=0).split(codes):
            encoder = TargetEncoder(target_type="continuous", smooth=1.0)
            encoder.fit(codes[seen].reshape(-1, 1), np.repeat(1.0 * members[seen], len(result)))
            rates[unseen] = encoder.transform(codes[unseen].reshape(-1, 1)).reshape(len(unseen), -1)
        by_rate, by_value = (
            mannwhitneyu(scores[members], scores[~members], method="asymptotic").statistic
            / (members.sum() * (~members).sum())
            for scores in (rates, np.nan_to_num(values))
        )
        by_value = np.where(
            is_ordered & ~is_empty.any(axis=0), np.maximum(by_value, 1 - by_value), 0
        )
        result += members.mean() * np.maximum(by_rate, by_value)
    return result
