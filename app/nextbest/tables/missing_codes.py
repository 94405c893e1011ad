"""Spotting numbers that probably stand for a missing value: -99, 999, or an impossible zero."""

import re
from collections.abc import Sequence

import numpy as np

from nextbest.arrays import Floats
from nextbest.errors import listed
from nextbest.spec.values import tidy

_CUSTOMARY = re.compile(r"-1|-?(7+|8+|9+|666+|9+[5-8]|99+\.9+)")
_FEWEST_ROWS = 10
_RARE = 0.15
_UNKNOWN = re.compile(
    r"refus|declined|(don.?t|do not) know|unknown|not (sure|known|ascertained|stated|asked)"
    r"|not answered|no answer|(not |in)applicable|missing|prefer not|\bdk\b",
    re.IGNORECASE,
)
_SIGNED = re.compile(
    r"change|diff(erence)?|delta|gain|loss|score|z|sds?|excess|temp\w*|balance|net"
)
_COUNTED = re.compile(r"hours|hrs|minutes|days|count|num(ber)?|times|cig(arette)?s?|drinks|age")
_VITAL = re.compile(
    r"glucose|bmi|[sd]?bp|trestbps|pressure|systolic|diastolic|pulse|height|waist"
    r"|chol(esterol)?|[hl]dl|skin(fold)?|triceps|creatinine|ha?emoglobin|hba"
)
_NEVER_ZERO = re.compile(rf"{_VITAL.pattern}|weight|insulin|thickness|albumin")
_MAY_BE_ZERO = re.compile(
    r"dose|units|loss|gain|change|diet(ary)?|intake|per|hours|minutes|days|weeks|months|years"
    r"|count|num(ber)?|times|cig(arette)?s?|drinks|income|salary|cost|score"
)


