"""The latest valid value among a patient's Observations."""

import math
import re
from contextlib import suppress
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from nextbest.api import LARGEST_NUMBER, Notice
from nextbest.diagnose.explain import in_words
from nextbest.fhir.elements import (
    CodeSet,
    Json,
    Moment,
    codings,
    each,
    moment,
    shortened,
    status,
    text,
)
from nextbest.fhir.messages import Reading, Source, UnusableError
from nextbest.fhir.record import Record, reference_to
from nextbest.fhir.units import contradict, converted, spelled
from nextbest.spec.fhir import FhirMapping
from nextbest.spec.fhir_formulas import unit_formula
from nextbest.spec.values import tidy

_TIMES = (
    *("effectiveDateTime", "effectiveInstant", "effectivePeriod.end", "effectivePeriod.start"),
    *("effectiveTiming.repeat.boundsPeriod.end", "effectiveTiming.repeat.boundsPeriod.start"),
    "issued",
)
_UCUM_OID = "urn:oid:2.16.840.1.113883.6.8"
_SKIPPED = ("registered", "cancelled", "entered-in-error")
_RANK_OF_STATUS = {"corrected": 2, "amended": 2, "final": 1, "preliminary": 0, "unknown": 0}
# Values this close are one result, rounded differently. In two units, the rounding is coarser.
_SAME_RESULT, _SAME_IN_TWO_UNITS = 0.004, 0.02
_REPEATED = 0.1  # Results of one time that differ by no more are repeats, and their mean is taken.
_WRITTEN_OUT = re.compile(r"\s*([<>]=?)?\s*(-?\d{1,12}(?:\.\d{1,20})?)\s*([^\d\s.,/-].{0,40}?)?\s*")

_TWO_NUMBERS = re.compile(r"\d ?/ ?\d")


class _Result(NamedTuple):
    when: Moment
    rank: tuple[int, int]
    """By its status, and then by its code: of one time's results, only the highest count."""
    observation: Json
    part: Json
    """The observation itself, or its component."""

    @property
    def name(self) -> str:
        return f"{reference_to(self.observation)} of {self.when.written[:10]}"


