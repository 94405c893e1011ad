"""Fetching a patient's record, or what a call lacks of it, from a FHIR server that is listed."""

import asyncio
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from email.utils import parsedate_to_datetime
from functools import cache
from itertools import count
from ssl import SSLContext
from urllib.parse import unquote

import httpx
from starlette.exceptions import HTTPException

from nextbest.fhir.elements import Json, each, objects, text
from nextbest.fhir.hooks import PATIENT_TOKEN, SEARCHES
from nextbest.fhir.searches import is_excerpt, next_page, reports_failure
from nextbest.fhir.statuses import may_be_taken
from nextbest.service.json_body import MAX_BODY_BYTES, RECORD_DEPTH, parse_fields

MAX_REQUESTS = 100
_WORTH_RETRYING, _RETRIES, _FIRST_WAIT_SECONDS = (429, 500, 502, 503, 504), 3, 0.1
_AT_ONCE, _MOST_DRUGS = 6, 60
_SELDOM_SERVED = ("medicationStatements", "allergies", "procedures")
"""A client need not send these, and a server need not have them."""
_NOT_SERVED = (400, 404, 405, 501)
_CUT_SHORT = {
    "resourceType": "OperationOutcome",
    "issue": [{"severity": "warning", "code": "incomplete"}],
}


class FetchError(Exception):
    """Its message says what went wrong, and holds nothing that a server sent."""

    status: int | None = None
    retry_after: float | None = None


class Download:
    """GETs of JSON objects that share one limit on their number and size, and never redirect."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        # A compressed reply could grow far past the limit in one step.
        headers = {**headers, "Accept-Encoding": "identity"}
        self.client = httpx.AsyncClient(
            headers=headers, verify=trust(), trust_env=False, timeout=None
        )
        self._bytes = self._requests = 0

    async def get(self, url: httpx.URL | str) -> Json:
        self._requests += 1
        if self._requests > MAX_REQUESTS:
            raise FetchError(f"it takes more than {MAX_REQUESTS} requests")
        content = bytearray()
        try:
            async with self.client.stream("GET", url) as response:
                if response.status_code != 200:
                    refusal = FetchError(f"the server answered {response.status_code}")
                    refusal.status, refusal.retry_after = response.status_code, _wait(response)
                    raise refusal
                async for chunk in response.aiter_raw():
                    content += chunk
                    self._bytes += len(chunk)
                    if self._bytes > MAX_BODY_BYTES:
                        raise FetchError(f"it is over the limit of {MAX_BODY_BYTES:,} bytes")
            return await asyncio.to_thread(parse_fields, bytes(content), RECORD_DEPTH)
        except httpx.HTTPError as error:
            raise FetchError(f"the server could not be reached ({type(error).__name__})") from None
        except HTTPException:
            raise FetchError("the server's reply is not a JSON object within the limits") from None


def _wait(response: httpx.Response) -> float | None:
    """Retry-After in seconds. It may be written as a date."""
    asked = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        is_seconds = asked.replace(".", "", 1).isdigit()
        return (
            float(asked) if is_seconds else parsedate_to_datetime(asked).timestamp() - time.time()
        )
    return None


@cache
def trust() -> SSLContext:
    """Loading the certificates is slow. SSL_CERT_FILE can name a hospital's own."""
    return httpx.create_ssl_context()


@dataclass
class Fetched:
    """By prefetch key, the Patient, and for each search a bundle of all that could be read."""

    data: dict[str, Json] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)
    """Why the Patient is lacking, or a main search that could not even be tried."""

    @property
    def bundle(self) -> Json:
        return {"resourceType": "Bundle", "entry": [{"resource": r} for r in self.data.values()]}

    @property
    def kinds(self) -> list[str]:
        """Those that were searched for. Statements alone are no list of a patient's drugs."""
        searched = (kind for key, (_, kind) in SEARCHES.items() if key in self.data)
        return [kind for kind in searched if kind != "MedicationStatement"]

    def raise_any(self) -> None:
        for key in sorted(self.refusals, key=lambda key: key != "patient"):
            raise HTTPException(412, f"the data for {key!r} cannot be had: {self.refusals[key]}")


