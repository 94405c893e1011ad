"""How good a set of predicted risks is."""

import numpy as np
from sklearn.metrics import brier_score_loss, roc_auc_score

from nextbest.arrays import Bools, Floats
from nextbest.storage.manifest import RiskQuality


def risk_quality(happened: Bools, risks: Floats) -> RiskQuality | None:
    """Rows whose risk is NaN are left out."""
    happened, risks = happened[~np.isnan(risks)], np.clip(risks[~np.isnan(risks)], 0, 1)
    if len(np.unique(happened)) < 2:
        return None
    return RiskQuality(
        auc=round(roc_auc_score(happened, risks), 4),
        brier=round(brier_score_loss(happened, risks), 4),
        brier_of_base_rate=round(happened.var(), 4),
    )
