"""From a request to a plan: set the problem, solve it, and put the answer in the user's terms."""

from dataclasses import dataclass

import numpy as np

from nextbest.features.spec import RecommendSpec
from nextbest.messages import Faults
from nextbest.predict.predictor import Predictor
from nextbest.recommend.describe import describe, imputation_warnings, why_no_changes
from nextbest.recommend.feasible import POWERS, FeasibleSet
from nextbest.recommend.levers import LeverSet
from nextbest.recommend.objective import NEGLIGIBLE, Objective, Outlook
from nextbest.recommend.plan import Plan
from nextbest.recommend.request import RecommendRequest
from nextbest.recommend.solvers import SOLVERS
from nextbest.recommend.solvers.base import Problem, Solution


@dataclass(frozen=True)
class Recommender:
    predictor: Predictor
    lever_set: LeverSet
    settings: RecommendSpec

    def recommend(self, request: RecommendRequest, faults: Faults) -> Plan:
        person = self.predictor.schema.person(request.instance, request.impute, faults)
        levers = self.lever_set.for_person(person, request.features, faults)
        solver = SOLVERS[request.solver]
        options = faults.parse(
            solver.options, {} if faults.has("solver") else request.options, "options"
        )
        faults.raise_any()

        budget = self.settings.budget if request.budget is None else request.budget
        power = POWERS[request.cost_function or self.settings.cost_function]
        has_own_limit = "max_changes" in request.model_fields_set
        max_changes = request.max_changes if has_own_limit else self.settings.max_changes
        feasible = FeasibleSet.within(levers, self.lever_set.levels, budget, power, max_changes)
        outlook = Outlook(self.predictor, person.row, request.indirect)
        objective = Objective(outlook, feasible.levers["column"])
        problem = Problem(feasible, objective, np.random.default_rng(request.seed))
        solution = solver.solve(problem, options) if feasible.size else Solution(feasible.start)
        point = solution.point
        if objective.at(point) > objective.at(feasible.start) - NEGLIGIBLE:
            point = feasible.start
        fields = describe(person, problem, point, budget)
        warnings = person.warnings + imputation_warnings(self.predictor.schema, person)
        if not fields["changes"]:
            warnings.append(why_no_changes(levers, feasible, max_changes))
        return Plan(
            **self.predictor.heading,
            **fields,
            solver=request.solver,
            optimal=solution.optimal,
            lower_bound=solution.lower_bound,
            imputed=person.imputed,
            warnings=warnings,
        )
