"""What findings say about the class: the bins of each feature, and a latent class model."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nextbest.arrays import Floats, Ints, Part
from nextbest.fitted.stored import Stored

NEVER = 1e-150
"""It stands in for a stated chance of zero, so that logarithms stay finite."""


@dataclass(frozen=True)
class Bins(Stored):
    """The possible answers to every test, numbered in one sequence across all features."""

    first_answer: Ints
    """(features + 1,). Feature f owns the answers `first_answer[f]:first_answer[f + 1]`."""
    upper_edges: Floats
    """(answers,). The greatest value in each bin, which is infinity for a feature's last."""

    @classmethod
    def from_cuts(cls, cuts: list[Floats]) -> Self:
        """`cuts` has one ascending array for each feature. n cuts make n + 1 bins."""
        first_answer = np.cumsum([0, *(len(c) + 1 for c in cuts)], dtype=np.int64)
        return cls(first_answer, np.concatenate([np.append(c, np.inf) for c in cuts]))

    @cached_property
    def answer_counts(self) -> Ints:
        """How many answers each feature has, (features,)."""
        return np.diff(self.first_answer)

    @cached_property
    def _as_lists(self) -> tuple[list[int], list[float]]:
        """For one value at a time, bisecting a list is faster than a call to NumPy."""
        return self.first_answer.tolist(), self.upper_edges.tolist()

    def cuts(self, column: int) -> Floats:
        return self.upper_edges[self.first_answer[column] : self.first_answer[column + 1] - 1]

    def answer(self, column: int, value: float) -> int:
        first_answer, edges = self._as_lists
        return bisect_left(edges, value, first_answer[column], first_answer[column + 1] - 1)

    def answers(self, rows: Floats) -> Ints:
        """The answer in each cell of `rows`, (rows, features). An empty (NaN) cell gives -1."""
        by_column = [
            self.first_answer[column] + self.cuts(column).searchsorted(values)
            for column, values in enumerate(rows.T)
        ]
        return np.where(np.isnan(rows), -1, np.column_stack(by_column))

    def columns_of(self, answers: Sequence[int]) -> list[int]:
        """The column of the feature that owns each answer."""
        columns: list[int] = (self.first_answer.searchsorted(answers, side="right") - 1).tolist()
        return columns


def _is_partition(offsets: Ints, parts: int, total: int) -> bool:
    """Whether `offsets` splits `range(total)` into that many parts, none of them empty."""
    ends_fit = len(offsets) == parts + 1 and offsets[0] == 0 and offsets[-1] == total
    return bool(ends_fit and np.all(np.diff(offsets) > 0))


@dataclass(frozen=True)
class LatentClassModel(Stored):
    """A mixture in which each component belongs to one class, and has independent features.

    Naive Bayes is the case of one component for each class. Throughout the package, `weights`
    are the probabilities of the components, and `posterior` those of the classes.
    """

    not_stored = ("local_prior",)

    bins: Bins
    first_component: Ints
    """(classes + 1,). Class c owns the components `first_component[c]:first_component[c + 1]`."""
    prior: Floats
    """(components,). The weights before any finding."""
    likelihood: Floats
    """(answers, components). The probability of each answer in each component."""
    prior_shrinkage: Floats | float = 0.0
    """The share of the posterior that stays with the class prior, whatever the findings.

    It calibrates the posterior. It is linear, so planning stays exact: see `shrunk_error_cost`.
    """
    synergy: Floats | float = 0.0
    """(features,), or 0 for all. The lookahead tries pairs among the features where it is highest.

    See `planning.information.synergies`.
    """
    has_fine_bins: bool = False
    local_prior: Floats | None = None
    """(classes,), if `with_prior` made this model. The shrinkage then differs by class."""

    @property
    def is_mixture(self) -> bool:
        """Whether any class has more than one component."""
        return len(self.prior) >= len(self.first_component)

    @cached_property
    def log_prior(self) -> Floats:
        return np.log(self.prior + 1e-300)

    @cached_property
    def class_prior(self) -> Floats:
        return self.sum_by_class(self.prior) if self.local_prior is None else self.local_prior

    def with_prior(self, shares: Floats) -> Self:
        """The model for another prevalence, (classes,), where each class looks as it did here.

        By Bayes' rule, that multiplies each class's calibrated probability by a ratio. Shrinkage
        amounts to drawing the class of a few patients afresh from the prior, and those keep their
        weight.
        """
        ratios = shares / self.class_prior
        factors = (1 - self.prior_shrinkage) * ratios + self.prior_shrinkage
        prior = self.prior * np.repeat(factors, np.diff(self.first_component))
        shrinkage = self.prior_shrinkage / factors
        return replace(self, prior=prior, prior_shrinkage=shrinkage, local_prior=shares)

    def component_weights(self, answers: Sequence[int]) -> Floats:
        """The probability of each component given the answers, (components,)."""
        # A product over thousands of findings would underflow, so sum logarithms. Sorting makes
        # the rounding the same in whatever order the findings came.
        log_joint = np.log(self.likelihood[sorted(answers)]).sum(axis=0) + self.log_prior
        weights: Floats = np.exp(log_joint - log_joint.max())
        weights /= weights.sum()
        return weights

    def allows(self, answers: Sequence[int]) -> bool:
        """Whether some class could give all these answers."""
        is_possible = np.all(self.likelihood[list(answers)] > NEVER, axis=0)
        return bool(np.any(is_possible & (self.prior > NEVER)))

    def sum_by_class(self, weights: Floats) -> Floats:
        """From (..., components) to (..., classes), without prior shrinkage."""
        return np.add.reduceat(weights, self.first_component[:-1], axis=-1)

    def class_posterior(self, weights: Floats) -> Floats:
        """From (..., components) to the calibrated class probabilities, (..., classes)."""
        shrinkage, masses = self.prior_shrinkage, self.sum_by_class(weights)
        redrawn = (shrinkage * masses).sum(axis=-1, keepdims=True)
        return np.asarray(np.minimum((1 - shrinkage) * masses + redrawn * self.class_prior, 1))

    def shrunk_error_cost(self, error_cost: Floats) -> Floats:
        """Fold the prior shrinkage into the error costs, (classes, choices).

        `sum_by_class(weights) @ result` equals `class_posterior(weights) @ error_cost`, so a
        planner that is given the result needs to know nothing of shrinkage.
        """
        shrinkage = np.reshape(self.prior_shrinkage, (-1, 1))
        return np.asarray(
            (1 - shrinkage) * error_cost + shrinkage * (self.class_prior @ error_cost)
        )

    @classmethod
    def from_part(cls, part: Part, features: int, classes: int) -> Self:
        """Read a stored model, checking its offsets, since compiled code has no bounds checks."""
        model = cls._read(part, bins=Bins.from_part(part))
        answers, components = model.likelihood.shape
        if not (
            _is_partition(model.bins.first_answer, features, answers)
            and _is_partition(model.first_component, classes, components)
            and (len(model.bins.upper_edges), len(model.prior)) == (answers, components)
            and np.all(model.likelihood > 0)
        ):
            raise ValueError("the class model's arrays do not fit the features and classes")
        return model
