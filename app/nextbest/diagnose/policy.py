"""Deciding whether to test or to stop, from the prices of tests and the costs of errors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Floats, Records, frozen
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.costs import best_class
from nextbest.diagnose.messages import PolicyName, StopReason
from nextbest.diagnose.planning.information import information_gains
from nextbest.diagnose.planning.planner import PlannerLimits, Ranking, rank_tests, with_whole_panels
from nextbest.diagnose.planning.problem import PlanningProblem
from nextbest.diagnose.prices import PriceList
from nextbest.diagnose.published import Chances, Pretest
from nextbest.diagnose.restrictions import Restrictions
from nextbest.errors import listed
from nextbest.spec.model_toml import DiagnoseSpec
from nextbest.spec.rules import FindingsVerdict, RuleSet
from nextbest.spec.schema import Schema

PART_NAMES: dict[PolicyName, str] = {"auto": "auto_class_model", "ifco": "ifco_class_model"}
"""The stored part that holds each policy's class model."""
PLANNER_LIMITS: dict[PolicyName, PlannerLimits] = {
    "auto": PlannerLimits(
        exact_work=2e6, exact_work_few_tests=2e7, lookahead_work=5e6, shortlist=16, first_tests=4
    ),
    "ifco": PlannerLimits(
        exact_work=1e7, exact_work_few_tests=5e9, lookahead_work=1e7, shortlist=24, first_tests=6
    ),
}
_LIMITS_WITH_PRETEST = replace(PLANNER_LIMITS["ifco"], few_tests=10)
_WORK_FOR_FINE_BINS, _NODE_COST_FOR_FINE_BINS = 4, 0.03
_LEAST_SAVING = 1e-9  # Relative. A smaller saving is rounding error, and buys no test.


@dataclass(frozen=True)
class Decision:
    posterior: Floats
    diagnosis: int
    """The best class now, whether or not the interview stops, and whether or not it is named."""
    refers: bool
    """Whether that class may not be named, or referring the case would cost less."""
    cost_to_stop: float
    ranking: Ranking
    """If a rule asks for its first test, nothing was planned, and its costs are NaN."""
    panels: dict[str, Records]
    """The panels on offer. In the ranking, each one's first test stands for it."""
    stop_reason: StopReason | None
    """None means that the first test of the ranking should be done."""


