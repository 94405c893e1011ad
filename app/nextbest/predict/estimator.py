"""A classifier that we cannot compile, called in batches through its own `predict_proba`."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.arrays import Floats, Part
from nextbest.errors import Fault, RequestError

_TOLERANCE = 1e-4  # Some libraries compute in float32.


@dataclass(frozen=True)
class Argument:
    """One column of the estimator's input."""

    name: str
    column: int
    spellings: list[Any] | None
    """What the estimator calls each value of a boolean, category or named ordinal."""


@dataclass(frozen=True)
class BatchedEstimator:
    estimator: Any
    arguments: list[Argument]
    by_name: bool
    class_order: list[int]

    def probabilities(self, rows: Floats) -> Floats:
        try:
            return self._probabilities(rows)
        except Exception as error:  # Foreign code may raise anything.
            # Its own message may quote values, from the training rows too.
            detail = (
                f"the model's estimator fails with {type(error).__name__} on these values, or on "
                "a change to them; its spec should shut them out with min, max or values"
            )
            raise RequestError([Fault("/instance", detail)]) from error

    def _probabilities(self, rows: Floats) -> Floats:
        result = np.asarray(self.estimator.predict_proba(self._table(rows)), dtype=np.float64)
        if not (
            result.shape == (len(rows), len(self.class_order))
            and np.all(result >= 0)
            and np.all(np.abs(result.sum(axis=1) - 1) < _TOLERANCE)
        ):
            raise ValueError("predict_proba returned something other than probabilities")
        return result[:, self.class_order]

    def _table(self, rows: Floats) -> Any:
        import pandas as pd  # Slow to import, and a compiled model never needs it.

        columns = {
            a.name: rows[:, a.column]
            if a.spellings is None
            else [a.spellings[int(position)] for position in rows[:, a.column]]
            for a in self.arguments
        }
        table = pd.DataFrame(columns)
        return table if self.by_name else table.to_numpy()

    def to_part(self) -> Part:
        return vars(self) | {
            "estimator": pickle.dumps(self.estimator),
            "arguments": [dict(vars(argument)) for argument in self.arguments],
        }

    @classmethod
    def from_part(cls, part: Part) -> "BatchedEstimator":
        return cls(
            pickle.loads(part["estimator"]),
            [Argument(**argument) for argument in part["arguments"]],
            part["by_name"],
            part["class_order"],
        )
