"""One step of an interview: check the request, decide, and explain."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nextbest.arrays import Floats
from nextbest.diagnose import explain
from nextbest.diagnose.messages import (
    BUDGET_ROUNDING,
    DiagnoseRequest,
    Evidence,
    PolicyName,
    RunnerUp,
    Step,
)
from nextbest.diagnose.policy import Decision, Policy, cost_matrix
from nextbest.messages import Faults
from nextbest.spec.schema import Schema

_MOST_BYTES = 4 * 2**20


class StepCache:
    """The steps most recently used, as JSON, which no caller can alter."""

    def __init__(self) -> None:
        self._steps: OrderedDict[Hashable, tuple[bytes, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def recall(self, key: Hashable) -> bytes | None:
        with self._lock:
            if (found := self._steps.get(key)) is None:
                return None
            self._steps.move_to_end(key)
            return found[0]

    def keep(self, key: Hashable, key_bytes: int, step: bytes) -> None:
        with self._lock:
            if key not in self._steps:
                self._steps[key] = step, key_bytes + len(step)
                self._bytes += key_bytes + len(step)
            while self._bytes > _MOST_BYTES:
                self._bytes -= self._steps.popitem(last=False)[1][1]


_RUNNERS_UP = 3
_ASKS = b'"action":"request"'  # Such a step has no evidence, so it repeats no value.


class _Position(NamedTuple):
    """All that decides a step, but for the findings' own values, which it only repeats."""

    policy: PolicyName
    answers: tuple[int, ...]
    unavailable: frozenset[int]
    prices: tuple[tuple[int, float], ...]
    error_cost: bytes
    budget_left: float | None

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        items = len(self.answers) + 2 * len(self.unavailable) + 3 * len(self.prices)
        return 600 + 40 * items + len(self.error_cost)


@dataclass(frozen=True)
class Interviewer:
    schema: Schema
    classes: list[str]
    policies: dict[PolicyName, Policy]
    error_cost: Floats
    heading: dict[str, Any]
    """The fields that every step repeats: model and model_version."""
    memory: StepCache = field(default_factory=StepCache)

    def step(self, request: DiagnoseRequest, faults: Faults) -> Step:
        position, known = self._position(request, faults)
        if remembered := self.memory.recall(position):
            return self._personal(Step.model_validate_json(remembered), known)
        step = self._work_out(position, known)
        self.memory.keep(position, position.size, _without_values(step).model_dump_json().encode())
        return self._personal(step, known)

    def remembered(self, request: DiagnoseRequest, faults: Faults) -> bytes | None:
        """The step as JSON, if that takes no planning."""
        position, known = self._position(request, faults)
        step = self.memory.recall(position)
        if step is None or (_ASKS in step and not self.schema.range_warnings(known)):
            return step
        return self._personal(Step.model_validate_json(step), known).model_dump_json().encode()

    def _position(
        self, request: DiagnoseRequest, faults: Faults
    ) -> tuple[_Position, dict[int, float]]:
        schema, bins = self.schema, self.policies[request.policy].beliefs.bins
        known = schema.encode(request.observed, faults, "observed")
        unavailable = frozenset(
            column
            for i, name in enumerate(request.unavailable)
            if (column := schema.column(name, faults, "unavailable", i)) is not None
        )
        prices = tuple(
            (column, price)
            for name, price in request.prices.items()
            if (column := schema.column(name, faults, "prices", name)) is not None
        )
        costs = self.error_cost
        if request.error_cost is not None:
            costs = cost_matrix(request.error_cost, self.classes, faults, base=costs)
        faults.raise_any()
        answers = tuple(sorted(map(bins.answer, known, known.values())))
        budget = request.budget_left
        return _Position(
            request.policy, answers, unavailable, prices, costs.tobytes(), budget
        ), known

    def _personal(self, step: Step, known: dict[int, float]) -> Step:
        for finding in step.evidence_for + step.evidence_against:
            column = self.schema.columns[finding.feature]
            finding.value = self.schema[column].decode(known[column])
        step.warnings = self.schema.range_warnings(known)
        return step

    def _work_out(self, position: _Position, known: dict[int, float]) -> Step:
        schema, policy = self.schema, self.policies[position.policy]
        error_cost = np.frombuffer(position.error_cost).reshape(self.error_cost.shape)
        beliefs = policy.beliefs
        weights = beliefs.weights(position.answers)
        budget = np.inf if position.budget_left is None else position.budget_left + BUDGET_ROUNDING
        tests = policy.price_list.on_offer(known, position.unavailable, dict(position.prices))
        decision = policy.decide(weights, tests, error_cost, budget)

        options = self._options(decision)
        asked = None if decision.stop_reason else options[0]
        question, evidence = None, (list[Evidence](), list[Evidence]())
        if asked:
            column = schema.columns[asked.feature]
            question = explain.question(
                schema[column], column, beliefs, weights, self.classes, error_cost
            )
        else:
            evidence = explain.evidence(schema, beliefs, known, decision.diagnosis)
        return Step(
            **self.heading,
            policy=position.policy,
            action="request" if asked else "classify",
            feature=asked.feature if asked else None,
            price=asked.price if asked else None,
            diagnosis=self.classes[decision.diagnosis],
            stop_reason=decision.stop_reason,
            posterior=dict(zip(self.classes, beliefs.posterior(weights).tolist(), strict=True)),
            cost_to_stop=decision.cost_to_stop,
            cost_to_continue=options[0].expected_cost if options else None,
            optimal=decision.options.optimal,
            reason=explain.reason(decision, schema),
            question=question,
            runners_up=options[1:] if asked else options[:_RUNNERS_UP],
            evidence_for=evidence[0],
            evidence_against=evidence[1],
            warnings=[],
        )

    def _options(self, decision: Decision) -> list[RunnerUp]:
        tests = decision.options.tests[: 1 + _RUNNERS_UP][["column", "price"]].tolist()
        return [
            RunnerUp(
                feature=self.schema[c].name,
                label=self.schema[c].label,
                price=price,
                expected_cost=cost,
            )
            for (c, price), cost in zip(tests, decision.options.costs.tolist(), strict=False)
        ]


def _without_values(step: Step) -> Step:
    """So that the memory holds nobody's measurements."""
    for finding in step.evidence_for + step.evidence_against:
        finding.value = ""
    return step
