"""One step of an interview: check the request, decide, and explain.

A decision depends on the bins of the findings, not on their values, and interviews under one
policy follow the same few paths. So steps are planned from the bins alone, and cached. What is
particular to a person, their values and warnings, is added to the reply afterwards.
"""

import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from cachetools import LRUCache

from nextbest.arrays import Floats, Part
from nextbest.diagnose import explain
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.messages import (
    BUDGET_ROUNDING,
    DiagnoseRequest,
    Evidence,
    PolicyName,
    RunnerUp,
    Step,
)
from nextbest.diagnose.policy import (
    PART_NAMES,
    PLANNER_LIMITS,
    Decision,
    Policy,
    PriceList,
    cost_matrix,
)
from nextbest.messages import Faults
from nextbest.spec.model_toml import DiagnoseSpec
from nextbest.spec.rules import RuleSet
from nextbest.spec.schema import Schema

CACHE_BYTES = 4 * 2**20
_RUNNERS_UP = 3


class _StepKey(NamedTuple):
    """Everything that decides a step, in a form that can be hashed."""

    policy: PolicyName
    answers: tuple[int, ...]
    """The bin of each finding, in ascending order."""
    unavailable: frozenset[int]
    prices: tuple[tuple[int, float], ...]
    """The request's own prices, as (column, price)."""
    error_cost: bytes
    """The raw bytes of the (classes, classes) matrix."""
    budget_left: float | None

    @property
    def approximate_bytes(self) -> int:
        """The memory that it takes: a fixed overhead, and about 40 bytes a Python object."""
        objects = len(self.answers) + 2 * len(self.unavailable) + 3 * len(self.prices)
        return 600 + 40 * objects + len(self.error_cost)


class _CachedStep(NamedTuple):
    json: bytes
    """Stored as JSON, so each caller parses a copy and none can alter the cached step."""
    size: int
    """In bytes, with the key's, since a key with thousands of findings outweighs its step."""


