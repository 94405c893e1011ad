"""Whether anything in a stream of visits has changed, by more than chance and enough to matter.

Each input becomes a few yes-or-no signs, such as being over one of its quantiles. The stream is cut
into blocks, and each run of blocks is compared with the rest by a likelihood-ratio test. Visits are
not independent, so the test is scaled by how much neighbouring blocks differ anyway. Bonferroni's
correction covers all the signs and runs together.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, xlogy

from nextbest.arrays import Bools, Floats, Ints
from nextbest.fhir.wording import amount, percent
from nextbest.fitted.draws import middles
from nextbest.model import Model
from nextbest.oversight.trail import Sample
from nextbest.spec.features import Feature

FEWEST_VISITS = 40
_FALSE_ALARMS = 0.01
_SMALLEST_CHANGE = 0.3
"""As Cohen's h. It is a rise from 50% to 65%, or from 2% to 8%."""
_BLOCKS, _SMALLEST_BLOCK = 32, 5
_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
_MOST_LEVELS = 12
_LIKE_A_UNIT, _LARGE_RATIO = 0.25, 1.7


class _Signs(NamedTuple):
    """Some things that hold of a visit or not, all about one topic."""

    topic: str
    words: Sequence[str]
    """For each sign, what follows "the share"."""
    counts: Bools
    """(visits,): those of which the signs are known."""
    hold: Bools
    """(visits that count, signs)."""
    feature: Feature | None = None
    values: Floats | None = None
    remedy: str = ""


class Change(NamedTuple):
    topic: str
    sentence: str


