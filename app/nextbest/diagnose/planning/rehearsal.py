"""A toy situation that takes the planner down both of its compiled paths."""

import numpy as np

from nextbest.arrays import frozen
from nextbest.diagnose.planning.planner import Effort, plan
from nextbest.diagnose.planning.situation import TEST, Situation


def rehearse_planning() -> None:
    half, mistakes = np.full(2, 0.5), frozen(1 - np.eye(2))
    situation = Situation(half, mistakes, frozen(np.arange(3)), mistakes, half, np.inf)
    tests = np.zeros(1, TEST)
    tests["answers"] = 2
    for exact_work in (0, np.inf):
        plan(situation, frozen(tests), Effort(exact_work, exact_work, 1, 1, 1))
