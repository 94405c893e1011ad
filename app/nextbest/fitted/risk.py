"""The interface of a risk model. Nothing outside this package knows which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from nextbest.arrays import Floats, Part
from nextbest.fitted.stored import Stored
from nextbest.spec.formulas import Formula
from nextbest.spec.schema import Schema

if TYPE_CHECKING:
    from nextbest.fitted.trees import TreeEnsemble


@dataclass(frozen=True)
class Caveats(Stored):
    """What training found out about a user's estimator that limits whom it can give a risk."""

    informative_gaps: Sequence[str] = ()
    """The features whose empty cell it reads as telling something, so that no draw can fill it."""
    is_saturated: bool = False
    """Whether its risks were found to be nonsense. Only earlier releases stored such a model."""


class RiskModel(Stored, ABC):
    not_stored = ("avoid", "classes")

    avoid: int
    """The position of the class whose probability is the risk."""
    caveats: Caveats = Caveats()

    @abstractmethod
    def probabilities(self, rows: Floats) -> Floats:
        """From (rows, features) to the probability of each class, (rows, classes)."""

    def risk(self, rows: Floats) -> Floats:
        """From (rows, features) to the probability of the outcome, (rows,)."""
        return self.probabilities(rows)[:, self.avoid]

    def undefined_by(self, row: Floats) -> list[int] | None:
        """If it has no risk for this row, the columns that may be the cause."""
        return None

    @property
    def trees(self) -> "TreeEnsemble | None":
        """Its trees, if it has any. A search is much faster with them, but needs only `risk`."""
        return None

    @property
    def formula(self) -> Formula | None:
        """The published equation that it rests on, if any."""
        return None

    @classmethod
    @abstractmethod
    def from_part(cls, part: Part, schema: Schema, classes: int, avoid: int) -> Self:
        """Raises ValueError if the part does not fit the features and the number of classes."""