class Interviewer:
    """Answers /diagnose for one trained model. Threads may share it."""

    def __init__(
        self,
        schema: Schema,
        classes: list[str],
        policies: dict[PolicyName, Policy],
        error_cost: Floats,
        rules: RuleSet,
        heading: dict[str, str],
    ) -> None:
        """`error_cost` is the spec's, and `heading` has the fields that every step repeats."""
        self.schema = schema
        self.classes = classes
        self.policies = policies
        self.error_cost = error_cost
        self._rules = rules
        self._heading: dict[str, Any] = heading
        self._cache = LRUCache[_StepKey, _CachedStep](CACHE_BYTES, lambda cached: cached.size)
        self._cache_lock = threading.Lock()

    @classmethod
    def from_parts(
        cls,
        parts: Mapping[str, Part],
        settings: DiagnoseSpec,
        schema: Schema,
        classes: list[str],
        rules: RuleSet,
        heading: dict[str, str],
    ) -> Self:
        """Build it from the parts that `fitting.selection.fit_class_models` made."""
        policies = {}
        for name, part_name in PART_NAMES.items():
            class_model = LatentClassModel.from_part(parts[part_name], len(schema), len(classes))
            price_list = PriceList(schema, class_model)
            policies[name] = Policy(class_model, price_list, PLANNER_LIMITS[name])
        error_cost = cost_matrix(settings.error_cost, classes, Faults())
        return cls(schema, classes, policies, error_cost, rules, heading)

    def probe(self, rows: Floats) -> dict[str, Floats]:
        """Each policy's posterior, (rows, classes), for complete rows, (rows, features).

        Training records these, and loading checks that the model still gives them.
        """
        posteriors: dict[str, Floats] = {}
        for name, policy in self.policies.items():
            class_model = policy.class_model
            answers = class_model.bins.answers(rows).tolist()
            weights = np.array([class_model.component_weights(row) for row in answers])
            posteriors[name] = class_model.class_posterior(weights)
        return posteriors

    def step(self, request: DiagnoseRequest, faults: Faults) -> Step:
        """The next test, or the final class. Raises all of the request's faults together."""
        observed = self.schema.encode(request.observed, faults, "observed")
        derived, warnings = self.schema.derive(observed, faults, "observed")
        observed |= derived
        warnings = self._rules.warnings_for(observed, faults) + warnings
        step = self._cached_step(self._checked_key(request, observed, faults))
        for finding in step.evidence_for + step.evidence_against:
            column = self.schema.columns[finding.feature]
            finding.value = self.schema[column].decode(observed[column])
        step.warnings = warnings + self.schema.range_warnings(observed)
        return step

    def _checked_key(
        self, request: DiagnoseRequest, observed: dict[int, float], faults: Faults
    ) -> _StepKey:
        unavailable = frozenset(
            column
            for i, name in enumerate(request.unavailable)
            if (column := self.schema.column(name, faults, "unavailable", i)) is not None
        )
        prices = tuple(
            (column, price)
            for name, price in request.prices.items()
            if (column := self.schema.column(name, faults, "prices", name)) is not None
        )
        error_cost = self.error_cost
        if request.error_cost is not None:
            error_cost = cost_matrix(request.error_cost, self.classes, faults, base=error_cost)
        faults.raise_any()
        bins = self.policies[request.policy].class_model.bins
        answers = tuple(sorted(map(bins.answer, observed, observed.values())))
        return _StepKey(
            request.policy, answers, unavailable, prices, error_cost.tobytes(), request.budget_left
        )

    def _cached_step(self, key: _StepKey) -> Step:
        """A step that the caller is free to alter. Planning happens outside the lock."""
        with self._cache_lock:
            cached = self._cache.get(key)
        if cached is not None:
            return Step.model_validate_json(cached.json)
        step = self._plan_step(key)
        json = step.model_dump_json().encode()
        # cachetools raises ValueError for an entry that is larger than the whole cache.
        with self._cache_lock, suppress(ValueError):
            self._cache[key] = _CachedStep(json, key.approximate_bytes + len(json))
        return step

    def _plan_step(self, key: _StepKey) -> Step:
        """It sees only the key, so no measured value can reach the cache."""
        schema, policy = self.schema, self.policies[key.policy]
        class_model = policy.class_model
        error_cost = np.frombuffer(key.error_cost).reshape(self.error_cost.shape)
        weights = class_model.component_weights(key.answers)
        budget = np.inf if key.budget_left is None else key.budget_left + BUDGET_ROUNDING
        observed = class_model.bins.columns_of(key.answers)
        tests = policy.price_list.available_tests(observed, key.unavailable, dict(key.prices))
        decision = policy.decide(weights, tests, error_cost, budget)

        best_tests = self._best_tests(decision)
        asked = None if decision.stop_reason else best_tests[0]
        question = None
        evidence_for: list[Evidence] = []
        evidence_against: list[Evidence] = []
        if asked:
            column = schema.columns[asked.feature]
            question = explain.question(
                schema[column], column, class_model, weights, self.classes, error_cost
            )
        else:
            evidence_for, evidence_against = explain.evidence(
                schema, class_model, key.answers, decision.diagnosis
            )
        posterior = class_model.class_posterior(weights)
        return Step(
            **self._heading,
            policy=key.policy,
            action="request" if asked else "classify",
            feature=asked.feature if asked else None,
            price=asked.price if asked else None,
            diagnosis=self.classes[decision.diagnosis],
            stop_reason=decision.stop_reason,
            posterior=dict(zip(self.classes, posterior.tolist(), strict=True)),
            cost_to_stop=decision.cost_to_stop,
            cost_to_continue=best_tests[0].expected_cost if best_tests else None,
            optimal=decision.ranking.optimal,
            reason=explain.reason(decision, schema),
            question=question,
            runners_up=best_tests[1:] if asked else best_tests[:_RUNNERS_UP],
            evidence_for=evidence_for,
            evidence_against=evidence_against,
            warnings=[],
        )

    def _best_tests(self, decision: Decision) -> list[RunnerUp]:
        """The best next test, followed by its runners-up."""
        tests = decision.ranking.tests[: 1 + _RUNNERS_UP][["column", "price"]].tolist()
        return [
            RunnerUp(
                feature=self.schema[column].name,
                label=self.schema[column].label,
                price=price,
                expected_cost=cost,
            )
            for (column, price), cost in zip(tests, decision.ranking.costs.tolist(), strict=False)
        ]
