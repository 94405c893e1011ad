"""A solver's own settings, and the limits on the work that they may ask for."""

from typing import Self

from pydantic import model_validator

from nextbest.messages import Strict

MOST_EVALUATIONS = 200_000
MOST_EVALUATIONS_IN_ALL = 20_000_000


class SolverOptions(Strict):
    @property
    def evaluations(self) -> int:
        """The most that one plan takes; zero for a solver that bounds its own work."""
        return 0

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if self.evaluations > MOST_EVALUATIONS:
            raise ValueError(
                f"ask for {self.evaluations:,} evaluations, and the limit is "
                f"{MOST_EVALUATIONS:,}; lower max_iters or population"
            )
        return self
