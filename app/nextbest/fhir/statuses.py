"""What a record says that a patient is, has or takes: age, sex, conditions, drugs and the like."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from nextbest.fhir.elements import (
    CodeSet,
    Coding,
    Json,
    Moment,
    codings,
    each,
    moment,
    objects,
    shortened,
    status,
    text,
)
from nextbest.fhir.messages import Reading, Source, UnusableError
from nextbest.fhir.record import Record, reference_to
from nextbest.spec.fhir import KINDS, FhirMapping

_US_CORE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-"
_SEX_EXTENSIONS = [f"{_US_CORE}{name}" for name in ("birthsex", "sex", "individual-sex")]
_SEXES = {"F": "female", "M": "male", "248152002": "female", "248153007": "male"}
# These are entries that say that their list is empty, in SNOMED CT and in patient summaries.
_NONE_KNOWN = {"787481004", "787480003", "716186003", "409137002"}
_NONE_KNOWN |= {f"no-known-{x}" for x in ("medications", "problems", "allergies", "procedures")}
_ONSETS = ("onsetDateTime", "onsetPeriod.start", "recordedDate")
_PERFORMED = ("performedDateTime", "performedPeriod.end", "performedPeriod.start")
_NEVER_OR_OVER = ("stopped", "cancelled", "entered-in-error", "draft", "intended", "not-taken")
_STATUSES = ("verificationStatus", "clinicalStatus")
_STARTS = (
    *("dosageInstruction.timing.repeat.boundsPeriod.start", "authoredOn"),
    *("effectiveDateTime", "effectivePeriod.start", "dateAsserted"),
)
_REACTION = re.compile(
    r"allerg|intoler|adverse|side.effect|contraindic|myalg|myopath|\b(salg|sintol)\b", re.IGNORECASE
)
_ENDS = ("dosageInstruction.timing.repeat.boundsPeriod", "effectivePeriod")


def read_age(record: Record) -> Reading | None:
    if (born := moment(record.patient, "birthDate")) is None:
        return None
    oldest, youngest = (_years(day, record.as_of) for day in (born.day, born.latest.date()))
    source = _of_patient(record, born.written)
    if oldest != youngest:
        source.note = "the date of birth is incomplete, so this may be a year too low"
    return Reading(youngest, source)


def _years(born: date, now: date) -> int:
    return now.year - born.year - ((now.month, now.day) < (born.month, born.day))


def read_sex(record: Record) -> Reading | None:
    stated = [e for e in objects(record.patient, "extension") if e.get("url") in _SEX_EXTENSIONS]
    codes = (
        text(e, "valueCode", "valueCoding.code", "valueCodeableConcept.coding.code") for e in stated
    )
    found = {text(record.patient, "gender"), *(_SEXES.get(code or "") for code in codes)}
    if len(found := found & {"female", "male"}) > 1:
        raise UnusableError(code="values_conflict", detail="the gender differs from the stated sex")
    if not found and (gender := text(record.patient, "gender")):
        detail = f"the gender is recorded as {shortened(gender)}, with no sex beside it"
        raise UnusableError(code="value_unreadable", detail=detail)
    sex = found.pop() if found else None
    return Reading(sex, _of_patient(record, sex)) if sex else None


def _of_patient(record: Record, value: str) -> Source:
    return Source(resource=reference_to(record.patient), date=str(record.as_of), value=value)


class Entry(NamedTuple):
    """A condition, a drug, an allergy or a procedure that has not been ruled out."""

    resource: Json
    codes: list[Coding]
    words: str
    """All that it is called. Like `codes`, it may be empty, as for a Medication not at hand."""
    since: Moment | None
    is_certain: bool

    @property
    def name(self) -> str:
        named = self.words.partition("\n")[0] or next((code for _, code in self.codes), "")
        return shortened(named) if named else reference_to(self.resource)


def _entry(resource: Json, concepts: list[Json], since: Moment | None, is_certain: bool) -> Entry:
    names = [*each(concepts, "text"), *each(concepts, "coding.display")]
    names.append(text(resource, "medicationReference.display"))
    words = "\n".join(
        " ".join(name[:300].split()) for name in names if isinstance(name, str) and name
    )
    is_certain &= not resource.get("modifierExtension")
    return Entry(resource, codings(concepts), words, since, is_certain)


class History:
    """A patient's entries, worked out once for all the features that ask."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._found: dict[tuple[str, bool], list[Entry]] = {}

    def entries(self, key: str, ever: bool = False) -> list[Entry]:
        """Those that hold on the day or, with `ever`, have held. `key` is one of `KINDS`."""
        ever &= key == "condition"
        if (key, ever) not in self._found:
            readers = {"medication": _medications, "procedure": _procedures, "allergy": _allergies}
            found = (
                readers[key](self.record)
                if key in readers
                else _conditions(self.record, "Condition", ever)
            )
            self._found[key, ever] = [
                e for e in found if _NONE_KNOWN.isdisjoint(c for _, c in e.codes)
            ]
        return self._found[key, ever]


