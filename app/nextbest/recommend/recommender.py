"""Answering /recommend, its frontier and its batch: checking a request, and gathering its plans."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nextbest.errors import Fault, RequestError
from nextbest.messages import Faults
from nextbest.recommend.batch import (
    MOST_PLANS_IN_A_BATCH,
    Batch,
    BatchRequest,
    BatchResult,
    at_position,
    identifiers_of,
)
from nextbest.recommend.case import Case
from nextbest.recommend.cross_check import CrossCheck
from nextbest.recommend.feasible import POWERS
from nextbest.recommend.levers import LeverSet
from nextbest.recommend.objective import Outlook
from nextbest.recommend.options import MOST_EVALUATIONS_IN_ALL
from nextbest.recommend.plan import Frontier, Plan
from nextbest.recommend.predictor import Predictor
from nextbest.recommend.request import (
    MOST_PLANS,
    BudgetedSettings,
    FrontierRequest,
    PlanSettings,
    RecommendRequest,
)
from nextbest.recommend.solvers import SOLVERS
from nextbest.spec.model_toml import RecommendSpec


@dataclass(frozen=True)
class Recommender:
    predictor: Predictor
    lever_set: LeverSet
    settings: RecommendSpec
    cross_check: CrossCheck | None = None

    def recommend(self, request: RecommendRequest, faults: Faults) -> Plan:
        return self.plan(request.instance, request, faults)

    def plan(self, instance: Mapping[str, Any], request: BudgetedSettings, faults: Faults) -> Plan:
        case = self._case(instance, request, faults)
        budget = self.settings.budget if request.budget is None else request.budget
        return case.with_alternatives(case.plan(budget))

    def frontier(self, request: FrontierRequest, faults: Faults) -> Frontier:
        if len(request.budgets) * (1 + request.max_alternatives) > MOST_PLANS:
            detail = f"with their alternatives make more than {MOST_PLANS} plans; ask for fewer"
            faults.add("budgets", detail=detail)
        case = self._case(request.instance, request, faults, len(request.budgets))
        plans = {plan.budget: plan for plan in case.frontier(sorted(set(request.budgets)))}
        return Frontier(**self._heading, plans=[plans[budget] for budget in request.budgets])

    def batch(self, request: BatchRequest, faults: Faults) -> Batch:
        count = len(request.instances)
        if count * (1 + request.max_alternatives) > MOST_PLANS_IN_A_BATCH:
            detail = f"with their alternatives make more than {MOST_PLANS_IN_A_BATCH:,} plans"
            faults.add("instances", detail=f"{detail}; send fewer")
        self.check(request, faults, count)
        deadline, results = time.monotonic() + request.time_limit, []
        for position in range(count):
            share = max(deadline - time.monotonic(), 0) / (count - position)
            results.append(self._result(request.model_copy(update={"time_limit": share}), position))
        return Batch(**self._heading, results=results)

    def check(self, request: PlanSettings, faults: Faults, plans: int = 1) -> None:
        """Raise the faults that the settings have for anyone, before the first person is tried."""
        self._case({}, request.model_copy(update={"impute": True}), faults, plans)

    @property
    def _heading(self) -> dict[str, str]:
        return {key: self.predictor.heading[key] for key in ("model", "model_version")}

    def _result(self, request: BatchRequest, position: int) -> BatchResult:
        instance, faults, identifiers = request.instances[position], Faults(), {}
        try:
            if not isinstance(instance, Mapping):
                raise RequestError([Fault("", "must be an object, with a value for each feature")])
            identifiers = identifiers_of(instance, request.identifiers, faults)
            features = self.predictor.schema.columns
            values = {k: v for k, v in instance.items() if k in features or k not in identifiers}
            plan = self.plan(values, request, faults)
        except RequestError as error:
            errors = [at_position(fault, position) for fault in error.faults]
            return BatchResult(identifiers=identifiers, plan=None, errors=errors)
        return BatchResult(identifiers=identifiers, plan=plan, errors=[])

    def _case(
        self, instance: Mapping[str, Any], request: PlanSettings, faults: Faults, plans: int = 1
    ) -> Case:
        person = self.predictor.person(instance, request.impute, faults)
        levers = self.lever_set.for_person(person, request.features, faults)
        solver = SOLVERS[request.solver]
        options = faults.parse(
            solver.options, {} if faults.has("solver") else request.options, "options"
        )
        if plans * (1 + request.max_alternatives) * options.evaluations > MOST_EVALUATIONS_IN_ALL:
            detail = f"ask for more than {MOST_EVALUATIONS_IN_ALL:,} evaluations over all the plans"
            faults.add("options", detail=f"{detail}; lower max_iters, or ask for fewer plans")
        if solver.is_the_papers and request.target_risk is not None:
            faults.add("target_risk", detail='needs the solver "auto" or "exact"')
        faults.raise_any()
        has_own_limit = "max_changes" in request.model_fields_set
        return Case(
            request=request,
            person=person,
            outlook=Outlook(self.predictor, person.row, request.indirect),
            levers=levers,
            levels=self.lever_set.levels,
            power=POWERS[request.cost_function or self.settings.cost_function],
            max_changes=request.max_changes if has_own_limit else self.settings.max_changes,
            solver=solver,
            options=options,
            cross_check=self.cross_check,
            deadline=time.monotonic() + request.time_limit,
        )
