"""What in an export is no patient and no predictor: labels, totals, follow-up, design, copies."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from nextbest.arrays import Floats, Ints
from nextbest.tables.cells import MISSING_IF_UNLISTED, readings
from nextbest.tables.missing_codes import words_of

_AT_EACH_END, _FEWEST_ROWS = 4, 20
_SUMMARY = re.compile(
    r"(grand |sub)?totals?|sum|mean|average|median|s\.?d\.?|st(an)?d(ard|\.)? ?(dev\w*\.?)?|stdev"
    r"|min(imum)?|max(imum)?|count|gesamt|summe",
    re.IGNORECASE,
)
_SURELY_FOLLOW_UP = re.compile(
    r"follow ?up|(\bfu|surv(ival)?|\b(os|[dpre]fs|dss)) ?(time|days|months|years)"
    r"|(time|days) to (event|death)|permth|^aval$"
)
_WORDS_OF_TIME = {"time", "days", "weeks", "months", "years", "duration", "t", "in", "os", "obs"}
_MAY_BE_FOLLOW_UP = re.compile(r"^\w{0,4} ?time$|^time ?to|^(tte|os|[dpre]fs|dss|lenfol|fu)$")
_MEASURED_TIME = re.compile(r"^(sit|bed|tv|free|walk|exer|run|wait|lag|pro|clot|qt|nap|ex) ?time")
_SHORTER_BY = 0.2  # In standard deviations.
_FEWEST_TIMES, _NEARLY_THE_TIME = 20, 0.8
_START, _STOP = re.compile(r"t?start|t0|entry|enter|begin"), re.compile(r"t?stop|t1|exit|end")
_SURELY_A_WEIGHT = re.compile(r"(survey|sampl(e|ing)|design|final|\bp|\bip) ?(weight|wg?t)")
_STRATA = re.compile(r"psu$|stra(ta|tum|t)?$|^strat(a|um)|ststr$|cluster")
_PERSON = re.compile(
    r"[ps]?id|mrn|usubjid|(patient|subject|participant|person|member)(id|no|nr|nbr|num|number|key)?"
    r"|(pat|pt|subj|record|study|case|chart|nhs|chi)(id|no|nr|num|number)|hospital(no|number)"
    r"|seqn|eid"
)
_MOST_ROWS_A_PERSON = 50
_CHANCE_OF_A_TWIN = 0.001
_MOST_LEFT_OUT = 40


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
        if _is_named_as_summary(row, columns) and row[is_numeric].map(_number).notna().any():
            found[number] = "totals"
        elif count >= 2 and 2 * count > (is_telling & row.map(_is_filled)).sum():
            found[number] = "labels"
    amounts = cells.iloc[:, is_numeric]
    for at, (number, row) in enumerate(cells.tail(_AT_EACH_END).iterrows(), -_AT_EACH_END):
        own = amounts.iloc[at].map(_number).to_numpy(float)
        is_large = own > 3 * sample.iloc[:, is_numeric].max().to_numpy(float)
        sums = amounts.iloc[:at, is_large].map(_number).sum().to_numpy(float)
        are_sums = np.isclose(own[is_large], sums, 1e-3).sum() >= max(np.isfinite(own).sum() / 2, 1)
        if are_sums or _is_named_as_summary(row, columns):
            found[number] = "totals"
    return found


def _is_named_as_summary(row: "pd.Series", columns: list[set[str]]) -> bool:
    words = (cell for cell, seen in zip(row, columns, strict=True) if cell not in seen)
    return any(_SUMMARY.fullmatch(str(word).rstrip(":")) for word in words)


def _is_filled(cell: str | float) -> bool:
    return str(cell).casefold() not in MISSING_IF_UNLISTED


def _number(cell: str | float) -> float:
    return float(next(iter(readings(cell).values()), "nan"))


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()


def is_named_as_follow_up(name: str) -> bool:
    return _SURELY_FOLLOW_UP.search(_spaced(name)) is not None


def may_be_follow_up(name: str, values: Floats) -> bool:
    words = _spaced(name)
    is_timed = _MAY_BE_FOLLOW_UP.search(words) and not _MEASURED_TIME.match(words)
    return bool(is_timed and len(np.unique(values)) >= _FEWEST_TIMES) or words == "time"


def follows(values: Floats, times: Floats) -> bool:
    """Whether a column is nearly the follow-up time itself, as the time to another event is."""
    known = ~np.isnan(values + times)
    if len(np.unique(values[known])) < _FEWEST_TIMES:
        return False
    return bool(
        np.corrcoef(rankdata(values[known]), rankdata(times[known]))[0, 1] > _NEARLY_THE_TIME
    )


def is_follow_up(name: str, values: Floats, had_event: Floats) -> bool:
    """A name such as "days" could mean much else, so the events must also have come early."""
    known = ~np.isnan(values + had_event)
    values, is_event = values[known], had_event[known] == 1
    if len(np.unique(values)) < 3 or values.min() < 0 or is_event.all() or not is_event.any():
        return False
    gap = (values[~is_event].mean() - values[is_event].mean()) / values.std()
    is_about_time = set(_spaced(name).split()) <= _WORDS_OF_TIME or may_be_follow_up(name, values)
    # Where nearly everyone had the event, the few others tell little.
    least = -_SHORTER_BY if is_event.mean() > 0.85 and len(values) > 50 else _SHORTER_BY
    return is_named_as_follow_up(name) or bool(is_about_time and gap > least)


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

    Rows that are equal in all features but one are one person's too, unless they could be so by
    chance. The one may be a visit's number, or all that was measured again.
    """
    if not (size := len(rows)):
        return None
    rng, links = np.random.default_rng(0), []
    codes = [pd.factorize(column, use_na_sentinel=False)[0] for column in rows.T]
    marks = rng.integers(2**63, size=(len(codes), 1), dtype=np.uint64) | np.uint64(1)
    marks = marks * pd.util.hash_array(np.ravel(codes)).reshape(-1, size)
    log_chances = np.array([np.log(np.bincount(each)[each] / size) for each in codes])
    digest, log_chance = marks.sum(axis=0), log_chances.sum(axis=0)
    others = zip(marks, log_chances, strict=True) if len(codes) <= _MOST_LEFT_OUT else ()
    for mark, its_chance in [(np.uint64(0), 0), *others]:
        (rare,) = np.nonzero(log_chance - its_chance < np.log(_CHANCE_OF_A_TWIN / size))
        _, first, kinds = np.unique((digest - mark)[rare], return_index=True, return_inverse=True)
        links.append(np.array([rare, rare[first][kinds]])[:, rare != rare[first][kinds]])
    if ids is not None:
        (named,) = np.nonzero(ids.map(_is_filled).to_numpy())
        links.append(np.array([named, size + pd.factorize(ids.iloc[named])[0]]))
    ends = np.hstack(links)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(2 * size, 2 * size))
    people = np.unique(connected_components(graph)[1][:size], return_inverse=True)[1]
    return people if people.max() + 1 < size else None