@dataclass(frozen=True)
class Policy:
    """`auto` and `ifco` decide by the same rule, with their own class model and limits."""

    class_model: LatentClassModel
    price_list: PriceList
    limits: PlannerLimits
    rules: RuleSet
    schema: Schema
    pretest: Pretest | None

    @classmethod
    def named(
        cls,
        name: PolicyName,
        model: LatentClassModel,
        schema: Schema,
        settings: DiagnoseSpec,
        rules: RuleSet,
    ) -> Self:
        pretest = Pretest(schema, settings) if settings.pretest else None
        limits = _LIMITS_WITH_PRETEST if pretest else PLANNER_LIMITS[name]
        if model.has_fine_bins:  # Each test has more answers, so a tree runs out of nodes sooner.
            limits = replace(
                limits,
                lookahead_work=_WORK_FOR_FINE_BINS * limits.lookahead_work,
                node_cost=_NODE_COST_FOR_FINE_BINS,
            )
        return cls(model, PriceList(schema, model, settings), limits, rules, schema, pretest)

    def restrictions(
        self,
        observed: Mapping[int, float],
        unavailable: Collection[int],
        faults: Faults,
        chances: Chances | None,
    ) -> tuple[FindingsVerdict, Restrictions]:
        """`chances` come from `pretest_chances`. Rules read the first of them as `risk`."""
        verdict = self.rules.for_findings(observed, faults, chances[0] if chances else None)
        barred = [rest for done, rest in self.price_list.exclusions if done & observed.keys()]
        unavailable = set(unavailable).union(*barred).difference(observed)
        found = Restrictions.of(verdict, self.schema, observed, unavailable, self.pretest, chances)
        if self.pretest and verdict.applies and not (chances or found.required or faults):
            names = listed([self.schema[column].name for column in sorted(self.pretest.columns)])
            faults.add("observed", detail=f"gets no pre-test chance from 0 to 1; check {names}")
        return verdict, found

    def pretest_chances(self, observed: Mapping[int, float], prior: Chances = ()) -> Chances | None:
        """In a clinic with the prevalence `prior`. None without a formula, or what it reads."""
        if self.pretest is None:
            return None
        known = self.schema.with_defaults(observed)
        if not self.pretest.columns <= observed.keys():
            known |= self.schema.derive(known, Faults(), "observed")[0]
        return self.pretest.given(known, prior / self.class_model.prior if prior else 1)

    def for_patient(self, restrictions: Restrictions, prior: Chances = ()) -> Self:
        """The policy at the patient's pre-test chances, or else at the prevalence `prior`."""
        model = self.class_model
        if restrictions.pretest:
            return replace(self, class_model=replace(model, prior=np.array(restrictions.pretest)))
        return replace(self, class_model=model.with_prior(np.array(prior))) if prior else self

    def decide(
        self,
        weights: Floats,
        tests: Records,
        error_cost: Floats,
        budget: float,
        restrictions: Restrictions,
    ) -> Decision:
        """Ask for a test if a rule requires it, or going on should cost less than stopping now.

        `weights` is (components,), given the findings so far, and `tests` are those available.
        `budget` is the most that further tests may cost in all, and may be infinite.
        """
        model = self.class_model
        posterior = model.class_posterior(weights)
        diagnosis = best_class(posterior, error_cost)
        classes, stop_costs = len(posterior), posterior @ error_cost
        refers = bool(np.any(stop_costs[classes:] < stop_costs[diagnosis]))
        cost_to_stop = float(stop_costs[-1 if refers else diagnosis])
        refers |= not restrictions.may_name_a_class
        prices, waiting = self.price_list, restrictions.waiting
        panels = prices.open_panels(tests, waiting)

        # Even knowing the class would leave the least cost in its row. The planner is given only
        # the regret above that, so that it can prune where tests have nothing left to gain.
        costs = model.shrunk_error_cost(error_cost)
        regret = frozen(costs - costs.min(axis=1, keepdims=True))
        unavoidable = float(model.sum_by_class(weights) @ costs.min(axis=1))
        miss_cost = regret[:, :classes].sum(axis=1) / (classes - 1)

        problem = PlanningProblem(
            weights, model.likelihood, model.first_component, regret, miss_cost, budget
        )
        reason: StopReason | None = None
        if restrictions.required:
            required = _required(problem, tests, restrictions)
            ranking = prices.askable(required, tests, waiting, budget)
            if not len(ranking.tests):
                reason = "locked" if restrictions.required & restrictions.closed else "budget"
            return Decision(posterior, diagnosis, refers, cost_to_stop, ranking, panels, reason)
        planned = prices.with_first_tests(tests, waiting)
        if self.pretest:
            planned = frozen(planned[np.isin(planned["column"], self.pretest.tests)])

        def rank_within(budget: float) -> tuple[Ranking, bool]:
            """The ranking, and whether its best test beats stopping."""
            if not np.any(planned["price"] <= budget):
                return Ranking(tests[:0], np.zeros(0), optimal=True), False
            within = problem._replace(budget=budget)
            found = rank_tests(within, planned, self.limits)
            found = with_whole_panels(found, within, list(prices.open_panels(planned).values()))
            found = prices.askable(found, tests, waiting, budget)
            ranking = Ranking(found.tests, found.costs + unavoidable, found.optimal)
            return ranking, bool(np.any(ranking.costs[:1] < cost_to_stop * (1 - _LEAST_SAVING)))

        ranking, is_worthwhile = rank_within(budget)
        if not len(planned):
            reason = "nothing_available"
        elif not is_worthwhile:
            # The budget is the reason only if more money would have bought a test.
            could_bind = budget < np.maximum(planned["price"], planned["price_in_group"]).sum()
            is_held_back = could_bind and rank_within(np.inf)[1]
            reason = "budget" if is_held_back else "not_worth_price"
        return Decision(posterior, diagnosis, refers, cost_to_stop, ranking, panels, reason)


def _required(problem: PlanningProblem, tests: Records, restrictions: Restrictions) -> Ranking:
    """The cheapest come first, since an answer may lock a dearer test or make it needless."""
    required = frozen(tests[np.isin(tests["column"], list(restrictions.required))])
    order = np.lexsort((-information_gains(problem, required), required["price"]))
    return Ranking(required[order], np.full(len(order), np.nan), optimal=False)
