"""One step of an interview: check the request, decide, and explain."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.arrays import Floats
from nextbest.diagnose import explain
from nextbest.diagnose.error_costs import cost_matrix
from nextbest.diagnose.policy import Decision, Policy
from nextbest.diagnose.request import BUDGET_ROUNDING, DiagnoseRequest, PolicyName
from nextbest.diagnose.step import Evidence, RunnerUp, Step
from nextbest.features.schema import Schema
from nextbest.messages import Faults

_RUNNERS_UP = 3


@dataclass(frozen=True)
class Interviewer:
    schema: Schema
    classes: list[str]
    policies: dict[PolicyName, Policy]
    error_cost: Floats
    heading: dict[str, Any]
    """The fields that every step repeats: model and model_version."""

    def step(self, request: DiagnoseRequest, faults: Faults) -> Step:
        schema, policy = self.schema, self.policies[request.policy]
        known = schema.encode(request.observed, faults, "observed")
        unavailable = [
            column
            for i, name in enumerate(request.unavailable)
            if (column := schema.column(name, faults, "unavailable", i)) is not None
        ]
        prices = {
            column: price
            for name, price in request.prices.items()
            if (column := schema.column(name, faults, "prices", name)) is not None
        }
        error_cost = self.error_cost
        if request.error_cost is not None:
            error_cost = cost_matrix(request.error_cost, self.classes, faults, base=error_cost)
        faults.raise_any()

        beliefs = policy.beliefs
        weights = beliefs.weights([beliefs.bins.answer(c, value) for c, value in known.items()])
        budget = np.inf if request.budget_left is None else request.budget_left + BUDGET_ROUNDING
        tests = policy.price_list.on_offer(known, unavailable, prices)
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
            policy=request.policy,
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
            warnings=schema.range_warnings(known),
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
