"""The interface of a risk model. Nothing outside this package knows which kind it has."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Self

from nextbest.arrays import Floats, Part
from nextbest.spec.schema import Schema

if TYPE_CHECKING:
    from nextbest.risk.trees import TreeEnsemble


class RiskModel(ABC):
    part_name: ClassVar[str]
    """The name of the stored part that holds this kind."""
    avoid: int
    """The position of the class whose probability is the risk."""

    @abstractmethod
    def probabilities(self, rows: Floats) -> Floats:
        """From (rows, features) to the probability of each class, (rows, classes)."""

    def risk(self, rows: Floats) -> Floats:
        """From (rows, features) to the probability of the outcome, (rows,)."""
        return self.probabilities(rows)[:, self.avoid]

    @property
    def trees(self) -> "TreeEnsemble | None":
        """Its trees, if it has any. A search is much faster with them, but needs only `risk`."""
        return None

    @abstractmethod
    def to_part(self) -> Part: ...

    @classmethod
    @abstractmethod
    def from_part(cls, part: Part, schema: Schema, classes: int, avoid: int) -> Self:
        """Raises ValueError if the part does not fit the features and the number of classes."""
