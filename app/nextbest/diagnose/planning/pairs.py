"""Tests that tell more together than apart, as the two halves of an exclusive-or do."""

from itertools import pairwise

import numpy as np

from nextbest.arrays import Floats, Ints
from nextbest.diagnose.beliefs import Beliefs

_MOST_ANSWERS = 1500


def pair_information(
    weights: Floats, likelihood: Floats, first_profile: Ints, first: Ints
) -> Floats:
    """What each two tests tell of the class, with each test alone on the diagonal.

    Test t has the lines of `likelihood` from `first[t]` up to that of the next test.
    """
    total, unsure = np.zeros((2, len(likelihood), len(likelihood)))
    total_alone, unsure_alone = np.zeros((2, len(likelihood)))
    now = 0.0
    for start, end in pairwise(first_profile.tolist()):
        table, own = likelihood[:, start:end], weights[start:end]
        joint, alone = (table * own) @ table.T, table @ own
        total, total_alone = total + joint, total_alone + alone
        unsure, unsure_alone = unsure - _x_log_x(joint), unsure_alone - _x_log_x(alone)
        now -= float(_x_log_x(own.sum()))
    unsure = np.add.reduceat(np.add.reduceat(unsure + _x_log_x(total), first), first, axis=1)
    np.fill_diagonal(unsure, np.add.reduceat(unsure_alone + _x_log_x(total_alone), first))
    return now - unsure


def synergies(beliefs: Beliefs) -> Floats:
    """For each feature, the most that a pair with it tells beyond its parts, at the outset."""
    if not beliefs.is_mixture or len(beliefs.likelihood) > _MOST_ANSWERS:
        return np.zeros(len(beliefs.bins.counts))
    together = pair_information(
        beliefs.prior, beliefs.likelihood, beliefs.first_profile, beliefs.bins.first[:-1]
    )
    alone = together.diagonal()
    best: Floats = np.maximum(together - alone - alone[:, None], 0).max(axis=1)
    return best


def _x_log_x(x: Floats) -> Floats:
    result: Floats = x * np.log(x + 1e-300)
    return result
