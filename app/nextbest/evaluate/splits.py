"""Dividing a table into the rows that train and the rows that judge."""

from nextbest.errors import TableError
from nextbest.features.dataset import Dataset


def folds(data: Dataset, count: int) -> list[tuple[Dataset, Dataset]]:
    """Each fold's training rows and held-out rows, with the classes spread evenly."""
    if len(data.rows) < 2 * count:
        raise TableError(f"{len(data.rows)} rows are too few for {count} folds")
    fold = data.folds(count)
    return [(data.subset(fold != each), data.subset(fold == each)) for each in range(count)]