def words_of(name: str) -> list[str]:
    """The words of a column's name, in lower case: "PatientID" has "patient" and "id"."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def means_unknown(text: object) -> bool:
    return isinstance(text, str) and _UNKNOWN.search(text) is not None


def is_never_zero(name: str, low: float, high: float) -> bool:
    """Whether a column with this range is surely a measurement, such as a pulse, and no count."""
    words = words_of(name)
    if any(map(_MAY_BE_ZERO.fullmatch, words)):
        return False
    is_named_so = "age" in words or any(map(_NEVER_ZERO.fullmatch, words))
    return bool(low > (high / 20 if is_named_so else max(high / 3, 20)))


def likely_codes(name: str, numbers: Floats) -> list[int | float]:
    """The suspect values, in order. `numbers`, of shape (values,), has no empty cells."""
    values, counts = np.unique(numbers, return_counts=True)
    is_customary = np.array([_CUSTOMARY.fullmatch(str(tidy(v))) for v in values.tolist()], bool)
    is_customary |= np.isin(values, negative := _negative_codes(name, numbers))
    if len(values) < 3 or (~is_customary).sum() < 2:
        return []
    rest = _with_neighbours(values[~is_customary], values)
    codes = negative
    # Codes come in families, such as 77, 88 and 99. If one stands out, so do those beside it.
    for side in (values < rest[0], values > rest[-1]):
        if any(_stands_out(v, n, rest) for v, n in zip(values[side], counts[side], strict=True)):
            codes += values[side].tolist()
    # A code may also hide among real values, and show only by how often it occurs.
    is_spike = counts >= 5 * max(counts[~is_customary].max(), 2)
    codes += values[is_spike & (abs(values) >= 77) & (len(rest) > 20)].tolist()
    if _has_impossible_zeros(name, numbers[~np.isin(numbers, codes)]):
        codes.append(0)
    return [tidy(code) for code in sorted(set(codes))]


def evident_codes(name: str, numbers: Floats) -> list[int | float]:
    """Those of the `likely_codes` that cannot be real values."""
    codes = likely_codes(name, numbers)
    rest = numbers[~np.isin(numbers, codes)]
    evident = [code for code in codes if _is_evident(code, np.sum(numbers == code), name, rest)]
    evident += [code for code in _negative_codes(name, numbers) if code in codes]
    # One evident code vouches for its family, which lies beyond the same end of the real values.
    sides = {np.sign(code - rest[0]) for code in evident if code}
    family = [c for c in codes if c and not rest.min() < c < rest.max()]
    return sorted(
        {*map(tidy, evident), *(code for code in family if np.sign(code - rest[0]) in sides)}
    )


def evident_codes_of_a_target(name: str, numbers: Floats) -> list[int | float]:
    """A few negative numbers beside two answers are no third class."""
    is_negative = numbers < 0
    if len(np.unique(numbers[~is_negative])) == 2 and 0 < is_negative.mean() < _RARE:
        return list(map(tidy, np.unique(numbers[is_negative]).tolist()))
    return evident_codes(name, numbers)


def describe_codes(codes: Sequence[float], numbers: Floats) -> str:
    rest = numbers[~np.isin(numbers, codes)]
    return (
        f"holds {listed(codes)} in {len(numbers) - len(rest):,} of {len(numbers):,} rows, while "
        f"the rest lie from {rest.min():g} to {rest.max():g}"
    )


def _negative_codes(name: str, numbers: Floats) -> list[float]:
    """A few small negative whole numbers below an amount. Surveys give one to each kind of gap.

    A quantity with a sign shows it in its name, reaches about as far below zero as above it, or
    thins out steadily.
    """
    values, counts = np.unique(numbers[numbers < 0], return_counts=True)
    rest, words = numbers[numbers >= 0], words_of(name)
    if not 0 < len(values) <= 5 or np.any(values % 1) or len(rest) < _FEWEST_ROWS:
        return []
    if any(map(_SIGNED.fullmatch, words)) or values[0] < -9 or len(np.unique(rest)) < 3:
        return []
    has_holes = len(values) < -values[0] or rest.min() > 0 or np.mean(rest % 1 > 0) > 0.2
    is_a_tail = np.all(np.diff([*counts, np.sum(rest == 0)]) >= 0)
    is_lopsided = rest.max() > 2 - 2 * values[0]
    is_counted = any(map(_COUNTED.fullmatch, words))
    is_apart = (has_holes and counts.sum() > 2) or (
        is_lopsided and not is_a_tail and counts.sum() > 1
    )
    return values.tolist() if is_counted or is_apart else []


def _is_evident(code: float, count: int, name: str, rest: Floats) -> bool:
    if len(rest) < _FEWEST_ROWS:
        return False
    low, high = rest.min(), rest.max()
    if code == 0:
        return any(map(_VITAL.fullmatch, words_of(name))) and bool(low > np.median(rest) / 5)
    gap, width = max(low - code, code - high), high - low
    if code == 9 and low >= 0 and high <= 5:  # As in a questionnaire; see `_stands_out`.
        return bool(3 * count < len(rest))
    if code < 0 <= low:
        # Real values too may end at -1, as the years since leaving school do.
        return bool(gap > width / 2 or code <= -99 or (code != -1 and count > 2))
    # A long tail may end in one such number by chance, and large amounts are often capped at one.
    needed = 4 if count <= 2 else 2 if abs(code) >= 9999 else 0.5
    return bool(abs(code) >= 77 and gap > needed * width)


def _with_neighbours(rest: Floats, values: Floats) -> Floats:
    """The span of `values` that `rest` covers, grown by those that adjoin it, as 7 and 8 do 6.

    Both are distinct and sorted. A range that starts at zero does not grow below it.
    """
    step = np.diff(rest).max()
    low, high = values.searchsorted(rest[[0, -1]])
    while low and values[low] - values[low - 1] <= step and not values[low - 1] < 0 <= values[low]:
        low -= 1
    while high + 1 < len(values) and values[high + 1] - values[high] <= step:
        high += 1
    return values[low : high + 1]


def _stands_out(code: float, count: int, rest: Floats) -> bool:
    """Whether a customary code lies apart from the `rest`, which are distinct and sorted."""
    if code < 0 <= rest[0]:
        return code != -1 or len(rest) > 5  # With few other values, -1 is the end of a scale.
    gap = max(rest[0] - code, code - rest[-1])
    if abs(code) < 10:  # As in a questionnaire: 1 for yes, 2 for no, and 9 for "don't know".
        return bool(code == 9 and count > 1 and gap >= 4 and not np.any(rest % 1))
    # A long tail has gaps of its own, so a code that is seen only once or twice needs a wider one.
    return bool(gap > np.ptp(rest) / 2 and (count > 2 or gap > 3 * np.diff(rest).max()))


def _has_impossible_zeros(name: str, numbers: Floats) -> bool:
    """Real zeros, as of cigarettes, have small values next to them. A blood pressure's have not."""
    positive, words = numbers[numbers > 0], words_of(name)
    distinct = len(np.unique(positive))
    if distinct <= 10 or numbers.min() != 0 or any(map(_MAY_BE_ZERO.fullmatch, words)):
        return False
    least, low, q1, median, q3 = np.quantile(positive, [0, 0.05, 0.25, 0.5, 0.75])
    if any(map(_NEVER_ZERO.fullmatch, words)):
        return bool(least > median / 20)
    is_rare = len(positive) > 0.75 * len(numbers)
    return bool(is_rare and distinct > 20 and low > 1.5 * (q3 - q1) and least > median / 4)
