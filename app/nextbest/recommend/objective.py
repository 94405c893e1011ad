"""The paper's g (3.4): a person's risk after a set of changes, with the indirect features moved."""

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.predict.predictor import Predictor
from nextbest.recommend.request import IndirectMode

NEGLIGIBLE = 1e-12
"""A difference in risk this small is rounding, and no reason to change anything."""


class Outlook:
    """One person's whole row, and so their risk, as their direct features change."""

    def __init__(self, predictor: Predictor, row: Floats, mode: IndirectMode) -> None:
        self.predictor = predictor
        self.row = row
        self._mode = mode
        self.neighbourhood = predictor.kernel.around(row) if predictor.kernel else None
        if self.neighbourhood:
            self._expected_now = self.neighbourhood.expect(row[None])[0]

    def rows(self, columns: Ints, points: Floats) -> Floats:
        rows = np.empty((len(points), len(self.row)))
        rows[:] = self.row
        rows[:, columns] = points
        if self.neighbourhood:
            indirect = self.neighbourhood.kernel.output_columns
            expected = self.neighbourhood.expect(rows)
            if self._mode == "anchored":
                expected = self.row[indirect] + (expected - self._expected_now)
            low, high = self.predictor.schema.bounds[:, indirect]
            rows[:, indirect] = np.minimum(np.maximum(expected, low), high)
        return rows

    def risks(self, rows: Floats) -> Floats:
        return self.predictor.risk_model.probabilities(rows)[:, self.predictor.avoid]


class Objective:
    """Risk as a function of the levers. Searches on a grid revisit points, so it remembers them."""

    def __init__(self, outlook: Outlook, columns: Ints) -> None:
        self.outlook = outlook
        self._columns = np.array(columns)
        self._known: dict[bytes, float] = {}

    def rows(self, points: Floats) -> Floats:
        return self.outlook.rows(self._columns, points)

    def __call__(self, points: Floats) -> Floats:
        keys = [point.tobytes() for point in points]
        if new := {key: i for i, key in enumerate(keys) if key not in self._known}:
            risks = self.outlook.risks(self.rows(points[list(new.values())]))
            self._known.update(zip(new, risks.tolist(), strict=True))
        return np.array([self._known[key] for key in keys])

    def at(self, point: Floats) -> float:
        return float(self(point[None])[0])
