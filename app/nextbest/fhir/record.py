"""One patient's resources, sorted out of a bundle."""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import date
from functools import cached_property

from nextbest.api import Notice
from nextbest.errors import Fault, RequestError, listed, quoted
from nextbest.fhir.elements import (
    Coding,
    Json,
    Moment,
    codings,
    moment,
    objects,
    shortened,
    text,
)
from nextbest.fhir.searches import SEARCHED_AS, resources_in

_INCOMPLETE = (
    "The record is incomplete{}: a search failed, had entries held back, or came only in part. A "
    "later value may be lacking, and nothing there is taken to be absent."
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_VERSION = re.compile(r"/_history/.*")
_LONGEST_REFERENCE = 300  # Some record systems have longer ids than the standard's 64 characters.


class Record:
    """`fetched` names the kinds of resource that are known to be complete, even if none is there.

    A kind of which the bundle has any is taken to be complete too, unless the bundle says that it
    is only a part. `server` is the base URL that the bundle came from, if that is known.
    """

    def __init__(
        self,
        bundle: Json,
        as_of: date,
        patient: str | None,
        fetched: Collection[str],
        server: str | None = None,
    ) -> None:
        if bundle.get("resourceType") != "Bundle":
            raise RequestError([Fault("/bundle", 'must be a FHIR Bundle, with its "resourceType"')])
        self.as_of = as_of
        self.incomplete: set[str] = set()
        """The kinds of which the bundle says that it may lack some."""
        self.warnings: list[Notice] = []
        by_kind: dict[str | None, list[Json]] = defaultdict(list)
        for address, resource in resources_in(bundle, self.incomplete):
            is_allergy = resource.get("resourceType") == "AllergyIntolerance"
            if is_allergy and text(resource, "code.coding.code") == "no-allergy-info":
                continue  # A patient summary says so if nobody asked, which is no list.
            by_kind[text(resource, "resourceType")].append({**resource, "fullUrl": address})
        for kind, found_of_kind in by_kind.items():
            by_kind[kind] = _latest_versions(found_of_kind)
        self._medications = {name: m for m in by_kind["Medication"] for name in _names_of(m)}
        self.patient = _patient(by_kind, patient)
        self._names = {_split(name)[1] for name in _names_of(self.patient)}
        self._names |= _merged_into(self.patient)
        self._identifiers = _identifiers(self.patient)
        # A prefetched Patient has no fullUrl, but may bear the same UUID as an identifier.
        values = (value.removeprefix("urn:uuid:") for _, value in self._identifiers if value)
        self._names |= {f"urn:uuid:{value}" for value in values if _UUID.fullmatch(value)}
        self._servers = _servers_of(self.patient, by_kind, server)
        self.resources = {kind: self._own(by_kind[kind]) for kind in SEARCHED_AS}

        self.complete = self._complete_kinds(by_kind, fetched) - self.incomplete
        if self.incomplete:
            is_all = self.incomplete == set(SEARCHED_AS.values())
            kinds = "" if is_all else f" ({', '.join(sorted(self.incomplete))})"
            self.warnings.append(
                Notice(code="record_incomplete", message=_INCOMPLETE.format(kinds))
            )
        if self.is_deceased:
            message = "The record says that the patient has died."
            self.warnings.append(Notice(code="patient_deceased", message=message))

    @property
    def is_deceased(self) -> bool:
        died = moment(self.patient, "deceasedDateTime")
        return self.patient.get("deceasedBoolean") is True or bool(died and not self.is_later(died))

    @cached_property
    def results_by_code(self) -> dict[Coding, list[tuple[Json, Json]]]:
        """By system and code, each observation with the part that has it: itself or a component."""
        index = defaultdict(list)
        for observation in self.resources["Observation"]:
            for part in (observation, *objects(observation, "component")):
                for coding in codings(part.get("code")):
                    index[coding].append((observation, part))
        return dict(index)

    def is_later(self, when: Moment | None) -> bool:
        return when is not None and when.is_after(self.as_of)

    def medication(self, order: Json) -> Json | None:
        """The Medication that an order or a statement refers to, if it is at hand."""
        reference = _VERSION.sub("", text(order, "medicationReference.reference") or "")
        if reference.startswith("#"):
            return next(
                (m for m in objects(order, "contained") if m.get("id") == reference[1:]), None
            )
        relative = "/".join(reference.split("/")[-2:])
        return self._medications.get(reference) or self._medications.get(relative)

    def _own(self, resources: list[Json]) -> list[Json]:
        own = [resource for resource in resources if self._is_about(resource)]
        if others := len(resources) - len(own):
            kind = resources[0]["resourceType"]
            message = f"{kind} entries that do not name this patient are left out: {others:,}."
            self.warnings.append(Notice(code="other_patient", message=message))
        return own

    def _complete_kinds(
        self, by_kind: dict[str | None, list[Json]], fetched: Collection[str]
    ) -> set[str]:
        """A kind is in doubt if some of what was left out may be this patient's after all.

        That is so if an entry names nobody, or if the one patient's search found only strangers.
        """
        complete, doubtful = {SEARCHED_AS[kind] for kind in fetched}, set()
        for kind, own in self.resources.items():
            if own:
                complete.add(SEARCHED_AS[kind])
            elif by_kind[kind] and len(by_kind["Patient"]) < 2:
                doubtful.add(SEARCHED_AS[kind])
            left_out = by_kind[kind] if len(own) < len(by_kind[kind]) else []
            if any(not _subject(each) and not self._is_about(each) for each in left_out):
                doubtful.add(SEARCHED_AS[kind])
        return complete - doubtful

    def _is_about(self, resource: Json) -> bool:
        if (reference := _subject(resource)) is None:
            subject = resource.get("subject") or resource.get("patient")
            return not self._identifiers.isdisjoint(_identifiers(subject))
        # The same id on another server is another person.
        server, name = _split(reference)
        if server is None and not name.startswith("urn:"):
            server = _split(resource["fullUrl"])[0]
        return name in self._names and (server is None or server in self._servers)


def _subject(resource: Json) -> str | None:
    return text(resource, "subject.reference", "patient.reference")


def _split(reference: str | None) -> tuple[str | None, str]:
    """The server that a reference names, if any, and the rest. Some vary its case or scheme."""
    plain = (reference or "").partition("/_history/")[0]
    if not plain.startswith(("http://", "https://")):
        return None, plain
    server, *rest = plain.partition("://")[2].rsplit("/", 2)
    return server.lower(), "/".join(rest)


def _servers_of(
    patient: Json, by_kind: dict[str | None, list[Json]], server: str | None
) -> set[str | None]:
    """The names of the patient's own server. If none is stated, the bundle must name just one."""
    stated = {
        _split(patient.get("fullUrl"))[0],
        server and _split(f"{server.rstrip('/')}/Patient/0")[0],
    } - {None}
    if patient.get("fullUrl") and stated:
        return stated
    about = [resource for kind in SEARCHED_AS for resource in by_kind[kind]]
    # Behind a proxy, a server's entries bear another name than the one that it is called by.
    named = {_split(resource["fullUrl"])[0] for resource in about} - {None}
    if not (named or stated):
        named = {_split(reference)[0] for reference in set(map(_subject, about))} - {None}
    return stated | named if len(named) == 1 else stated


def _latest_versions(resources: list[Json]) -> list[Json]:
    """A history holds a result both as it was first reported and as it was later withdrawn."""
    versions = [(_address(resource), _version(resource)) for resource in resources]
    latest: dict[tuple[str | None, ...], tuple[float, int]] = {}
    for address, version in versions:
        if version and any(address):
            latest[address] = max(version, latest.get(address, version))
    pairs = zip(resources, versions, strict=True)
    return [r for r, (address, v) in pairs if v is None or v == latest.get(address, v)]


def _address(resource: Json) -> tuple[str | None, ...]:
    return text(resource, "id"), _VERSION.sub("", resource["fullUrl"] or "")


def _version(resource: Json) -> tuple[float, int] | None:
    if "meta" not in resource:
        return None
    updated, name = moment(resource, "meta.lastUpdated"), text(resource, "meta.versionId") or ""
    number = int(name) if re.fullmatch(r"[0-9]{1,18}", name) else 0
    return (updated.earliest.timestamp() if updated else 0, number) if updated or number else None


def _merged_into(patient: Json) -> set[str]:
    """After two records of one person are merged, old entries may still name the other one."""
    links = [link for link in objects(patient, "link") if link.get("type") == "replaces"]
    return {_split(name)[1] for link in links if (name := text(link, "other.reference"))}


def reference_to(resource: Json) -> str:
    kind, name = resource["resourceType"], text(resource, "id")
    reference = f"{kind}/{name}" if name else resource.get("fullUrl") or kind
    return shortened(reference, _LONGEST_REFERENCE)


def _names_of(resource: Json) -> set[str]:
    """The ways in which a reference may name the resource."""
    name = text(resource, "id")
    names = {f"{resource['resourceType']}/{name}", f"urn:uuid:{name}"} if name else set()
    return names | ({resource["fullUrl"]} if resource.get("fullUrl") else set())


def _identifiers(node: object) -> set[tuple[str | None, str | None]]:
    found = {(text(one, "system"), text(one, "value")) for one in objects(node, "identifier")}
    return {pair for pair in found if all(pair)}


def _patient(by_kind: dict[str | None, list[Json]], wanted: str | None) -> Json:
    """The Patient or, if the bundle has none, a stand-in for the one subject of its resources."""
    patients = {
        (text(one, "id", "fullUrl"), _split(one["fullUrl"])[0]): one for one in by_kind["Patient"]
    }
    placed = {name for name, server in patients if server}
    found = [one for (name, server), one in patients.items() if server or name not in placed]
    if not found:
        subjects = {_subject(resource) for kind in SEARCHED_AS for resource in by_kind[kind]}
        names = {_split(s)[1].rpartition("/")[2].removeprefix("urn:uuid:") for s in subjects if s}
        found = [{"resourceType": "Patient", "id": name} for name in sorted(names)]
    if wanted is not None:
        name = wanted.removeprefix("Patient/")
        if not (found := [one for one in found if name in (one.get("id"), one.get("fullUrl"))]):
            raise RequestError([Fault("/patient", f"{quoted(wanted)} is not in the bundle")])
    if len(found) > 1:
        is_one_id = len({text(one, "id") for one in found}) < len(found)
        names_shown = [
            text(one, "fullUrl" if is_one_id else "id", "id", "fullUrl") for one in found
        ]
        detail = f"must name one of the bundle's several patients: {listed(names_shown)}"
        raise RequestError([Fault("/patient", detail)])
    return found[0] if found else {"resourceType": "Patient"}
