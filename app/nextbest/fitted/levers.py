"""Levers: all that a plan can move, with the costs, limits and steps that the spec gives them.

The direct features come first, and then the actions, each of which goes from 0 to 1. They are a
structured array, so that compiled code can read them. An action gets its cost with each person.
"""

from decimal import Decimal
from typing import Any

import numpy as np

from nextbest.arrays import Bools, Floats, Record, frozen
from nextbest.spec.actions import ActionSet
from nextbest.spec.features import Feature
from nextbest.spec.schema import Schema

LEVER = np.dtype(
    [
        ("index", np.int64),  # Its place among all of the model's levers.
        ("column", np.int64),  # For an action, it is negative.
        ("start", np.float64),  # The person's value today.
        ("low", np.float64),
        ("high", np.float64),
        ("cost_up", np.float64),  # Infinity forbids the direction.
        ("cost_down", np.float64),
        ("scale", np.float64),
        ("spread", np.float64),  # The size of a random move: the paper's sigma_q.
        # A step is step_units / step_divisor, so that three steps of 0.1 make exactly 0.3.
        ("step_units", np.float64),
        ("step_divisor", np.float64),
        # A feature with listed values takes levels[first_level:end_level] in place of steps.
        ("first_level", np.int64),
        ("end_level", np.int64),
        ("is_category", np.bool_),  # Then any switch costs cost_up.
    ],
    align=True,
)


class LeverSet:
    def __init__(self, schema: Schema, actions: ActionSet, spreads: Floats | None) -> None:
        """`spreads` is the standard deviation of each feature in the training rows, if any."""
        self.columns = schema.with_role("direct")
        self.features = [schema[column] for column in self.columns]
        self.first_action = first = len(self.features)
        self.names = [*(feature.name for feature in self.features), *actions.names]
        self.labels = [*(feature.label for feature in self.features), *actions.labels]
        self.indices = {name: index for index, name in enumerate(self.names)}

        levers, levels = np.zeros(len(self.names), LEVER), list[float]()
        levers["index"], levers["cost_up"], levers["cost_down"] = range(len(levers)), np.inf, np.inf
        for lever, column, feature in zip(levers, self.columns, self.features, strict=False):
            lever["column"], lever["first_level"] = column, len(levels)
            levels += feature.advised_levels
            lever["end_level"] = len(levels)
            _fill_in(
                lever, feature, (feature.scale or 1) / 4 if spreads is None else spreads[column]
            )
        levers["column"][first:] = -1
        for field in ("high", "scale", "spread", "step_units", "step_divisor"):
            levers[field][first:] = 1
        self.records, self.levels = frozen(levers), frozen(np.array(levels, np.float64))

        shared = (a.group or (a.learn and f"arm of {a.learn.column}") for a in actions.specs)
        self.groups = [*range(first), *(name or first + i for i, name in enumerate(shared))]
        """A plan moves at most one lever of a group."""
        is_shared = [a == b for a in self.groups for b in self.groups]
        self.rivals: Bools = np.array(is_shared, bool).reshape(len(levers), len(levers))
        """(levers, levers): the pairs that no plan has both of, whoever it is for."""
        moves_directly = actions.touches @ (actions.moved[:, None] == self.columns)
        self.rivals[first:, :first], self.rivals[:first, first:] = moves_directly, moves_directly.T
        np.fill_diagonal(self.rivals, False)

        counted = schema.counted_by_ratios
        if any(schema[column].role == "indirect" for column in counted):
            counted = [*counted, *self.columns]
        through_features = actions.touches @ np.isin(actions.moved, counted)
        has_own = np.array([action.has_own_effect for action in actions.specs], bool)
        self.reach_a_ratio = np.append(np.isin(self.columns, counted), through_features | has_own)
        """The levers whose move a hazard ratio may count."""


def _fill_in(lever: Record, feature: Feature, spread: float) -> None:
    lever["is_category"] = feature.type == "category"
    reprice(lever, feature)
    lever["low"], lever["high"] = feature.advice_limits
    lever["scale"] = feature.scale or 1.0
    step = Decimal(repr(feature.step or 1.0)).normalize()
    decimals = max(0, -int(step.as_tuple().exponent))
    lever["step_units"], lever["step_divisor"] = float(step.scaleb(decimals)), 10.0**decimals
    # A random move is at least one step, or a rare yes/no feature would never move.
    lever["spread"] = max(spread, *np.diff(feature.advised_levels), feature.step or 0.0)


def reprice(lever: Record, costs: Any) -> None:
    """`costs` has `cost_up`, `cost_down` and `cost_switch`. Those that are None change nothing."""
    for key, cost in (("cost_up", costs.cost_up), ("cost_down", costs.cost_down)):
        if (cost := costs.cost_switch if cost is None else cost) is not None:
            lever[key] = cost
