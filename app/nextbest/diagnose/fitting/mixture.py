"""Fitting the profiles of a belief model. An empty cell counts toward nothing.

With one profile for each class this is naive Bayes. With more, it is an ensemble of latent-class
mixtures: each member splits every class into groups, and refines them by a few steps of EM.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeClassifier

from nextbest.arrays import Bools, Floats, Ints, frozen
from nextbest.diagnose.class_model import Bins, LatentClassModel
from nextbest.diagnose.fitting.binning import Binning
from nextbest.tables.dataset import Dataset

# A step takes time in proportion to the profiles, and to their table of likelihoods.
MOST_PROFILES = 1200
MOST_CELLS = 500_000
_MEMBERS = 12
_ROWS_A_GROUP = 4
_EM_STEPS = {"trees": 3, "seeds": 12}
_EM_SOFTNESS = 0.7  # Overlapping groups predict better from a few findings than sharp ones.


@dataclass(frozen=True)
class Recipe:
    """The defaults are the poster's model."""

    binning: Binning = "supervised"
    groups: int = 1
    """About how many each member makes of a class."""
    start: Literal["trees", "seeds"] = "trees"
    """Groups start as the leaves of a random tree, or around random rows."""
    blur: float = 0.0
    """The share of each count that leaks to each neighbouring bin."""
    added: float = 1.0
    """The count that is added to every answer of a class."""


def fit_profiles(data: Dataset, bins: Bins, recipe: Recipe) -> LatentClassModel:
    answers, classes = bins.answers(data.rows), len(data.classes)
    rows, columns = np.nonzero(answers >= 0)
    shape = (len(answers), bins.first[-1])
    chosen = csr_array((np.ones(len(rows), np.float32), (rows, answers[rows, columns])), shape)
    is_ordered = np.array([feature.type != "category" for feature in data.schema]) & (
        bins.counts > 2
    )
    tally = _Tally(bins, is_ordered, recipe.blur)

    room = min(MOST_PROFILES, MOST_CELLS // shape[1]) // classes
    groups = max(1, min(recipe.groups, room // 4))
    rng = np.random.default_rng(0)
    # A Bayesian bootstrap: each member weighs the rows in its own way.
    weights = rng.exponential(size=(len(answers), min(_MEMBERS, room // groups)))
    leaves = None
    if groups > 1 and recipe.start == "trees":
        leaves = _leaves(answers, data.labels, weights, groups * classes // 2 + 1)

    likelihoods, priors = [], []
    for klass in range(classes):
        members = np.flatnonzero(data.labels == klass)
        own = chosen[members]
        likelihood = tally.shares(own.sum(axis=0, dtype=np.float64)[:, None], recipe.added)
        sizes = np.ones(1)
        if (count := min(groups, len(members) // _ROWS_A_GROUP)) > 1:
            mixture = _Mixture(own, weights[members], likelihood, tally)
            start = (
                mixture.around_seeds(count, rng) if leaves is None else _one_hot(leaves[members])
            )
            likelihood, sizes = mixture.refined(start, _EM_STEPS[recipe.start])
        likelihoods.append(likelihood)
        priors.append(sizes / sizes.sum() * len(members) / len(answers))
    first_profile = np.cumsum([0, *map(len, priors)], dtype=np.int64)
    prior, likelihood = np.concatenate(priors), np.hstack(likelihoods)
    return LatentClassModel(bins, frozen(first_profile), frozen(prior), frozen(likelihood))


class _Tally:
    """Turns counts of answers, a column for each profile, into probabilities."""

    def __init__(self, bins: Bins, is_ordered: Bools, blur: float) -> None:
        self._first = bins.first[:-1]
        self._owner = np.repeat(np.arange(len(bins.counts)), bins.counts)
        are_neighbours = (self._owner[1:] == self._owner[:-1]) & is_ordered[self._owner[1:]]
        self._leak = blur * are_neighbours[:, None]

    def shares(self, counts: Floats, added: float | Floats) -> Floats:
        flow = self._leak * np.diff(counts, axis=0)
        smooth = counts + added
        smooth[:-1] += flow
        smooth[1:] -= flow
        return smooth / np.add.reduceat(smooth, self._first)[self._owner]


class _Mixture:
    """One class's groups in all members at once. Memberships are by row, member and group."""

    def __init__(self, chosen: Any, weights: Floats, whole_class: Floats, tally: _Tally) -> None:
        self._chosen, self._whole_class, self._tally = chosen, whole_class, tally
        self._weights = (weights / weights.mean(axis=0))[:, :, None].astype(np.float32)

    def around_seeds(self, count: int, rng: np.random.Generator) -> Floats:
        rows, members, _ = self._weights.shape
        seeds = self._chosen[rng.integers(rows, size=members * count)].T.toarray()
        return self._memberships(
            self._tally.shares(seeds, self._whole_class), np.ones(members * count)
        )

    def refined(self, memberships: Floats, steps: int) -> tuple[Floats, Floats]:
        """The groups' likelihoods and sizes."""
        for _ in range(steps):
            memberships = self._memberships(*self._groups(memberships))
        likelihood, sizes = self._groups(memberships)
        return likelihood[:, sizes > 0.3], sizes[sizes > 0.3]

    def _groups(self, memberships: Floats) -> tuple[Floats, Floats]:
        weighted = np.multiply(memberships, self._weights, dtype=np.float32).reshape(
            len(memberships), -1
        )
        # One extra row that looks like the whole class keeps a small group from being too sure.
        counts = (self._chosen.T @ weighted).astype(np.float64)
        return self._tally.shares(counts, self._whole_class), weighted.sum(axis=0, dtype=np.float64)

    def _memberships(self, likelihood: Floats, sizes: Floats) -> Floats:
        logs = self._chosen @ (_EM_SOFTNESS * np.log(likelihood)).astype(np.float32)
        logs += np.log(sizes + 1e-30).astype(np.float32)
        logs = logs.reshape(*self._weights.shape[:2], -1)
        odds = np.exp(np.maximum(logs - logs.max(axis=2, keepdims=True), -30))
        shares: Floats = odds / odds.sum(axis=2, keepdims=True)
        return shares


def _leaves(answers: Ints, labels: Ints, weights: Floats, count: int) -> Ints:
    """For each row and member, its leaf in a tree that parts the classes."""
    table = answers.astype(np.float32)
    tried = 0.5 if table.shape[1] <= 200 else "sqrt"
    trees = (
        DecisionTreeClassifier(max_leaf_nodes=count, max_features=tried, random_state=member)
        for member in range(weights.shape[1])
    )
    return np.column_stack(
        [tree.fit(table, labels, w).apply(table) for tree, w in zip(trees, weights.T, strict=True)]
    )


def _one_hot(leaves: Ints) -> Floats:
    groups = np.column_stack([np.unique(member, return_inverse=True)[1] for member in leaves.T])
    memberships: Floats = np.eye(groups.max() + 1)[groups]
    return memberships
