"""What the rest of nextbest needs from a classifier."""

from typing import Protocol

from nextbest.arrays import Floats, Part


class RiskModel(Protocol):
    def probabilities(self, rows: Floats) -> Floats:
        """For each row, in the schema's array form, the probability of each class."""

    def to_part(self) -> Part:
        """The form in which it is stored."""
