"""A policy: beliefs, and the rule that decides from them whether to ask or to stop."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Records, frozen
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.messages import PolicyName, StopReason
from nextbest.diagnose.planning.planner import Effort, Options, plan
from nextbest.diagnose.planning.situation import NO_GROUP, TEST, Situation
from nextbest.errors import listed
from nextbest.messages import Faults
from nextbest.spec.model_toml import ErrorCost
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices

EFFORTS: dict[PolicyName, Effort] = {
    "auto": Effort(2e6, 2e7, lookahead_work=5e6, shortlist=16, first_tests=4),
    "ifco": Effort(1e7, 5e9, lookahead_work=1e7, shortlist=24, first_tests=6),
}
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Decision:
    diagnosis: int
    cost_to_stop: float
    options: Options
    stop_reason: StopReason | None
    """None if the first of the options is to be done."""


@dataclass(frozen=True)
class Policy:
    beliefs: LatentClassModel
    price_list: "PriceList"
    effort: Effort

    def decide(
        self, weights: Floats, tests: Records, error_cost: Floats, budget: float
    ) -> Decision:
        beliefs, posterior = self.beliefs, self.beliefs.posterior(weights)
        diagnosis = best_class(posterior, error_cost)
        cost_to_stop = float(posterior @ error_cost[:, diagnosis])
        # What no test can save is set aside, so that the planner sees when nothing is left to gain.
        costs = beliefs.doubted(error_cost)
        regrets = frozen(costs - costs.min(axis=1, keepdims=True))
        unavoidable = float(beliefs.by_class(weights) @ costs.min(axis=1))
        stakes = regrets.sum(axis=1) / (len(regrets) - 1)

        def options_within(budget: float) -> tuple[Options, bool]:
            if not np.any(tests["price"] <= budget):
                return Options(tests[:0], np.zeros(0), optimal=True), False
            situation = Situation(
                weights, beliefs.likelihood, beliefs.first_profile, regrets, stakes, budget
            )
            found = plan(situation, tests, self.effort)
            options = Options(found.tests, found.costs + unavoidable, found.optimal)
            return options, options.costs[0] < cost_to_stop * (1 - _ROUNDING)

        options, is_worthwhile = options_within(budget)
        reason: StopReason | None = None
        if not len(tests):
            reason = "nothing_available"
        elif not is_worthwhile:
            # The budget is the reason only if more money would have bought a test.
            could_bind = budget < np.maximum(tests["price"], tests["price_in_group"]).sum()
            is_held_back = could_bind and options_within(np.inf)[1]
            reason = "budget" if is_held_back else "not_worth_price"
        return Decision(diagnosis, cost_to_stop, options, reason)


def best_class(posterior: Floats, error_cost: Floats) -> int:
    """The cheapest class to name; of several, the likeliest."""
    return int(np.lexsort((-posterior, posterior @ error_cost))[0])


class PriceList:
    def __init__(self, schema: Schema, beliefs: LatentClassModel) -> None:
        bins = beliefs.bins
        groups = sorted({feature.group for feature in schema if feature.group is not None})
        tests = np.zeros(len(schema), TEST)
        tests["column"] = np.arange(len(schema))
        tests["first_answer"], tests["answers"] = bins.first[:-1], bins.counts
        tests["price"] = [feature.price for feature in schema]
        tests["price_in_group"] = [
            f.price if f.price_in_group is None else f.price_in_group for f in schema
        ]
        tests["group"] = [NO_GROUP if f.group is None else groups.index(f.group) for f in schema]
        tests["synergy"] = beliefs.synergy
        self._tests = frozen(tests)

    def on_offer(
        self, observed: Collection[int], unavailable: Collection[int], prices: Mapping[int, float]
    ) -> Records:
        """`prices` hold whatever the test's group."""
        tests = self._tests.copy()
        for group in set(tests["group"][list(observed)].tolist()) - {NO_GROUP}:
            members = tests["group"] == group
            tests["price"][members] = tests["price_in_group"][members]
            tests["group"][members] = NO_GROUP
        for column, price in prices.items():
            tests["price"][column] = tests["price_in_group"][column] = price
        return frozen(np.delete(tests, [*observed, *unavailable]))


def cost_matrix(
    cost: ErrorCost, classes: list[str], faults: Faults, base: Floats | None = None
) -> Floats:
    """The poster's Q. A table must price every mistake, unless `base` fills its gaps."""
    correct = np.eye(len(classes), dtype=bool)
    if not isinstance(cost, dict):
        return frozen(np.where(correct, 0.0, cost))
    matrix = np.where(correct, 0.0, np.nan) if base is None else base.copy()
    choices = Choices(classes)
    unknown = f"is not a class; use one of {listed(classes)}"
    for true, by_said in cost.items():
        if (row := choices.find(true)) is None:
            faults.add("error_cost", true, detail=unknown)
        for said, amount in by_said.items():
            if (column := choices.find(said)) is None:
                faults.add("error_cost", true, said, detail=unknown)
            elif row is not None:
                matrix[row, column] = amount
    for row, column in np.argwhere(np.isnan(matrix)).tolist():
        faults.add("error_cost", classes[row], classes[column], detail="is required")
    return frozen(matrix)
