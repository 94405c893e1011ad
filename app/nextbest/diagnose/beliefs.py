"""What findings say about the class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Ints, Part, frozen
from nextbest.diagnose.bins import Bins


@dataclass(frozen=True)
class Beliefs:
    """A mixture of profiles. Each belongs to one class, and within it features are independent.

    Naive Bayes has one profile for each class. Class c owns the profiles from `first_profile[c]`
    up to `first_profile[c + 1]`.
    """

    bins: Bins
    first_profile: Ints
    prior: Floats
    likelihood: Floats
    """For each answer, its probability under each profile."""

    def weights(self, answers: Sequence[int]) -> Floats:
        """The posterior over profiles. In logs, since thousands of findings would underflow."""
        logs = np.log(self.likelihood[sorted(answers)]).sum(axis=0)
        with np.errstate(divide="ignore"):
            logs += np.log(self.prior)
        weights: Floats = np.exp(logs - logs.max())
        weights /= weights.sum()
        return weights

    def by_class(self, weights: Floats) -> Floats:
        return np.add.reduceat(weights, self.first_profile[:-1], axis=-1)

    def to_part(self) -> Part:
        arrays = {name: value for name, value in vars(self).items() if name != "bins"}
        return arrays | {"first_answer": self.bins.first, "upper_edges": self.bins.upper_edges}

    @classmethod
    def from_part(cls, part: Part, features: int, classes: int) -> "Beliefs":
        """Compiled code follows the indices blindly, so each is checked here."""
        bins = Bins(frozen(part["first_answer"]), frozen(part["upper_edges"]))
        beliefs = cls(bins, *(frozen(part[k]) for k in ("first_profile", "prior", "likelihood")))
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