def _conditions(record: Record, kind: str, ever: bool) -> Iterator[Entry]:
    """An AllergyIntolerance has the same statuses as a Condition."""
    for condition in record.resources[kind]:
        verified, clinical = (_status(condition, key) for key in _STATUSES)
        onset = moment(condition, *_ONSETS)
        if verified & {"refuted", "entered-in-error"} or record.is_later(onset):
            continue
        ended = moment(
            condition, "abatementDateTime", "abatementPeriod.end", "abatementPeriod.start"
        )
        is_over = bool(clinical & {"inactive", "remission", "resolved"})
        is_over |= any(key.startswith("abatement") and v for key, v in condition.items())
        is_over &= not ever and not record.is_later(ended)
        # One that is called active although it has ended may be either.
        # An allergy is inactive merely because the drug is no longer taken.
        may_last = kind == "AllergyIntolerance" and "inactive" in clinical
        if not is_over or may_last or clinical & {"active", "recurrence", "relapse"}:
            is_certain = "confirmed" in verified or not condition.get("verificationStatus")
            concepts = objects(condition, "code") + objects(condition, "reaction.substance")
            yield _entry(condition, concepts, onset, is_certain and not is_over)


def _allergies(record: Record) -> Iterator[Entry]:
    """A reaction is also noted in the list of problems, or as the reason for ending an order."""
    yield from _conditions(record, "AllergyIntolerance", ever=False)
    problems = _conditions(record, "Condition", ever=False)
    yield from (entry for entry in problems if _REACTION.search(entry.words))
    for order in record.resources["MedicationRequest"] + record.resources["MedicationStatement"]:
        paths = ("text", "coding.display", "coding.code")
        reasons = [str(r) for path in paths for r in each(order.get("statusReason"), path)]
        if order.get("doNotPerform") is True or _REACTION.search(" ".join(reasons)):
            start = moment(order, *_STARTS)
            if status(order) != "entered-in-error" and not record.is_later(start):
                yield _entry(order, _drug(record, order), start, is_certain=False)


def _procedures(record: Record) -> Iterator[Entry]:
    for procedure in record.resources["Procedure"]:
        state, when = status(procedure), moment(procedure, *_PERFORMED)
        if state not in ("preparation", "not-done", "entered-in-error") and not record.is_later(
            when
        ):
            is_done = state in ("completed", "in-progress")
            yield _entry(procedure, objects(procedure, "code"), when, is_done)


def _status(condition: Json, key: str) -> set[str]:
    """All its codes, since a hospital's own coding may come before the standard's."""
    found = (code for path in (f"{key}.coding.code", key) for code in each(condition, path))
    return {code.strip().lower() for code in found if isinstance(code, str)}


