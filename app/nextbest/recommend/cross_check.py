"""The drop in risk that a model fitted on other people would be expected to see.

A search finds the noise of its own forest. A second forest, which the search never saw, has other
noise but the same rows; cross-fitting at training time says how much of each drop holds up.
"""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Part
from nextbest.recommend.plan import CrossCheckedDrop
from nextbest.risk.trees import Forest
from nextbest.spec.schema import Schema


def spread_of(drops: Floats) -> Floats:
    """How the judge's scatter grows with the claimed and the second drop, on the last axis."""
    spread: Floats = (np.abs(drops).mean(axis=-1) + 0.002) ** 0.75
    return spread


@dataclass(frozen=True)
class CrossCheck:
    second_forest: Forest
    weights: Floats
    """Of the claimed drop, and of the second forest's."""
    margins: Floats
    """The 10th and 90th percentiles of the judge's scatter, in units of `spread_of`."""

    def drop(self, before_and_after: Floats, claimed: float, avoid: int) -> CrossCheckedDrop:
        if claimed == 0:
            return CrossCheckedDrop(estimate=0, low=0, high=0)
        before, after = self.second_forest.probabilities(before_and_after)[:, avoid]
        drops = np.array([claimed, before - after])
        estimate = drops @ self.weights
        low, high = estimate + self.margins * spread_of(drops)
        estimate, low, high = np.clip([estimate, low, high], -1, 1).tolist()
        return CrossCheckedDrop(estimate=estimate, low=low, high=high)

    def to_part(self) -> Part:
        return vars(self) | {"second_forest": self.second_forest.to_part()}

    @classmethod
    def from_part(cls, part: Part, schema: Schema, classes: int) -> "CrossCheck":
        return cls(
            Forest.from_part(part["second_forest"], schema, classes),
            part["weights"],
            part["margins"],
        )
