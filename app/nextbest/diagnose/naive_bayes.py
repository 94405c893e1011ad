"""The poster's belief model: features independent given the class, with add-one smoothing."""

import numpy as np

from nextbest.arrays import frozen
from nextbest.diagnose.beliefs import Beliefs
from nextbest.diagnose.bins import Bins
from nextbest.features.dataset import Dataset


def fit_naive_bayes(data: Dataset, bins: Bins) -> Beliefs:
    """An empty cell counts toward nothing."""
    classes = len(data.classes)
    answers = bins.answers(data.rows)
    rows, columns = np.nonzero(answers >= 0)
    counts = np.ones((bins.first[-1], classes))
    np.add.at(counts, (answers[rows, columns], data.labels[rows]), 1)
    totals = np.repeat(np.add.reduceat(counts, bins.first[:-1]), bins.counts, axis=0)
    prior = np.bincount(data.labels, minlength=classes) / len(data.labels)
    return Beliefs(bins, frozen(np.arange(classes + 1)), frozen(prior), frozen(counts / totals))
