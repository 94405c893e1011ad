"""The explanation of a step: what the next test could show, and what the findings have shown."""

import math
from collections.abc import Sequence

import numpy as np

from nextbest.arrays import Floats
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.messages import Answer, Evidence, Question
from nextbest.diagnose.policy import Decision, best_class
from nextbest.spec.features import Feature
from nextbest.spec.schema import Schema

_NEGLIGIBLE_LOG_ODDS = 1e-9


def in_words(value: object) -> str:
    return str(value) if not isinstance(value, bool) else "yes" if value else "no"


def _range_label(feature: Feature, above: float | None, up_to: float | None) -> str:
    if above is None and up_to is None:
        return "any value"
    if feature.type == "integer" and not feature.is_fractional:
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


def question(
    feature: Feature,
    column: int,
    class_model: LatentClassModel,
    weights: Floats,
    classes: list[str],
    error_cost: Floats,
) -> Question:
    """Each answer to a test, with its probability and the posterior that it would lead to.

    `weights` is (components,), given the findings so far, and `error_cost` is (classes, classes).
    """
    start, end = class_model.bins.first_answer[column : column + 2]
    joint = class_model.likelihood[start:end] * weights
    chances = joint.sum(axis=1)
    posteriors = class_model.class_posterior(joint / chances[:, None])
    edges = [None, *class_model.bins.cuts(column).tolist(), None]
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


def _log_odds(class_model: LatentClassModel, log_joint: Floats, diagnosis: int) -> Floats:
    """The log odds of one class, (n,), from unnormalised log weights, (n, components).

    It never leaves logarithms, so a posterior that rounds to 1 still has finite odds.
    """
    by_class = np.logaddexp.reduceat(log_joint, class_model.first_component[:-1], axis=1)
    is_other = np.arange(by_class.shape[1]) != diagnosis
    log_odds: Floats = by_class[:, diagnosis] - np.logaddexp.reduce(by_class[:, is_other], axis=1)
    return log_odds


def evidence(
    schema: Schema, class_model: LatentClassModel, answers: Sequence[int], diagnosis: int
) -> tuple[list[Evidence], list[Evidence]]:
    """The findings for the diagnosis and those against it, strongest first.

    A finding's weight is what the log odds would lose if it alone were left out. Each `value` is
    blank, for the caller to fill in, since an answer tells only the bin.
    """
    log_likelihood = np.log(class_model.likelihood[list(answers)])
    with_all = log_likelihood.sum(axis=0) + class_model.log_prior
    log_odds = _log_odds(class_model, np.vstack([with_all, with_all - log_likelihood]), diagnosis)
    columns = class_model.bins.columns_of(answers)
    findings = [
        Evidence(feature=schema[column].name, label=schema[column].label, value="", weight=weight)
        for column, weight in zip(columns, (log_odds[0] - log_odds[1:]).tolist(), strict=True)
    ]
    findings.sort(key=lambda finding: -abs(finding.weight))
    return (
        [finding for finding in findings if finding.weight > _NEGLIGIBLE_LOG_ODDS],
        [finding for finding in findings if finding.weight < -_NEGLIGIBLE_LOG_ODDS],
    )


def _amount(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.3g}"


def reason(decision: Decision, schema: Schema) -> str:
    """Why the step asks or stops, in a sentence or two for the user."""
    if decision.stop_reason == "nothing_available":
        return "No test is left to ask for."
    if decision.stop_reason == "budget":
        return (
            "More testing would be worth its price, but the budget that is left does not cover it."
        )
    stop = f"Naming a class now has an expected error cost of {_amount(decision.cost_to_stop)}"
    if not len(decision.ranking.tests):
        return f"{stop}, which no test would lower by its price."
    label = schema[decision.ranking.tests[0]["column"]].label
    go_on = f"{_amount(decision.ranking.costs[0])} in prices and errors together"
    if decision.stop_reason:
        return f"{stop}. The best way found to go on, with {label}, would cost {go_on}."
    return f"{stop}. Going on with {label} is expected to cost {go_on}."
