"""Why a step is as it is: what the question could show, and what the findings have shown."""

import math

import numpy as np

from nextbest.arrays import Floats
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.messages import Answer, Evidence, Question
from nextbest.diagnose.policy import Decision, best_class
from nextbest.spec.features import Feature
from nextbest.spec.schema import Schema


def question(
    feature: Feature,
    column: int,
    beliefs: LatentClassModel,
    weights: Floats,
    classes: list[str],
    error_cost: Floats,
) -> Question:
    first, end = beliefs.bins.first[column : column + 2]
    joint = beliefs.likelihood[first:end] * weights
    chances = joint.sum(axis=1)
    posteriors = beliefs.posterior(joint / chances[:, None])
    edges = [None, *beliefs.bins.cuts(column).tolist(), None]
    answers = []
    for i, (chance, posterior) in enumerate(zip(chances.tolist(), posteriors, strict=True)):
        value = feature.choices.values[i] if feature.levels else None
        above, up_to = (None, None) if feature.levels else edges[i : i + 2]
        answers.append(
            Answer(
                label=_range_label(feature, above, up_to) if value is None else in_words(value),
                value=value,
                above=above,
                up_to=up_to,
                probability=chance,
                posterior=dict(zip(classes, posterior.tolist(), strict=True)),
                diagnosis=classes[best_class(posterior, error_cost)],
            )
        )
    return Question(
        feature=feature.name,
        label=feature.label,
        unit=feature.unit,
        type=feature.type,
        answers=answers,
    )


def evidence(
    schema: Schema, beliefs: LatentClassModel, known: dict[int, float], diagnosis: int
) -> tuple[list[Evidence], list[Evidence]]:
    """The findings for the class and against it, each weighed given all the others."""
    columns = sorted(known)
    logs = np.log(beliefs.likelihood[[beliefs.bins.answer(c, known[c]) for c in columns]])
    with_all = logs.sum(axis=0) + beliefs.log_prior
    odds = _log_odds(beliefs, np.vstack([with_all, with_all - logs]), diagnosis)
    found = [
        Evidence(
            feature=schema[c].name,
            label=schema[c].label,
            value=schema[c].decode(known[c]),
            weight=weight,
        )
        for c, weight in zip(columns, (odds[0] - odds[1:]).tolist(), strict=True)
    ]
    found.sort(key=lambda finding: -abs(finding.weight))
    return [f for f in found if f.weight > 1e-9], [f for f in found if f.weight < -1e-9]


def reason(decision: Decision, schema: Schema) -> str:
    if decision.stop_reason == "nothing_available":
        return "No test is left to ask for."
    if decision.stop_reason == "budget":
        return (
            "More testing would be worth its price, but the budget that is left does not cover it."
        )
    stop = f"Naming a class now has an expected error cost of {_amount(decision.cost_to_stop)}"
    if not len(decision.options.tests):
        return f"{stop}, which no test would lower by its price."
    label = schema[decision.options.tests[0]["column"]].label
    go_on = f"{_amount(decision.options.costs[0])} in prices and errors together"
    if decision.stop_reason:
        return f"{stop}. The best way found to go on, with {label}, would cost {go_on}."
    return f"{stop}. Going on with {label} is expected to cost {go_on}."


def in_words(value: object) -> str:
    return str(value) if not isinstance(value, bool) else "yes" if value else "no"


def _log_odds(beliefs: LatentClassModel, logs: Floats, klass: int) -> Floats:
    """In logs throughout, since a posterior of 1 to the last digit still has its reasons."""
    by_class = np.logaddexp.reduceat(logs, beliefs.first_profile[:-1], axis=1)
    is_it = np.arange(by_class.shape[1]) == klass
    odds: Floats = by_class[:, klass] - np.logaddexp.reduce(by_class[:, ~is_it], axis=1)
    return odds


def _range_label(feature: Feature, above: float | None, up_to: float | None) -> str:
    if above is None and up_to is None:
        return "any value"
    if feature.type == "integer" and feature.role != "indirect":
        low = None if above is None else math.floor(above) + 1
        high = None if up_to is None else math.floor(up_to)
        if low is None or high is None:
            return f"{high} or less" if low is None else f"{low} or more"
        return f"{low} to {high}" if low < high else str(low)
    parts = (
        f"{word} {edge:.6g}"
        for word, edge in (("above", above), ("up to", up_to))
        if edge is not None
    )
    return ", ".join(parts)


def _amount(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.3g}"
