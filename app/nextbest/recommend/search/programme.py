"""The choice of steps as a mixed-integer linear programme, for HiGHS.

A binary picks one step of each column, and a continuous variable one leaf of each tree. A tree that
splits on just one column needs no leaves: it is added to that column's steps.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from nextbest.arrays import Floats
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.search.leaves import Column, Leaf

# HiGHS's tolerances are about 1e-6 and absolute, so risks and costs are scaled up against them.
_SCALE = 1e4
_INFEASIBLE = 2


@dataclass(frozen=True)
class Outcome:
    point: Floats | None
    bound: float
    """No solution is below it: infinity if there is none at all."""
    finished: bool


class Programme:
    def __init__(self, columns: list[Column], feasible: FeasibleSet, constant: float) -> None:
        self._columns, self._feasible, self._constant = columns, feasible, constant
        self._first = np.cumsum([0, *(len(column.values) for column in columns)]).tolist()
        self._risks = [0.0] * self._first[-1]
        self._entries: list[tuple[int, int, float]] = []
        self._limits: list[tuple[float, float]] = []
        for first, end in zip(self._first, self._first[1:], strict=False):
            self._add_row(range(first, end), [], 1, 1)
        homes = [
            first + c.home
            for first, c in zip(self._first, columns, strict=False)
            if c.home is not None
        ]
        self._add_row(homes, [], feasible.size - feasible.max_changes, math.inf)

    def add_tree(self, leaves: list[Leaf]) -> None:
        by_column: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        first_leaf = len(self._risks)
        for variable, (_, path) in enumerate(leaves, start=first_leaf):
            for column, steps in path.items():
                by_column[column][steps].append(variable)
        if len(by_column) <= 1:
            column = next(iter(by_column), 0)
            for risk, path in leaves:
                for variable in self._variables(column, path.get(column, -1)):
                    self._risks[variable] += risk
            return
        self._risks += [risk for risk, _ in leaves]
        self._add_row(range(first_leaf, len(self._risks)), [], 1, 1)
        # All leaves that need a step from one set share that set, which tightens the relaxation.
        for column, needs in by_column.items():
            for steps in needs:
                within = [
                    v for other, variables in needs.items() if not other & ~steps for v in variables
                ]
                self._add_row(within, self._variables(column, steps), -math.inf, 0)

    def exclude(self, point: Floats) -> None:
        """Rule out one plan, which HiGHS's tolerances or the free indirect features let through."""
        chosen = [
            first + int(column.values.searchsorted(value))
            for first, column, value in zip(self._first, self._columns, point, strict=False)
        ]
        self._add_row(chosen, [], 0, len(chosen) - 1)

    def safest(self, deadline: float) -> Outcome:
        return self._solve(None, self._feasible.allowance, deadline)

    def cheapest(self, target: float, known_cost: float, deadline: float) -> Outcome:
        """`known_cost` is that of a plan which reaches the target."""
        return self._solve(target, min(known_cost * (1 + 1e-6), self._feasible.allowance), deadline)

    def _solve(self, target: float | None, allowance: float, deadline: float) -> Outcome:
        risks, binaries = np.array(self._risks) * _SCALE, self._first[-1]
        costs = np.zeros(len(risks))
        costs[:binaries] = np.concatenate([column.costs for column in self._columns])
        # Neither a step that is out of reach nor an ample budget may drown the other costs.
        is_open = costs <= allowance
        costs *= is_open
        cost_unit = min(allowance, costs.sum()) / _SCALE or 1.0
        costs /= cost_unit
        rows, variables, factors = zip(*self._entries, strict=True)
        matrix = coo_array((factors, (rows, variables)), shape=(len(self._limits), len(risks)))
        constraints = [
            LinearConstraint(matrix, *np.array(self._limits).T),
            LinearConstraint(costs, ub=min(allowance / cost_unit, 2 * costs.sum())),
        ]
        if target is not None:
            constraints.append(LinearConstraint(risks, ub=(target - self._constant) * _SCALE))
        if (seconds := deadline - time.monotonic()) <= 0:
            return Outcome(None, -math.inf, finished=False)
        result = milp(
            risks if target is None else costs,
            constraints=constraints,
            integrality=np.arange(len(risks)) < binaries,
            bounds=Bounds(0, 1.0 * is_open),
            options={"time_limit": seconds, "mip_rel_gap": 0},
        )
        if result.x is None:
            is_infeasible = result.status == _INFEASIBLE
            return Outcome(None, math.inf if is_infeasible else -math.inf, is_infeasible)
        point = [
            column.values[result.x[first:end].argmax()]
            for first, end, column in zip(self._first, self._first[1:], self._columns, strict=False)
        ]
        dual = result.mip_dual_bound
        bound = dual / _SCALE + self._constant if target is None else dual * cost_unit
        return Outcome(np.array(point[: self._feasible.size]), bound, result.success)

    def _variables(self, column: int, steps: int) -> list[int]:
        first, end = self._first[column : column + 2]
        return [variable for variable in range(first, end) if steps >> (variable - first) & 1]

    def _add_row(self, plus: Iterable[int], minus: Iterable[int], low: float, high: float) -> None:
        row = len(self._limits)
        self._entries += [(row, variable, 1.0) for variable in plus]
        self._entries += [(row, variable, -1.0) for variable in minus]
        self._limits.append((low, high))
