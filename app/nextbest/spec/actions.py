"""A spec's actions: who may take each one, and what it would do to that person's features."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nextbest.api import Faults, Value
from nextbest.arrays import Bools, Floats, Ints
from nextbest.errors import SpecError, quoted, suggestion
from nextbest.spec.features import Feature
from nextbest.spec.formula_parser import parse
from nextbest.spec.formulas import Formula, Node, constant
from nextbest.spec.model_toml import Action, names_and_tags
from nextbest.spec.schema import Schema
from nextbest.spec.today import FormulasOfToday, Today, readable, without_risk

_OPERATIONS = ("set", "multiply", "add")
_NEUTRAL = (np.nan, 1.0, 0.0)
_NEVER = Formula(constant(0))


class Offer(NamedTuple):
    """The actions as they stand for one person."""

    is_eligible: list[bool]
    is_indicated: list[bool]
    has_notice: list[bool]
    costs: list[float]
    amounts: Floats
    """(3, actions, moved features): the value to set or else NaN, the factor, and the addend."""
    unknown: dict[int, list[int]]
    """The actions that are held back because they rest on imputed values, with those columns."""
    may_be_indicated: dict[int, list[int]]
    """The actions that imputed values could make indicated, with those columns."""


class _Move(NamedTuple):
    action: int
    operation: int
    column: int
    amount: Formula


class ActionSet:
    """It raises SpecError, naming the key, for an action that does not fit the features."""

    def __init__(self, actions: Mapping[str, Action], schema: Schema) -> None:
        self._schema, self.names, self.specs = schema, list(actions), list(actions.values())
        self.labels = [action.label or name for name, action in actions.items()]
        for name in actions.keys() & schema.columns.keys():
            raise SpecError(f"actions.{name}: a feature has this name too; rename one of them")
        for name, action in actions.items():
            for tag in (tag for tag in action.tags if tag in actions or tag in schema.columns):
                raise SpecError(f"actions.{name}.tags: {quoted(tag)} names a feature or an action")
        self.named = names_and_tags(actions)

        self._readable = readable(schema)
        self._when = [self._formula(name, "when", "true") for name in actions]
        self._indicated = [
            Formula(Node("and", (when.root, self._formula(name, "indicated_when", "false").root)))
            for name, when in zip(actions, self._when, strict=True)
        ]
        notices = [self._formula(name, "notice_when", "true") for name in actions]
        costs = [self._formula(name, "cost", "0") for name in actions]
        for name, cost in zip(actions, costs, strict=True):
            if cost.bounds(*np.append(schema.bounds, [[0], [1]], axis=1))[1] < 0:
                raise SpecError(f"actions.{name}.cost: is negative")
        self._moves = moves = [m for name in actions for m in self._checked_moves(name)]
        self._amounts_read = [
            [c for m in moves if m.action == action for c in (m.column, *m.amount.columns)]
            + cost.columns
            for action, cost in enumerate(costs)
        ]
        conditions = self._when + self._indicated + notices
        # Without a risk, an action whose amounts read it is closed.
        riskless = [
            _NEVER if len(schema) in read else without_risk(condition, schema)
            for condition, read in zip(conditions, self._amounts_read * 3, strict=True)
        ]
        numbers = costs + [move.amount for move in moves]
        self._formulas = FormulasOfToday(conditions + numbers, riskless + numbers)
        self._owners = [*range(len(self))] * 4 + [move.action for move in moves]

        self.moved: Ints = np.unique([move.column for move in moves]).astype(np.int64)
        """The columns that some action moves. The arrays below have an entry for each."""
        moved, shape = [schema[column] for column in self.moved], (len(self), len(self.moved))
        self.limits = np.reshape([feature.advice_limits for feature in moved], (-1, 2))
        self.is_indirect = np.array([f.role == "indirect" for f in moved], np.bool_)
        self.is_whole = np.array([f.type == "integer" and not f.is_fractional for f in moved], bool)
        caps = [[action.cap.get(f.name, np.inf) for f in moved] for action in self.specs]
        self.caps = np.array(caps, np.float64).reshape(shape)
        places = [(m.operation, m.action, self.moved.searchsorted(m.column)) for m in moves]
        self._places = tuple(np.array(places, np.int64).reshape(-1, 3).T)
        self._idle = np.multiply.outer(_NEUTRAL, np.ones(shape))
        self.touches: Bools = np.zeros(shape, np.bool_)
        self.touches[self._places[1:]] = True
        self.counted = self._counted_moves()
        """Like `touches`, without the moves whose effect a hazard ratio already counts."""
        self.all_moves_count = bool((self.counted == self.touches).all())
        self.moving = {
            f.name: self.touches[:, j].nonzero()[0].tolist() for j, f in enumerate(moved)
        }
        """By a feature's name, the actions that move it."""
        self.may_conflict = [
            (i, j)
            for (i, a), (j, b) in combinations(enumerate(self.specs), 2)
            if a.set.keys() & b.set.keys() and (a.group is None or a.group != b.group)
        ]
        """The pairs of actions that a plan could have, and that set the same feature."""

    def __len__(self) -> int:
        return len(self.names)

    def offer(self, today: Today, faults: Faults) -> Offer:
        """An imputed value counts as unknown, and so does a risk that reads its column."""
        count, amounts = len(self), self._idle.copy()
        if not count:
            return Offer([], [], [], [], amounts, {}, {})
        values = self._formulas.values(today)
        amounts[self._places] = values[4 * count :]
        holds, costs = [value != 0 for value in values[: 3 * count]], values[3 * count : 4 * count]
        offer = Offer(
            holds[:count], holds[count : 2 * count], holds[2 * count :], costs, amounts, {}, {}
        )
        if today.person.imputed:
            self._hold_back(offer, today)
        if not math.isfinite(sum(values)) or min(costs) < 0:
            undefined = {self._owners[at] for at, v in enumerate(values) if not math.isfinite(v)}
            for action, name in enumerate(self.names):
                if offer.is_eligible[action] and (action in undefined or costs[action] < 0):
                    fault = "undefined" if action in undefined else "with a negative cost"
                    faults.add("instance", detail=f"leaves the action {quoted(name)} {fault}")
            costs[:] = [cost if cost >= 0 else 0.0 for cost in costs]
        return offer

    def offers(self, todays: Sequence[Today], rows: Floats) -> tuple[list[bytes], Floats]:
        """For each person, a key that those share whose offers differ only in their amounts, and
        those amounts. The arguments are those of `of_many`.
        """
        count, values = len(self), self._formulas.of_many(todays, rows)
        amounts = self._idle[None].repeat(len(rows), axis=0)
        operations, actions, columns = self._places
        amounts[:, operations, actions, columns] = values[:, 4 * count :]
        is_set = np.append(np.ones(4 * count, np.bool_), operations == 0)
        told = np.where(is_set, values, np.isfinite(values))
        keys = (
            own.tobytes() + self._formulas.doubts(t, 3 * count)
            for own, t in zip(told, todays, strict=True)
        )
        return list(keys), amounts

    def _hold_back(self, offer: Offer, today: Today) -> None:
        """Close the actions that rest on an imputed value, and note what each would need.

        An action is indicated only if it surely is, but it has its notice if that might apply.
        """
        ranges, count = self._formulas.ranges(today), len(self)
        for action, read in enumerate(self._amounts_read):
            (surely, maybe), indicated, notice = ranges[action : 3 * count : count]
            if maybe and (
                needs := today.needs(read + ([] if surely else self._when[action].columns))
            ):
                offer.is_eligible[action], offer.unknown[action] = False, needs
            if indicated[1] > indicated[0] and (
                needs := today.needs(self._indicated[action].columns)
            ):
                offer.is_indicated[action], offer.may_be_indicated[action] = False, needs
            offer.has_notice[action] = bool(notice[1])

    def _formula(self, name: str, key: str, default: str) -> Formula:
        written = getattr(self.specs[self.names.index(name)], key)
        text = default if written is None else str(written)
        return parse(text, f"actions.{name}.{key}", self._readable, is_condition=key != "cost")

    def _counted_moves(self) -> Bools:
        """An action's effect comes from its own ratio, from its features' ratios, or from the risk
        model, and never from two of them: a trial has measured every path to the outcome.
        """
        schema = self._schema
        has_ratio = np.isin(self.moved, schema.counted_by_ratios)
        ratios = (schema[column].hazard_ratio for column in self.moved)
        is_neutral = np.array([ratio is not None and ratio.value == 1 for ratio in ratios], bool)
        by_trials = self.touches @ (has_ratio & ~is_neutral)
        has_own = np.array([action.has_own_effect for action in self.specs], bool)
        return np.asarray(self.touches & ~has_own[:, None] & (has_ratio | ~by_trials[:, None]))

    def _checked_moves(self, name: str) -> list[_Move]:
        moves, columns, action = [], self._schema.columns, self.names.index(name)
        for operation, verb in enumerate(_OPERATIONS):
            for moved, amount in getattr(self.specs[action], verb).items():
                key = f"actions.{name}.{verb}.{moved}"
                if moved not in columns:
                    raise SpecError(f"{key}: is not a feature; {suggestion(moved, columns)}")
                feature = self._schema[columns[moved]]
                if feature.role == "derived":
                    raise SpecError(f"{key}: is derived; move the features that it comes from")
                if verb != "set" and not feature.is_numeric:
                    raise SpecError(f"{key}: is of the type {feature.type}, so it can only be set")
                formula = self._amount(amount, key, feature if verb == "set" else None)
                moves.append(_Move(action, operation, columns[moved], formula))
        return moves

    def _amount(self, amount: Value, key: str, value_of: Feature | None) -> Formula:
        """Text is a formula, unless it is a value of the feature that is being set."""
        if value_of is not None:
            try:
                return Formula(constant(value_of.encode(amount)))
            except ValueError as error:
                if not isinstance(amount, str) or value_of.type in ("category", "ordinal"):
                    raise SpecError(f"{key}: {error}") from None
        is_condition = value_of is not None and value_of.type == "boolean"
        return parse(str(amount), key, self._readable, is_condition=is_condition)
