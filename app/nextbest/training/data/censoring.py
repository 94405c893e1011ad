"""Weights that make up for the people whose follow-up ended before the horizon.

A Cox model gives each of them a chance of having had the event in the time that was left. Their row
stays, as one without the event, and that share of its weight passes to people like them who did
have it. Without features, the weighted rate is exactly the Kaplan-Meier estimate.

A competing event, such as another cause of death, rules the event out. Whoever had one keeps their
whole weight, and a second Cox model gives the chance that one would have come first for those who
left. The rate is then the cumulative incidence, which without features is Aalen and Johansen's.

Inverse probability weighting would drop those rows. But if a feature tells who enrolled late, the
only late rows left are events, and a model learns that such people are sure to have one.
"""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from nextbest.arrays import Bools, Floats, Ints
from nextbest.spec.schema import Schema

_MOST_ROWS = 20_000
_MOST_SPANS = 200
_TINY = 1e-300
_PENALTY = 10.0  # A prior with a standard deviation of about 0.3 on each standardised coefficient.
_LARGEST_LOG_RATIO = 3.0
_FEWEST_EVENTS = _FEWEST_FOLLOWED = 10
# Those followed to the horizon speak for all who stayed free of the event. A handful may speak for
# no more than twice their number.
_LEAST_SHARE, _HANDFUL, _LEAST_SHARE_OF_A_HANDFUL = 0.05, 30, 0.5
# If the features move the rate further than this from Kaplan-Meier's, the figure would rest on the
# Cox model more than on what was observed, unless people of nearly every kind stayed to the end.
_LARGEST_ALLOWANCE, _NEARLY_EVERYONE = 0.02, 0.9


@dataclass(frozen=True)
class FollowUp:
    """`design` is (rows, inputs), and the others are (rows,)."""

    design: Floats
    times: Floats
    is_event: Bools
    is_competing: Bools
    weights: Floats

    def had_event(self, horizon: float) -> Bools:
        return self.is_event & (self.times <= horizon)

    def is_censored(self, horizon: float) -> Bools:
        return ~self.is_event & ~self.is_competing & (self.times < horizon)

    def had_competing(self, horizon: float) -> Bools:
        return self.is_competing & (self.times <= horizon)

    def fault(self, horizon: float) -> str | None:
        """Why the rows cannot give a risk at this horizon, and which horizon would do."""
        if (reason := self._obstacle(horizon)) is None:
            return None
        events = np.sort(self.times[self.is_event])
        first = events[_FEWEST_EVENTS - 1] if len(events) >= _FEWEST_EVENTS else np.inf
        rounded = {float(f"{time:g}") for time in np.unique(self.times)}
        last = horizon if horizon >= first else np.inf
        tried = sorted(time for time in rounded if first <= time < last)
        end = bisect_left(tried, True, key=lambda time: self._obstacle(time) is not None)
        if not end:
            return f"{reason}. No horizon would do"
        shortest = f", and the shortest is {tried[0]:g}" if horizon < first else ""
        return f"{reason}. The longest horizon that would do is {tried[end - 1]:g}{shortest}"

    def weights_at(self, horizon: float) -> Floats:
        """Each row's weight, for a horizon without a `fault`."""
        if not self.is_censored(horizon).any():
            return self.weights
        passed, had_it = self.weights * self._chances(horizon, True)[0], self.had_event(horizon)
        weights: Floats = self.weights - passed
        if passed.any():
            wanted = np.average(self.design, axis=0, weights=passed)
            shares = _matching_shares(self.design[had_it], self.weights[had_it], wanted)
            weights[had_it] += passed.sum() * shares
        return weights

    def _obstacle(self, horizon: float) -> str | None:
        had_it, is_censored = self.had_event(horizon), self.is_censored(horizon)
        if had_it.sum() < _FEWEST_EVENTS:
            return f"only {had_it.sum()} had the event by then, and a risk needs {_FEWEST_EVENTS}"
        had_neither = ~had_it & ~self.had_competing(horizon)
        is_followed = had_neither & ~is_censored
        too_few = f"only {is_followed.sum():,} were followed that long without the event"
        if is_followed.sum() < _FEWEST_FOLLOWED:
            return too_few
        if not is_censored.any():
            return None
        plain = self._chances(horizon, False)
        least = _LEAST_SHARE if is_followed.sum() > _HANDFUL else _LEAST_SHARE_OF_A_HANDFUL
        if self.weights @ is_followed < least * self.weights @ (had_neither - plain.sum(axis=0)):
            return f"{too_few}, under {least:.0%} of those who stayed free of it"
        gap = abs(np.average(self._chances(horizon, True)[0] - plain[0], weights=self.weights))
        if gap > _LARGEST_ALLOWANCE and not self._every_kind_stays(horizon):
            return (
                "those who left before then are so unlike those who stayed that the rate is in "
                f"doubt by {100 * gap:.1f} points"
            )
        return None

    def _every_kind_stays(self, horizon: float) -> bool:
        hazards, steps, _ = self._hazards(horizon, [self.is_censored(horizon)], True)
        could_stay = np.exp(-hazards[0] * steps.sum()) > _LEAST_SHARE
        return bool(np.average(could_stay, weights=self.weights) > _NEARLY_EVERYONE)

    def _chances(self, horizon: float, by_features: bool) -> Floats:
        """Each row's chance of ending by each cause after its censoring and by the horizon, or 0.

        The shape is (causes, rows). The event comes first, and then any competing events, as one.
        """
        causes, is_censored = [self.had_event(horizon)], self.is_censored(horizon)
        if self.had_competing(horizon).any():
            causes.append(self.had_competing(horizon))
        hazards, steps, at = self._hazards(horizon, causes, by_features)
        hazards, at, totals = hazards[:, is_censored], at[is_censored], steps.cumsum(axis=1)
        # Within a span of time, the causes share those who end by their hazards. That is exact for
        # one cause or one distinct time, and close for the short spans of a large table.
        spans = _MOST_SPANS if len(causes) > 1 else 1
        edges = np.unique(np.linspace(0, steps.shape[1] - 1, spans + 1).astype(int))
        ended = np.zeros(hazards.shape)
        for start, end in pairwise(edges):
            own = hazards * (totals[:, [end]] - totals[:, at.clip(start, end)])
            total = own.sum(axis=0)
            ended += (1 - ended.sum(axis=0)) * -np.expm1(-total) * (own / total.clip(_TINY))
        chances = np.zeros((len(causes), len(self.times)))
        chances[:, is_censored] = ended
        return chances

    def _hazards(
        self, horizon: float, causes: list[Bools], by_features: bool
    ) -> tuple[Floats, Floats, Ints]:
        """Each of `causes` says which rows ended by it.

        Returns the hazard ratios (causes, rows), the baseline hazards (causes, distinct times),
        and the position of each row's time among those.
        """
        times = np.minimum(self.times, horizon)
        hazards = np.ones((len(causes), len(times)))
        if by_features:
            hazards = np.exp([_cox_scores(self.design, times, c, self.weights) for c in causes])
        at = np.unique(times, return_inverse=True)[1]
        people, *exposures = (
            np.bincount(at, each)[::-1].cumsum()[::-1]
            for each in (self.weights, *(self.weights * hazards))
        )
        ends = np.array([np.bincount(at, self.weights * cause) for cause in causes])
        total = ends.sum(axis=0)
        steps = -np.log1p(-total / people) * (ends / total.clip(_TINY)) * people / exposures
        return hazards, steps, at


