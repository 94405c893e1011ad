"""Hazard ratios from trials, which take the place of the risk model's own slopes."""

import copy
import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Bools, Floats, Ints, frozen
from nextbest.compiled import compiled, lean
from nextbest.errors import SpecError
from nextbest.fitted.learned import PersonalEffect
from nextbest.spec.actions import ActionSet
from nextbest.spec.derived import Derivation
from nextbest.spec.features import HazardRatio, keyed_ratios
from nextbest.spec.formula_parser import parse
from nextbest.spec.formulas import Formula
from nextbest.spec.schema import Instance, Schema

_LARGEST_LOG_RATIO = 50


class SplitEffect(NamedTuple):
    """The effects of some plans, divided between the risk model and the trials."""

    seen: Floats
    """(plans, features): what the risk model sees. Features with a ratio keep today's value."""
    log_ratios: Floats
    """(plans,): the log of the product of all the ratios."""
    errors: Floats
    """(plans,): its standard error, taking the trials to be independent."""


class _Personal(NamedTuple):
    """A ratio whose value is a formula."""

    key: str
    owner: str
    place: tuple[int, int]
    per: float
    value: Formula


class HazardRatios:
    def __init__(self, schema: Schema, actions: ActionSet, outcomes: list[str]) -> None:
        features = {c: f for c, f in enumerate(schema) if f.hazard_ratio}
        self._columns = frozen(np.array(list(features), np.int64))
        self._held = np.array(schema.counted_by_ratios, np.int64)
        self.limits = frozen(np.array([feature.advice_limits for feature in schema]))
        self.exist = bool(features) or any(action.has_own_effect for action in actions.specs)
        observed = [bool(a.learn and not a.learn.randomised) for a in actions.specs]
        self.is_observed = np.array(observed, np.bool_)
        """(actions,): those whose ratio is learned from a table that was not randomised."""
        self.follow_changes = any(feature.role != "fixed" for feature in features.values())
        """Whether they may count in a plan that takes no action."""

        keys = ["hazard_ratio", *(f"hazard_ratios.{name}" for name in outcomes)]
        table = np.zeros((len(keys), len(schema) + len(actions), 3))
        self._personal, by_name = list[_Personal](), {f.name: f for f in schema}
        owners = by_name | dict(zip(actions.names, actions.specs, strict=True))
        for at, (name, owner) in enumerate(owners.items()):
            for key, ratio in keyed_ratios(owner).items():
                place, per = (keys.index(key), at), ratio.per or 1.0
                table[place] = _log(ratio) / per, ratio.error / per, ratio.years_to_full or 0
                if isinstance(ratio.value, str):
                    key = f"{'features' if name in by_name else 'actions'}.{name}.{key}.value"
                    value = parse(ratio.value, key, by_name, is_condition=False)
                    if value.bounds(*schema.bounds)[1] <= 0:
                        raise SpecError(f"{key}: must be above 0")
                    self._personal.append(_Personal(key, name, place, per, value))
        self.table = frozen(table)
        """(the main outcome and then the others, features and then actions, 3): the log ratio for a
        change of one unit, its standard error, and the years until it is full."""

    def for_person(
        self,
        person: Instance,
        closed: set[str],
        learned: Mapping[int, PersonalEffect],
        faults: Faults,
    ) -> Self:
        """The same with its formulas worked out, but for those of the `closed` actions.

        `learned` has the person's own ratios, by the action's position.
        """
        if not (self._personal or learned):
            return self
        own, table = copy.copy(self), self.table.copy()
        for action, effect in learned.items():
            table[0, len(person.row) + action, :2] = effect.log_ratio, effect.error
        for ratio in self._personal:
            if 0 < (value := ratio.value(person.row[None])[0]) < math.inf:
                table[*ratio.place, 0] = math.log(value) / ratio.per
            elif ratio.owner not in closed:
                faults.add("instance", detail=f"gives {ratio.key} no value above 0")
        own.table = frozen(table)
        return own

    @property
    def are_alike_for_all(self) -> bool:
        return not self._personal

    def needs(self, person: Instance) -> list[tuple[str, list[int]]]:
        """The features and actions whose ratios read imputed values, with the columns of those."""
        read = ((r.owner, person.imputed_sources(r.value.columns)) for r in self._personal)
        return [(owner, columns) for owner, columns in read if columns]

    def split(
        self, rows: Floats, taken: Bools, today: Floats, derivation: Derivation
    ) -> SplitEffect:
        """`rows` are a person's after each plan, and `taken` is (plans, actions).

        Without derived features, `today` may have a row for each plan.
        """
        seen, counted = rows.copy(), rows
        seen[:, self._columns] = today[..., self._columns]
        if formulas := derivation.formulas:
            # A derived feature counts only the part of its change that its sources have not.
            counted = rows.copy()
            for column, formula in formulas.items():
                counted[:, column] = values = formula(seen)
                seen[:, column] = today[column] if column in self._columns else values
            seen[:, self._held] = today[self._held]
            for column in (column for column in formulas if column not in self._held):
                seen[:, column] = formulas[column](seen)
        ratios = self._columns, self.limits, self.table[0]
        todays = frozen(today if today.ndim > 1 else today[None])
        return SplitEffect(seen, *_totals(frozen(counted), frozen(taken), todays, *ratios))


def _log(ratio: HazardRatio) -> float:
    return 0.0 if isinstance(ratio.value, str) else math.log(ratio.value)


@lean
def credited_change(before: float, after: float, limits: Floats) -> float:
    """A feature may follow others past its limits on advice, but gets no credit there."""
    return float(min(max(after, min(limits[0], before)), max(limits[1], before)) - before)


@compiled
def _totals(
    rows: Floats, taken: Bools, todays: Floats, columns: Ints, limits: Floats, ratios: Floats
) -> tuple[Floats, Floats]:
    """Each plan's log ratio, and its standard error."""
    logs, errors = np.empty(len(rows)), np.empty(len(rows))
    for plan in range(len(rows)):
        today, total, variance = todays[min(plan, len(todays) - 1)], 0.0, 0.0
        for column in columns:
            change = credited_change(today[column], rows[plan, column], limits[column])
            total += change * ratios[column, 0]
            variance += (change * ratios[column, 1]) ** 2
        for action in range(taken.shape[1]):
            if taken[plan, action]:
                total += ratios[len(today) + action, 0]
                variance += ratios[len(today) + action, 1] ** 2
        logs[plan] = min(max(total, -_LARGEST_LOG_RATIO), _LARGEST_LOG_RATIO)
        errors[plan] = np.sqrt(variance)
    return logs, errors


@compiled
def under_hazard_ratio(risks: Floats, log_ratios: Floats) -> Floats:
    """1 - (1 - risk) ** ratio, for arrays of one length. A ratio of 1 changes no digit."""
    result = np.empty(len(risks))
    for i in range(len(risks)):
        risk, log = risks[i], log_ratios[i]
        result[i] = risk if log == 0 else -np.expm1(np.exp(log) * np.log1p(-risk))
    return result
