"""One checked request: the problems that it sets, and their solutions as plans."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from nextbest.arrays import Floats, Records
from nextbest.messages import Strict
from nextbest.recommend import cautions, describe
from nextbest.recommend.cross_check import CrossCheck
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.objective import NEGLIGIBLE, Objective, Outlook
from nextbest.recommend.plan import Plan
from nextbest.recommend.problem import Problem, Solution, Solver
from nextbest.recommend.request import PlanSettings
from nextbest.recommend.solvers import SOLVERS
from nextbest.spec.schema import Person


@dataclass(frozen=True)
class Case:
    request: PlanSettings
    person: Person
    outlook: Outlook
    levers: Records
    levels: Floats
    power: int
    max_changes: int | None
    solver: Solver
    options: Strict
    cross_check: CrossCheck | None
    deadline: float

    def plan(self, budget: float, share_of_time: float = 1.0) -> Plan:
        problem = self._problem(budget, share_of_time)
        return self._describe(problem, self._settled(problem) or self._solve(problem), budget)

    def frontier(self, budgets: list[float]) -> list[Plan]:
        """`budgets` rise, and the risk does not."""
        widest = self._problem(budgets[-1])
        if self.solver.solve_budgets and len(budgets) > 1 and not self._settled(widest):
            solutions = self.solver.solve_budgets(widest, budgets)
            found = [
                self._describe(widest.with_budget(budget), solution, budget)
                for budget, solution in zip(budgets, solutions, strict=True)
            ]
        else:
            found = [self.plan(b, 1 / (len(budgets) - i)) for i, b in enumerate(budgets)]
        found = [self.with_alternatives(plan) for plan in found]
        cheapest = min((p for p in found if p.target_reached), key=lambda p: p.cost, default=None)
        plans: list[Plan] = []
        for plan in found:
            if cheapest and cheapest is not plan and cheapest.cost <= plan.budget:
                plan = describe.carried_over(cheapest, plan)
            if plans and plan.risk_after > plans[-1].risk_after:
                plan = describe.carried_over(plans[-1], plan)
            plans.append(plan)
        return plans

    def with_alternatives(self, plan: Plan) -> Plan:
        """Each alternative does without the leading change of every plan before it."""
        plans, case = [plan], self
        if self.request.solver == "exact":  # The time limit is for the plan itself.
            case = replace(self, solver=SOLVERS["auto"])
        while len(plans) <= self.request.max_alternatives and plans[-1].changes:
            leading = max(plans[-1].changes, key=lambda change: change.contribution)
            column = self.outlook.predictor.schema.columns[leading.feature]
            case = replace(case, levers=case.levers[case.levers["column"] != column])
            plans.append(case.plan(plan.budget))
        return describe.ranked(plan, [other for other in plans[1:] if other.changes])

    def _problem(self, budget: float, share_of_time: float = 1.0) -> Problem:
        feasible = FeasibleSet.within(
            self.levers, self.levels, budget, self.power, self.max_changes
        )
        return Problem(
            feasible,
            Objective(self.outlook, feasible.levers["column"]),
            np.random.default_rng(self.request.seed),
            target=-math.inf if self.request.target_risk is None else self.request.target_risk,
            time_limit=max(self.deadline - time.monotonic(), 0) * share_of_time,
        )

    def _settled(self, problem: Problem) -> Solution | None:
        """The answer, if there is nothing to search for."""
        start = problem.feasible.start
        if problem.feasible.size and not problem.reaches_target(start):
            return None
        return Solution(start) if self.solver.is_the_papers else Solution.proved(problem, start)

    def _solve(self, problem: Problem) -> Solution:
        solution, start = self.solver.solve(problem, self.options), problem.feasible.start
        gain = problem.objective.at(start) - problem.objective.at(solution.point)
        return solution if gain > NEGLIGIBLE else replace(solution, point=start)

    def _describe(self, problem: Problem, solution: Solution, budget: float) -> Plan:
        fields = describe.plan_fields(self.person, problem, solution.point, budget)
        reached = (
            None if self.request.target_risk is None else problem.reaches_target(solution.point)
        )
        predictor, row = self.outlook.predictor, problem.objective.row_at(solution.point)
        checked, claimed = None, fields["risk_before"] - fields["risk_after"]
        if self.cross_check:
            rows = np.array([self.outlook.unchanged, row])
            checked = self.cross_check.drop(rows, claimed, predictor.avoid)
        warnings = self.person.warnings + cautions.about_imputation(predictor.schema, self.person)
        if fields["changes"]:
            warnings += cautions.about_changes(predictor, self.person.row, row, checked)
        else:
            warnings.append(cautions.why_no_changes(self.levers, problem, self.max_changes))
        warnings += [cautions.SHORT_OF_TARGET] * (reached is False)
        warnings += [cautions.TIME_LIMIT] * solution.timed_out
        return Plan(
            **predictor.heading,
            **fields,
            solver=self.request.solver,
            optimal=solution.optimal,
            lower_bound=solution.lower_bound
            and min(solution.lower_bound, fields["cost" if reached else "risk_after"]),
            cross_checked_drop=checked,
            target_reached=reached,
            imputed=self.person.imputed,
            warnings=warnings,
        )
