"""Refusing a table that would train a wrong model in silence, with what to write instead."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from nextbest.api import Value
from nextbest.arrays import Floats
from nextbest.errors import TableError, listed, quoted
from nextbest.spec.features import FeatureSpec
from nextbest.spec.model_toml import Spec
from nextbest.spec.values import identity, tidy
from nextbest.tables.cells import readings
from nextbest.tables.missing_codes import describe_codes, evident_codes, evident_codes_of_a_target
from nextbest.training.data.columns import ColumnReader, plain_number
from nextbest.training.data.layout import (
    design_columns,
    follows,
    intervals,
    is_follow_up,
    is_named_as_follow_up,
    may_be_follow_up,
    stray_rows,
)


def skip_stray_rows(skipped: list[int], reader: ColumnReader) -> None:
    reader.cells = reader.cells.drop(index=skipped, errors="ignore")
    if stray := stray_rows(reader.cells):
        found = "; ".join(f"row {number} seems to hold {what}" for number, what in stray.items())
        raise TableError(
            f"{reader.name}: {found}, and no patient. Remove that, or write skip_rows = "
            f"{sorted({*skipped, *stray})} under [table]"
        )


def refuse_what_predicts_nothing(
    spec: Spec,
    features: Mapping[str, FeatureSpec],
    columns: Mapping[str, Floats],
    labels: Floats,
    classes: list[str],
    reader: ColumnReader,
) -> None:
    """A follow-up time leaks the outcome, and no patient can be asked for a sampling weight."""
    doubted = {
        name: columns[name]
        for name, feature in features.items()
        if feature.is_numeric and feature.role == "fixed" and not feature.is_predictor
    }
    if (pair := intervals(reader.cells)) and {*pair} & {*doubted, spec.target.time}:
        raise TableError(about_intervals(reader.name, *pair))
    has_class = [np.where(np.isnan(labels), np.nan, labels == c) for c in range(len(classes))]
    weights, strata = design_columns(doubted)
    times = reader.numbers(spec.target.time, plain_number(reader)) if spec.target.time else None
    faults = dict.fromkeys(weights + strata if weights or spec.target.weight else [], "")
    for name, values in doubted.items():
        may_be = is_named_as_follow_up(name) or may_be_follow_up(name, values)
        is_one = may_be and any(is_follow_up(name, values, each) for each in has_class)
        if is_one or (times is not None and follows(values, times)):
            faults[name] = "a follow-up time, which leaks the outcome; make it target.time"
    for name, fault in faults.items():
        what = fault or "a survey's weight or stratum; make a weight target.weight"
        raise TableError(
            f"{reader.name}: column {quoted(name)} looks like {what}, or leave it out. If it is "
            f"known of a patient beforehand, write is_predictor = true under [features.{name}]"
        )


def about_intervals(source: str, start: str, stop: str) -> str:
    return (
        f"{source}: each row seems to be an interval of follow-up, from {quoted(start)} to "
        f"{quoted(stop)}. A risk needs one row for each person: their values at the first "
        f"{quoted(start)}, the time from then to their last {quoted(stop)}, and how that ended"
    )


def refuse_missing_codes(
    spec: Spec, features: Mapping[str, FeatureSpec], rows: Floats, reader: ColumnReader
) -> None:
    """Stop at a number such as -99, unless the spec lists it as a value or says `missing = []`."""
    columns = {}
    for (name, feature), column in zip(features.items(), rows.T, strict=True):
        written = spec.features.get(name) or spec.other_features or feature
        is_vouched_for = written.missing == [] or written.values is not None
        is_vouched_for |= written.min is not None and -10 < written.min < 0
        if name in reader.cells and not feature.is_coded and not is_vouched_for:
            columns[name] = column
    for name in filter(None, [spec.target.column, spec.target.time]):
        plain = plain_number(reader, spec.target.missing if name == spec.target.column else None)
        is_vouched_for = [] in (spec.table.missing, spec.target.missing)
        if not is_vouched_for and all(map(readings, reader.value_counts(name, plain))):
            columns[name] = reader.numbers(name, plain)
    faults = []
    for name, column in columns.items():
        numbers = column[~np.isnan(column)]
        find = evident_codes_of_a_target if name == spec.target.column else evident_codes
        if codes := find(name, numbers):
            place = f"[features.{name}]" if name in features else "[table]"
            place = "[target]" if name == spec.target.column else place
            faults.append(
                f"\n  column {quoted(name)} {describe_codes(codes, numbers)}; see {place}"
            )
    if faults:
        raise TableError(
            f"{reader.name}:{''.join(faults[:10])}\nList each code for unknown there, in missing = "
            "[...]. If one means none, write recode = {88 = 0}, say. If they are real values, say "
            "so with missing = []"
        )
    own = {name: written.missing or [] for name, written in spec.features.items()}
    for name, column in columns.items():
        if name in features:
            refuse_erased_values(name, column, own.get(name, []), reader)


def refuse_erased_values(
    name: str, column: Floats, own_codes: Collection[Value], reader: ColumnReader
) -> None:
    """A code for the whole table must not be one of this column's ordinary values."""
    shared = {*map(identity, reader.table.settings.missing or [])} - {*map(identity, own_codes)}
    low, high = np.fmin.reduce(column), np.fmax.reduce(column)
    inside = [code for code in shared if isinstance(code, int | float) and low < code < high]
    if inside and (counts := Counter(reader.cells[name].map(identity))):
        commonest = np.unique(column[~np.isnan(column)], return_counts=True)[1].max()
        # A real code shows as a spike, far above every ordinary value.
        if erased := [tidy(code) for code in inside if 0 < counts[code] <= 5 * commonest]:
            raise TableError(
                f"{reader.name}: the table's codes for missing would erase {listed(erased)} in "
                f"{sum(counts[code] for code in erased):,} rows of {quoted(name)}, whose values "
                f"run from {low:g} to {high:g}. List each code under [target] or the features that "
                "use it"
            )