class ObservationReader:
    def __init__(self, mapping: FhirMapping) -> None:
        self._mapping = mapping
        self._ranks = dict.fromkeys(sorted(CodeSet(mapping.observation).exact), 0)
        outdated = [(s, code) for s, codes in (mapping.outdated or {}).items() for code in codes]
        for place, (system, code) in enumerate(outdated, 1):
            self._ranks |= dict.fromkeys(CodeSet({system: [code]}).exact, -place)
        self._panels = sorted(CodeSet(mapping.panels).exact)
        self._answers = [(CodeSet(answer.codes), answer) for answer in mapping.answers]
        self._formulas = {unit: unit_formula(f) for unit, f in mapping.other_units.items()}

    def read(self, record: Record) -> Reading | None:
        """If the latest result cannot be used, no earlier one stands in, as it may be outdated."""
        results, undated = self._results(record)
        if not results:
            if undated:
                raise UnusableError(code="value_unreadable", detail=f"{undated[0]} has no date")
            return None
        latest = max(results, key=lambda result: result.when.earliest)
        given = codings(latest.part.get("valueCodeableConcept"))
        own = [
            a.max_age_days for codes, a in self._answers if a.max_age_days and codes.matches(given)
        ]
        limit = own[0] if own else self._mapping.max_age_days
        if limit is not None and (record.as_of - latest.when.day).days > limit:
            detail = f"the latest, {latest.name}, is older than {_span(limit)}"
            too_old = UnusableError(code="value_too_old", detail=detail)
            with suppress(UnusableError):
                too_old.values = (self._reading(latest).value,)
            raise too_old
        try:
            return self._agreed(latest, results, undated)
        except UnusableError as error:
            error.day = latest.when.day
            raise

    def _agreed(self, latest: _Result, results: list[_Result], undated: list[str]) -> Reading:
        tied = [result for result in results if result.when.overlaps(latest.when)]
        rank = max(result.rank for result in tied)
        read = [(self._reading(result), result) for result in tied if result.rank == rank]
        read.sort(key=lambda pair: (isinstance(pair[0].value, str), pair[0].value, pair[1].name))
        (low, first), (high, last) = read[0], read[-1]
        if not _agree(low, high, _REPEATED):
            detail = f"{first.name} gives {self._shown(low)}, but {last.name} gives "
            raise UnusableError(
                code="values_conflict",
                detail=detail + self._shown(high),
                values=(low.value, high.value),
            )
        # A value that needed no conversion is preferred. The bundle's order never decides.
        reading, chosen = min(read, key=lambda pair: pair[0].value != pair[0].source.value)
        if not _agree(low, high):
            mean = float(f"{np.mean([each.value for each, _ in read]):.5g}")
            inputs, note = [each.source for each, _ in read], f"the mean of {len(read)} results"
            reading = Reading(
                mean, reading.source.model_copy(update={"note": note, "inputs": inputs})
            )
        remarks = []
        if rank[1]:
            message = f"{chosen.name} is from an outdated method"
            remarks.append(Notice(code="outdated_method", message=message))
        if undated:
            message = f"{undated[0]} has no date, and is left out"
            remarks.append(Notice(code="value_unreadable", message=message))
        if rank[0] == 0:
            remarks.append(Notice(code="value_not_final", message=f"{chosen.name} is not final"))
        return reading._replace(remarks=tuple(remarks))

    def _shown(self, reading: Reading) -> str:
        if isinstance(value := reading.value, bool | str):
            return in_words(value)
        unit = re.sub(r"[][{}]", "", self._mapping.unit or "1")
        return f"{value:.5g} {unit}".removesuffix(" 1")

    def _results(self, record: Record) -> tuple[list[_Result], list[str]]:
        """The results that have a value and count, and the references of any without a date."""
        results, undated = [], []
        by_code, ranks = record.results_by_code, self._ranks.items()
        coded = {
            id(pair[1]): (*pair, rank) for code, rank in ranks for pair in by_code.get(code, ())
        }
        # A pressure typed as "210/120" must not let an older one stand in for it.
        for observation, part in (pair for code in self._panels for pair in by_code.get(code, ())):
            if "component" not in part and _TWO_NUMBERS.search(text(part, "valueString") or ""):
                coded[id(part)] = observation, part, 0
        for observation, part, rank in coded.values():
            state = status(observation)
            has_value = any(key.startswith("value") for key in part if part[key] is not None)
            has_value &= not (part.get("dataAbsentReason") or _is_blank(part))
            # With a `focus`, it is about someone or something else, such as a fetus.
            if state in _SKIPPED or not has_value or observation.get("focus"):
                continue
            if (when := _time_of(observation, record.as_of)) is None:
                undated.append(reference_to(observation))
            elif not record.is_later(when):
                results.append(
                    _Result(when, (_RANK_OF_STATUS.get(state, 2), rank), observation, part)
                )
        return results, undated

    def _reading(self, result: _Result) -> Reading:
        part, unit = result.part, None
        if (state := status(result.observation)) not in _RANK_OF_STATUS:
            detail = f"{result.name} has a status that FHIR does not know ({shortened(state)})"
            raise UnusableError(code="value_unreadable", detail=detail)
        if result.observation.get("modifierExtension") or part.get("modifierExtension"):
            detail = f"{result.name} has an extension that may change its meaning"
            raise UnusableError(code="value_unreadable", detail=detail)
        keys = ("valueBoolean", "valueInteger", "valueString")
        written, comparator = next((part[key] for key in keys if key in part), None), None
        if isinstance(quantity := part.get("valueQuantity"), dict):
            written, unit = quantity.get("value"), _unit_of(quantity, result)
            comparator = text(quantity, "comparator")
        if isinstance(written, str) and (parts := _WRITTEN_OUT.fullmatch(written[:100])):
            comparator, written, unit = (
                parts[1] or comparator,
                tidy(float(parts[2])),
                parts[3] or unit,
            )
        if unit is None and self._mapping.unit_is_implied:
            unit = self._mapping.unit
        if comparator:
            raise self._only_a_limit(comparator, written, unit, result)
        source = Source(
            resource=reference_to(result.observation),
            date=result.when.written,
            unit=unit and shortened(unit),
        )
        concept = part.get("valueCodeableConcept")
        meanings = {a.value for codes, a in self._answers if codes.matches(codings(concept))}
        if len(meanings) == 1:
            source.value = shortened(codings(concept)[0][1])
            return Reading(meanings.pop(), source)
        if isinstance(written, bool) and self._mapping.unit is None:
            source.value = written
            return Reading(written, source)
        if not _is_number(written):
            named = text(concept, "text", "coding.display", "coding.code")
            detail = f"{result.name} has no value that this model can read"
            if says := text(part, "valueString", "valueQuantity.value") or named:
                detail += f" (it says: {shortened(says)})"
            raise UnusableError(code="value_unreadable", detail=detail)
        assert written is not None
        source.value = written
        return Reading(self._in_own_unit(written, unit, result), source)

    def _only_a_limit(
        self, comparator: str, written: Any, unit: str | None, result: _Result
    ) -> UnusableError:
        detail = f"{result.name} gives only a limit ({shortened(f'{comparator} {written}')})"
        error = UnusableError(code="value_is_a_limit", detail=detail)
        if _is_number(written):
            with suppress(UnusableError):
                limit = self._in_own_unit(written, unit, result)
                error.limits = (-math.inf, limit) if "<" in comparator else (limit, math.inf)
                error.values = (limit * (0.999 if "<" in comparator else 1.001),)
        return error

    def _in_own_unit(self, value: float, unit: str | None, result: _Result) -> float:
        wanted = self._mapping.unit or "1"
        found = converted(value, unit or "1", wanted)
        for other, formula in self._formulas.items():
            if found is None and (step := converted(value, unit or "1", other)) is not None:
                found = float(formula(np.array([[step]]))[0])
        if found is None or not math.isfinite(found):
            given = f"is in {shortened(unit)}" if unit else "has no unit"
            detail = f"{result.name} {given}, which cannot be turned into {wanted}"
            raise UnusableError(code="unknown_unit", detail=detail)
        return found if found == value else float(f"{found:.5g}")


