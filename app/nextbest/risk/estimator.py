"""A classifier that we cannot compile, called in batches through its own `predict_proba`."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nextbest.arrays import Floats, Part
from nextbest.errors import Fault, RequestError
from nextbest.risk.model import RiskModel
from nextbest.spec.schema import Schema

_TOLERANCE = 1e-4  # Some libraries compute in float32.


@dataclass(frozen=True)
class Argument:
    """One column of the estimator's input."""

    name: str
    column: int
    spellings: list[Any] | None
    """What the estimator calls each value of a feature with listed values."""
    levels: list[float] | None = None
    """The array form of each of those, where it is not their position."""
    categories: list[Any] | None = None
    """Given if the estimator wants the column with the pandas type `category`."""
    dtype: str = "float64"
    """It matters because a scaler rounds by its input's type, and a tree may split right there."""

    def to_part(self) -> Part:
        return {
            "name": self.name,
            "column": self.column,
            "spellings": self.spellings,
            "levels": self.levels,
            "categories": self.categories,
            "dtype": self.dtype,
        }

    @classmethod
    def from_part(cls, part: Part) -> Self:
        keys = ("name", "column", "spellings", "levels", "categories", "dtype")
        return cls(*(part[key] for key in keys))


@dataclass(frozen=True)
class BatchedEstimator(RiskModel):
    part_name = "estimator"

    estimator: Any
    arguments: list[Argument]
    by_name: bool
    """Whether it takes a DataFrame with named columns, and not a bare array."""
    class_order: list[int]
    """For each of our classes, its position among the estimator's."""
    avoid: int

    def probabilities(self, rows: Floats) -> Floats:
        try:
            return self._probabilities(rows)
        except Exception as error:  # The user's own code may raise anything.
            # Its own message may quote values, from the training rows too.
            detail = (
                f"the model's estimator fails with {type(error).__name__} on these values, or on "
                "a change to them; its spec should shut them out with min, max or values"
            )
            raise RequestError([Fault("/instance", detail)]) from error

    def _probabilities(self, rows: Floats) -> Floats:
        result = np.asarray(self.estimator.predict_proba(self.table(rows)), dtype=np.float64)
        if not (
            result.shape == (len(rows), len(self.class_order))
            and np.all(result >= 0)
            and np.all(np.abs(result.sum(axis=1) - 1) < _TOLERANCE)
        ):
            raise ValueError("predict_proba returned something other than probabilities")
        return result[:, self.class_order]

    def table(self, rows: Floats) -> Any:
        """The rows as the estimator takes them."""
        import pandas as pd  # Slow to import, and a compiled model never needs it.

        columns = {
            a.name: rows[:, a.column].astype(a.dtype) if spelt is None else spelt(rows[:, a.column])
            for a, spelt in zip(self.arguments, self._spellers, strict=True)
        }
        table = pd.DataFrame(columns)
        return table if self.by_name else table.to_numpy()

    @cached_property
    def _spellers(self) -> list[Callable[[Floats], Any] | None]:
        return [None if a.spellings is None else _speller(a) for a in self.arguments]

    def to_part(self) -> Part:
        return {
            "by_name": self.by_name,
            "class_order": self.class_order,
            "estimator": pickle.dumps(self.estimator),
            "arguments": [argument.to_part() for argument in self.arguments],
        }

    @classmethod
    def from_part(cls, part: Part, schema: Schema, classes: int, avoid: int) -> Self:
        return cls(
            pickle.loads(part["estimator"]),
            [Argument.from_part(argument) for argument in part["arguments"]],
            part["by_name"],
            part["class_order"],
            avoid,
        )


def _speller(argument: Argument) -> Callable[[Floats], Any]:
    import pandas as pd

    spellings = pd.Series(argument.spellings)
    if (categories := argument.categories) is not None:
        known = spellings.where(spellings.isin(categories))
        spellings = known.astype(pd.CategoricalDtype(categories))
    levels = np.array(argument.levels or range(len(spellings)))
    return lambda values: spellings.take(levels.searchsorted(values)).reset_index(drop=True)
