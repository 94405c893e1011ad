"""What each mistake costs: one amount, or a table by true class and class said."""

import numpy as np

from nextbest.arrays import Floats, frozen
from nextbest.errors import listed
from nextbest.features.spec import ErrorCost
from nextbest.features.values import Choices
from nextbest.messages import Faults


def cost_matrix(
    cost: ErrorCost, classes: list[str], faults: Faults, base: Floats | None = None
) -> Floats:
    """The poster's Q. A table must price every mistake, unless `base` fills its gaps."""
    correct = np.eye(len(classes), dtype=bool)
    if not isinstance(cost, dict):
        return frozen(np.where(correct, 0.0, cost))
    matrix = np.where(correct, 0.0, np.nan) if base is None else base.copy()
    choices = Choices(classes)
    unknown = f"is not a class; use one of {listed(classes)}"
    for true, by_said in cost.items():
        if (row := choices.find(true)) is None:
            faults.add("error_cost", true, detail=unknown)
        for said, amount in by_said.items():
            if (column := choices.find(said)) is None:
                faults.add("error_cost", true, said, detail=unknown)
            elif row is not None:
                matrix[row, column] = amount
    for row, column in np.argwhere(np.isnan(matrix)).tolist():
        faults.add("error_cost", classes[row], classes[column], detail="is required")
    return frozen(matrix)
