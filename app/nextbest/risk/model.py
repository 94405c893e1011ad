"""What the rest of nextbest needs from a classifier."""

from typing import Protocol, Self

from nextbest.arrays import Floats, Part
from nextbest.spec.schema import Schema


class RiskModel(Protocol):
    def probabilities(self, rows: Floats) -> Floats:
        """For each row, in the schema's array form, the probability of each class."""

    def to_part(self) -> Part:
        """The form in which it is stored."""

    @classmethod
    def from_part(cls, part: Part, schema: Schema, classes: int) -> Self:
        """Raises ValueError if the part does not fit the features and classes."""
