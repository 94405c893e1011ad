"""The interview that `nextbest diagnose` holds in the terminal."""

from typing import Any, NamedTuple

import nextbest
from nextbest.cli.console import say, show
from nextbest.diagnose.explain import in_words
from nextbest.diagnose.messages import Step
from nextbest.errors import RequestError
from nextbest.spec.features import Feature

_HELP = (
    "Type each answer. An empty line or ? means not available, and undo takes back the last one."
)
_CLASSES_SHOWN = 3
_STYLES = {"critical": "bold red", "info": None}


def run_interview(model: nextbest.Model, fields: dict[str, Any], budget: float | None) -> None:
    """Ask until the model stops. `fields` go with every request to `model.diagnose`."""
    interview = _Interview(model, fields, budget)
    step = interview.step()
    show(_HELP)
    _show_floors(model.describe(), step.policy)
    while step.question:
        _show_question(step, interview)
        step = interview.ask(step)
    _show_result(step, interview)


class _Order(NamedTuple):
    results: dict[str, str | None]
    """None means not available."""
    price: float


class _Interview:
    """The answers so far. The model keeps no state, so each step sends all of them."""

    def __init__(self, model: nextbest.Model, fields: dict[str, Any], budget: float | None) -> None:
        self._model, self._fields, self._budget = model, fields, budget
        self._features = {feature.name: feature for feature in model.describe().features}
        self.labels = model.interviewer.labels
        self._orders: list[_Order] = []

    @property
    def spent(self) -> float:
        return sum(price for results, price in self._orders if any(results.values()))

    @property
    def has_findings(self) -> bool:
        return any(any(order.results.values()) for order in self._orders)

    def step(self) -> Step:
        results = {name: value for order in self._orders for name, value in order.results.items()}
        return self._model.diagnose(
            results,
            unavailable=[name for name, value in results.items() if value is None],
            budget_left=None if self._budget is None else self._budget - self.spent,
            **self._fields,
        )

    def ask(self, step: Step) -> Step:
        """Read the result of the step's test, or each result of its panel. Return the next step."""
        names = step.panel.features if step.panel else [str(step.feature)]
        results: dict[str, str | None] = {}
        self._orders.append(_Order(results, step.price or 0.0))
        while len(results) < len(names):
            feature = self._features[names[len(results)]]
            if step.panel:
                _show_member(feature)
            typed = _typed()
            # A category may itself be called "undo" or "?", and is then taken as an answer.
            is_listed = typed in map(in_words, feature.choices.values)
            if typed == "undo" and not is_listed:
                if not results:
                    del self._orders[-2:]
                    break
                results.popitem()
                continue
            results[feature.name] = None if typed in ("", "?") and not is_listed else typed
            try:
                self.step()
            except RequestError as error:
                results.popitem()
                say(f"{feature.label} {error.faults[0].detail}", style="red")
                if not step.panel:
                    self._orders.pop()
                    break
        return self.step()


def _typed() -> str:
    try:
        return input("> ").strip()
    except EOFError:
        raise nextbest.NextbestError("the input ended before the interview did") from None


def _show_floors(info: nextbest.ModelInfo, policy: str) -> None:
    for name, floor in info.quality.min_recall.items():
        for each, factor in floor.miss_factors.items():
            if name == policy and factor > 1:
                recall = floor.with_floor.recall[each]
                specificity = floor.with_floor.specificity[each]
                show(
                    f"A missed {info.labels[each]} counts {factor:g} times. On held-out rows, that "
                    f"found {recall:.0%} of cases, with a specificity of {specificity:.0%}."
                )


def _show_question(step: Step, interview: _Interview) -> None:
    assert step.question
    is_known, labels = interview.has_findings or step.pretest, interview.labels
    known = _likeliest(step.posterior, labels) if is_known else "nothing is known"
    show(f"\nSo far: {known}" if step.posterior else "")
    _show_warnings(step)
    show(step.reason, style="dim")
    if step.panel:
        count = len(step.panel.features)
        show(f"{step.panel.label}, with {count} results. It costs {step.price:g}.", style="bold")
        return
    question = step.question
    unit = f" ({question.unit})" if question.unit else ""
    show(f"{question.label}{unit}? It costs {step.price:g}.", style="bold")
    _show_note(question.note)
    width = max(len(answer.label) for answer in question.answers)
    for answer in question.answers:
        if answer.probability is not None:
            show(f"  {answer.label:<{width}}  would give {_likeliest(answer.posterior, labels)}")
        elif answer.value is not None:
            show(f"  {answer.label}")


def _show_member(feature: Feature) -> None:
    hint = ", ".join(map(in_words, feature.choices.values)) or feature.unit
    show(f"{feature.label} ({hint})?" if hint else f"{feature.label}?")
    _show_note(feature.note)


def _show_result(step: Step, interview: _Interview) -> None:
    if step.diagnosis is None and step.stop_reason != "red_flag":
        show("\nNo diagnosis.", style="bold")
    elif step.action == "refer":
        show("\nRefer this case.", style="bold")
    else:
        show(f"\nDiagnosis: {interview.labels[str(step.diagnosis)]}", style="bold")
    is_known = step.posterior and interview.has_findings
    chances = f"{_likeliest(step.posterior, interview.labels)}. " if is_known else ""
    show(f"{chances}Spent {interview.spent:g}.")
    for heading, findings in (("For", step.evidence_for), ("Against", step.evidence_against)):
        for finding in findings:
            show(f"  {heading}: {finding.label}: {in_words(finding.value)}")
            _show_note(finding.note)
    if step.stop_reason != "red_flag":  # Its warning says the same.
        show(step.reason)
    if step.advice and step.action == "classify":
        show(step.advice, style="bold")
    _show_warnings(step)


def _show_note(note: str | None) -> None:
    if note:
        show(f"    Note: {note}")


def _show_warnings(step: Step) -> None:
    for warning in step.warnings:
        is_said = step.stop_reason != "red_flag" and warning.message in step.reason
        if warning.severity != "critical" and is_said:
            continue
        lead = "Urgent: " if warning.severity == "critical" else ""
        show(lead + warning.message, style=_STYLES.get(warning.severity or "", "yellow"))


def _likeliest(posterior: dict[str, float] | None, labels: dict[str, str]) -> str:
    if posterior is None:
        return "no chances, since the model does not apply"
    top = sorted(posterior, key=lambda name: -posterior[name])[:_CLASSES_SHOWN]
    return ", ".join(f"{labels[name]} {posterior[name]:.1%}" for name in posterior if name in top)
