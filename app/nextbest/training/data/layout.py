"""What in an export is no patient and no predictor: labels, totals, follow-up, design, copies."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nextbest.arrays import Floats, Ints
from nextbest.tables.cells import MISSING_IF_UNLISTED, readings
from nextbest.tables.missing_codes import words_of

_AT_EACH_END, _FEWEST_ROWS = 4, 20
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|mean|average|median|gesamt|summe", re.IGNORECASE)
_SURELY_FOLLOW_UP = re.compile(
    r"follow ?up|(\bfu|surv(ival)?|\b(os|[dpre]fs|dss)) ?(time|days|months|years)"
    r"|(time|days) to (event|death)|permth|^aval$"
)
_WORDS_OF_TIME = {"time", "days", "weeks", "months", "years", "duration", "t", "in", "os", "obs"}
_SHORTER_BY = 0.2  # In standard deviations.
_START, _STOP = re.compile(r"t?start|t0|entry|enter|begin"), re.compile(r"t?stop|t1|exit|end")
_SURELY_A_WEIGHT = re.compile(r"(survey|sampl(e|ing)|design|final|\bp|\bip) ?(weight|wg?t)")
_STRATA = re.compile(r"psu$|stra(ta|tum|t)?$|^strat(a|um)|ststr$|cluster")
_PERSON = re.compile(
    r"[ps]?id|mrn|usubjid|(patient|subject|participant|person|member)(id|no|nr|nbr|num|number|key)?"
    r"|(pat|pt|subj)(id|no|nr|num)"
)
_MOST_ROWS_A_PERSON = 50
_CHANCE_OF_A_TWIN = 0.001


def stray_rows(cells: pd.DataFrame) -> dict[int, str]:
    """By number, each row at either end that holds labels or totals, and which of the two."""
    if len(cells) < _FEWEST_ROWS:
        return {}
    body = cells.iloc[_AT_EACH_END:-_AT_EACH_END]
    columns = [set(column.tolist()) for _, column in body.items()]
    sample = body.head(200).map(_number)
    is_numeric = (sample.notna().sum() > 0.8 * body.head(200).map(_is_filled).sum()).to_numpy()
    is_telling = is_numeric | [3 * len(seen) < len(body) for seen in columns]
    found = {}
    for number, row in cells.head(_AT_EACH_END).iterrows():
        is_label = [
            _is_filled(c) and not readings(c) and c not in s
            for c, s in zip(row, columns, strict=True)
        ]
        count = (is_telling & is_label).sum()
        if count >= 2 and 2 * count > (is_telling & row.map(_is_filled)).sum():
            found[number] = "labels"
    amounts = cells.iloc[:, is_numeric]
    for at, (number, row) in enumerate(cells.tail(_AT_EACH_END).iterrows(), -_AT_EACH_END):
        words = (c for c, seen in zip(row, columns, strict=True) if c not in seen)
        is_named = any(_SUMMARY.fullmatch(str(word).rstrip(":")) for word in words)
        own = amounts.iloc[at].map(_number).to_numpy(float)
        is_large = own > 3 * sample.iloc[:, is_numeric].max().to_numpy(float)
        sums = amounts.iloc[:at, is_large].map(_number).sum().to_numpy(float)
        if is_named or np.isclose(own[is_large], sums, 1e-3).sum() >= max(
            np.isfinite(own).sum() / 2, 1
        ):
            found[number] = "totals"
    return found


def _is_filled(cell: str | float) -> bool:
    return str(cell).casefold() not in MISSING_IF_UNLISTED


def _number(cell: str | float) -> float:
    return float(next(iter(readings(cell).values()), "nan"))


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()


def is_named_as_follow_up(name: str) -> bool:
    return _SURELY_FOLLOW_UP.search(_spaced(name)) is not None


def is_follow_up(name: str, values: Floats, had_event: Floats) -> bool:
    """A name such as "days" could mean much else, so the events must also have come early."""
    known = ~np.isnan(values + had_event)
    values, is_event = values[known], had_event[known] == 1
    if len(np.unique(values)) < 3 or values.min() < 0 or is_event.all() or not is_event.any():
        return False
    gap = (values[~is_event].mean() - values[is_event].mean()) / values.std()
    is_about_time = set(_spaced(name).split()) <= _WORDS_OF_TIME
    return is_named_as_follow_up(name) or bool(is_about_time and gap > _SHORTER_BY)


def intervals(cells: pd.DataFrame) -> tuple[str, str] | None:
    """The two columns, if each row is an interval of someone's follow-up from a start to a stop."""
    names = {"".join(_spaced(name).replace("time", "").split()): name for name in cells.columns}
    for start in (name for key, name in names.items() if _START.fullmatch(key)):
        for stop in (name for key, name in names.items() if _STOP.fullmatch(key)):
            first, last = (cells[name].head(1000).map(_number) for name in (start, stop))
            if (
                np.ndim(first) == np.ndim(last) == 1
                and (first < last).mean() > 0.95
                and first.any()
            ):
                return start, stop
    return None


def is_sampling_weight(name: str, values: Floats) -> bool:
    """Unlike a body's weight, it varies widely, and is either large or scaled to a mean of 1."""
    words, values = _spaced(name), values[~np.isnan(values)]
    if not re.search(r"weight|wg?t", words) or len(values) < _FEWEST_ROWS or values.min() < 0:
        return False
    is_scaled = np.median(values) > 300 or 0.9 < values.mean() < 1.1
    is_varied = values.std() > 0.4 * values.mean() and len(np.unique(values)) > 10
    return bool(_SURELY_A_WEIGHT.search(words) or (is_scaled and is_varied))


def design_columns(numbers: Mapping[str, Floats]) -> tuple[list[str], list[str]]:
    """The sampling weights among the columns, and those named as strata or clusters."""
    weights = [name for name, values in numbers.items() if is_sampling_weight(name, values)]
    return weights, [name for name in numbers if _STRATA.search(_spaced(name))]


def person_column(cells: pd.DataFrame) -> str | None:
    """A column that is named as a patient's identifier, and in which some recur."""
    for name, column in cells.items():
        if _PERSON.fullmatch("".join(words_of(name))):
            filled = column[column.map(_is_filled)]
            fewest = max(_FEWEST_ROWS, len(filled) / _MOST_ROWS_A_PERSON)
            if fewest <= filled.nunique() < len(filled):
                return str(name)
    return None


def people_of(rows: Floats, ids: "pd.Series | None") -> Ints | None:
    """A number for each row, shared by the rows of one person. None if each is someone else.

    Rows that are equal in every feature are one person's too, unless they could be so by chance.
    """
    if not len(rows):
        return None
    frame = pd.DataFrame(rows)
    size, links = len(rows), []
    if (is_repeated := frame.duplicated(keep=False).to_numpy()).any():
        codes = [pd.factorize(column, use_na_sentinel=False)[0] for column in rows.T]
        log_chance = sum(np.log(np.bincount(each)[each] / size) for each in codes)
        (copies,) = np.nonzero(is_repeated & (log_chance < np.log(_CHANCE_OF_A_TWIN / size)))
        kinds = np.unique(np.column_stack(codes)[copies], axis=0, return_inverse=True)[1]
        links.append((copies, size + kinds.ravel()))
    if ids is not None:
        (named,) = np.nonzero(ids.map(_is_filled).to_numpy())
        links.append((named, 2 * size + pd.factorize(ids.iloc[named])[0]))
    if not links:
        return None
    ends = np.hstack(links)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(3 * size, 3 * size))
    people = np.unique(connected_components(graph)[1][:size], return_inverse=True)[1]
    return people if people.max() + 1 < size else None