def _medications(record: Record) -> Iterator[Entry]:
    """One that is on hold, about to start, or completed before its end, may or may not be taken."""
    denied = _not_taken(record)
    for order in record.resources["MedicationRequest"] + record.resources["MedicationStatement"]:
        start = moment(order, *_STARTS)
        is_known = not record.is_later(moment(order, "authoredOn") or start)
        if not (is_known and may_be_taken(order, record.as_of)):
            continue
        is_begun = status(order) == "active" and not record.is_later(start)
        entry = _entry(order, _drug(record, order), start, is_begun)
        since = start.day if start else date.min
        is_denied = any(code in denied and denied[code] >= since for code in entry.codes)
        yield entry._replace(is_certain=False) if is_denied else entry


def may_be_taken(order: Json, day: date) -> bool:
    is_wish = order.get("doNotPerform") is True or order.get("intent") in ("proposal", "option")
    if is_wish or (state := status(order)) in _NEVER_OR_OVER:
        return False
    ends = [moment(period, "end") for path in _ENDS for period in each(order, path)]
    if state == "completed":
        ends.append(moment(order, "dispenseRequest.validityPeriod.end"))
        return any(end and end.day > day for end in ends)
    steps = objects(order, "dosageInstruction")
    if any(not objects(step, "timing.repeat.boundsPeriod") for step in steps):
        return True  # A step without bounds goes on after the others have ended.
    return not ends or not all(end and end.latest.date() < day for end in ends)


def _drug(record: Record, order: Json) -> list[Json]:
    drug = record.medication(order)
    concepts = objects(order, "medicationCodeableConcept") + objects(drug, "code")
    return concepts + objects(drug, "ingredient.itemCodeableConcept")


def _not_taken(record: Record) -> dict[Coding, date]:
    """By a drug's code, the last day on which the patient is stated not to take it."""
    denied: dict[Coding, date] = {}
    for statement in record.resources["MedicationStatement"]:
        when = moment(statement, *_STARTS)
        if status(statement) == "not-taken" and not record.is_later(when):
            for code in codings(_drug(record, statement)):
                denied[code] = max(when.day if when else date.max, denied.get(code, date.min))
    return denied


