"""Kernel regression, the paper's H (4.19): the indirect features as a function of the others."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Part, frozen
from nextbest.compiled import vectorised
from nextbest.features.schema import Schema

MISMATCH = 2.0
"""The squared distance between two categories, as between their one-hot vectors."""

_BLOCK = 256  # Training rows that a whole batch shares while they are in the cache.
_NEGLIGIBLE = 1e-100  # Squaring a smaller weight would soon reach the slow subnormal numbers.


@dataclass(frozen=True)
class KernelRegression:
    """Each output has its own sigma, `widest / sqrt(2) ** narrowing`.

    On that ladder the weights of one rung are the squares of the rung above, so a single
    exponential for each training row serves every output.
    """

    input_columns: Ints
    is_category: Bools
    low: Floats
    span: Floats
    inputs: Floats
    """Scaled to the training range. One line for each input, one entry for each training row."""
    output_columns: Ints
    """Ordered from the widest sigma to the narrowest."""
    outputs: Floats
    narrowing: Ints
    widest: float

    @property
    def sigmas(self) -> Floats:
        sigmas: Floats = self.widest / np.sqrt(2.0) ** self.narrowing
        return sigmas

    def scaled(self, rows: Floats) -> Floats:
        return np.ascontiguousarray((rows[..., self.input_columns] - self.low) / self.span)

    def around(self, row: Floats) -> "Neighbourhood":
        centre = self.scaled(row)
        return Neighbourhood(self, centre, _distances(self.inputs, self.is_category, centre))

    def to_part(self) -> Part:
        return dict(vars(self))

    @classmethod
    def from_part(cls, part: Part, schema: Schema) -> "KernelRegression":
        arrays = {name: frozen(value) for name, value in part.items() if name != "widest"}
        kernel = cls(**arrays, widest=float(part["widest"]))
        inputs, rows = kernel.inputs.shape
        if not (
            np.array_equal(kernel.input_columns, schema.with_role("fixed", "direct"))
            and np.array_equal(np.sort(kernel.output_columns), schema.with_role("indirect"))
            and len(kernel.input_columns) == len(kernel.is_category) == inputs
            and kernel.outputs.shape == (len(kernel.narrowing), rows)
            and len(kernel.narrowing) == len(kernel.output_columns)
            and np.all(np.diff(kernel.narrowing, prepend=0) >= 0)
        ):
            raise ValueError("the kernel regression's arrays do not fit the features")
        return kernel


@dataclass(frozen=True)
class Neighbourhood:
    """H for variations of one person, whose distances to the training rows are already known."""

    kernel: KernelRegression
    centre: Floats
    distances: Floats

    def expect(self, rows: Floats) -> Floats:
        """H at each row. A row's result does not depend on the rows that come with it."""
        kernel = self.kernel
        distances = _moved_distances(
            kernel.inputs, kernel.is_category, self.centre, self.distances, kernel.scaled(rows)
        )
        return _weighted_means(distances, kernel.outputs, kernel.narrowing, 0.5 / kernel.widest**2)


@vectorised
def _distances(inputs: Floats, is_category: Bools, point: Floats) -> Floats:
    total = np.zeros(inputs.shape[1])
    for j in range(len(inputs)):
        line, value = inputs[j], point[j]
        if is_category[j]:
            for i in range(len(line)):
                total[i] += MISMATCH * (line[i] != value)
        else:
            for i in range(len(line)):
                total[i] += (line[i] - value) ** 2
    return total


@vectorised
def _moved_distances(
    inputs: Floats, is_category: Bools, centre: Floats, at_centre: Floats, points: Floats
) -> Floats:
    """Squared distances less their minimum, paying only for the inputs that moved."""
    result = np.empty((len(points), len(at_centre)))
    for p in range(len(points)):
        total = result[p]
        for i in range(len(total)):
            total[i] = at_centre[i]
        for j in range(len(inputs)):
            line, before, after = inputs[j], centre[j], points[p, j]
            if after != before and is_category[j]:
                for i in range(len(line)):
                    total[i] += MISMATCH * (int(line[i] == before) - int(line[i] == after))
            elif after != before:
                for i in range(len(line)):
                    total[i] += (after - before) * (after + before - 2 * line[i])
        # Without this, every weight underflows for a person who is far from all training rows.
        nearest = _minimum(total)
        for i in range(len(total)):
            total[i] -= nearest
    return result


@vectorised
def _minimum(values: Floats) -> float:
    # Four running minima, so that each comparison need not wait for the one before.
    a = b = c = d = values[-1]
    for i in range(0, len(values) - 3, 4):
        a, b = min(a, values[i]), min(b, values[i + 1])
        c, d = min(c, values[i + 2]), min(d, values[i + 3])
    for i in range(len(values) - len(values) % 4, len(values)):
        a = min(a, values[i])
    return float(min(a, b, c, d))


@vectorised
def decay(x: float) -> float:
    """exp(-x) to double precision, in arithmetic that SIMD can do; zero beyond x = 64."""
    t = -min(x, 64.0) / 256
    less_one = 0.0
    for n in range(12, 0, -1):
        less_one = (t * (1.0 / n)) * (1 + less_one)
    for _ in range(8):
        less_one *= 2 + less_one
    return 1 + less_one


@vectorised
def _weighted_means(distances: Floats, outputs: Floats, narrowing: Ints, rate: float) -> Floats:
    sums = np.zeros((len(distances), len(outputs)))
    totals = np.zeros((len(distances), len(outputs)))
    buffer = np.empty(_BLOCK)
    for start in range(0, outputs.shape[1], _BLOCK):
        for p in range(len(distances)):
            block = distances[p, start : start + _BLOCK]
            weights = buffer[: len(block)]
            total, rung = 0.0, 0
            for i in range(len(block)):
                weights[i] = decay(rate * block[i])
                total += weights[i]
            for k in range(len(outputs)):
                while rung < narrowing[k]:
                    total, rung = 0.0, rung + 1
                    for i in range(len(block)):
                        weights[i] = weights[i] ** 2 if weights[i] > _NEGLIGIBLE else 0.0
                        total += weights[i]
                line = outputs[k, start : start + _BLOCK]
                weighted = 0.0
                for i in range(len(block)):
                    weighted += weights[i] * line[i]
                sums[p, k] += weighted
                totals[p, k] += total
    for p in range(len(distances)):
        for k in range(len(outputs)):
            sums[p, k] /= totals[p, k]
    return sums
