"""Signs that an estimator's risks will mislead, even though we reproduce them exactly."""

import numpy as np

from nextbest.arrays import Bools, Floats
from nextbest.errors import listed
from nextbest.risk.importers.trial import Trial, holds_numbers
from nextbest.risk.model import Caveats, RiskModel
from nextbest.risk.trees import NO_SUBSET
from nextbest.tables.dataset import Dataset

_ROWS_SCORED = 2000
_MOST_COLUMNS_TRIED = 200
_NARROW_SPREAD = 0.02
_CERTAIN = 1e-3
_FEWEST_SPLITS = 3
_LIKELY_CAUSE = (
    "If it was fitted on scaled or otherwise prepared columns, put those steps in a Pipeline with "
    "it, and save that"
)


def find_caveats(model: RiskModel, trial: Trial, data: Dataset) -> tuple[Caveats, list[str]]:
    """What the model's replies should warn of, and the remarks that say so at training."""
    scored = data.sample(_ROWS_SCORED)
    symptom = _saturation(model.risk(scored.imputed_rows()), scored.labels == model.avoid)
    caveats = Caveats(_features_with_own_gaps(trial, data), symptom is not None)
    remarks = []
    if symptom := symptom or _splits_out_of_range(model, data):
        remarks.append(f"Warning: the estimator {symptom}. {_LIKELY_CAUSE}")
    if names := caveats.handles_missing:
        has_gaps = not data.empty_cells().keys().isdisjoint(names)
        remarks.append(
            f"{'Warning: the' if has_gaps else 'The'} estimator has its own handling of empty "
            f"cells in {listed(names)}, which is not used. A missing value is refused, or imputed "
            "on request, and the risk may then differ from the estimator's own"
        )
    return caveats, remarks


def _saturation(risks: Floats, had_it: Bools) -> str | None:
    """How the risks (rows,) fail to tell people apart, in words, or None if they do not."""
    # Good risks of a rare outcome are close together too, so both limits shrink with its rate.
    rate = min(had_it.mean(), 1 - had_it.mean()) or 0.5
    tail = min(0.05, rate / 4)
    low, middle, high = np.quantile(risks, [tail, 0.5, 1 - tail])
    if high - low < min(_NARROW_SPREAD, rate / 4):
        who = "everyone" if np.ptp(risks) < _NARROW_SPREAD else "nearly everyone"
        return f"gives {who} in the table about the same risk, {middle:.3f}"
    # An unpruned tree says exactly 0 or 1 by nature. A saturated logistic curve only comes close.
    doubt = np.minimum(risks, 1 - risks)
    is_certain, wrong = doubt < _CERTAIN, np.mean((risks > 0.5) != had_it)
    if is_certain.mean() > 0.75 and np.any(is_certain & (doubt > 0)) and wrong > 0.2:
        return f"gives most people a risk of about 0 or 1, and is wrong about {wrong:.0%} of all"
    return None


def _splits_out_of_range(model: RiskModel, data: Dataset) -> str | None:
    """A few columns of 0 and 1 can keep the risks apart while all the others are off the scale."""
    if model.trees is None:
        return None
    nodes = model.trees.nodes
    splits = nodes[(nodes["subset"] == NO_SUBSET) & (nodes["column"] >= 0)]
    splits = splits[np.isfinite(splits["threshold"])]
    low, high = np.nanmin(data.rows, axis=0), np.nanmax(data.rows, axis=0)
    columns, thresholds = splits["column"], splits["threshold"]
    is_inside = (low[columns] <= thresholds) & (thresholds < high[columns])
    counts, inside = (np.bincount(c, minlength=len(low)) for c in (columns, columns[is_inside]))
    is_off = (counts >= _FEWEST_SPLITS) & (inside == 0) & (low < high)
    names = [data.schema[column].name for column in np.flatnonzero(is_off).tolist()]
    return f"splits {listed(names)} only outside the table's range" if names else None


def _features_with_own_gaps(trial: Trial, data: Dataset) -> tuple[str, ...]:
    """The features for which the estimator still answers when a cell is empty."""
    frame, gaps = trial.frame[:2], {}
    for name, cells in frame.items():
        can_hold_gap = not holds_numbers(cells) or cells.dtype.kind == "f"
        gaps[name] = (cells if can_hold_gap else cells.astype(float)).mask(frame.index == 0)

    def takes(names: list[str]) -> bool:
        gapped = frame.copy()
        for name in names:
            gapped[name] = gaps[name]
        return trial.answers_for(gapped) is not None

    features = {a.name: data.schema[a.column].name for a in trial.batched.arguments}
    if takes(list(features)):
        return tuple(features.values())
    # A call for each column is slow for a wide table, so those that have gaps come first.
    empty = data.empty_cells()
    tried = sorted(features, key=lambda name: features[name] not in empty)[:_MOST_COLUMNS_TRIED]
    return tuple(features[name] for name in tried if takes([name]))
