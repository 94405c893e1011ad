"""Deciding whether to test or to stop, from the prices of tests and the costs of errors.

An `error_cost` array is (classes, classes), indexed by [true class, predicted class].
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Records, frozen
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.messages import PolicyName, StopReason
from nextbest.diagnose.planning.planner import PlannerLimits, Ranking, rank_tests
from nextbest.diagnose.planning.problem import NO_GROUP, TEST, PlanningProblem
from nextbest.errors import listed
from nextbest.messages import Faults
from nextbest.spec.model_toml import ErrorCost
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices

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
_LEAST_SAVING = 1e-9  # Relative. A smaller saving is rounding error, and buys no test.


def cost_matrix(
    cost: ErrorCost, classes: list[str], faults: Faults, base: Floats | None = None
) -> Floats:
    """The `error_cost` of a spec or a request as a (classes, classes) array.

    One number is the cost of every mistake. A table must list every mistake, unless the array
    `base` is given to fill its gaps. Unknown classes and gaps are added to `faults`.
    """
    correct = np.eye(len(classes), dtype=bool)
    if not isinstance(cost, dict):
        return frozen(np.where(correct, 0.0, cost))
    matrix = np.where(correct, 0.0, np.nan) if base is None else base.copy()
    choices = Choices(classes)
    unknown = f"is not a class; use one of {listed(classes)}"
    for true, by_predicted in cost.items():
        if (row := choices.find(true)) is None:
            faults.add("error_cost", true, detail=unknown)
        for predicted, amount in by_predicted.items():
            if (column := choices.find(predicted)) is None:
                faults.add("error_cost", true, predicted, detail=unknown)
            elif row is not None:
                matrix[row, column] = amount
    for row, column in np.argwhere(np.isnan(matrix)).tolist():
        faults.add("error_cost", classes[row], classes[column], detail="is required")
    return frozen(matrix)


def best_class(posterior: Floats, error_cost: Floats) -> int:
    """The class of least expected cost under `posterior`, (classes,). Ties go to the likeliest."""
    return int(np.lexsort((-posterior, posterior @ error_cost))[0])


class PriceList:
    """Every feature as a `TEST` record, at the prices in the spec."""

    def __init__(self, schema: Schema, class_model: LatentClassModel) -> None:
        groups = sorted({feature.group for feature in schema if feature.group is not None})
        tests = np.zeros(len(schema), TEST)
        tests["column"] = np.arange(len(schema))
        tests["first_answer"] = class_model.bins.first_answer[:-1]
        tests["answer_count"] = class_model.bins.answer_counts
        tests["price"] = [feature.price for feature in schema]
        tests["price_in_group"] = [
            f.price if f.price_in_group is None else f.price_in_group for f in schema
        ]
        tests["group"] = [NO_GROUP if f.group is None else groups.index(f.group) for f in schema]
        tests["synergy"] = class_model.synergy
        self._tests = frozen(tests)
        derivation = schema.derivation
        self._sources = {column: derivation.sources([column]) for column in derivation.formulas}

    def available_tests(
        self, observed: Collection[int], unavailable: Collection[int], prices: Mapping[int, float]
    ) -> Records:
        """The tests that may still be asked for, at what they cost now.

        All three arguments name features by column. Once a member of a group is observed, the
        others cost their group price. An entry in `prices` overrides both of a test's prices. A
        derived feature costs what its missing sources do.
        """
        tests = self._tests.copy()
        for group in set(tests["group"][list(observed)].tolist()) - {NO_GROUP}:
            members = tests["group"] == group
            tests["price"][members] = tests["price_in_group"][members]
            tests["group"][members] = NO_GROUP
        for column, price in prices.items():
            tests["price"][column] = tests["price_in_group"][column] = price
        closed = {*observed, *unavailable}
        for column, sources in self._sources.items():
            missing = sorted(sources.difference(observed))
            tests["price"][column] = tests["price_in_group"][column] = tests["price"][missing].sum()
            tests["group"][column] = NO_GROUP
            if not missing or closed.intersection(missing):
                closed.add(column)
        return frozen(np.delete(tests, list(closed)))

    def askable(self, ranking: Ranking, tests: Records) -> Ranking:
        """The ranking, with each derived feature replaced by its cheapest source among `tests`.

        The planner does not know that buying a source makes a derived feature cheaper, so its
        choice is not proved while one is on offer.
        """
        if not self._sources.keys() & set(tests["column"].tolist()):
            return ranking
        ranked = ranking.tests.copy()
        for at, column in enumerate(ranked["column"].tolist()):
            if column in self._sources:
                sources = tests[np.isin(tests["column"], list(self._sources[column]))]
                ranked[at] = sources[sources["price"].argmin()]
        first = np.sort(np.unique(ranked["column"], return_index=True)[1])
        return Ranking(ranked[first], ranking.costs[first], optimal=False)


@dataclass(frozen=True)
class Decision:
    diagnosis: int
    """The best class to name now, whether or not the interview stops."""
    cost_to_stop: float
    ranking: Ranking
    stop_reason: StopReason | None
    """None means that the first test of the ranking should be done."""


@dataclass(frozen=True)
class Policy:
    """`auto` and `ifco` decide by the same rule, with their own class model and limits."""

    class_model: LatentClassModel
    price_list: PriceList
    limits: PlannerLimits

    def decide(
        self, weights: Floats, tests: Records, error_cost: Floats, budget: float
    ) -> Decision:
        """Ask for a test if going on is expected to cost less than naming a class now.

        `weights` is (components,), given the findings so far, and `tests` are those available.
        `budget` is the most that further tests may cost in all, and may be infinite.
        """
        model = self.class_model
        posterior = model.class_posterior(weights)
        diagnosis = best_class(posterior, error_cost)
        cost_to_stop = float(posterior @ error_cost[:, diagnosis])

        # Even knowing the class would leave the least cost in its row. The planner is given only
        # the regret above that, so that it can prune where tests have nothing left to gain.
        costs = model.shrunk_error_cost(error_cost)
        regret = frozen(costs - costs.min(axis=1, keepdims=True))
        unavoidable = float(model.sum_by_class(weights) @ costs.min(axis=1))
        miss_cost = regret.sum(axis=1) / (len(regret) - 1)

        def rank_within(budget: float) -> tuple[Ranking, bool]:
            """The ranking, and whether its best test beats stopping."""
            if not np.any(tests["price"] <= budget):
                return Ranking(tests[:0], np.zeros(0), optimal=True), False
            problem = PlanningProblem(
                weights, model.likelihood, model.first_component, regret, miss_cost, budget
            )
            found = self.price_list.askable(rank_tests(problem, tests, self.limits), tests)
            ranking = Ranking(found.tests, found.costs + unavoidable, found.optimal)
            return ranking, ranking.costs[0] < cost_to_stop * (1 - _LEAST_SAVING)

        ranking, is_worthwhile = rank_within(budget)
        reason: StopReason | None = None
        if not len(tests):
            reason = "nothing_available"
        elif not is_worthwhile:
            # The budget is the reason only if more money would have bought a test.
            could_bind = budget < np.maximum(tests["price"], tests["price_in_group"]).sum()
            is_held_back = could_bind and rank_within(np.inf)[1]
            reason = "budget" if is_held_back else "not_worth_price"
        return Decision(diagnosis, cost_to_stop, ranking, reason)
