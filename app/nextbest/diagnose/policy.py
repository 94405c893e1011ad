"""A policy: beliefs, and the rule that decides from them whether to ask or to stop."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Records, frozen
from nextbest.diagnose.beliefs import Beliefs
from nextbest.diagnose.planning.planner import Effort, Options, plan
from nextbest.diagnose.planning.situation import Situation
from nextbest.diagnose.price_list import PriceList
from nextbest.diagnose.request import PolicyName
from nextbest.diagnose.step import StopReason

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
    beliefs: Beliefs
    price_list: PriceList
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
