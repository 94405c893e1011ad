"""The CDS Hooks card for a patient's record."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nextbest.api import Faults, Notice, Severity
from nextbest.diagnose.explain import in_words
from nextbest.diagnose.messages import Step
from nextbest.errors import RequestError
from nextbest.fhir import wording
from nextbest.fhir.extract import Extractor
from nextbest.fhir.hooks import Card, CardSource, SuggestedAction, Suggestion
from nextbest.fhir.messages import Extraction, Source
from nextbest.fhir.record import Record, reference_to
from nextbest.fhir.wording import plain
from nextbest.model import Model
from nextbest.plan.replies import Plan
from nextbest.spec.features import Feature
from nextbest.spec.rules import RuleSet

_LONGEST_SUMMARY = 139
_SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
# These are in most records, and leave the values that were used in no doubt.
_HARMLESS = ("unknown_medication", "value_is_a_limit")
_LEADS = {"critical": "**Urgent:** ", "warning": "**Warning:** "}
# With one of these, a low risk may rest on a misread record, so silence would mislead.
_DOUBTS = ("values_conflict", "unknown_condition", "other_patient", "record_incomplete")


def cards(model: Model, extractor: Extractor, record: Record, hook_instance: str) -> list[Card]:
    """At most one card, and none if there is nothing for a clinician to do."""
    writer = _Writer(model, extractor, record, extractor.extract(record), hook_instance)
    if record.is_deceased or writer.is_outside_ages:
        return []
    try:
        if extractor.info.recommend is None:
            return writer.next_test()
        return writer.gaps() if writer.found.missing else writer.plan()
    except RequestError as error:
        return writer.refusal(error)


@dataclass(frozen=True)
class _Writer:
    model: Model
    extractor: Extractor
    record: Record
    found: Extraction
    hook_instance: str

    @property
    def is_outside_ages(self) -> bool:
        faulty = {w.feature for w in self.found.warnings if w.code == "value_out_of_range"}
        return not faulty.isdisjoint(self._first_ages)

    @property
    def _first_ages(self) -> dict[str, int]:
        """For each feature that holds the patient's age, its `cards_from_age`."""
        mapped = ((f.name, f.fhir) for f in self.extractor.schema if f.fhir)
        return {name: m.cards_from_age or 0 for name, m in mapped if m.patient == "age"}

    def _is_too_young(self, warnings: list[Notice]) -> bool:
        """Whether a card would only tell the clinician that the model is for older people."""
        ages, instance = self._first_ages, self.found.instance
        is_young = any(float(instance.get(name, first)) < first for name, first in ages.items())
        others = [w for w in warnings if not w.features or not set(w.features) <= ages.keys()]
        return is_young and _severity(others) == "info"

    def plan(self) -> list[Card]:
        plan = self.model.recommend(self.found.instance)
        steps, warnings = wording.steps(plan, self.extractor.schema), wording.shown(plan.warnings)
        is_doubtful = any(notice.code in _DOUBTS for notice in self.found.warnings)
        is_well = _severity(warnings) == "info" and not is_doubtful
        if not steps and ((is_well and plan.applies) or self._is_too_young(warnings)):
            return []
        labels = [label for label, _ in steps]
        listed = _list(_step(label, source) for label, source in steps)
        checks = _measured_before_treatment(plan, self.extractor, self.found)
        if (risks := wording.risks(plan)) is None:
            text = ["No risk is given, because this model does not apply to this patient."]
            if steps:
                text += ["These steps are advised whatever the risk.", listed]
            return self.card("does not apply", text, warnings, labels, checks=checks)
        today, after = map(wording.percent, risks)
        if today == after and is_well and not warnings:  # The gain is too small to be shown.
            return []
        text = [f"**{today}** today: {plain(plan.interpretation)}."]
        if not steps:
            return self.card(f"{today}, with no change to advise", text, warnings, short=today)
        text.append(f"**{after}** with the plan below. {wording.benefit(plan)}")
        text += filter(None, [plain(wording.outlook(plan))])
        text.append(listed)
        summary = f"{today} today, {after} with a plan"
        return self.card(summary, text, warnings, labels, short=today, checks=checks)

    def refusal(self, error: RequestError) -> list[Card]:
        """The values cannot all be true. One of them may still be a red flag."""
        labels = {f"/{feature.name}": f"{feature.label}: " for feature in self.extractor.schema}
        lines = [labels.get(f.pointer[f.pointer.rfind("/") :], "") + f.detail for f in error.faults]
        text = ["No figure is given.", _list(map(plain, lines))]
        summary = "these values give no answer; check them"
        return self.card(summary, text, self._rules_that_fire(), short="no estimate")

    def gaps(self) -> list[Card]:
        """A rule still fires on the values that are there, since a red flag needs no risk."""
        warnings = self._rules_that_fire()
        if self._is_too_young(warnings):
            return []
        schema, reasons = self.extractor.schema, {w.feature: w.message for w in self.found.warnings}
        features = [schema[schema.columns[name]] for name in self.found.missing]
        text = ["No risk is given, because values are missing and none is guessed."]
        if mapped := [feature for feature in features if feature.fhir]:
            lines = [reasons.get(feature.name) or _not_found(feature) for feature in mapped]
            text.append(_list(map(plain, lines)))
        if others := "; ".join(feature.label for feature in features if not feature.fhir):
            text.append(
                "These are never read from a record. Ask the patient, and enter them in "
                f"nextbest's dashboard: {plain(others)}."
            )
        summary = f"no estimate. Missing: {'; '.join(feature.label for feature in features)}"
        return self.card(summary, text, warnings, short="no estimate", has_answer=False)

    def _rules_that_fire(self) -> list[Notice]:
        """A rule that reads conflicting results counts if it fires whichever is right."""
        schema, info = self.extractor.schema, self.extractor.info
        rules, by_end = RuleSet(info.rules, schema, info.actions), []
        for end in (0, -1):
            disputed = {name: values[end] for name, values in self.found.disputed.items()}
            known = schema.encode(self.found.instance | disputed, Faults(), "instance")
            known |= schema.derive(known, Faults(), "instance")[0]
            by_end.append(rules.for_findings(known, Faults()).warnings)
        return [warning for warning in by_end[0] if warning in by_end[1]]

    def next_test(self) -> list[Card]:
        if not self.found.instance:
            return self.gaps()
        step = self.model.diagnose(self.found.instance)
        if not self.extractor.covers_most_findings:
            return self._first_question(step)
        text = [plain(step.reason)]
        if not step.applies:
            return self.card("this model does not apply", text, step.warnings)
        if chances := [
            f"{name} {wording.percent(p)}" for name, p in (step.posterior or {}).items()
        ]:
            text.append(f"Given the findings below: {plain(', '.join(chances))}.")
        text += [plain(step.advice)] if step.advice else []
        if step.question is None:
            conclusion = f"the findings point to {step.diagnosis}"
            summary = "refer this case" if step.action == "refer" else conclusion
            return self.card(summary, text, step.warnings)
        label = step.panel.label if step.panel else step.question.label
        return self.card(
            f"the next finding worth having is {label}", text, step.warnings, [f"Obtain: {label}"]
        )

    def _first_question(self, step: Step) -> list[Card]:
        """An open chart is no sign of the illness, so neither chances nor a class are given."""
        text = [
            "The record holds too few of this model's findings for a diagnosis. If you suspect "
            "the illness, go on with the interview in nextbest's dashboard."
        ]
        warnings = self._rules_that_fire()
        if step.question is None:
            is_quiet = _severity(warnings) == "info"
            return [] if is_quiet else self.card("no diagnosis", text, warnings)
        label = step.panel.label if step.panel else step.question.label
        summary = f"if it is suspected, the next finding to obtain is {label}"
        return self.card(summary, text, warnings, [f"Obtain: {label}"])

    def card(
        self,
        summary: str,
        text: list[str],
        warnings: list[Notice],
        steps: Sequence[str] = (),
        *,
        short: str = "",
        checks: Sequence[str] = (),
        has_answer: bool = True,
    ) -> list[Card]:
        """`short` takes the place of `summary` if a warning has to fit beside it.

        `checks` are doubts about the values, beside those that reading the record raised.
        """
        info, notes = self.extractor.info, [w for w in warnings if w.severity not in _LEADS]
        grave = [warning for warning in warnings if warning.severity in _LEADS]
        checks = list(checks)
        for notice in self.found.warnings:
            if not has_answer and notice.feature in self.found.missing:
                continue  # The text has given it as the reason why that value is missing.
            if notice.code in _HARMLESS:
                notes.append(notice)
            else:
                checks.append(notice.message)
        sections = [f"{_notice(w)} {plain(self._evidence(w))}".strip() for w in grave] + text
        if checks:
            sections += ["#### Check in the record", _list(map(plain, checks))]
        if notes:
            sections += ["#### To weigh", _list(map(_notice, notes))]
        if self.found.instance:
            sections += ["#### Values used", self._values()]
        limits = [*info.limits, "It is not a medical device."]
        sections += ["#### Limits of this model", _list(map(plain, limits))]
        # A client may show the summary alone, so a figure must not stand there without its warning.
        headline = f"{info.title}: {summary}"
        if grave and grave[0].severity == "critical":
            headline = f"{grave[0].message} {self._evidence(grave[0])}"
        elif grave:
            headline = f"{info.title}: {short or summary}. {grave[0].message}"
        elif checks and has_answer:
            headline += ". Check the record first; see the details."
        card = Card(
            uuid=self._uuid("card"),
            summary=wording.clipped(headline, _LONGEST_SUMMARY),
            detail="\n\n".join(sections),
            indicator=_severity(warnings),
            source=CardSource(label=f"nextbest model {info.name}, version {info.model_version}"),
            suggestions=list(map(self._suggestion, steps)) if steps else None,
            selection_behavior="any" if steps else None,
        )
        return [card]

    def _evidence(self, warning: Notice) -> str:
        """The measurements that fired a rule, with their dates, since they may be months old."""
        schema, found = self.extractor.schema, self.found
        features = [schema[schema.columns[n]] for n in warning.features or () if n in found.sources]
        return " ".join(
            f"{f.label}: {wording.amount(f, found.instance[f.name])} on {source.date[:10]}."
            for f in features
            if (source := found.sources[f.name]).unit
        )

    def _values(self) -> str:
        schema, lines = self.extractor.schema, ["| | Value | Date | From |", "|---|---|---|---|"]
        for name, value in self.found.instance.items():
            feature, source = schema[schema.columns[name]], self.found.sources[name]
            label = f"{feature.label} ({feature.note})" if feature.note else feature.label
            cells = label, wording.amount(feature, value), source.date[:10], _origin(source, value)
            lines.append(f"| {' | '.join(map(plain, cells))} |")
        return "\n".join(lines)

    def _suggestion(self, label: str) -> Suggestion:
        """The model names no product or dose, so it drafts a plan of care, not a prescription."""
        draft = {
            "resourceType": "CarePlan",
            "status": "draft",
            "intent": "proposal",
            "title": label,
            "subject": {"reference": reference_to(self.record.patient)},
            "activity": [{"detail": {"status": "not-started", "description": label}}],
        }
        action = SuggestedAction(type="create", description=f"Draft: {label}", resource=draft)
        return Suggestion(label=label, uuid=self._uuid(label), actions=[action])

    def _uuid(self, part: str) -> str:
        """An id derived from the call, so that replaying the call gives the same card."""
        patient, version = reference_to(self.record.patient), self.extractor.info.model_version
        name = ascii((self.hook_instance, patient, version, part))
        return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def _measured_before_treatment(plan: Plan, extractor: Extractor, found: Extraction) -> list[str]:
    """A plan may add a second drug for a value that the first has had no time to lower.

    The actions tell which drug acts on which value: one that starts the drug moves that value too.
    """
    actions, schema, checks = extractor.info.actions, extractor.schema, []
    planned = {name for action in plan.actions for name in actions[action.action].moved}
    for drug in (f.name for f in schema if f.fhir and f.fhir.medication):
        if not found.instance.get(drug) or (order := found.sources[drug]).note:
            continue
        moved = planned & {name for a in actions.values() if drug in a.set for name in a.moved}
        sources = {
            f.label: found.sources[f.name] for f in schema if f.name in moved & found.sources.keys()
        }
        if old := [k for k, s in sources.items() if s.unit and s.date[:10] <= order.date[:10]]:
            checks.append(
                f"{', '.join(old)}: not measured since {order.value} was ordered on "
                f"{order.date[:10]}. If that began or changed the treatment, measure again first."
            )
    return checks


def _not_found(feature: Feature) -> str:
    assert feature.fhir
    if not feature.fhir.observation and (feature.fhir.condition or feature.fhir.medication):
        return f"{feature.label}: not ruled out, since the record may be incomplete."
    return f"{feature.label}: not found in the record."


def _origin(source: Source, used: object) -> str:
    """The resource, and what it says if that is not simply the value that was used."""
    details = [source.note]
    if source.inputs or (source.unit and source.value != used):
        details += [f"{s.value:.4g} {s.unit}" for s in source.inputs or [source] if s.unit]
    elif used is True and isinstance(source.value, str) and not source.value.isdigit():
        details.append(in_words(source.value))
    return ", ".join([source.resource, *filter(None, details)])


def _severity(warnings: list[Notice]) -> Severity:
    return max((w.severity or "info" for w in warnings), key=_SEVERITIES.index, default="info")


def _notice(warning: Notice) -> str:
    return _LEADS.get(warning.severity or "", "") + plain(warning.message)


def _step(label: str, source: str | None) -> str:
    return f"**{plain(label)}** ({plain(source)})" if source else f"**{plain(label)}**"


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
