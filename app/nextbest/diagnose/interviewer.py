"""One step of an interview: weigh the findings, then ask or stop."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.arrays import Floats, Record, Records, frozen
from nextbest.diagnose.beliefs import Beliefs
from nextbest.diagnose.error_costs import cost_matrix
from nextbest.diagnose.lookahead import information
from nextbest.diagnose.planner import plan
from nextbest.diagnose.price_list import PriceList
from nextbest.diagnose.request import BUDGET_ROUNDING, DiagnoseRequest
from nextbest.diagnose.situation import Situation
from nextbest.diagnose.step import Step, StopReason
from nextbest.features.schema import Schema
from nextbest.messages import Faults

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Decision:
    test: Record | None
    """The test to do next, or None to stop."""
    stop_reason: StopReason | None
    cost_to_continue: float | None
    optimal: bool


@dataclass(frozen=True)
class Interviewer:
    schema: Schema
    classes: list[str]
    beliefs: Beliefs
    price_list: PriceList
    error_cost: Floats
    heading: dict[str, Any]
    """The fields that every step repeats: model and model_version."""

    def step(self, request: DiagnoseRequest, faults: Faults) -> Step:
        schema, beliefs = self.schema, self.beliefs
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

        weights = beliefs.weights([beliefs.bins.answer(c, value) for c, value in known.items()])
        posterior = np.minimum(beliefs.by_class(weights), 1)
        risks = posterior @ error_cost
        # Among classes that are equally cheap to name, the likeliest.
        diagnosis = np.lexsort((-posterior, risks))[0]
        budget = np.inf if request.budget_left is None else request.budget_left + BUDGET_ROUNDING
        situation = Situation(
            weights, beliefs.likelihood, beliefs.first_profile, error_cost, budget
        )
        tests = self.price_list.on_offer(known, unavailable, prices)
        decision = decide(situation, tests, risks[diagnosis])
        test = decision.test
        return Step(
            **self.heading,
            policy=request.policy,
            action="classify" if test is None else "request",
            feature=None if test is None else schema[test["column"]].name,
            price=None if test is None else float(test["price"]),
            diagnosis=self.classes[diagnosis],
            stop_reason=decision.stop_reason,
            posterior=dict(zip(self.classes, posterior.tolist(), strict=True)),
            cost_to_stop=risks[diagnosis],
            cost_to_continue=decision.cost_to_continue,
            optimal=decision.optimal,
            warnings=schema.range_warnings(known),
        )


def decide(situation: Situation, tests: Records, cost_to_stop: float) -> Decision:
    if not len(tests):
        return Decision(None, "nothing_available", None, optimal=True)
    cost_to_continue, optimal = None, True
    if tests["price"].min() <= situation.budget:
        outlook = plan(situation, tests)
        # A free test that tells nothing ties with the best one, so information breaks ties.
        tied = np.flatnonzero(outlook.costs <= outlook.costs.min() * (1 + _ROUNDING))
        best = tied[information(situation, frozen(outlook.tests[tied])).argmax()]
        cost_to_continue, optimal = float(outlook.costs[best]), outlook.optimal
        if cost_to_continue < cost_to_stop * (1 - _ROUNDING):
            return Decision(outlook.tests[best], None, cost_to_continue, optimal)
    # The budget is the reason only if more money would have bought a test.
    held_back = (
        situation.budget < np.inf
        and decide(situation._replace(budget=np.inf), tests, cost_to_stop).test is not None
    )
    return Decision(None, "budget" if held_back else "not_worth_price", cost_to_continue, optimal)
