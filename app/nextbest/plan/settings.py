"""A request's settings, checked against the model and filled in: all that is not the person."""

from dataclasses import dataclass

import numpy as np

from nextbest import interruption
from nextbest.api import Faults
from nextbest.arrays import Floats, Record, Records
from nextbest.errors import quoted, suggestion
from nextbest.fitted.levers import reprice
from nextbest.fitted.parts import Fitted
from nextbest.plan.request import (
    MOST_EVALUATIONS_IN_ALL,
    FeatureOverride,
    PlanSettings,
    SolverOptions,
)
from nextbest.plan.solvers import SOLVERS
from nextbest.spec.features import Feature

_POWERS = {"linear": 1, "quadratic": 2}
_COSTS = ("cost_up", "cost_down", "cost_switch")
_HINTS = 10


@dataclass(frozen=True)
class Settings:
    request: PlanSettings
    options: SolverOptions
    levers: Records
    """All of the model's, at the request's costs and limits."""
    limits: Floats
    """(features that actions move, 2): how far they may take each."""
    refused: list[str]
    """The features and actions that the request locks."""
    costs: dict[int, float]
    """By lever, the request's own cost of an action."""
    cost_factors: dict[int, float]
    values: dict[int, float]
    """By lever, the value at which the request fixes a direct feature."""
    required: dict[str, list[int]]
    """By an action's name or a tag, the levers of which the plan must have one."""
    min_benefit: float
    power: int
    """The exponent of the cost function."""
    max_changes: int | None


def settings_for(fitted: Fitted, request: PlanSettings, faults: Faults, plans: int = 1) -> Settings:
    """`plans` is how many the call makes. It raises the faults that it finds, with `faults`."""
    schema, actions, indices = fitted.schema, fitted.actions, fitted.levers.indices
    levers, limits = fitted.levers.records, actions.limits
    if request.features:
        levers, limits = levers.copy(), limits.copy()
    refused = [name for name, override in request.features.items() if override.locked]
    costs, factors, values, required = dict[int, float](), dict[int, float](), {}, {}
    for name, override in request.features.items():
        if (column := schema.column(name, faults, "features", name)) is None:
            continue
        if schema[column].role == "direct":
            _override(lever := levers[indices[name]], schema[column], override, faults)
            limits[actions.moved == column] = lever["low"], lever["high"]
            try:
                if override.value is not None:
                    values[indices[name]] = schema[column].encode(override.value)
            except ValueError as error:
                faults.add("features", name, "value", detail=str(error))
        else:
            _check_not_direct(schema[column], override, faults)
    # What is said of one action goes last, so that its cost replaces that of its tag.
    for name, own in sorted(request.actions.items(), key=lambda item: item[0] in indices):
        if name not in actions.named:
            has_hint = len(actions) and len(faults) < _HINTS
            hint = f"; {suggestion(name, actions.named)}" if has_hint else ""
            faults.add("actions", name, detail=f"is not an action or a tag of this model{hint}")
            continue
        named = [indices[each] for each in actions.named[name]]
        if own.cost is not None:
            costs |= dict.fromkeys(named, own.cost)
        if own.cost_factor != 1:
            factors |= dict.fromkeys(named, own.cost_factor)
        if own.locked:
            refused += actions.named[name]
        if own.required:
            required[name] = named
    for position, name in enumerate(request.unavailable):
        schema.column(name, faults, "unavailable", position)
    if request.indirect == "replace" and not fitted.has_table:
        faults.add("indirect", detail='"replace" needs a model that was trained on a table')
    options = _solver_options(request, faults, plans * (1 + request.max_alternatives))
    faults.raise_any()

    min_benefit = (
        fitted.settings.min_benefit if request.min_benefit is None else request.min_benefit
    )
    has_own_limit = "max_changes" in request.model_fields_set
    return Settings(
        request,
        options,
        levers,
        limits,
        refused,
        costs,
        factors,
        values,
        required,
        min_benefit,
        power=_POWERS[request.cost_function or fitted.settings.cost_function],
        max_changes=request.max_changes if has_own_limit else fitted.settings.max_changes,
    )


def _solver_options(request: PlanSettings, faults: Faults, plans: int) -> SolverOptions:
    solver = SOLVERS[request.solver]
    options = solver.options()
    if request.options and not faults.has("solver"):
        options = faults.parse(solver.options, request.options, "options")
    if plans * options.evaluations > MOST_EVALUATIONS_IN_ALL:
        detail = f"ask for more than {MOST_EVALUATIONS_IN_ALL:,} evaluations over all the plans"
        faults.add("options", detail=f"{detail}; lower max_iters, or ask for fewer plans")
    seconds = plans * options.seconds
    if seconds > (limit := interruption.current().seconds) and not faults.has("options"):
        detail = f"ask for about {seconds:,.0f} seconds of work, and a call may take {limit:g}"
        faults.add("options", detail=f"{detail}; lower max_iters, or ask for fewer plans")
    if solver.is_the_papers and request.target_risk is not None:
        faults.add("target_risk", detail='needs the solver "auto" or "exact"')
    return options


def _override(lever: Record, feature: Feature, override: FeatureOverride, faults: Faults) -> None:
    def refuse(key: str, detail: str) -> None:
        faults.add("features", feature.name, key, detail=detail)

    allowed = [key for key in _COSTS if getattr(feature, key) is not None]
    for key in _COSTS:
        if getattr(override, key) is not None and key not in allowed:
            refuse(
                key, f"would allow a move that the model forbids; it has {' and '.join(allowed)}"
            )
    reprice(lever, override)

    limits = {}
    for key, side, outward in (("advise_min", "low", -1), ("advise_max", "high", 1)):
        if (value := getattr(override, key)) is None:
            continue
        if feature.type == "category":
            refuse(key, "does not apply to a category, which has no order")
            continue
        try:
            limits[side] = feature.encode_limit(value)
        except ValueError as error:
            refuse(key, str(error))
            continue
        if outward * (limits[side] - lever[side]) > 0:
            refuse(key, f"may only narrow the model's limit of {quoted(getattr(feature, key))}")
        lever[side] = limits[side]
    if limits.get("low", -np.inf) > limits.get("high", np.inf):
        refuse("advise_min", "must not be above advise_max")


def _check_not_direct(feature: Feature, override: FeatureOverride, faults: Faults) -> None:
    for key in FeatureOverride.model_fields:
        # Locking a fixed feature asks for what holds anyway.
        harmless = key == "locked" and (feature.role == "fixed" or not override.locked)
        if getattr(override, key) is not None and not harmless:
            detail = f"applies only to direct features, and this one is {feature.role}"
            faults.add("features", feature.name, key, detail=detail)
