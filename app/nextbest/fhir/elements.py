"""Reading FHIR's JSON without trusting its shape: paths, codes and times."""

import re
from calendar import monthrange
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Any, NamedTuple

from nextbest.spec.fhir import SYSTEMS, Codes

Json = dict[str, Any]
Coding = tuple[str, str]

_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?", re.ASCII)


def each(node: object, path: str) -> Iterator[Any]:
    """The values at a dotted path, as in FHIRPath: lists are flattened, and gaps give nothing."""
    if isinstance(node, list):
        for item in node:
            yield from each(item, path)
    elif not path:
        if node is not None:
            yield node
    elif isinstance(node, dict):
        key, _, rest = path.partition(".")
        yield from each(node.get(key), rest)


def objects(node: object, path: str) -> list[Json]:
    return [value for value in each(node, path) if isinstance(value, dict)]


def text(node: object, *paths: str) -> str | None:
    """The first text at any of these paths."""
    for path in paths:
        # A long record needs tens of thousands of these, and few of them cross a list.
        found, rest = node, path
        while rest and isinstance(found, dict):
            key, _, rest = rest.partition(".")
            found = found.get(key)
        if isinstance(found, list):
            found = next((v for v in each(found, rest) if isinstance(v, str) and v), None)
        elif rest:
            continue
        if isinstance(found, str) and found:
            return found
    return None


def shortened(found: str, longest: int = 80) -> str:
    """A record's text as one short line that any reply can hold."""
    line = " ".join("".join(c if c.isprintable() else " " for c in found[:1000]).split())
    return line if len(line) <= longest else f"{line[:longest]}…"


def codings(concepts: object) -> list[Coding]:
    """The system, by its short name if it has one, and the code of each coding."""
    pairs = ((text(c, "system"), text(c, "code")) for c in objects(concepts, "coding"))
    return [_coding(system, code) for system, code in pairs if system and code]


def _coding(system: str, code: str) -> Coding:
    """A slip in a well-known system's address, or in a code's case, must not hide the entry."""
    name = _short_name(system[:200])
    return name, code.strip().upper() if name in SYSTEMS else code.strip()


@lru_cache(256)
def _short_name(system: str) -> str:
    address = system.strip().lower().replace("https:", "http:").removeprefix("urn:oid:").rstrip("/")
    return next((name for name in SYSTEMS if re.fullmatch(SYSTEMS[name], address)), system)


def status(resource: Json) -> str:
    return (text(resource, "status") or "unknown").strip().lower()


class CodeSet:
    def __init__(self, codes: Codes | None) -> None:
        listed = {_coding(s, c) for s, own in (codes or {}).items() for c in own}
        # Billing systems write ICD codes without their dot.
        listed |= {(s, code.replace(".", "")) for s, code in listed if s == "icd10"}
        self.systems = {system for system, _ in listed}
        self.exact = {pair for pair in listed if not pair[1].endswith("*")}
        self._prefixes = {
            system: tuple(code[:-1] for s, code in listed - self.exact if s == system)
            for system in self.systems
        }

    def matches(self, found: list[Coding]) -> bool:
        return any(
            (system, code) in self.exact or code.startswith(self._prefixes.get(system, ()))
            for system, code in found
        )


class Moment(NamedTuple):
    """A FHIR date or time. One without a time of day could be any instant of a span."""

    earliest: datetime
    latest: datetime
    day: date
    """Its first day, on the clock that it was written by."""
    written: str

    def is_after(self, day: date) -> bool:
        """East of Greenwich a result from an hour ago may already bear tomorrow's date."""
        return min(self.day, self.earliest.date()) > day

    def overlaps(self, other: "Moment") -> bool:
        if self.earliest == self.latest and other.earliest == other.latest:
            return self.earliest == other.earliest
        first, second = sorted([self, other], key=lambda moment: moment.day)
        return second.day <= (first.day if first.earliest == first.latest else first.latest.date())


def moment(node: object, *paths: str) -> Moment | None:
    """The first time at any of these paths, or None if there is none that can be read."""
    if (written := text(node, *paths)) is None:
        return None
    try:
        if parts := _DATE.fullmatch(written):
            year, month, day = (int(part or 0) for part in parts.groups())
            first = date(year, month or 1, day or 1)
            last = date(year, month or 12, day or monthrange(year, month or 12)[1])
            span = datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)
            return Moment(*span, first, written)
        local = datetime.fromisoformat(written)
        instant = local.replace(tzinfo=local.tzinfo or UTC).astimezone(UTC)
        return Moment(instant, instant, local.date(), local.isoformat())
    except (ValueError, OverflowError):
        return None
