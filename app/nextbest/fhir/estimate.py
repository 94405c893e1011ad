"""A plan from what a record gives, with a range of the risk over what it leaves open."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from nextbest.api import Value
from nextbest.diagnose.messages import Step
from nextbest.errors import RequestError
from nextbest.fhir.extract import Extractor
from nextbest.fhir.messages import Extraction
from nextbest.fhir.record import Record
from nextbest.model import Model
from nextbest.plan.replies import Plan, RiskRange
from nextbest.spec.schema import UNKNOWN

_NOTICEABLE, _WIDE, _WIDE_RATIO = 0.0005, 0.02, 2
_COUNTED = {"applies", "risk_before", "benefit", "changes", "actions"}
_COUNTED |= {"action", "feature", "diagnosis", "posterior"}


class Estimate(NamedTuple):
    plan: Plan
    span: tuple[float, float] | None
    """The least and the greatest risk today. None if the record allows no figure."""

    @property
    def is_a_range(self) -> bool:
        return self.span is not None and self.span[1] - self.span[0] > _NOTICEABLE

    @property
    def is_too_wide(self) -> bool:
        """Whether the gaps leave too much open to act on the risk."""
        if self.span is None:
            return self.plan.applies or any(
                w.code == "too_little_known" for w in self.plan.warnings
            )
        low, high = self.span
        return high > max(low + _WIDE, low * _WIDE_RATIO)


@dataclass
class Review:
    """One record as one model reads it. It remembers the plan or step that was asked for."""

    model: Model
    extractor: Extractor
    record: Record
    _answer: Estimate | Step | None = None

    @cached_property
    def found(self) -> Extraction:
        return self.extractor.extract(self.record)

    def estimate(self) -> Estimate:
        self._answer = found = _estimate(self.model, self.found)
        return found

    def step(self) -> Step:
        self._answer = found = self.model.diagnose(self.found.instance)
        return found

    def basis(self) -> dict[str, Any]:
        """What a card or a RiskAssessment rests on, in a form that `monitor` can count."""
        answer: dict[str, Any] = {"applies": False}
        if isinstance(self._answer, Step):
            answer = self._answer.model_dump(include=_COUNTED)
        elif self._answer and not self._answer.is_too_wide:
            answer = self._answer.plan.model_dump(include=_COUNTED)
        return {"instance": self.found.instance, "answer": answer}


def _estimate(model: Model, found: Extraction) -> Estimate:
    """Gaps are drawn from the population, but the record may hint at more.

    A stale result or an unconfirmed diagnosis is not used, yet the range must allow for it. It also
    allows for either answer to a question that the record should have settled.
    """
    instance = found.instance | dict.fromkeys(found.doubtful, UNKNOWN)
    plan = model.recommend(instance, impute=bool(found.missing))
    if plan.risk_before is None:
        return Estimate(plan, None)
    if not found.missing:
        return Estimate(plan, (plan.risk_before, plan.risk_before))

    def span_with(name: str, value: Value) -> RiskRange | None:
        with suppress(RequestError):
            return model.predict(instance | {name: value}, impute=True).risk_range
        return None

    spans = [plan.risk_range]
    spans += [span_with(name, v) for name in found.missing for v in found.disputed.get(name, ())]
    for feature in (f for f in model.schema if f.name in found.missing and f.fhir):
        spans += filter(None, (span_with(feature.name, v) for v in feature.choices.values))
    ends = [end for span in spans if span for end in (span.low, span.high)]
    return Estimate(plan, (min(ends), max(ends)) if all(spans) else None)
