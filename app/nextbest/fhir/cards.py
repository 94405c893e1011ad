"""The CDS Hooks card for a patient's record. It is short, and the rest is behind its link."""

import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nextbest.api import Faults, Notice, Severity, Value
from nextbest.diagnose.messages import Step
from nextbest.errors import RequestError
from nextbest.fhir import wording
from nextbest.fhir.estimate import Estimate, Review
from nextbest.fhir.extract import Extractor
from nextbest.fhir.hooks import Card, CardSource, Link, SuggestedAction, Suggestion
from nextbest.fhir.messages import Extraction
from nextbest.fhir.record import Record, reference_to
from nextbest.fhir.wording import clipped, percent, plain
from nextbest.model import Model
from nextbest.plan.replies import Plan
from nextbest.spec.features import Feature

_LONGEST_SUMMARY, _LONGEST_DETAIL, _LONGEST_LINE = 139, 1199, 300
_MOST_TO_OBTAIN = 6
_SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
_LEADS = {"critical": "**Urgent:** ", "warning": "**Warning:** "}
# These are in most records, and cast no doubt on the values that were used.
_HARMLESS = (
    "unknown_medication",
    "unknown_condition",
    "unknown_result",
    "value_is_a_limit",
    "value_too_old",
)
_NOTES = ("notice", "outside_training_range", "unusual_person", "indicated_not_taken")
_REFERENCE = re.compile(r"\b(Observation|Condition|Medication\w+|Allergy\w+|Procedure)/[\w.-]*\w")
_TOPIC = {"system": "urn:nextbest:topic", "display": "nextbest"}


def cards(review: Review, hook_instance: str, home: str) -> list[Card]:
    """At most one card. `home` is the service's own address."""
    extractor, record = review.extractor, review.record
    writer = _Writer(review.model, extractor, record, review.found, hook_instance, home)
    if record.is_deceased or writer.is_outside_ages:
        return []
    try:
        if extractor.info.recommend is None:
            return writer.next_test(review.step()) if writer.found.instance else writer.gaps()
        return writer.plan(review.estimate())
    except RequestError as error:
        gaps = {f"/instance/{name}" for name in writer.found.missing}
        is_for_gaps = all(fault.pointer in gaps for fault in error.faults)
        return (
            writer.gaps([f.pointer.rpartition("/")[2] for f in error.faults])
            if is_for_gaps
            else writer.refusal(error)
        )


