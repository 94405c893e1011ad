"""Whether the training data support moving each direct feature, and how much of a drop holds."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Bools, Floats
from nextbest.errors import RequestError
from nextbest.fitted.evidence import DataEvidence
from nextbest.fitted.parts import Fitted
from nextbest.fitted.smooth import SmoothModel
from nextbest.person import whole_person
from nextbest.plan.plans import Planner
from nextbest.plan.problem import NEGLIGIBLE
from nextbest.plan.replies import Support
from nextbest.plan.request import PlanSettings
from nextbest.plan.settings import settings_for
from nextbest.plan.solvers.auto import Search
from nextbest.spec.features import Feature
from nextbest.training.data.dataset import Dataset

_TRIAL_PLANS = 160
_SETTINGS = 8
_VALUES = 12
_LIKELY = 0.5
# A table with fewer of the rarer outcome misses many real effects, so less is left out on its word.
_ENOUGH_OUTCOMES = 250
# All of a table's habits together reach this by chance in about one table in fifty.
_MORE_THAN_CHANCE = 0.9
_SHARE_OF_THE_GAIN, _POSSIBLE = 0.95, 0.15
_NO_GAIN = 1e-9


def find_support(
    fitted: Fitted, smooth: SmoothModel, data: Dataset, *, leaves_out: bool
) -> dict[str, Support]:
    """By name, for each direct feature. With `leaves_out`, plans skip those with little support."""
    schema, rows = fitted.schema, data.imputed_rows()
    columns = schema.with_role("direct")
    if not len(columns):
        return {}
    gains = np.array([_gains(fitted, smooth, rows, column) for column in columns.tolist()])
    had_it = data.labels == fitted.risk_model.avoid
    rarer = min(data.subset(had_it).effective_rows, data.subset(~had_it).effective_rows)
    least = _LIKELY * min(rarer * data.shares.mean() / _ENOUGH_OUTCOMES, 1)
    supported = set(columns[_supported(gains, least)].tolist())
    advised = supported | {c for c in columns.tolist() if _rests_on_trials(fitted, rows, c)}
    advised |= _linked_to(advised, fitted)
    return {
        schema[column].name: Support(
            probability=np.mean(draws > _NO_GAIN),
            supported=column in supported,
            advised=column in advised or not (leaves_out and schema[column].needs_support),
        )
        for column, draws in zip(columns.tolist(), gains, strict=True)
    }


def _supported(gains: Floats, least: float) -> Bools:
    """From draws of each habit's gain, (habits, draws), to those that a plan should move.

    Habits that go together share the credit, so none of them may be likely alone although one is
    sure to act. So they are judged together, and enough are kept to bring nearly all the gain.
    """
    if np.mean(gains.sum(axis=0) > _NO_GAIN) <= _MORE_THAN_CHANCE:
        return np.zeros(len(gains), np.bool_)
    means, chances = gains.mean(axis=1), np.mean(gains > _NO_GAIN, axis=1)
    is_needed = (means > means[:, None]) @ means < _SHARE_OF_THE_GAIN * means.sum()
    return np.asarray((chances > least) | (is_needed & (chances > _POSSIBLE)))


def share_that_holds(fitted: Fitted, evidence: DataEvidence, data: Dataset) -> float:
    """How much of the risk model's own drop the smooth model sees, over trial plans for `data`."""
    count = _TRIAL_PLANS if fitted.risk_model.trees else _TRIAL_PLANS // 4
    settings, claimed, seen = settings_for(fitted, PlanSettings(), Faults()), 0.0, 0.0
    # What rests on hazard ratios alone might take all of a trial plan's budget.
    schema, actions = fitted.schema, fitted.actions
    by_the_model = actions.counted @ ~np.isin(actions.moved, schema.counted_by_ratios)
    by_trials = [schema[column].name for column in schema.direct_with_ratios]
    by_trials += [
        name for name, is_so in zip(actions.names, by_the_model, strict=True) if not is_so
    ]
    for row in data.sample(count).imputed_rows():
        with suppress(RequestError):  # With its gaps imputed, a row may leave a formula undefined.
            if (person := whole_person(fitted, row)) is None or person.risk is None:
                continue
            planner = Planner.of(fitted, person, replace(settings, refused=by_trials), Faults())
            if (problem := planner.problem(fitted.settings.budget)).feasible.size:
                point = Search(problem).improve(problem, problem.feasible.start, briefly=True)
                after = problem.objective.split(problem.feasible.states(point[None])).seen
                claimed += person.risk - fitted.risk_model.risk(after)[0]
                seen += evidence.drawn_drops(row, after).mean()
    return float(np.clip(seen / claimed, 0, 2)) if claimed > NEGLIGIBLE else 1.0


def _linked_to(advised: Collection[int], fitted: Fitted) -> set[int]:
    """A rule such as `a + b == 1` lets an advised feature move only if another moves with it."""
    read = map(fitted.schema.derivation.sources, fitted.rules.required_columns())
    return {column for linked in read if not linked.isdisjoint(advised) for column in linked}


def _rests_on_trials(fitted: Fitted, rows: Floats, column: int) -> bool:
    """Whether moving it moves a feature that has a hazard ratio, which needs no support here."""
    with_ratio = [c for c, feature in enumerate(fitted.schema) if feature.hazard_ratio]
    values = _moves(fitted.schema[column], rows[:, column])[0]
    moved = fitted.effects_for(rows[0], "anchored").rows(np.array([column]), values[:, None])
    return bool((moved != rows[0])[:, with_ratio].any())


def _gains(fitted: Fitted, smooth: SmoothModel, rows: Floats, column: int) -> Floats:
    """Posterior draws of how much the best move lowers the log odds on average.

    The average is over the values that people start from, and over a few people's other features.
    It counts what the move does through indirect and derived features too.
    """
    feature = fitted.schema[column]
    values, shares, may_move = _moves(feature, rows[:, column])
    gains = np.zeros(smooth.product_weights.shape[1])
    for row in rows[np.linspace(0, len(rows) - 1, _SETTINGS).astype(int)]:
        moved = fitted.effects_for(row, "anchored").rows(np.array([column]), values[:, None])
        is_defined = np.asarray(~np.isnan(moved).any(axis=1))
        log_odds = smooth.log_odds(np.where(is_defined[:, None], moved, row))
        allowed = may_move & is_defined & is_defined[:, None] | np.eye(len(values), dtype=bool)
        best = np.where(allowed, log_odds.mean(axis=1), np.inf).argmin(axis=1)
        gains += shares @ (log_odds - log_odds[best])
    return gains / _SETTINGS


def _moves(feature: Feature, seen: Floats) -> tuple[Floats, Floats, Bools]:
    """Some values, the share of people nearest to each, and which moves are allowed, (from, to)."""
    low, high = feature.advice_limits
    spread = np.quantile(np.unique(seen), np.linspace(0, 1, _VALUES), method="nearest")
    values = np.unique(feature.levels or [*spread, low, high, *feature.advised_levels])
    nearest = ((values[1:] + values[:-1]) / 2).searchsorted(seen)
    start, may_switch = values[:, None], feature.cost_switch is not None
    may_fall = (may_switch or feature.cost_down is not None) & (low <= values) & (values < start)
    may_rise = (may_switch or feature.cost_up is not None) & (start < values) & (values <= high)
    is_advisable = np.isin(values, feature.advised_levels or values)
    shares = np.bincount(nearest, minlength=len(values)) / len(seen)
    return values, shares, (may_fall | may_rise) & is_advisable
