"""What findings say about the class: the bins of each feature, and a latent class model."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from nextbest.arrays import Floats, Ints, Part, frozen


@dataclass(frozen=True)
class Bins:
    """Answers are numbered across all features; feature f has `first[f]` up to `first[f + 1]`."""

    first: Ints
    upper_edges: Floats
    """The greatest value of each answer; infinity for a feature's last."""

    @classmethod
    def from_cuts(cls, cuts: list[Floats]) -> "Bins":
        first = np.cumsum([0, *(len(c) + 1 for c in cuts)], dtype=np.int64)
        return cls(first, np.concatenate([np.append(c, np.inf) for c in cuts]))

    @cached_property
    def counts(self) -> Ints:
        return np.diff(self.first)

    @cached_property
    def _as_lists(self) -> tuple[list[int], list[float]]:
        return self.first.tolist(), self.upper_edges.tolist()

    def cuts(self, column: int) -> Floats:
        return self.upper_edges[self.first[column] : self.first[column + 1] - 1]

    def answer(self, column: int, value: float) -> int:
        first, edges = self._as_lists
        return bisect_left(edges, value, first[column], first[column + 1] - 1)

    def answers(self, rows: Floats) -> Ints:
        """The answer in each cell, and -1 in an empty one."""
        columns = [self.first[c] + self.cuts(c).searchsorted(v) for c, v in enumerate(rows.T)]
        return np.where(np.isnan(rows), -1, np.column_stack(columns))


@dataclass(frozen=True)
class LatentClassModel:
    """A mixture of profiles. Each belongs to one class, and within it features are independent.

    Naive Bayes has one profile for each class. Class c owns the profiles from `first_profile[c]`
    up to `first_profile[c + 1]`.
    """

    bins: Bins
    first_profile: Ints
    prior: Floats
    likelihood: Floats
    """For each answer, its probability under each profile."""
    doubt: float = 0.0
    """The chance that the findings say nothing about this person, who then keeps the prior.

    It calibrates the posterior and, being linear, leaves the planner's arithmetic exact.
    """
    synergy: Floats | float = 0.0
    """For each feature, how much it is worth looking for a partner; see `planning.pairs`."""

    @property
    def is_mixture(self) -> bool:
        return len(self.prior) >= len(self.first_profile)

    @cached_property
    def log_prior(self) -> Floats:
        return np.log(self.prior + 1e-300)

    @cached_property
    def class_prior(self) -> Floats:
        return self.by_class(self.prior)

    def weights(self, answers: Sequence[int]) -> Floats:
        """The posterior over profiles. In logs, since thousands of findings would underflow."""
        logs = np.log(self.likelihood[sorted(answers)]).sum(axis=0) + self.log_prior
        weights: Floats = np.exp(logs - logs.max())
        weights /= weights.sum()
        return weights

    def by_class(self, weights: Floats) -> Floats:
        return np.add.reduceat(weights, self.first_profile[:-1], axis=-1)

    def posterior(self, weights: Floats) -> Floats:
        return np.minimum(
            (1 - self.doubt) * self.by_class(weights) + self.doubt * self.class_prior, 1
        )

    def doubted(self, error_cost: Floats) -> Floats:
        """The error costs by the class of the profile, in place of the true class."""
        return (1 - self.doubt) * error_cost + self.doubt * (self.class_prior @ error_cost)

    def to_part(self) -> Part:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return arrays | {"first_answer": self.bins.first, "upper_edges": self.bins.upper_edges}

    @classmethod
    def from_part(cls, part: Part, features: int, classes: int) -> "LatentClassModel":
        """Compiled code follows the indices blindly, so each is checked here."""
        bins = Bins(frozen(part["first_answer"]), frozen(part["upper_edges"]))
        first_profile, prior, likelihood = (
            frozen(part[k]) for k in ("first_profile", "prior", "likelihood")
        )
        beliefs = cls(bins, first_profile, prior, likelihood, part["doubt"], part["synergy"])
        answers, profiles = beliefs.likelihood.shape
        if not (
            _partitions(bins.first, features, answers)
            and _partitions(beliefs.first_profile, classes, profiles)
            and (len(bins.upper_edges), len(beliefs.prior)) == (answers, profiles)
            and np.all(beliefs.likelihood > 0)
        ):
            raise ValueError("the belief model's arrays do not fit the features and classes")
        return beliefs


def _partitions(first: Ints, parts: int, total: int) -> bool:
    ends_fit = len(first) == parts + 1 and first[0] == 0 and first[-1] == total
    return bool(ends_fit and np.all(np.diff(first) > 0))
