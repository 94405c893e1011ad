"""Kernel regression, the paper's H (4.19): the indirect features as a function of the others."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Part, frozen
from nextbest.effects.kernel_sums import distances_to, weighted_means
from nextbest.spec.schema import Schema


@dataclass(frozen=True)
class JointKernelRegression:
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
        return Neighbourhood(self, centre, distances_to(self.inputs, self.is_category, centre))

    def to_part(self) -> Part:
        return dict(vars(self))

    @classmethod
    def from_part(cls, part: Part, schema: Schema) -> "JointKernelRegression":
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

    kernel: JointKernelRegression
    centre: Floats
    distances: Floats

    def expect(self, rows: Floats) -> Floats:
        """H at each row."""
        kernel = self.kernel
        return weighted_means(
            kernel.inputs,
            kernel.is_category,
            self.centre,
            self.distances,
            kernel.scaled(rows),
            kernel.outputs,
            kernel.narrowing,
            rate=0.5 / kernel.widest**2,
        )