class Fetcher:
    """It serves one call. What fails, or is not there in time, is marked as lacking."""

    def __init__(
        self, base: str | None, token: str | None, servers: Sequence[str], seconds: float
    ) -> None:
        self._base, self._token, self._seconds = (base or "").rstrip("/"), token, seconds
        self._is_listed, self._deadline = self._base in servers, time.monotonic() + seconds
        self._download: Download | None = None
        self._slots = asyncio.Semaphore(_AT_ONCE)
        # Reads of drugs must leave time and requests for the pages that may hold a red flag.
        self._slots_for_drugs = asyncio.Semaphore(_AT_ONCE - 2)

    async def completed(
        self,
        patient: str,
        given: Mapping[str, Json | None],
        templates: Mapping[str, str],
        day: date,
    ) -> Fetched:
        found = Fetched()

        async def complete(key: str, query: str) -> Json | None:
            entries: list[Json] = []
            try:
                if key == "patient":
                    return await self._patient(patient, given, query)
                await self._search(key, given, query, entries)
            except FetchError as error:
                if key in _SELDOM_SERVED and not entries and self._is_not_served(key, given, error):
                    return None
                if key == "patient" or not (self._is_listed or key in _SELDOM_SERVED):
                    found.refusals[key] = str(error)
                entries.append({"resource": _CUT_SHORT})
            if self._is_listed:
                lacking = _medications_lacking(entries, self._base, day)[:_MOST_DRUGS]
                entries += filter(None, await asyncio.gather(*map(self._medication, lacking)))
            link = {"relation": "self", "url": query.partition("?")[0]}
            bundle = {"resourceType": "Bundle", "type": "collection", "link": [link]}
            return None if key == "patient" else bundle | {"entry": entries}

        queries = [template.replace(PATIENT_TOKEN, patient) for template in templates.values()]
        try:
            results = await asyncio.gather(*map(complete, templates, queries))
        finally:
            if self._download:
                await self._download.client.aclose()
        found.data = {key: got for key, got in zip(templates, results, strict=True) if got}
        return found

    def _is_not_served(self, key: str, given: Mapping[str, Json | None], error: FetchError) -> bool:
        if not self._is_listed:
            return key not in given or "not-supported" in each(given[key], "issue.code")
        # A token often lacks these scopes. Allergies that are there but hidden still matter.
        return error.status in _NOT_SERVED or (error.status == 403 and key != "allergies")

    async def _patient(self, name: str, given: Mapping[str, Json | None], query: str) -> Json:
        found = given.get("patient")
        if "patient" not in given or (found and _has_failed(found)):
            found = await self._get(query)
        for resource in (found or {}, *objects(found, "entry.resource")):
            if (resource.get("resourceType"), resource.get("id")) == ("Patient", name):
                return resource
        raise FetchError("it is not the Patient of context.patientId")

    async def _search(
        self, key: str, given: Mapping[str, Json | None], query: str, entries: list[Json]
    ) -> None:
        """Add each page to `entries` as it comes, so that a failure loses none of them."""
        if key in given and given[key] is None:
            return
        page = given.get(key)
        if page is None or _has_failed(page) or is_excerpt(page):
            entries += objects(page, "entry")
            page = await self._first_page(query)
            entries.clear()
        total = page.get("total")
        while True:
            entries += objects(page, "entry")
            if page.get("resourceType") != "Bundle" or _has_failed(page):
                raise FetchError("the search failed, or gave no Bundle")
            if "REDACTED" in each(page, "meta.security.code"):
                entries.append({"resource": _CUT_SHORT})
            if (address := next_page(page)) is None:
                break
            page = await self._get(address)
        if is_excerpt({"total": total, "entry": entries}):
            raise FetchError("the search gave fewer entries than its total")

    async def _first_page(self, query: str) -> Json:
        try:
            return await self._get(query)
        except FetchError as error:
            if error.status != 400 or "&_include=" not in query:
                raise
        return await self._get(re.sub(r"&_include=[^&]*", "", query))

    async def _medication(self, reference: str) -> Json | None:
        """Without it, the order is of a drug that cannot be read."""
        with suppress(FetchError):
            async with self._slots_for_drugs:
                found = await self._get(reference)
            return {"resource": found} if found.get("resourceType") == "Medication" else None
        return None

    async def _get(self, address: str) -> Json:
        if not self._base:
            raise FetchError("the prefetch lacks some of it, and the call names no fhirServer")
        if not self._is_listed:
            raise FetchError(
                "the prefetch lacks some of it, and fhirServer is not in NEXTBEST_FHIR_SERVERS"
            )
        if self._download is None:
            token = {"Authorization": f"Bearer {self._token}"} if self._token else {}
            self._download = Download({"Accept": "application/fhir+json"} | token)
        url, tries = _within(self._base, address), count()
        while True:
            try:
                async with asyncio.timeout(self._deadline - time.monotonic()), self._slots:
                    return await self._download.get(url)
            except TimeoutError:
                raise FetchError(f"the FHIR server took over {self._seconds:g} seconds") from None
            except FetchError as error:
                wait = max(error.retry_after or 0, _FIRST_WAIT_SECONDS * 2 ** (done := next(tries)))
                is_in_time = time.monotonic() + wait < self._deadline
                if error.status not in _WORTH_RETRYING or done == _RETRIES or not is_in_time:
                    raise
                await asyncio.sleep(wait)


def _within(base: str, address: str) -> httpx.URL:
    """The address in full. The token goes with every request, so none may lead anywhere else."""
    try:
        home = httpx.URL(f"{base}/")
        url = home.join(address)
    except (httpx.InvalidURL, ValueError):
        raise FetchError("a link cannot be read") from None
    path = unquote(url.path)
    # NextGen's links change the path's case, and Epic's ids may hold two dots.
    climbs = "\\" in path or re.search(r"/\.\.([/;]|$)", path)
    is_below = f"{path}/".lower().startswith(home.path.lower()) and not climbs
    if (url.scheme, url.netloc, url.userinfo) != (home.scheme, home.netloc, b"") or not is_below:
        raise FetchError("a link leads away from the FHIR server")
    return url


def _has_failed(resource: Json) -> bool:
    is_outcome = resource.get("resourceType") == "OperationOutcome"
    return is_outcome or any(map(reports_failure, objects(resource, "entry.resource")))


def _medications_lacking(entries: list[Json], base: str, day: date) -> list[str]:
    """The Medications that current orders refer to, if the server ignored `_include`."""
    resources = objects(entries, "resource")
    present = {f"{text(r, 'resourceType')}/{text(r, 'id')}" for r in resources}
    wanted = [
        (text(r, "medicationReference.reference") or "").removeprefix(f"{base}/")
        for r in resources
        if "medicationReference" in r and may_be_taken(r, day)
    ]
    names = {name.partition("/_history/")[0] for name in wanted if name.startswith("Medication/")}
    return sorted(names - present)
