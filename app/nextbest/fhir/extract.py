"""Finding the value of each mapped feature in a record, or saying why there is none."""

import re
from collections.abc import Callable
from datetime import date
from functools import partial

import numpy as np

from nextbest import interruption
from nextbest.api import Notice, Value
from nextbest.description import ModelInfo
from nextbest.fhir.elements import CodeSet, shortened, text
from nextbest.fhir.messages import Extraction, Reading, Source, UnusableError
from nextbest.fhir.observations import ObservationReader
from nextbest.fhir.record import Record
from nextbest.fhir.statuses import History, PresenceReader, read_age, read_sex
from nextbest.spec.features import Feature
from nextbest.spec.fhir import FhirMapping
from nextbest.spec.fhir_formulas import value_formula
from nextbest.spec.rules import RuleSet
from nextbest.spec.schema import Schema

_CONTRADICTION = 0.25  # A reported value this far from the computed one is not to be believed.
_NAMED = 12
_LOINC = re.compile(r"\d+-\d")


class Extractor:
    """Reads records for one model. Threads may share it."""

    def __init__(self, info: ModelInfo) -> None:
        self.info, self.schema = info, Schema(info.features, info.training.rows)
        self.rules = RuleSet(info.rules, self.schema, info.actions)
        self._drugs = [
            CodeSet(f.fhir.medication) for f in self.schema if f.fhir and f.fhir.medication
        ]
        readers = [
            _FeatureReader(f, f.fhir, self.schema, self._drugs) for f in self.schema if f.fhir
        ]
        # A formula may read the other features, so those come first.
        self._readers = sorted(readers, key=lambda reader: reader.mapping.formula is not None)
        nested = ((r.mapping, r.mapping.hints, *r.mapping.inputs.values()) for r in readers)
        self.mappings = [mapping for each in nested for mapping in each if mapping]
        self._result_systems = {s for m in self.mappings for s in CodeSet(m.observation).systems}

    @property
    def covers_most_findings(self) -> bool:
        """If not, a diagnosis from the record alone would mostly repeat the training prevalence."""
        return 2 * len(self._readers) >= sum(not feature.is_optional for feature in self.schema)

    def extract(self, record: Record) -> Extraction:
        found: dict[str, Reading] = {}
        disputed: dict[str, tuple[Value, ...]] = {}
        doubtful = []
        history, warnings = History(record), list(record.warnings)
        for reader in self._readers:
            interruption.check()
            feature = reader.feature
            try:
                if reading := reader.read(history, found):
                    found[feature.name] = reading
                remarks = reading.remarks if reading else ()
            except UnusableError as error:
                if feature.is_optional and error.notice.code == "value_too_old":
                    continue  # An old answer says nothing against the default.
                remarks = (error.notice,)
                if feature.is_optional:
                    doubtful.append(feature.name)
                if error.values:
                    disputed[feature.name] = error.values
            warnings += [
                Notice(code=r.code, feature=feature.name, message=f"{feature.label}: {r.message}.")
                for r in remarks
            ]
        names = [feature.name for feature in self.schema if feature.role != "derived"]
        return Extraction(
            model=self.info.name,
            model_version=self.info.model_version,
            as_of=record.as_of,
            instance={name: found[name].value for name in names if name in found},
            sources={name: found[name].source for name in names if name in found},
            missing=[f.name for f in self.schema if not (f.name in found or f.is_optional)],
            doubtful=doubtful,
            warnings=warnings + self._about_the_unknown(history),
            disputed=disputed,
        )

    def _about_the_unknown(self, history: History) -> list[Notice]:
        """A "no" rests on the spec's lists of codes, so what they cannot speak for is named."""
        drugs = history.entries("medication") if self._drugs else []
        unlisted = [e.name for e in drugs if not any(d.matches(e.codes) for d in self._drugs)]
        readers = (r.presence for r in self._readers if not r.feature.is_optional)
        unread = [e.name for reader in readers for e in reader.unread(history, "condition")]
        named = {
            "unknown_medication": ("These drugs are not on this model's lists", unlisted),
            "unknown_condition": ("These conditions have no code that this model can read", unread),
            "unknown_result": (
                "These results have no code that this model can read",
                self._unread_results(history.record),
            ),
        }
        return [
            Notice(code=code, message=f"{lead}: {_joined(names)}.")
            for code, (lead, names) in named.items()
            if names
        ]

    def _unread_results(self, record: Record) -> list[str]:
        read = {
            id(observation)
            for (system, code), results in record.results_by_code.items()
            if (_LOINC.fullmatch(code) if system == "loinc" else system in self._result_systems)
            for observation, _ in results
        }
        unread = (o for o in record.resources["Observation"] if id(o) not in read)
        names = (text(o, "code.text", "code.coding.display", "code.coding.code") for o in unread)
        return [shortened(name) for name in names if name] if self._result_systems else []


