"""What the training rows say about the effect of a change, and how sure that is."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Self

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Part, frozen
from nextbest.fitted.smooth import SmoothModel
from nextbest.spec.schema import Schema

TAIL = 0.1
"""The share of the draws beyond each end of an 80% interval."""
DEVIATE = NormalDist().inv_cdf(1 - TAIL)
"""How many standard errors lie between an estimate and either end."""
_SHAPE_ERROR = 0.1
"""How far one person's true drop strays from the smooth model's, as a share of it, because the
truth has shapes that the model lacks. It was chosen on made-up cohorts."""


@dataclass(frozen=True)
class DataEvidence:
    part_name = "data_evidence"

    smooth: SmoothModel
    share_that_holds: float
    """The estimate, as a multiple of the risk model's own drop. It is 1 for a blended forest."""
    left_out: Ints
    """The direct columns that no plan moves, because the data do not support it."""
    line: tuple[float, float] = (0, 1)
    """The intercept and slope of any recalibration, which the smooth model's draws get too."""

    def drawn_drops(self, before: Floats, after: Floats) -> Floats:
        """From a row, and rows (plans, features), to draws of each drop: (plans, draws)."""
        log_odds = self.line[0] + self.line[1] * self.smooth.log_odds(np.vstack([before, after]))
        risks = np.exp(-np.logaddexp(0, -log_odds))
        return np.asarray(risks[0] - risks[1:])

    def drops(self, before: Floats, after: Floats, estimates: Floats) -> tuple[Floats, Bools]:
        """Draws of each true drop, (plans, draws), and whether it may well be nothing at all."""
        drawn = self.drawn_drops(before, after)
        may_be_idle = (drawn <= 0).mean(axis=1) >= TAIL
        # Where the estimate and the smooth model disagree, either may be right. So the draws move
        # to the estimate on average, and spread out by as much as they moved.
        gaps = estimates - drawn.mean(axis=1)
        shape, gap, _ = normal_draws(drawn.shape[1])
        return drawn * (1 + _SHAPE_ERROR * shape) + gaps[:, None] * (1 + gap), may_be_idle

    def to_part(self) -> Part:
        return {
            "smooth": self.smooth.to_part(),
            "share_that_holds": self.share_that_holds,
            "left_out": self.left_out,
        }

    @classmethod
    def from_part(cls, part: Part, schema: Schema) -> Self:
        smooth = SmoothModel.from_part(part["smooth"], len(schema))
        return cls(smooth, part["share_that_holds"], part["left_out"])


@cache
def normal_draws(count: int) -> Floats:
    """(3, count). They are the same for every request, and so is its answer."""
    draws = np.random.default_rng(0).normal(size=(3, count))
    draws -= draws.mean(axis=1, keepdims=True)
    draws /= draws.std(axis=1, keepdims=True)
    return frozen(draws)
