"""The explanation of a step: what the next test could show, and what the findings have shown."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from nextbest.api import Notice
from nextbest.arrays import Floats
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.costs import best_class
from nextbest.diagnose.messages import Answer, Evidence, Question, Step, StopReason
from nextbest.diagnose.restrictions import Restrictions
from nextbest.spec.features import Feature
from nextbest.spec.schema import Schema

_NEGLIGIBLE_LOG_ODDS = 1e-9
_ROUNDS_TO_ZERO = 1e-120
_NOT_RULED_OUT = 0.1  # A final reason names the next class if it is still this likely.
DOES_NOT_APPLY = "No chances are given for this patient."
BEYOND_THE_RANGE = "so it counts only as much as the nearest value in them would"
_CANNOT_GO_ON: dict[StopReason | None, str] = {
    "nothing_available": "No test is left to ask for.",
    "budget": "More testing would be worth its price, but the budget does not cover it.",
}

_NEEDS = {
    "rules": "No class is named without",
    "red_flag": "This must be answered first",
    "pretest": "The pre-test chance still needs",
}
_CANNOT_BE_HAD = {
    "rules": "That cannot be shown to be safe for this patient.",
    "red_flag": "It is never assumed, since the case could be urgent.",
    "pretest": "It is not available, and is not guessed.",
}


def in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)


def by_name(classes: list[str], chances: Floats) -> dict[str, float]:
    """What only stands in for zero is shown as zero."""
    pairs = zip(classes, chances.tolist(), strict=True)
    return {name: chance if chance > _ROUNDS_TO_ZERO else 0.0 for name, chance in pairs}


def _range_label(feature: Feature, above: float | None, up_to: float | None) -> str:
    if above is None and up_to is None:
        return "any value"
    if feature.type == "integer" and not feature.is_fractional:
        low = None if above is None else math.floor(above) + 1
        high = None if up_to is None else math.floor(up_to)
        if low is None or high is None:
            return f"{high} or less" if low is None else f"{low} or more"
        return f"{low} to {high}" if low < high else str(low)
    edges = {"above": above, "up to": up_to}
    return ", ".join(f"{word} {edge:.6g}" for word, edge in edges.items() if edge is not None)


def question(
    feature: Feature,
    column: int,
    class_model: LatentClassModel,
    weights: Floats,
    classes: list[str],
    error_cost: Floats | None,
    has_figures: bool,
) -> Question:
    """Each answer to a test, with its probability and the posterior that it would lead to.

    `weights` is (components,), given the findings so far. Without `error_cost`, no class is named.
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
        named = None if error_cost is None else classes[best_class(posterior, error_cost)]
        is_shown = has_figures and chance > _ROUNDS_TO_ZERO
        answers.append(
            Answer(
                label=_range_label(feature, above, up_to) if value is None else in_words(value),
                value=value,
                above=above,
                up_to=up_to,
                probability=chance * is_shown if has_figures else None,
                posterior=by_name(classes, posterior) if is_shown else None,
                diagnosis=named if is_shown else None,
            )
        )
    return Question(
        feature=feature.name,
        label=feature.label,
        unit=feature.unit,
        type=feature.type,
        answers=answers,
        note=feature.note,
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
    features = [schema[column] for column in class_model.bins.columns_of(answers)]
    findings = [
        Evidence(feature=f.name, label=f.label, value="", weight=weight, note=f.note)
        for f, weight in zip(features, (log_odds[0] - log_odds[1:]).tolist(), strict=True)
    ]
    findings.sort(key=lambda finding: -abs(finding.weight))
    return (
        [finding for finding in findings if finding.weight > _NEGLIGIBLE_LOG_ODDS],
        [finding for finding in findings if finding.weight < -_NEGLIGIBLE_LOG_ODDS],
    )


def money(amount: float, currency: str | None) -> str:
    figure = f"{amount:,.2f}".removesuffix(".00") if amount >= 0.01 else f"{amount:.2g}"
    return f"{figure} {currency}" if currency else figure


def percent(chance: float) -> str:
    """Rounding never makes a chance look certain, or impossible."""
    if chance < 0.001 or chance > 0.99:
        return "under 0.1%" if chance < 0.001 else "over 99%"
    return f"{chance:.1%}" if chance < 0.1 else f"{chance:.0%}"


def _next_is(step: Step, currency: str | None) -> str:
    assert step.question
    label = step.panel.label if step.panel else step.question.label
    price = f"a price of {money(step.price, currency)}" if step.price else "no further cost"
    return f"Next is {label}, at {price}."


def reason_from_rules(
    step: Step, currency: str | None, restrictions: Restrictions, schema: Schema
) -> str:
    """For a step at which some findings are still required."""
    required, why = restrictions.required, restrictions.required_by
    unmet = required & restrictions.closed if step.stop_reason == "locked" else required
    needs = f"{_NEEDS[why]}: {'; '.join(schema[column].label for column in sorted(unmet))}."
    if step.question:
        first = "It comes first, since its answer may end the interview."
        return f"{_next_is(step, currency)} {first if why == 'red_flag' else needs}"
    if step.stop_reason == "budget":
        return f"{needs} The budget does not cover that. Refer the case."
    return f"{needs} {_CANNOT_BE_HAD[why]} Refer the case."


def reason(step: Step, currency: str | None, opens: list[str], labels: Mapping[str, str]) -> str:
    """Why the step asks or stops, in a few sentences for a clinician.

    If its question tells nothing by itself, `opens` has the labels of the tests that wait for it.
    """
    if step.diagnosis is None or step.posterior is None:
        return _reason_without_findings(step, currency)
    chance, likeliest = step.posterior[step.diagnosis], max(step.posterior.values())
    standing = f'The chance of "{labels[step.diagnosis]}" is {percent(chance)}'
    if step.question and step.pretest:  # The class that is being looked for comes first.
        sought, so_far = next(iter(step.posterior.items()))
        standing = f'The chance of "{labels[sought]}" is {percent(so_far)}'
    if step.question and opens:
        needed = f"It is needed before: {'; '.join(opens)}."
        return f"{standing} so far, so a test is due. {_next_is(step, currency)} {needed}"
    if step.question:
        can_turn = step.panel or any(a.diagnosis != step.diagnosis for a in step.question.answers)
        how = "Its result could" if can_turn else "With further tests, it could"
        return f"{standing} so far. {_next_is(step, currency)} {how} change the decision."
    others = {name: p for name, p in step.posterior.items() if name != step.diagnosis}
    rival = max(others, key=others.__getitem__)
    if step.action == "refer":
        standing += (
            f', and of "{labels[rival]}" {percent(others[rival])}. That leaves too much doubt '
        )
        standing += "to name a class. Refer the case."
    elif chance < likeliest:
        standing += ". It is not the likeliest class, but is named because missing it costs more."
    elif others[rival] >= _NOT_RULED_OUT:
        standing += f', but "{labels[rival]}" is not ruled out, at {percent(others[rival])}.'
    else:
        standing += "."
    why = "No further test is likely enough to change the decision to be worth its price"
    if step.runners_up:
        closest = step.runners_up[0]
        why += f"; the closest is {closest.label}, at {money(closest.price, currency)}"
    if step.pretest and step.stop_reason == "nothing_available":
        return f"{standing} No further test is both available and allowed here."
    return f"{standing} {_CANNOT_GO_ON.get(step.stop_reason, why + '.')}"


def _reason_without_findings(step: Step, currency: str | None) -> str:
    if step.question:
        return f"Nothing is known of the patient yet. {_next_is(step, currency)}"
    not_worth_it = (
        "At the stated cost of a mistake, no test is worth its price. If a missed case matters "
        "more than that, raise its cost, or enter the findings that you have."
    )
    why = _CANNOT_GO_ON.get(step.stop_reason, not_worth_it)
    return f"Nothing is known of the patient, so no class is named. {why}"


def about_overlap(schema: Schema, columns: list[int]) -> Notice:
    labels = "; ".join(schema[column].label for column in columns)
    message = (
        f"These tests tell much the same, yet each was counted: {labels}. Where they agree, the "
        "chances are less certain than they look."
    )
    names = [schema[column].name for column in columns]
    return Notice(code="overlapping_tests", features=names, message=message)


def about_unusual(schema: Schema, columns: list[int], is_unknown: bool) -> Notice:
    """`is_unknown` means that the training rows say nothing of such findings."""
    labels = ", ".join(schema[column].label for column in columns)
    message = f"These findings are rare, alone or together, so check them for a slip: {labels}."
    if is_unknown:
        message = (
            f"The model learned from no patient with such findings: {labels}. So it gives no "
            "chances. Check them, and refer the case if they are right."
        )
    names = [schema[column].name for column in columns]
    return Notice(code="unusual_findings", features=names, message=message)
