"""Answering /recommend and /recommend/frontier: checking a request, and gathering its plans."""

import time
from dataclasses import dataclass

from nextbest.features.spec import RecommendSpec
from nextbest.messages import Faults
from nextbest.predict.predictor import Predictor
from nextbest.recommend.case import Case
from nextbest.recommend.cross_check import CrossCheck
from nextbest.recommend.feasible import POWERS
from nextbest.recommend.levers import LeverSet
from nextbest.recommend.objective import Outlook
from nextbest.recommend.plan import Frontier, Plan
from nextbest.recommend.request import MOST_PLANS, FrontierRequest, PlanRequest, RecommendRequest
from nextbest.recommend.solvers import SOLVERS


@dataclass(frozen=True)
class Recommender:
    predictor: Predictor
    lever_set: LeverSet
    settings: RecommendSpec
    cross_check: CrossCheck | None = None

    def recommend(self, request: RecommendRequest, faults: Faults) -> Plan:
        case = self._case(request, faults)
        budget = self.settings.budget if request.budget is None else request.budget
        return case.with_alternatives(case.plan(budget))

    def frontier(self, request: FrontierRequest, faults: Faults) -> Frontier:
        if len(request.budgets) * (1 + request.max_alternatives) > MOST_PLANS:
            detail = f"with their alternatives make more than {MOST_PLANS} plans; ask for fewer"
            faults.add("budgets", detail=detail)
        case = self._case(request, faults)
        plans = {plan.budget: plan for plan in case.frontier(sorted(set(request.budgets)))}
        heading = {key: self.predictor.heading[key] for key in ("model", "model_version")}
        return Frontier(**heading, plans=[plans[budget] for budget in request.budgets])

    def _case(self, request: PlanRequest, faults: Faults) -> Case:
        person = self.predictor.person(request, faults)
        levers = self.lever_set.for_person(person, request.features, faults)
        solver = SOLVERS[request.solver]
        options = faults.parse(
            solver.options, {} if faults.has("solver") else request.options, "options"
        )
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