@dataclass(frozen=True)
class _Writer:
    model: Model
    extractor: Extractor
    record: Record
    found: Extraction
    hook_instance: str
    home: str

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

    def _feature(self, name: str) -> Feature:
        return self.extractor.schema[self.extractor.schema.columns[name]]

    def plan(self, estimated: Estimate) -> list[Card]:
        plan, span = estimated
        wanted = [each.feature for each in plan.ask_next or ()]
        is_measured = any(source.unit for source in self.found.sources.values())
        if estimated.is_too_wide or (estimated.is_a_range and not is_measured):
            return self.gaps([*self.found.disputed, *wanted])
        steps = [label for label, _ in wording.steps(plan, self.extractor.schema)]
        warnings = wording.shown(plan.warnings)
        warnings += [w for w in self._red_flags() if w not in warnings]
        if not steps and self._is_too_young(warnings):
            return []
        # To be too young or too old for the model is no cause for alarm.
        ages = self._first_ages.keys()
        warnings = [
            w.model_copy(update={"severity": "info"})
            if self._is_scope(w) and set(w.features or ()) <= ages
            else w
            for w in warnings
        ]
        text = [_list(f"**{plain(clipped(step, 100))}**" for step in steps)]
        to_obtain = ""
        if wanted := wanted or (self.found.missing if estimated.is_a_range else []):
            why = plan.ask_next[0].reason if plan.ask_next else "It would narrow the range."
            verb = "Find out" if (feature := self._feature(wanted[0])).levels else "Obtain"
            text.append(f"**{verb}:** {plain(self._gap(feature.name))} {plain(why)}")
            to_obtain = f". {verb}: {feature.label}"
        if span is None:
            lead = "No risk is given, since the model does not apply."
            if not any(warning.severity in _LEADS for warning in warnings):
                lead = " ".join([lead, *(plain(w.message) for w in warnings if self._is_scope(w))])
            summary = short = "does not apply"
            lead += " These steps are advised whatever the risk." if steps else ""
        elif estimated.is_a_range:
            short = f"{percent(span[0])} to {percent(span[1])}"
            summary = f"{short} today"
            lead = f"**{short}** today, since the record leaves some values open."
            lead += " These steps hold whatever they are." if steps else ""
        else:
            short, after = map(percent, wording.risks(plan) or span)
            summary, lead = f"{short}, with no change to advise", f"**{short}** today."
            if steps:
                summary = f"{short} today" + (f", {after} with a plan" if after != short else "")
                lead = (
                    f"**{short}** today, and **{after}** with these steps. {wording.benefit(plan)}"
                )
            elif wanted:
                summary = f"{short} today"
        extras = [] if span is None or estimated.is_a_range else [plain(wording.outlook(plan))]
        checks = _measured_before_treatment(plan, self.extractor, self.found)
        return self.card(
            summary + to_obtain,
            [lead, *text],
            warnings,
            steps,
            short,
            checks,
            extras,
            explained=wanted[:1],
        )

    def _is_scope(self, warning: Notice) -> bool:
        rule = self.extractor.info.rules.get(warning.rule or "")
        return rule is not None and rule.out_of_scope

    def refusal(self, error: RequestError) -> list[Card]:
        """The values cannot all be true. One of them may still be a red flag."""
        labels = {f"/{feature.name}": f"{feature.label}: " for feature in self.extractor.schema}
        places = {f.detail: f.pointer[f.pointer.rfind("/") :] for f in reversed(error.faults)}
        lines = [labels.get(place, "") + detail for detail, place in places.items()]
        text = [
            "No figure is given.",
            _list(plain(clipped(line, _LONGEST_LINE)) for line in lines[:2]),
        ]
        summary = "these values give no answer; check them"
        return self.card(summary, text, self._rules_that_fire(), short="no estimate")

    def gaps(self, first: Sequence[str] = ()) -> list[Card]:
        """A rule still fires on the values that are there, since a red flag needs no risk."""
        warnings, missing = self._rules_that_fire(), self.found.missing
        if self._is_too_young(warnings):
            return []
        names = [name for name in dict.fromkeys([*first, *missing]) if name in missing]
        lines = [plain(self._gap(name)) for name in names[:_MOST_TO_OBTAIN]]
        lines += [f"And {len(names) - len(lines)} more."] if len(names) > len(lines) else []
        text = ["The record leaves too much open to give a risk. Obtain:", _list(lines)]
        summary = f"no estimate. Obtain: {'; '.join(self._feature(n).label for n in names)}"
        return self.card(summary, text, warnings, short="no estimate", explained=names)

    def _gap(self, name: str) -> str:
        """The feature, and why the record gives no value for it."""
        feature = self._feature(name)
        for warning in (w for w in self.found.warnings if w.feature == name):
            return clipped(_without_ids(warning.message), 150)
        if feature.fhir is None:
            return f"{feature.label}: ask the patient."
        if not feature.fhir.observation and (feature.fhir.condition or feature.fhir.medication):
            return f"{feature.label}: not ruled out, since the record may be incomplete."
        return f"{feature.label}: not found in the record."

    def _rules_that_fire(self) -> list[Notice]:
        warnings = self._fired_by(self.found.instance)
        return warnings + [w for w in self._red_flags() if w not in warnings]

    def _red_flags(self) -> list[Notice]:
        """What is in doubt may be true, as may either of two results. A stale one is not."""
        stale = {w.feature for w in self.found.warnings if w.code == "value_too_old"}
        flags = {
            warning.rule: warning
            for name, values in self.found.disputed.items()
            for value in (() if name in stale else values)
            for warning in self._fired_by(self.found.instance | {name: value})
            if warning.severity == "critical"
        }
        return list(flags.values())

    def _fired_by(self, values: Mapping[str, Value]) -> list[Notice]:
        schema = self.extractor.schema
        known = schema.encode(values, Faults(), "instance")
        known |= schema.derive(known, Faults(), "instance")[0]
        return self.extractor.rules.for_findings(known, Faults()).warnings

    def next_test(self, step: Step) -> list[Card]:
        if not self.extractor.covers_most_findings:
            return self._first_question(step)
        text = [plain(step.reason)]
        if not step.applies:
            return self.card("this model does not apply", text, step.warnings)
        labels = self.extractor.info.labels
        if chances := [f"{labels[c]} {percent(p)}" for c, p in (step.posterior or {}).items()]:
            text.append(f"From the record: {plain(', '.join(chances))}.")
        text += [plain(step.advice)] if step.advice else []
        if step.question is None:
            conclusion = f"the findings point to {labels.get(step.diagnosis or '')}"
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
        short: str = "",
        checks: Sequence[str] = (),
        extras: Sequence[str] = (),
        explained: Sequence[str] = (),
    ) -> list[Card]:
        """`short` takes the place of `summary` if a warning has to fit beside it.

        `checks` are doubts about the values, beside those that reading the record raised of any
        feature but those that `text` has `explained`. `extras` are shown if there is room.
        """
        info = self.extractor.info
        urgent, grave = ([w for w in warnings if w.severity == s] for s in ("critical", "warning"))
        doubts = (w for w in self.found.warnings if w.code not in _HARMLESS)
        checks = [*checks, *(w.message for w in doubts if w.feature not in explained)]
        notes = [w.message for w in warnings if w.code in _NOTES]
        lacks_allergies = "AllergyIntolerance" not in self.record.complete
        if lacks_allergies := lacks_allergies and any(m.allergy for m in self.extractor.mappings):
            notes[:0] = ["Allergies were not read, so check them before any drug."] if steps else []
        sections = [
            *(self._warning(w) for w in urgent),
            *text,
            *(self._warning(w) for w in grave),
            *(
                f"**Check:** {plain(clipped(_without_ids(check), _LONGEST_LINE))}"
                for check in checks
            ),
            *(plain(clipped(note, _LONGEST_LINE)) for note in dict.fromkeys(notes)),
            *extras,
        ]
        # A client may show the summary alone, so a figure must not stand there without its warning.
        headline = f"{info.title}: {summary}"
        if urgent:
            headline = f"{self._evidence(urgent[0], is_brief=True)} {urgent[0].message}".strip()
        elif grave:
            headline = f"{info.title}: {short or summary}. {grave[0].message}"
        elif checks and (steps or not explained):
            headline += ". Check the record first; see the details."
        is_sure = not (checks or urgent or lacks_allergies)
        suggestions = [self._suggestion(step, is_sure and not at) for at, step in enumerate(steps)]
        link = f"{self.home}/smart/launch"
        card = Card(
            uuid=self._uuid("card"),
            summary=clipped(headline, _LONGEST_SUMMARY),
            detail=self._detail([section for section in sections if section]),
            indicator=_severity(warnings),
            source=CardSource(
                label=f"nextbest model {info.name}, version {info.model_version}",
                topic=_TOPIC | {"code": info.name},
            ),
            links=[Link(label="Open in nextbest", url=link, app_context=info.name)],
            suggestions=suggestions or None,
            selection_behavior="any" if steps else None,
        )
        return [card]

    def _detail(self, sections: list[str]) -> str:
        """As many of the sections as fit, from the first."""
        days = sorted({s.date[:10] for s in self.found.sources.values() if s.unit})
        dated = (
            f"Values are of {' to '.join(dict.fromkeys(days[:1] + days[-1:]))}. " if days else ""
        )
        while True:
            footer = (
                f"{dated}Sources, limits and more notes are behind the link. Not a medical device."
            )
            if len(detail := "\n\n".join([*sections, footer])) <= _LONGEST_DETAIL:
                return detail
            # A list loses its last line first.
            if rest := sections.pop().rpartition("\n")[0]:
                sections.append(rest)

    def _warning(self, warning: Notice) -> str:
        line = clipped(f"{self._evidence(warning)} {warning.message}", _LONGEST_LINE)
        return _LEADS[warning.severity or ""] + plain(line)

    def _evidence(self, warning: Notice, is_brief: bool = False) -> str:
        """What in the record fired a rule, with its date, since it may be months old."""
        found, lines = self.found, []
        for name in warning.features or ():
            feature, source = self._feature(name), found.sources.get(name)
            if source and source.unit:
                amount = wording.amount(feature, found.instance[name])
                lines.append(f"{feature.label}: {amount} on {source.date[:10]}.")
            elif source and found.instance[name] is True and not is_brief:
                lines += [] if str(source.value).isdigit() else [f"Recorded: {source.value}."]
        return " ".join(lines[:2])

    def _suggestion(self, label: str, is_recommended: bool) -> Suggestion:
        """A prescription would need a product and a dose, and Epic takes no CarePlan."""
        draft = {
            "resourceType": "ServiceRequest",
            "status": "draft",
            "intent": "proposal",
            "code": {"text": label},
            "subject": {"reference": reference_to(self.record.patient)},
        }
        action = SuggestedAction(type="create", description=f"Draft: {label}", resource=draft)
        return Suggestion(
            label=label, uuid=self._uuid(label), is_recommended=is_recommended, actions=[action]
        )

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


def _without_ids(message: str) -> str:
    """A resource's id means nothing to a clinician. The page behind the link has it."""
    return _REFERENCE.sub(lambda m: "a result" if m[1] == "Observation" else "an entry", message)


def _severity(warnings: list[Notice]) -> Severity:
    return max((w.severity or "info" for w in warnings), key=_SEVERITIES.index, default="info")


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