def changes(sample: Sample, model: Model) -> list[Change]:
    """The clearest comes first."""
    topics = [s for s in _signs(sample, model) if len(s.hold) >= FEWEST_VISITS and s.hold.size]
    edges = [_edges(len(each.hold)) for each in topics]
    tests = sum(len(s.words) * len(e) ** 2 / 2 for s, e in zip(topics, edges, strict=True))
    noise = [_dispersion(each.hold, _BLOCKS) for each in topics]
    # One input's own estimate is rough, and what makes its visits alike does so for the others.
    coarse = [_dispersion(each.hold, _BLOCKS // 3) for each in topics]
    shared = max(float(np.median([1, *filter(None, each)])) for each in (noise, coarse))
    found = []
    for signs, own_edges, own_noise in zip(topics, edges, noise, strict=True):
        evidence, sign, start, end = _clearest(signs.hold, own_edges)
        if (evidence := evidence / max(own_noise, shared, 1)) > chdtri(1, _FALSE_ALARMS / tests):
            sentence = _in_words(signs, sign, slice(start, end), sample.times, model)
            found.append((evidence, Change(signs.topic, sentence)))
    return [change for _, change in sorted(found, reverse=True)]


def far_from_the_model(sample: Sample, model: Model) -> Iterator[Change]:
    """A wrong unit may be older than the trail. It then shows against what the model knows."""
    for at, feature in enumerate(model.schema):
        values = sample.rows[~np.isnan(sample.rows[:, at]), at]
        if not feature.is_numeric or len(values) < FEWEST_VISITS:
            continue
        low, middle, high = known_range(model, at)
        if (median := float(np.median(values))) < low or median > high:
            ends = " to ".join(amount(feature, end) for end in (low, high))
            said = f"its median is {amount(feature, median)}, and the model knows {ends}."
            hint = _unit_hint(feature, middle, median, model) or "Check its units."
            yield Change(feature.name, f"{feature.label}: {said} {hint}")


def known_range(model: Model, column: int) -> tuple[float, float, float]:
    """The least, the middle and the greatest value that the model has met, or else NaN."""
    feature = model.schema[column]
    if feature.training_min is not None and feature.training_max is not None:
        return feature.training_min, feature.encode(feature.typical), feature.training_max
    quantiles = (
        model.fitted.imputer.quantiles[column] if model.manifest.spec.recommend else [np.nan]
    )
    return float(quantiles[0]), float(np.median(quantiles)), float(quantiles[-1])


def _signs(sample: Sample, model: Model) -> Iterator[_Signs]:
    everyone, is_read = np.ones(len(sample.times), np.bool_), sample.is_read
    refused = sample.is_refused[is_read, None]
    yield _Signs("Refusals", ["of people who get no figure"], is_read, refused)
    has_risk = ~np.isnan(sample.risks)
    cuts, hold = _cut(sample.risks[has_risk])
    yield _Signs("The risk", [f"over {percent(cut)}" for cut in cuts], has_risk, hold)
    for at, feature in enumerate(model.schema):
        is_known = ~np.isnan(sample.rows[:, at])
        values, name = sample.rows[is_known, at], feature.name
        remedy = "Check its units and codes at their source."
        words, hold = ["of people who get an error for it"], sample.faulty[:, at, None]
        yield _Signs(name, words, everyone, hold, feature, remedy=remedy)
        yield _Signs(name, ["for whom it is missing"], is_read, ~is_known[is_read, None], feature)
        if feature.type == "boolean" or feature.is_coded:
            levels, counts = np.unique(values, return_counts=True)
            levels = levels[np.argsort(-counts)[:_MOST_LEVELS]] if len(levels) > 2 else levels[1:]
            words = [f'with "{amount(feature, feature.decode(level))}"' for level in levels]
            yield _Signs(name, words, is_known, values[:, None] == levels, feature)
        else:
            cuts, hold = _cut(values)
            words = [f"over {amount(feature, float(cut))}" for cut in cuts]
            yield _Signs(name, words, is_known, hold, feature, values)


def _cut(values: Floats) -> tuple[Floats, Bools]:
    cuts = np.unique(np.quantile(values, _QUANTILES, method="lower")) if len(values) else values
    return cuts, values[:, None] > cuts


def _edges(count: int) -> Ints:
    """Equal blocks, of which the last is halved again and again, since news matters most."""
    edges = np.linspace(0, count, min(_BLOCKS, count // _SMALLEST_BLOCK) + 1).astype(int).tolist()
    while count - edges[-2] >= 2 * _SMALLEST_BLOCK:
        edges.insert(-1, (edges[-2] + count) // 2)
    return np.array(edges)


def _dispersion(hold: Bools, blocks: int) -> float:
    """How much neighbouring blocks differ, against chance. It is 0 if nothing varies."""
    edges = np.linspace(0, len(hold), min(blocks, len(hold) // _SMALLEST_BLOCK) + 1).astype(int)
    sizes, share = np.diff(edges)[:, None], hold.mean(axis=0)
    if not (varies := share * (1 - share) > 0).any():
        return 0.0
    steps = np.diff(np.add.reduceat(hold[:, varies], edges[:-1], dtype=np.int64) / sizes, axis=0)
    by_chance = (share * (1 - share))[varies] * (1 / sizes[1:] + 1 / sizes[:-1])
    # A true change makes the largest steps, so two are left out, as they are from what is expected.
    expected = chdtri(1, middles(len(steps)))[2:].mean()
    return float(np.sort(steps**2 / by_chance, axis=0)[:-2].mean() / expected)


def _clearest(hold: Bools, edges: Ints) -> tuple[float, int, int, int]:
    """The greatest G among the changes that matter, its sign, and where its run starts and ends."""
    totals = np.vstack([np.zeros(hold.shape[1]), hold.cumsum(axis=0)[edges[1:] - 1]])
    # A run from the very start says the same as the run after it.
    first, last = (ends + 1 for ends in np.triu_indices(len(edges) - 1, 1))
    size, within = (edges[last] - edges[first])[:, None], totals[last] - totals[first]
    rest, beyond = len(hold) - size, totals[-1] - within

    def fit(held: Floats, count: Ints | int) -> Floats:
        return np.asarray(xlogy(held, held / count) + xlogy(count - held, 1 - held / count))

    evidence = 2 * (fit(within, size) + fit(beyond, rest) - fit(totals[-1], len(hold)))
    gap = 2 * np.abs(np.arcsin(np.sqrt(within / size)) - np.arcsin(np.sqrt(beyond / rest)))
    evidence[gap < _SMALLEST_CHANGE] = 0
    # A change is taken to go on, unless it has clearly ended.
    favoured = np.where(edges[last, None] == len(hold), evidence, 0.8 * evidence)
    run, sign = np.unravel_index(favoured.argmax(), evidence.shape)
    return float(evidence[run, sign]), int(sign), int(edges[first[run]]), int(edges[last[run]])


def _in_words(signs: _Signs, sign: int, run: slice, times: Floats, model: Model) -> str:
    is_in_run = np.zeros(len(signs.hold), np.bool_)
    is_in_run[run] = True
    start, end = (datetime.fromtimestamp(t, UTC).date() for t in times[signs.counts][run][[0, -1]])
    when = f"since about {start}" if is_in_run[-1] else f"from about {start} to {end}"
    now, otherwise = (signs.hold[side, sign].mean() for side in (is_in_run, ~is_in_run))
    said = f"the share {signs.words[sign]} has been {now:.0%}, against {otherwise:.0%} otherwise."
    if (feature := signs.feature) and signs.values is not None:
        new, old = (float(np.median(signs.values[side])) for side in (is_in_run, ~is_in_run))
        said += f" Its median is {amount(feature, new)}, against {amount(feature, old)}."
        said += f" {_unit_hint(feature, old, new, model)}"
    return f"{feature.label if feature else signs.topic}: {when}, {said} {signs.remedy}".strip()


def _unit_hint(feature: Feature, usual: float, seen: float, model: Model) -> str:
    if min(usual, seen) <= 0 or max(usual, seen) < _LARGE_RATIO * min(usual, seen):
        return ""
    for unit, (factor, offset) in model.describe().other_units.get(feature.name, {}).items():
        if abs(factor * seen + offset - usual) < _LIKE_A_UNIT * usual:
            return f"Its units may have changed: these values look like {unit}."
    return "Its units may have changed."
