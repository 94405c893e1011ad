"""Plain logistic regression, which a validation sets beside the model.

It is stored with the model, since one that learned from a test table alone would be too weak.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from nextbest.arrays import Floats, Part
from nextbest.training.data.dataset import Dataset
from nextbest.training.forest import encode, one_hot_inputs

BASELINE = "logistic_baseline"
_MOST_ROWS = 50_000
_FOLDS = 5


def fit_baseline(data: Dataset, avoid: int) -> Part:
    data = data.sample(_MOST_ROWS)
    typical = np.nan_to_num(pd.DataFrame(data.rows).quantile(interpolation="nearest").to_numpy())
    inputs, happened = _inputs(data, typical), data.labels == avoid
    if happened.all() or not happened.any():
        return {"typical": typical, "slopes": np.zeros(inputs.shape[1]), "intercept": 0.0}
    means, spreads = inputs.mean(axis=0), inputs.std(axis=0) + 1e-12
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        line = LogisticRegression(max_iter=300)
        line.fit((inputs - means) / spreads, happened, data.row_weights)
    slopes = np.where(spreads > 1e-9, line.coef_[0] / spreads, 0)
    return {
        "typical": typical,
        "slopes": slopes,
        "intercept": float(line.intercept_[0] - means @ slopes),
    }


def baseline_risks(baseline: Part | None, data: Dataset, avoid: int) -> Floats:
    """Without a stored one, it is cross-validated on `data`."""
    if baseline:
        log_odds = _inputs(data, baseline["typical"]) @ baseline["slopes"] + baseline["intercept"]
        return np.asarray(expit(log_odds))
    risks = np.zeros(len(data.rows))
    for side in data.held_out_sides(_FOLDS):
        risks[side] = baseline_risks(
            fit_baseline(data.subset(~side), avoid), data.subset(side), avoid
        )
    return risks


def _inputs(data: Dataset, typical: Floats) -> Floats:
    return encode(np.where(np.isnan(data.rows), typical, data.rows), one_hot_inputs(data.schema))
