"""The interview that `nextbest diagnose` holds in the terminal."""

from typing import Any

import nextbest
from nextbest.cli.console import say, show
from nextbest.diagnose.explain import in_words
from nextbest.diagnose.messages import Question, Step
from nextbest.errors import RequestError

_HELP = (
    "Type each answer. An empty line or ? means not available, and undo takes back the last one."
)
_CLASSES_SHOWN = 3


def run_interview(model: nextbest.Model, fields: dict[str, Any], budget: float | None) -> None:
    """Ask until the model names a class. `fields` go with every request to `model.diagnose`."""
    interview = _Interview(model, fields, budget)
    step = interview.step()
    show(_HELP)
    while step.question:
        _show_question(step, step.question)
        try:
            typed = input("> ").strip()
        except EOFError:
            raise nextbest.NextbestError("the input ended before the interview did") from None
        step = interview.answer(step, step.question, typed)
    _show_result(step, interview)


class _Interview:
    """The answers so far. The model keeps no state, so each step sends all of them."""

    def __init__(self, model: nextbest.Model, fields: dict[str, Any], budget: float | None) -> None:
        self._model, self._fields, self._budget = model, fields, budget
        self._history: list[tuple[str, str | None, float]] = []
        """For each question: the feature, its answer or None if unavailable, and the price paid."""

    @property
    def spent(self) -> float:
        return sum(price for *_, price in self._history)

    def step(self) -> Step:
        return self._model.diagnose(
            {name: value for name, value, _ in self._history},
            unavailable=[name for name, value, _ in self._history if value is None],
            budget_left=None if self._budget is None else self._budget - self.spent,
            **self._fields,
        )

    def answer(self, step: Step, question: Question, typed: str) -> Step:
        """Return the step after what was typed, or `step` again if the model refuses it."""
        # A category may itself be called "undo" or "?", and is then taken as an answer.
        is_listed = typed in [answer.label for answer in question.answers]
        if typed == "undo" and not is_listed:
            del self._history[-1:]
        elif typed in ("", "?") and not is_listed:
            self._history.append((question.feature, None, 0.0))
        else:
            self._history.append((question.feature, typed, step.price or 0.0))
        try:
            return self.step()
        except RequestError as error:
            self._history.pop()
            say(f"{question.label} {error.faults[0].detail}", style="red")
            return step


def _show_question(step: Step, question: Question) -> None:
    show(f"\nSo far: {_likeliest(step.posterior)}")
    for warning in step.warnings:
        show(warning.message, style="yellow")
    show(step.reason, style="dim")
    unit = f" ({question.unit})" if question.unit else ""
    show(f"{question.label}{unit}? It costs {step.price:g}.", style="bold")
    width = max(len(answer.label) for answer in question.answers)
    for answer in question.answers:
        show(f"  {answer.label:<{width}}  would give {_likeliest(answer.posterior)}")


def _show_result(step: Step, interview: _Interview) -> None:
    show(f"\nDiagnosis: {step.diagnosis}", style="bold")
    show(f"{_likeliest(step.posterior)}. Spent {interview.spent:g}.")
    for heading, findings in (("For", step.evidence_for), ("Against", step.evidence_against)):
        for finding in findings:
            show(f"  {heading}: {finding.label}: {in_words(finding.value)}")
    show(step.reason)
    for warning in step.warnings:
        show(warning.message, style="yellow")


def _likeliest(posterior: dict[str, float]) -> str:
    top = sorted(posterior, key=lambda name: -posterior[name])[:_CLASSES_SHOWN]
    return ", ".join(f"{name} {posterior[name]:.1%}" for name in posterior if name in top)
