"""Plans for many people. A batch, a table, a cohort and an evaluation all come through here."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from nextbest import interruption
from nextbest.api import LARGEST_NUMBER, MOST_FAULTS, Faults, Value
from nextbest.errors import EstimatorError, Fault, RequestError
from nextbest.fitted.parts import Fitted
from nextbest.person import Person, read_person
from nextbest.plan.alike import Alike
from nextbest.plan.plans import best_plan, deadline_of
from nextbest.plan.replies import Batch, BatchResult, Plan
from nextbest.plan.request import MOST_PLANS_IN_A_BATCH, BatchRequest, BudgetedSettings
from nextbest.plan.settings import settings_for

_Item = TypeVar("_Item")
ValuesOf = Callable[[_Item, Faults], Mapping[str, Any]]
Result = tuple[Plan | None, list[Fault]]

AT_ONCE, _FEWEST_AT_ONCE = 500, 100
# Once a batch has this many faults, each later person gets only their first few.
_MOST_FAULTS_IN_A_BATCH, _FEWEST_FAULTS_A_PERSON = 2000, 3


class Planners:
    """Plans for many people under one request. Keep it for a table, as it gets quicker."""

    def __init__(self, fitted: Fitted, request: BudgetedSettings) -> None:
        self.fitted, self.settings = fitted, settings_for(fitted, request, Faults())
        self.budget = fitted.settings.budget if request.budget is None else request.budget
        self.alike = Alike(fitted, self.settings) if Alike.suits(fitted, self.settings) else None

    def plans(
        self, items: Iterable[_Item], values_of: ValuesOf[_Item], sharing_time: int = 0
    ) -> Iterator[Result]:
        """For each item, the plan for `values_of` it, or else its faults.

        If `sharing_time` is the number of items, they share the limits on time and on faults.
        """
        fitted, settings = self.fitted, self.settings
        end, room = deadline_of(settings), _MOST_FAULTS_IN_A_BATCH
        for position, (item, plan) in enumerate(self._together(iter(items), values_of)):
            interruption.check()
            if plan:
                yield plan, []
                continue
            faults, deadline = Faults(), deadline_of(settings)
            if sharing_time:
                faults = Faults(min(max(room, _FEWEST_FAULTS_A_PERSON), MOST_FAULTS))
                deadline = (now := time.monotonic()) + max(end - now, 0) / (sharing_time - position)
            try:
                person = self.person(item, values_of, faults)
                yield best_plan(fitted, person, settings, self.budget, faults, deadline), []
            except RequestError as error:
                if sharing_time and isinstance(error, EstimatorError):
                    # With `exc_info`, a plain handler would print the estimator's own message.
                    logging.getLogger("nextbest").error(
                        "in a batch, %s", error, extra={"error": error}
                    )
                room -= len(error.faults)
                yield None, list(error.faults)

    def person(self, item: _Item, values_of: ValuesOf[_Item], faults: Faults) -> Person | None:
        values = values_of(item, faults)
        faults.raise_any()
        return read_person(self.fitted, values, self.settings.request.impute, faults)

    def _together(
        self, items: Iterator[_Item], values_of: ValuesOf[_Item]
    ) -> Iterator[tuple[_Item, Plan | None]]:
        while chunk := list(islice(items, AT_ONCE)):
            plans: Iterable[Plan | None] = [None] * len(chunk)
            if self.alike and len(chunk) >= _FEWEST_AT_ONCE:
                members = self.alike.members([values_if_sound(values_of, each) for each in chunk])
                plans = self.alike.plans(members, self.budget)
            yield from zip(chunk, plans, strict=True)


def values_if_sound(values_of: ValuesOf[_Item], item: _Item) -> Mapping[str, Any] | None:
    with suppress(RequestError):
        values = values_of(item, faults := Faults())
        return None if faults else values
    return None


def in_words(faults: Iterable[Fault]) -> str:
    """One person's faults, for a cell of a table."""
    by_detail: dict[str, list[str]] = {}
    for fault in faults:
        name = fault.pointer.removeprefix("/instance").removeprefix("/")
        by_detail.setdefault(fault.detail, []).append(name.replace("~1", "/").replace("~0", "~"))
    # A rule's message is a whole sentence, which names its features itself.
    said = (
        [d] if d[0].isupper() else [f"{n} {d}".lstrip() for n in its]
        for d, its in by_detail.items()
    )
    return "; ".join(each for own in said for each in own)


def batch(fitted: Fitted, request: BatchRequest, faults: Faults) -> Batch:
    count, instances = len(request.instances), Instances(fitted, request.identifiers)
    if count * (1 + request.max_alternatives) > MOST_PLANS_IN_A_BATCH:
        detail = f"with their alternatives make more than {MOST_PLANS_IN_A_BATCH:,} plans"
        faults.add("instances", detail=f"{detail}; send fewer")
    settings_for(fitted, request, faults, count)

    def values_of(instance: object, faults: Faults) -> dict[str, Any]:
        if time.monotonic() > interruption.current().wind_up_at:
            raise RequestError(
                [Fault("", "was not reached in the time for one call; send it again")]
            )
        return instances.values_of(instance, faults)

    found = Planners(fitted, request).plans(request.instances, values_of, count)
    results = [
        BatchResult(
            identifiers=instances.identifiers_of(each), plan=plan, errors=of_instance(at, errors)
        )
        for at, (each, (plan, errors)) in enumerate(zip(request.instances, found, strict=True))
    ]
    return Batch(model=fitted.spec.name, model_version=fitted.version, results=results)


def of_instance(at: int, faults: Iterable[Fault]) -> list[Fault]:
    return [
        Fault(f"/instances/{at}{f.pointer.removeprefix('/instance')}", f.detail) for f in faults
    ]


class Instances(NamedTuple):
    """How to read the `instances` of a request. Those keys that are `names` are handed back."""

    fitted: Fitted
    names: list[str]

    def values_of(self, instance: object, faults: Faults) -> dict[str, Any]:
        if not isinstance(instance, Mapping):
            raise RequestError([Fault("", "must be an object, with a value for each feature")])
        for name in (name for name in self.names if not _fits_json(instance.get(name))):
            faults.add("instance", name, detail="must be valid text or a finite number")
        columns = self.fitted.schema.columns
        others = {*self.names, "subject"}  # That one is only for the audit trail.
        return {k: v for k, v in instance.items() if k in columns or k not in others}

    def identifiers_of(self, instance: object) -> dict[str, Value | None]:
        if not isinstance(instance, Mapping):
            return {}
        return {n: value if _fits_json(value := instance.get(n)) else None for n in self.names}


def _fits_json(value: object) -> bool:
    if isinstance(value, str):
        return value.encode(errors="ignore").decode() == value
    return value is None or (isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER)
