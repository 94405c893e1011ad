"""A training table as arrays: its features, its classes, and each row's label and person."""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from nextbest.api import LARGEST_NUMBER
from nextbest.arrays import Bools, Floats, Ints
from nextbest.spec.schema import Schema
from nextbest.tables.table import Table


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    rows: Floats
    """Shape (rows, features), in array form, with NaN for an empty cell."""
    labels: Ints
    """Shape (rows,): each row's position in `classes`."""
    classes: list[str]
    unlabelled: int
    """How many rows of the table were left out because their target is empty."""
    origin: tuple[Table, Ints] | None = None
    """The table that it was read from, and each row's `Row.number` there."""
    overridden: dict[str, int] = field(default_factory=dict)
    """For each derived feature, how many of the table's own values disagree with its formula."""
    weights: Floats | None = None
    """Shape (rows,), if the spec has weights or follow-up. Only their proportions matter."""
    censored: int = 0
    """How many of the rows' follow-up ended before the horizon, without the event."""
    target_values: list[str] | None = None
    """With competing events, the table's own classes. `classes` is then the event or not."""
    people: Ints | None = None
    """Shape (rows,), if some rows are one person's: a number that those share."""
    treated: Bools | None = None
    """Shape (rows, actions that are learned): who had each."""
    in_other_arms: int = 0
    """How many rows of the table were left out because no action has their treatment."""

    @classmethod
    def without_rows(cls, schema: Schema, classes: list[str]) -> "Dataset":
        return cls(schema, np.zeros((0, len(schema))), np.zeros(0, np.int64), classes, 0)

    @property
    def persons(self) -> Ints:
        """`people`, numbered from 0 without gaps, even if every row is someone else."""
        if self.people is None:
            return np.arange(len(self.rows))
        return np.asarray(np.unique(self.people, return_inverse=True)[1])

    @property
    def shares(self) -> Floats:
        """Each row's share of its person. A model that counted rows would be far too sure."""
        return np.asarray(1 / np.bincount(self.persons)[self.persons])

    @property
    def row_weights(self) -> Floats:
        """`weights` with a mean of 1, or else ones."""
        if self.weights is None:
            return np.ones(len(self.rows))
        return np.asarray(self.weights / self.weights.mean())

    @property
    def effective_rows(self) -> float:
        """How many equally weighted rows would tell as much, by Kish's formula."""
        return len(self.rows) / float(np.mean(self.row_weights**2)) if len(self.rows) else 0.0

    def imputed_rows(self) -> Floats:
        """`rows`, with each empty cell set to its feature's training median or mode.

        An empty derived cell follows from the imputed values, unless they leave it undefined.
        """
        if not (is_empty := np.isnan(self.rows)).any():
            return self.rows.copy()
        typical = self.schema.typical_row()
        rows = np.where(is_empty, typical, self.rows)
        for column, formula in self.schema.derivation.formulas.items():
            values = formula(rows)
            is_new = is_empty[:, column] & (np.abs(values) <= LARGEST_NUMBER)
            rows[is_new, column] = values[is_new]
        return rows

    def empty_cells(self) -> dict[str, int]:
        counts = np.isnan(self.rows).sum(axis=0)
        counts[self.schema.with_role("derived")] = 0
        return {f.name: int(count) for f, count in zip(self.schema, counts, strict=True) if count}

    def folds(self, count: int) -> list[tuple["Dataset", "Dataset"]]:
        """The training rows and the held-out rows of each fold, stratified where classes allow."""
        return [(self.subset(~side), self.subset(side)) for side in self.held_out_sides(count)]

    def held_out_sides(self, count: int) -> list[Bools]:
        """People are split, and not rows, so that all of one person's go to one side."""
        persons = self.persons
        labels = np.zeros(persons.max() + 1, np.int64)
        np.maximum.at(labels, persons, self.labels)
        kind = StratifiedKFold if np.bincount(labels).max() >= count else KFold
        splitter = kind(min(count, len(labels)), shuffle=True, random_state=0)
        with warnings.catch_warnings(action="ignore"):  # A rare class may be absent from a fold.
            return [np.isin(persons, held_out) for _, held_out in splitter.split(labels, labels)]

    def untreated(self) -> "Dataset":
        """The rows whose outcome is the one that a risk is of."""
        return self if self.treated is None else self.subset(self.treated.sum(axis=1) == 0)

    def one_row_each(self) -> "Dataset":
        """A random row of each person."""
        if self.people is None:
            return self
        order = np.random.default_rng(0).permutation(len(self.rows))
        first = np.unique(self.people[order], return_index=True)[1]
        return replace(self.subset(np.sort(order[first])), people=None)

    def sample(self, at_most: int) -> "Dataset":
        if len(self.rows) <= at_most:
            return self
        return self.subset(np.random.default_rng(0).permutation(len(self.rows))[:at_most])

    def subset(self, keep: Bools | Ints) -> "Dataset":
        origin = self.origin and (self.origin[0], self.origin[1][keep])
        weights = None if self.weights is None else self.weights[keep]
        rows, labels = self.rows[keep], self.labels[keep]
        people = None if self.people is None else self.people[keep]
        treated = None if self.treated is None else self.treated[keep]
        parts = replace(self, rows=rows, labels=labels, weights=weights, origin=origin)
        return replace(parts, people=people, treated=treated)
