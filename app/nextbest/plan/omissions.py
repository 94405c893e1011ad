"""Why a plan leaves something out: a reason for each action, and warnings where those matter."""

from collections.abc import Collection, Mapping

from nextbest.api import Notice
from nextbest.fitted.parts import Fitted
from nextbest.person import Person
from nextbest.plan.choices import Choices
from nextbest.plan.replies import NotTakenReason


def worth_trying(
    person: Person, choices: Choices, taken: Collection[int], budget: float
) -> list[int]:
    """The actions that a plan lacks, for which the reason depends on what they would gain.

    That includes one that waits only for values that have a default, since those give its gain.
    """
    first, assumed, closed = choices.lever_set.first_action, person.instance.assumed, choices.closed
    return [
        index
        for index, cost in enumerate(choices.levers["cost_up"][first:].tolist(), first)
        if cost <= budget
        and index not in taken
        and ((why := closed.get(index)) is None or (why.needs and why.needs.issubset(assumed)))
    ]


def not_taken(
    person: Person, choices: Choices, taken: Collection[int], tried: Mapping[int, NotTakenReason]
) -> list[dict[str, str]]:
    """The fields of each `NotTaken`. `tried` says what stood in the way of those `worth_trying`."""
    lever_set, found = choices.lever_set, []
    unpaid = [index for group in _unpaid(choices, taken) for index in group]
    for index in range(lever_set.first_action, len(lever_set.names)):
        if index in taken:
            continue
        reason: str = tried.get(index, "budget")
        if why := choices.closed.get(index):
            reason = why.reason
            if reason == "no_figure":
                reason = "unknown_value" if why.needs or person.needed else "not_eligible"
            elif reason == "unsupported":
                reason = "not_best"
        elif index in unpaid and reason == "not_best":
            reason = "budget"
        name = lever_set.names[index]
        found.append({"action": name, "label": lever_set.labels[index], "reason": reason})
        if reason == "rule" and name in person.verdict.locked:
            found[-1]["rule"] = person.verdict.locked[name]
    return found


def about_the_omitted(
    fitted: Fitted,
    person: Person,
    choices: Choices,
    budget: float,
    taken: Collection[int],
    tried: Mapping[int, NotTakenReason],
) -> list[Notice]:
    """Warnings of the levers that lack support, wait for a value, or are due and not paid for."""
    schema, lever_set, levers = fitted.schema, fitted.levers, choices.levers
    warnings, unsupported, offer = [], [], choices.offer
    for index, (reason, needs) in sorted(choices.closed.items()) if not person.needed else ():
        if reason == "no_overlap":
            message = (
                f"{lever_set.labels[index]}: people like this one almost never had it, or almost "
                "always did, so the training data cannot show what it does for them."
            )
            warnings.append(Notice(code=reason, action=lever_set.names[index], message=message))
        elif reason == "unsupported":
            is_known = levers["column"][index] not in person.instance.imputed
            if is_known and levers["low"][index] < levers["high"][index]:
                unsupported.append(index)
        if not needs:
            continue
        name, label, unknown = lever_set.names[index], lever_set.labels[index], sorted(needs)
        why = f"depends on what is not known ({', '.join(schema[c].label for c in unknown)})"
        if (action := index - lever_set.first_action) < 0:
            is_own = lever_set.columns[index] in needs
            why = "the value is not known" if is_own else f"a safe change {why}"
            message = f"{label}: {why}, so the plan gives no advice on it."
            if reason == "unknown_value":
                warnings.append(Notice(code="imputed_not_advised", feature=name, message=message))
            continue
        may_be_due = offer.is_indicated[action] or action in offer.may_be_indicated
        may_gain = reason == "unknown_value" and tried.get(index) != "not_best"
        if levers["cost_up"][index] <= budget and (may_be_due or may_gain):
            names = [schema[column].name for column in unknown]
            message = f"{label}: this is held back, because it {why}."
            warnings.append(
                Notice(code="imputed_not_advised", action=name, features=names, message=message)
            )
    if unsupported:
        message = (
            f"Left out of the plan: {', '.join(lever_set.labels[i] for i in unsupported)}. The "
            "training data do not show that this would lower the risk. It may still matter for "
            "health."
        )
        names = [lever_set.names[index] for index in unsupported]
        warnings.insert(0, Notice(code="not_supported", features=names, message=message))
    for first, *_ in _unpaid(choices, taken):
        message = f"{lever_set.labels[first]}: this is indicated, but the plan has no room for it."
        warnings.append(
            Notice(code="indicated_not_taken", action=lever_set.names[first], message=message)
        )
    return warnings


def why_no_steps(
    person: Person, choices: Choices, budget: float, reached: bool | None, warnings: list[Notice]
) -> list[Notice]:
    codes, can_move = {warning.code for warning in warnings}, choices.within(budget).size > 0
    code, message = (
        "nothing_can_change",
        "The locks, the limits and max_changes leave no step open.",
    )
    if reached:
        code, message = "target_already_met", "The risk is already within the target."
    elif not can_move and choices.within(1e300, power=1).size:
        code, message = "budget_too_small", "The budget does not pay for a single step."
    elif person.risk is None:
        return []  # The reason why there is no figure is also why there is no step.
    elif "imputed_not_advised" in codes:
        message = "Too little is known about this person to advise a change yet."
    elif can_move:
        code, message = "no_gain", "None of the steps that this model can offer lowers this risk."
    elif codes & {"not_supported", "no_overlap"}:
        message = "No step is both open and supported by the training data."
    return [Notice(code=code, message=message)]


def _unpaid(choices: Choices, taken: Collection[int]) -> list[list[int]]:
    return [group for group in choices.indicated if not any(index in taken for index in group)]
