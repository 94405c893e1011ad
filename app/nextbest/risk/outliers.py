"""Whether a row, taken as a whole, looks like the training rows."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Ints, Part

_SHRINKAGE = 0.1  # Toward independence, so that near-duplicate columns raise no false alarms.
_QUANTILE = 0.995
_MARGIN = 1.2
_MOST_COLUMNS = 500


@dataclass(frozen=True)
class OutlierDetector:
    """A Mahalanobis distance, in units of a limit that hardly any training row passes."""

    columns: Ints
    mean: Floats
    whitening: Floats

    @classmethod
    def fit(cls, rows: Floats, columns: Ints) -> "OutlierDetector":
        columns = columns[rows[:, columns].std(axis=0) > 0][:_MOST_COLUMNS]
        mean, spread = rows[:, columns].mean(axis=0), rows[:, columns].std(axis=0)
        standard = (rows[:, columns] - mean) / spread
        correlation = (1 - _SHRINKAGE) * standard.T @ standard / len(rows)
        whitening = np.linalg.inv(
            np.linalg.cholesky(correlation + _SHRINKAGE * np.eye(len(columns)))
        ).T
        limit = _MARGIN * np.quantile(np.linalg.norm(standard @ whitening, axis=1), _QUANTILE)
        return cls(columns, mean, whitening / spread[:, None] / (limit or 1))

    def is_unusual(self, row: Floats) -> bool:
        return bool(np.linalg.norm((row[self.columns] - self.mean) @ self.whitening) > 1)

    def to_part(self) -> Part:
        return dict(vars(self))
