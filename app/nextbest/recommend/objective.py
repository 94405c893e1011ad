"""The paper's g (3.4): a person's risk after a set of changes, with the indirect features moved."""

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.recommend.predictor import Predictor
from nextbest.recommend.request import IndirectMode

NEGLIGIBLE = 1e-12
"""A difference in risk this small is rounding, and no reason to change anything."""

_ROWS_KEPT = 2000


class Outlook:
    """One person's whole row, and so their risk, as their direct features change."""

    def __init__(self, predictor: Predictor, row: Floats, mode: IndirectMode) -> None:
        self.predictor = predictor
        self.neighbourhood = predictor.kernel.around(row) if predictor.kernel else None
        self.unchanged = row.copy()
        if self.neighbourhood:
            self._indirect = self.neighbourhood.kernel.output_columns
            self._low, self._high = predictor.schema.bounds[:, self._indirect]
            self._expected_now = self.neighbourhood.expect(row[None])[0]
            self._anchor = row[self._indirect] if mode == "anchored" else self._expected_now
            self.unchanged[self._indirect] = self.indirect_after(np.zeros(len(self._indirect)))

    def indirect_after(self, change: Floats) -> Floats:
        """The indirect features, in the kernel's order, once H has changed by this much."""
        return np.minimum(np.maximum(self._anchor + change, self._low), self._high)

    def rows(self, columns: Ints, points: Floats) -> Floats:
        rows = np.empty((len(points), len(self.unchanged)))
        rows[:] = self.unchanged
        rows[:, columns] = points
        if self.neighbourhood:
            change = self.neighbourhood.expect(rows) - self._expected_now
            rows[:, self._indirect] = self.indirect_after(change)
        return rows

    def risks(self, rows: Floats) -> Floats:
        return self.predictor.risk_model.probabilities(rows)[:, self.predictor.avoid]

    def evaluations_in(self, seconds: float) -> int:
        """About how many risks take that long. It is a count, the same on every machine."""
        microseconds = 5.0
        if kernel := self.predictor.kernel:
            outputs, rows = kernel.outputs.shape
            microseconds += 6e-5 * rows * (outputs + 40)
        return int(1e6 * seconds / microseconds)


class Objective:
    """Risk as a function of the levers. Searches on a grid revisit points, so it remembers them."""

    def __init__(self, outlook: Outlook, columns: Ints) -> None:
        self.outlook = outlook
        self._columns = np.array(columns)
        start = outlook.unchanged[self._columns].tobytes()
        self._risks = {start: float(outlook.risks(outlook.unchanged[None])[0])}
        self._rows = {start: outlook.unchanged}

    def __call__(self, points: Floats) -> Floats:
        keys = [point.tobytes() for point in points]
        if new := {key: i for i, key in enumerate(keys) if key not in self._risks}:
            rows = self.rows(points[list(new.values())])
            self._risks.update(zip(new, self.outlook.risks(rows).tolist(), strict=True))
            if len(self._rows) < _ROWS_KEPT:
                self._rows.update(zip(new, rows, strict=True))
        return np.array([self._risks[key] for key in keys])

    def at(self, point: Floats) -> float:
        known = self._risks.get(point.tobytes())
        return float(self(point[None])[0]) if known is None else known

    def rows(self, points: Floats) -> Floats:
        return self.outlook.rows(self._columns, points)

    def row_at(self, point: Floats) -> Floats:
        known = self._rows.get(point.tobytes())
        return self.rows(point[None])[0] if known is None else known