def _time_of(observation: Json, today: date) -> Moment | None:
    events = (moment(event, "") for event in each(observation, "effectiveTiming.event"))
    when = max(filter(None, events), default=None) or moment(observation, *_TIMES)
    if when and "effectivePeriod" in observation:
        # Epic ends a standing answer's period on the day of the request, however old it is.
        if (issued := moment(observation, "issued")) and issued.day < when.day:
            return issued
        if not issued and today - when.day <= timedelta(1):
            return moment(observation, "effectivePeriod.start") or when
    return when


def _span(days: int) -> str:
    years = round(days / 365.25)
    return f"{years} years" if years > 1 and abs(days - 365.25 * years) < 2 else f"{days:,} days"


def _unit_of(quantity: Json, result: _Result) -> str | None:
    code, shown = text(quantity, "code"), text(quantity, "unit")
    system = text(quantity, "system")
    if system and "unitsofmeasure" not in system and system != _UCUM_OID:
        return shown
    if code and shown and contradict(code, shown):
        detail = f"{result.name} is both in {shortened(code)} and in {shortened(shown)}"
        raise UnusableError(code="unknown_unit", detail=detail)
    return code or shown


def _is_number(written: Any) -> bool:
    return type(written) in (int, float) and abs(written) <= LARGEST_NUMBER


def _is_blank(part: Json) -> bool:
    quantity = part.get("valueQuantity")
    return isinstance(quantity, dict) and quantity.get("value") is None


def _agree(first: Reading, second: Reading, within: float = 0) -> bool:
    if isinstance(first.value, str) or isinstance(second.value, str):
        return first.value == second.value
    is_one_unit = spelled(first.source.unit or "") == spelled(second.source.unit or "")
    tolerance = _SAME_RESULT if is_one_unit else _SAME_IN_TWO_UNITS
    return math.isclose(first.value, second.value, rel_tol=max(tolerance, within))