class PresenceReader:
    """Whether the record has an entry with one of a feature's codes.

    A code can make it true. An entry's words can only put it in doubt.
    """

    def __init__(self, mapping: FhirMapping, has_default: bool, drugs: list[CodeSet]) -> None:
        """`drugs` has all of the model's lists. A drug that is on one is understood by all."""
        self._mapping, self._has_default, self._drugs = mapping, has_default, drugs
        self._codes = {
            key: CodeSet(getattr(mapping, key)) for key in KINDS if getattr(mapping, key)
        }
        self._resembles, self._unless = (
            re.compile(words or "(?!)", re.IGNORECASE | re.MULTILINE)
            for words in (mapping.resembles, mapping.unless)
        )
        self._ends = CodeSet(mapping.ended_by)
        self._hints = mapping.hints and PresenceReader(mapping.hints, has_default, drugs)

    def present(self, history: History) -> Reading | None:
        certain = [entry for entry in self._matching(history) if entry.is_certain]
        if not certain:
            return None
        latest = max(certain, key=lambda entry: entry.since.day if entry.since else date.min)
        since = latest.since.written if latest.since else str(history.record.as_of)
        source = Source(resource=reference_to(latest.resource), date=since, value=latest.name)
        source.note = None if latest.since else "the entry has no date"
        return Reading(True, source)

    def absent(self, history: History) -> Reading | None:
        """For a feature that is not present. Raises UnusableError if it may be after all.

        "No" needs a complete list, of which every entry is understood. A default needs only that
        nothing speaks against it, and is never reported as a finding.
        """
        # A passing state, such as a pregnancy, is too rare to be doubted for a list's gaps alone.
        record, is_lasting = history.record, self._mapping.lasts_days is None
        self.raise_doubts(history)
        # Hospitals code procedures in licensed systems, and a diagnosis mostly goes with one.
        decisive = [key for key in self._codes if key != "procedure"] or list(self._codes)
        for key in decisive:
            if self._has_default and KINDS[key] in record.incomplete and is_lasting:
                detail = f"not ruled out, since the {KINDS[key]} list is incomplete"
                raise UnusableError(code="value_unreadable", detail=detail)
            for entry in self.unread(history, key):
                if not (self._has_default and (entry.words or key in ("condition", "procedure"))):
                    detail = f"{entry.name} has no code that this model can read, so it may be one"
                    raise UnusableError(code="value_unreadable", detail=detail)
        if self._has_default or not decisive or not {KINDS[k] for k in decisive} <= record.complete:
            return None
        return Reading(False, self._absence(history, decisive[0]))

    def raise_doubts(self, history: History, since: date = date.min) -> None:
        """Raises UnusableError if an entry from that day on suggests the feature."""
        for entry in self._suspects(history):
            if not entry.since or entry.since.latest.date() >= since:
                is_listed = any(codes.matches(entry.codes) for codes in self._codes.values())
                named = f"{reference_to(entry.resource)} ({entry.name})"
                raise UnusableError(
                    code="value_not_final" if is_listed else "value_unreadable",
                    detail=f"{named} is unconfirmed, on hold, old or contradicted"
                    if is_listed
                    else f"{entry.name} may count, but its code is not on this model's list",
                    values=(False, True),
                )

    def _suspects(self, history: History) -> Iterator[Entry]:
        yield from self._matching(history)
        for key in self._codes:
            for entry in self._entries(history, key):
                if self._resembles.search(entry.words) and not self._unless.search(entry.words):
                    yield entry
        if self._hints:
            yield from self._not_ended(history, list(self._hints._suspects(history)))

    def _not_ended(self, history: History, entries: list[Entry]) -> list[Entry]:
        if not self._mapping.ended_by:
            return entries
        past = history.entries("condition", ever=True)
        ends = (e.since.day for e in past if e.since and self._ends.matches(e.codes))
        end = max(ends, default=date.min)
        return [e for e in entries if not e.since or e.since.latest.date() > end]

    def unread(self, history: History, key: str) -> list[Entry]:
        """The entries that are not known to be something else, though they match no code."""
        if key not in self._codes:
            return []
        systems = self._codes[key].systems.difference(self._mapping.partial)
        return [
            entry
            for entry in self._entries(history, key)
            if not any(
                s in systems and (entry.words or not _is_local(s, c)) for s, c in entry.codes
            )
            and not any(codes.matches(entry.codes) for codes in (self._codes[key], *self._drugs))
        ]

    def _entries(self, history: History, key: str) -> list[Entry]:
        entries = self._not_ended(history, history.entries(key, self._mapping.ever))
        if (lasts := self._mapping.lasts_days) is None:
            return entries
        today = history.record.as_of
        return [e for e in entries if not e.since or (today - e.since.latest.date()).days <= lasts]

    def _matching(self, history: History) -> list[Entry]:
        lists = self._codes.items()
        return [
            e for key, codes in lists for e in self._entries(history, key) if codes.matches(e.codes)
        ]

    def _absence(self, history: History, key: str) -> Source:
        """A condition that is over is named, since "none is recorded" would be untrue."""
        source = Source(resource=KINDS[key], date=str(history.record.as_of), note="none is current")
        if key == "condition":
            past = [e for e in history.entries(key, ever=True) if self._codes[key].matches(e.codes)]
            source.note = f"{past[0].name} is recorded as over" if past else "none is recorded"
        return source


def _is_local(system: str, code: str) -> bool:
    """Whether it is from a national or a vendor's extension of SNOMED CT, which no list covers."""
    return system == "snomed" and len(code) > 10 and code[-3] == "1"
