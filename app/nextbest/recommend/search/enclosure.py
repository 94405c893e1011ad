"""Sure limits on how far any feasible plan can move the kernel regression.

A plan multiplies the weight of training row i by exp(s_i), where s is linear in the moves and can
be taken to have mean zero. With residuals r, H changes by E[(exp(s) - 1) r] / E[exp(s)]. The
divisor is at least 1 (Jensen), and the rest is E[s r], which is linear, plus E[(exp(s) - 1 - s) r].
"""

import numpy as np

from nextbest.arrays import Floats
from nextbest.effects.joint import Neighbourhood
from nextbest.effects.kernel_sums import MISMATCH
from nextbest.recommend.search.directions import Directions

_ROUNDING = 1e-9


def enclose(neighbourhood: Neighbourhood, directions: Directions) -> tuple[Floats, Floats]:
    """The most that each output can fall, and rise."""
    kernel = neighbourhood.kernel
    approaches = _approaches(neighbourhood, directions)
    distances = neighbourhood.distances - neighbourhood.distances.min()
    fall, rise = np.zeros((2, len(kernel.outputs)))
    for sigma in np.unique(kernel.sigmas):
        members, rate = kernel.sigmas == sigma, 0.5 / sigma**2
        weights = np.exp(-rate * distances)
        weights /= weights.sum()
        residuals = kernel.outputs[members] - (kernel.outputs[members] @ weights)[:, None]
        tilts = rate * (approaches - (approaches @ weights)[:, None])
        slopes = (tilts * weights) @ residuals.T
        highest, lowest = directions.reach(tilts), -directions.reach(-tilts)
        # An overflow makes this bound useless, and the range of the outputs takes over.
        with np.errstate(over="ignore", invalid="ignore"):
            bends = weights * np.maximum(np.expm1(highest) - highest, np.expm1(lowest) - lowest)
            for limit, side in ((fall, -1), (rise, 1)):
                outward = np.maximum(side * residuals, 0)
                bound = directions.reach(side * slopes) + outward @ bends
                limit[members] = np.fmin(bound, outward.max(axis=1))
    slack = _ROUNDING * np.abs(kernel.outputs).max(axis=1)
    return fall + slack, rise + slack


def _approaches(neighbourhood: Neighbourhood, directions: Directions) -> Floats:
    """How much nearer each direction's end is to each training row, but for a constant."""
    kernel = neighbourhood.kernel
    inputs = kernel.input_columns.searchsorted(
        directions.feasible.levers["column"][directions.lever]
    )
    lines, before = kernel.inputs[inputs], neighbourhood.centre[inputs, None]
    after = ((directions.end - kernel.low[inputs]) / kernel.span[inputs])[:, None]
    switches = MISMATCH * (1.0 * (lines == after) - (lines == before))
    return np.where(kernel.is_category[inputs, None], switches, 2 * (after - before) * lines)