def _joined(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    shown = "; ".join(names[:_NAMED])
    return shown if len(names) <= _NAMED else f"{shown}; and {len(names) - _NAMED} more"


class _FeatureReader:
    def __init__(
        self, feature: Feature, mapping: FhirMapping, schema: Schema, drugs: list[CodeSet]
    ) -> None:
        self.feature, self.mapping, self._schema = feature, mapping, schema
        self.presence = PresenceReader(mapping, feature.is_optional, drugs)
        self._observations = ObservationReader(mapping)
        self._inputs = {name: ObservationReader(each) for name, each in mapping.inputs.items()}
        self._formula = None if mapping.formula is None else value_formula(feature, mapping, schema)

    def read(self, history: History, others: dict[str, Reading]) -> Reading | None:
        """`others` has the features that were read before. Raises UnusableError."""
        if self._formula is None:
            return self._recorded(history)
        recorded, fault = _attempt(partial(self._recorded, history))
        computed, later_fault = _attempt(partial(self._computed, history.record, others))
        if later_fault:
            later_fault.values = ()  # They are an input's, and not this feature's.
        if recorded and computed:
            return self._better(recorded, computed)
        reading, error = recorded or computed, fault or later_fault
        if error is None:
            return reading
        if reading is None:
            raise error
        # A fault in an earlier result says nothing about a later one.
        if error.notice.code == "value_too_old" or (error.day or date.max) < _day(reading.source):
            return reading
        # An eGFR of "< 15" must not give way to an older creatinine, nor to one that denies it.
        is_newer = error.day is not None and error.day > _day(reading.source)
        if is_newer or (fault and not self._is_within(reading, *fault.limits)):
            raise error
        return reading._replace(remarks=(*reading.remarks, error.notice))

    def _is_within(self, reading: Reading, low: float, high: float) -> bool:
        slack = _CONTRADICTION * abs(value := self.feature.encode(reading.value))
        return low - slack <= value <= high + slack

    def _recorded(self, history: History) -> Reading | None:
        mapping, record = self.mapping, history.record
        if mapping.patient:
            read = read_age if mapping.patient == "age" else read_sex
            return self._checked(read(record))
        present = self.presence.present(history)
        if not mapping.observation:
            return present or self.presence.absent(history)
        observed, fault = _attempt(lambda: self._checked(self._observations.read(record)))
        if present and observed and not observed.value:
            yes, no = present.source, observed.source
            detail = f"{yes.resource} says yes, but {no.resource} of {no.date[:10]} says no"
            raise UnusableError(code="values_conflict", detail=detail, values=(False, True))
        if fault and not (present and fault.notice.code == "value_too_old"):
            raise fault
        if observed and observed.value is False:
            self.presence.raise_doubts(history, since=_day(observed.source))
        # What is usually observed is not ruled out by a list of conditions that lacks it.
        found = observed or present
        return found or (self.presence.absent(history) if self.feature.is_optional else None)

    def _computed(self, record: Record, others: dict[str, Reading]) -> Reading | None:
        assert self._formula
        inputs = {name: reader.read(record) for name, reader in self._inputs.items()}
        readings = [*(others.get(feature.name) for feature in self._schema), *inputs.values()]
        row, used = np.zeros((1, len(readings))), []
        for column in self._formula.columns:
            if (reading := readings[column]) is None:
                return None
            feature = self._schema[column] if column < len(self._schema) else None
            row[0, column] = feature.encode(reading.value) if feature else reading.value
            used.append(reading)
        # An age or a sex bears the date of the request, and would make an old result look new.
        if not (measured := [reading for reading in used if reading.source.unit] or used):
            return None
        sources = [reading.source for reading in measured]
        # A new height must not make an old weight look new, so the input that ages first counts.
        lasts = {name: each.max_age_days or np.inf for name, each in self.mapping.inputs.items()}
        brief = [r.source for n, r in inputs.items() if r and lasts[n] == min(lasts.values())]
        newest = max(brief or sources, key=lambda source: source.date)
        names = " and ".join(name.replace("_", " ") for name in inputs) or "other values"
        source = newest.model_copy(update={"note": f"computed from {names}", "inputs": sources})
        remarks = tuple(remark for reading in measured for remark in reading.remarks)
        value = float(f"{self._formula(row)[0]:.4g}")
        return self._checked(Reading(value, source, remarks))

    def _better(self, recorded: Reading, computed: Reading) -> Reading:
        """The later of the two. Of one day's, the recorded one unless it is outdated or denied."""
        if _day(recorded.source) != _day(computed.source):
            return max(recorded, computed, key=lambda reading: _day(reading.source))
        if any(remark.code == "outdated_method" for remark in recorded.remarks):
            return computed
        first, second = (self.feature.encode(each.value) for each in (recorded, computed))
        if abs(first - second) <= _CONTRADICTION * abs(second):
            return recorded
        detail = (
            f"{recorded.source.resource} gives {first:.3g}, but {second:.3g} is "
            f"{computed.source.note} of the same day, and that is used"
        )
        notice = Notice(code="values_conflict", message=detail)
        return computed._replace(remarks=(*computed.remarks, notice))

    def _checked(self, reading: Reading | None) -> Reading | None:
        """The reading as one of the feature's values."""
        if reading is None:
            return None
        value = reading.value
        if self.feature.type == "integer" and isinstance(value, float) and np.isfinite(value):
            value = round(value)
        try:
            return reading._replace(value=self.feature.decode(self.feature.encode(value)))
        except ValueError as error:
            source = reading.source
            detail = f"the value from {source.resource} {error}"
            fault = UnusableError(code="value_out_of_range", detail=detail)
            fault.day = _day(source)
            raise fault from None


def _attempt(read: Callable[[], Reading | None]) -> tuple[Reading | None, UnusableError | None]:
    try:
        return read(), None
    except UnusableError as error:
        return None, error


def _day(source: Source) -> date:
    return date.fromisoformat(f"{source.date[:10]}-01-01"[:10])
