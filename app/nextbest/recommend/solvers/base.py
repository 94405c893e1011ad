"""What a solver is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.arrays import Floats
from nextbest.messages import Strict
from nextbest.recommend.feasible import FeasibleSet
from nextbest.recommend.objective import Objective


@dataclass(frozen=True)
class Problem:
    """Minimise `objective` over `feasible`, which has at least one lever."""

    feasible: FeasibleSet
    objective: Objective
    rng: np.random.Generator


@dataclass(frozen=True)
class Solution:
    point: Floats
    optimal: bool = False
    lower_bound: float | None = None


class NoOptions(Strict):
    pass


@dataclass(frozen=True)
class Solver:
    solve: Callable[[Problem, Any], Solution]
    options: type[Strict] = NoOptions
