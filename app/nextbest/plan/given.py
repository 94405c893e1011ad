"""The steps that a search is given before it starts: those that are fixed, and those indicated.

A step is fixed if the request insists on it, and indicated if the spec says that this person needs
it whatever it gains. Where any of several actions would do, the cheapest is given, and the search
may pay the difference for another.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nextbest.api import Faults
from nextbest.errors import listed, quoted
from nextbest.person import Person
from nextbest.plan.choices import Choices
from nextbest.spec.schema import Schema

_WHY_NOT = {
    "refused": "this request also locks it",
    "rule": "a rule of the model locks it for this person",
    "no_overlap": "the training table has too few people like this one in one of its arms",
    "not_eligible": "this person is not eligible for it",
}


def with_given_steps(choices: Choices, person: Person, schema: Schema, faults: Faults) -> Choices:
    """Raises RequestError if this person cannot have a step that the request fixes."""
    if person.verdict.instead_of_a_plan:
        return choices
    if choices.settings.values or choices.settings.required:
        choices = _with_fixed(choices, person, schema, faults)
    actions = enumerate(choices.offer.is_indicated, choices.lever_set.first_action)
    due = [index for index, is_indicated in actions if is_indicated and choices.is_safe(index)]
    return _with_indicated(choices, due) if due else choices


def _with_fixed(choices: Choices, person: Person, schema: Schema, faults: Faults) -> Choices:
    """What is fixed is outside the budget, but never outside the rules."""
    settings, levers, rivals = choices.settings, choices.levers.copy(), choices.rivals.copy()
    paths, required = [], list[list[int]]()
    for index, value in settings.values.items():
        paths.append(("features", choices.lever_set.names[index], "value"))
        is_known = levers["column"][index] not in person.instance.imputed
        fault = _why_closed(choices, index, schema) or _why_not(choices, index, value)
        if fault and not (is_known and value == levers["start"][index]):
            faults.add(*paths[-1], detail=fault)
        levers["cost_up"][index] = levers["cost_down"][index] = 0
    # A tag asks for nothing more if the request also requires one of its actions.
    for name, named in sorted(settings.required.items(), key=lambda item: len(item[1])):
        paths.append(("actions", name, "required"))
        if not (group := _cheapest_first(choices, filter(choices.is_safe, named))):
            faults.add(*paths[-1], detail=str(_why_closed(choices, named[0], schema)))
        elif not any(set(earlier) & set(group) for earlier in required):
            required.append(group)
            levers["cost_up"][group] = 0
            rivals[np.ix_(group, group)] = ~np.eye(len(group), dtype=np.bool_)
    faults.raise_any()

    choices = _opened(choices, [*settings.values, *(i for group in required for i in group)])
    choices = replace(
        choices, levers=levers, rivals=rivals, fixed=settings.values, required=required
    )
    is_moved = (plan := choices.origin()) != levers["start"]
    if is_moved.any() and not choices.keep_rules(plan[None])[0]:
        has_rivals = rivals[np.ix_(is_moved, is_moved)].any()
        fault = "exclude each other" if has_rivals else "break a rule of the model"
        for path in paths:
            faults.add(*path, detail=f"cannot be fixed, because the fixed steps {fault}")
        faults.raise_any()
    return choices


def _why_closed(choices: Choices, lever: int, schema: Schema) -> str | None:
    if choices.is_safe(lever):
        return None
    reason, needs = choices.closed[lever]
    names = listed(schema[column].name for column in sorted(needs))
    why = f"it depends on what is not known ({names})" if needs else _WHY_NOT[reason]
    return f"cannot be fixed, because {why}"


def _why_not(choices: Choices, index: int, value: float) -> str | None:
    """A fixed value keeps to the limits on advice, though it need not be a multiple of the step."""
    lever, feature = choices.levers[index], choices.lever_set.features[index]
    if feature.advise_values and value not in feature.advised_levels:
        return f"must be one that the model may advise: {listed(feature.advise_values)}"
    if lever["low"] <= value <= lever["high"]:
        return None
    low, high = (quoted(feature.decode(lever[end])) for end in ("low", "high"))
    return f"must lie from {low} to {high}, which is what the model may advise this person"


def _with_indicated(choices: Choices, due: list[int]) -> Choices:
    """An action is not due if it would break a rule, or if a fixed step stands in its place."""
    fixed = [*choices.fixed, *(index for group in choices.required for index in group)]
    due = [i for i in due if not fixed or not (i in fixed or choices.rivals[i, fixed].any())]
    if due and choices.conditions:
        is_allowed = choices.keep_rules(np.array([choices.origin([index]) for index in due]))
        due = np.compress(is_allowed, due).tolist()
    groups: dict[int | str, list[int]] = {}
    for index in _cheapest_first(choices, due):
        groups.setdefault(choices.lever_set.groups[index], []).append(index)
    return replace(_opened(choices, due), indicated=sorted(groups.values()))


def _opened(choices: Choices, levers: list[int]) -> Choices:
    """A step that is given needs no figure, and no support from the data."""
    if choices.closed.keys().isdisjoint(levers):
        return choices
    return replace(choices, closed={i: why for i, why in choices.closed.items() if i not in levers})


def _cheapest_first(choices: Choices, actions: Iterable[int]) -> list[int]:
    return sorted(actions, key=choices.levers["cost_up"].tolist().__getitem__)
