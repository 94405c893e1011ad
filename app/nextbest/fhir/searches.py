"""The resources in a bundle, and the signs that a search did not give all that it found."""

import re
from collections.abc import Iterator

from nextbest.fhir.elements import Json, each, objects, text

SEARCHED_AS = {
    **{kind: kind for kind in ("Observation", "Condition", "AllergyIntolerance", "Procedure")},
    **dict.fromkeys(["MedicationRequest", "MedicationStatement"], "MedicationRequest"),
}
"""Each kind of resource that is about a patient, and the kind with which it makes one list."""

_KIND = re.compile(r"[A-Z][a-z][A-Za-z]+")
_HOLDS_BACK = {"incomplete", "too-costly", "suppressed", "forbidden", "security", "timeout"}
# Epic names each category that it holds back, and these say nothing of a patient's illnesses.
_HARMLESS = re.compile(r"genom|dental|periodontal|infection|reason.for.visit", re.IGNORECASE)
_MATTERS = re.compile(r"problem|diagnos|histor|concern|encounter|medic|lab|vital", re.IGNORECASE)


def next_page(bundle: object) -> str | None:
    return _link(bundle, "next")


def _link(bundle: object, relation: str) -> str | None:
    return text([x for x in objects(bundle, "link") if x.get("relation") == relation], "url")


def reports_failure(resource: Json) -> bool:
    """Whether this is an OperationOutcome with an error, as a search that failed would give."""
    is_outcome = resource.get("resourceType") == "OperationOutcome"
    return is_outcome and any(s in ("error", "fatal") for s in each(resource, "issue.severity"))


def is_excerpt(bundle: Json) -> bool:
    """Whether it lacks matches of its search that no `next` link leads to."""
    if any(relation in ("previous", "prev") for relation in each(bundle, "link.relation")):
        return True
    total = bundle.get("total")
    return isinstance(total, int) and next_page(bundle) is None and total > _matches(bundle)


def _matches(bundle: Json) -> int:
    """A server need not mark what it included beside the matches, so their kinds tell too."""
    entries = [(e, text(e, "resource.resourceType")) for e in objects(bundle, "entry")]
    extra = {"OperationOutcome"}
    if len({kind for _, kind in entries} & {"Patient", *SEARCHED_AS}) <= 1:
        extra.add("Medication")
    return sum(
        kind not in extra and text(entry, "search.mode") not in ("include", "outcome")
        for entry, kind in entries
    )


def resources_in(
    bundle: Json, incomplete: set[str], is_nested: bool = False
) -> Iterator[tuple[str | None, Json]]:
    """Each resource with its full URL. The kinds of which some may be lacking join `incomplete`."""
    is_partial = next_page(bundle) is not None or is_excerpt(bundle)
    is_partial |= "REDACTED" in each(bundle, "meta.security.code")
    kinds = set()
    for entry in objects(bundle, "entry"):
        is_partial |= (text(entry, "response.status") or "2")[0] != "2"
        resources = objects(entry, "resource")
        is_partial |= not resources and not entry.keys() & {"request", "response"}
        for resource in resources:
            kinds.add(kind := text(resource, "resourceType") or "")
            if kind == "Bundle":
                yield from resources_in(resource, incomplete, is_nested=True)
            elif kind == "OperationOutcome":
                is_partial |= reports_failure(resource) or _holds_back(resource)
            else:
                # An entry whose resourceType is absent or misspelt might be any result.
                is_partial |= not _KIND.fullmatch(kind)
                yield text(entry, "fullUrl"), resource
    if is_partial:
        incomplete |= _searched(bundle, kinds if is_nested else set())


def _holds_back(outcome: Json) -> bool:
    for issue in objects(outcome, "issue"):
        words = f"{text(issue, 'diagnostics')} {text(issue, 'details.text')}"
        is_harmless = _HARMLESS.search(words) and not _MATTERS.search(words)
        if text(issue, "code") in _HOLDS_BACK and not is_harmless:
            return True
    return False


def _searched(bundle: Json, kinds: set[str]) -> set[str]:
    """What the bundle is a search for, by its own link or else its `kinds`, or else everything."""
    named = (_link(bundle, "self") or "").partition("?")[0].rstrip("/").rpartition("/")[2]
    if named in SEARCHED_AS:
        return {SEARCHED_AS[named]}
    held = {SEARCHED_AS[kind] for kind in kinds & SEARCHED_AS.keys()}
    return held if len(held) == 1 and "Patient" not in kinds else set(SEARCHED_AS.values())