def design_of(schema: Schema, rows: Floats) -> Floats:
    """Standardised inputs: one for each level of a category, and a bend at a number's median."""
    inputs = []
    for feature, column in zip(schema, rows.T, strict=True):
        if feature.type == "category":
            inputs += [column == level for level in feature.levels]
        else:
            inputs.append(column)
            if feature.is_numeric:
                inputs.append(np.abs(column - np.median(column)))
    design = np.array(inputs, np.float64).T
    design = (design - design.mean(axis=0)) / (design.std(axis=0) + 1e-12)
    return np.asarray(np.clip(design, -4, 4))


def _matching_shares(design: Floats, weights: Floats, wanted: Floats) -> Floats:
    """Shares (rows,) near the weights', under which the inputs' means come close to `wanted`.

    This is entropy balancing, with a ridge penalty that keeps any one row from taking too much.
    """
    centred, logs, penalty = design - wanted, np.log(weights), _PENALTY / len(design)

    def loss(tilt: Floats) -> tuple[float, Floats]:
        scores = logs + centred @ tilt
        value = logsumexp(scores) + penalty * tilt @ tilt / 2
        return value, softmax(scores) @ centred + penalty * tilt

    tilt = minimize(loss, np.zeros(len(wanted)), jac=True, method="L-BFGS-B").x
    return np.asarray(softmax(logs + centred @ tilt))


def _cox_scores(design: Floats, times: Floats, is_event: Bools, weights: Floats) -> Floats:
    """Each row's log hazard ratio, from Breslow's partial likelihood with a ridge penalty."""
    # Of a large table, every so many rows are taken. Events are scarcer, so they are thinned apart.
    parts = [np.flatnonzero(side) for side in (is_event, ~is_event)]
    event_step, other_step = (-(-2 * len(part) // _MOST_ROWS) for part in parts)
    order = np.append(parts[0][::event_step], parts[1][::other_step])
    order = order[np.argsort(times[order], kind="stable")]
    weights = (weights * np.where(is_event, event_step, other_step))[order]
    inputs, times = design[order], times[order]
    events = is_event[order] * weights / weights[is_event[order]].mean()
    first_tie, last_tie = times.searchsorted(times), times.searchsorted(times, "right") - 1

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        scores = inputs @ coefficients
        hazards = weights * np.exp(np.maximum(scores - scores.max(), -50))
        at_risk = hazards[::-1].cumsum()[::-1][first_tie]
        expected = hazards * (events / at_risk).cumsum()[last_tie]
        value = events @ np.log(at_risk / hazards) + _PENALTY * coefficients @ coefficients / 2
        return value, (expected - events) @ inputs + _PENALTY * coefficients

    fitted = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x
    return np.asarray(np.clip(design @ fitted, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))
