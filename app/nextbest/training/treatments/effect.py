"""One action's effect, from the rows that had it and those that had what it is set against."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import mannwhitneyu

from nextbest.arrays import Bools, Floats
from nextbest.errors import TableError, quoted
from nextbest.fitted.learned import LearnedEffect
from nextbest.spec.model_toml import Spec
from nextbest.store.manifest import Arms, MeanEffect
from nextbest.training.data.dataset import Dataset
from nextbest.training.smooth import fit_smooth
from nextbest.training.spike_and_slab import DRAWS
from nextbest.training.treatments.propensity import balance, cross_fitted, fit_propensity
from nextbest.training.treatments.variation import Variation, fit_variation

_FEWEST_ROWS, _FEWEST_OF_EACH_OUTCOME = 30, 10
_MOST_AUC_OF_A_TRIAL, _BY_CHANCE = 0.62, 1e-5
_LARGEST_SHIFT = 8.0
_LARGEST_FACTOR = 20.0


class Learned(NamedTuple):
    effect: LearnedEffect
    mean: MeanEffect
    arms: Arms
    as_if_untreated: Floats
    """(rows,): factors on the weights, under which the treated fare as they would have without."""


def learn_effect(spec: Spec, name: str, table: Dataset, avoid: int) -> Learned:
    """Raises TableError if the rows cannot show the effect."""
    assert table.treated is not None
    learn, at = spec.learned[name], list(spec.learned).index(name)
    is_rival = np.array([each.column == learn.column for each in spec.learned.values()])
    in_either = table.treated[:, at] | ~table.treated[:, is_rival].any(axis=1)
    data, treated = table.subset(in_either), table.treated[in_either]
    is_treated, others, happened = (
        treated[:, at],
        treated[:, ~is_rival].astype(float),
        data.labels == avoid,
    )
    _check_counts(name, is_treated, happened, "")

    trees, overlap, has_overlap = None, np.array([0.0, 1.0]), np.ones(len(happened), np.bool_)
    if learn.randomised:
        _check_randomised(name, data, is_treated)
        chances = np.full(len(happened), np.average(is_treated, weights=data.row_weights))
    else:
        chances, trees, overlap, has_overlap = fit_propensity(data, is_treated, others)
        among = " among those whose like are in both arms"
        _check_counts(name, is_treated[has_overlap], happened[has_overlap], among)

    # Both models of the outcome ignore the treatment, and score each row without having seen it.
    smooth = fit_smooth(data, avoid, np.zeros(len(data.schema), np.int64))
    used = smooth.fitted_rows
    seen = data.subset(used)
    known = np.column_stack([smooth.left_out, cross_fitted(seen, happened[used])[0], others[used]])
    variation = fit_variation(seen, avoid, is_treated[used], chances[used], known)

    within = has_overlap[used]
    weights = seen.row_weights * within
    bounded = chances[used].clip(*overlap)
    mean = _mean_drop(seen, variation, happened[used], is_treated[used], bounded, weights)
    shift = _shift_to(mean.estimate, variation, weights)
    curves = variation.log_odds_ratio.curves
    intercepts = curves.intercepts + shift * (np.arange(len(curves.intercepts)) < DRAWS)
    model = replace(variation.log_odds_ratio, curves=replace(curves, intercepts=intercepts))
    typical = float(np.average(expit(variation.untreated), weights=seen.row_weights))
    effect = LearnedEffect(model, np.array(variation.modifiers, np.int64), typical, trees, overlap)

    # A very large table was sampled, and its other rows take the sample's mean.
    before = np.full(len(happened), logit(typical))
    logs = np.full(len(happened), variation.effects.mean() + shift)
    before[used], logs[used] = variation.untreated, variation.effects + shift
    signs, factors = np.where(happened, 1, -1), np.ones(len(table.rows))
    ratios = expit(signs * before) / expit(signs * (before + logs))
    factors[in_either] = np.where(is_treated, np.minimum(ratios, _LARGEST_FACTOR), 1)

    inverse = has_overlap / np.where(is_treated, chances.clip(*overlap), 1 - chances.clip(*overlap))
    arms = Arms(
        rows=(is_treated.sum(), (~is_treated).sum()),
        events=(happened[is_treated].sum(), happened[~is_treated].sum()),
        overlap=round(np.average(has_overlap, weights=data.row_weights), 4),
        varies_with=[data.schema[column].name for column in variation.modifiers],
        balance=balance(data, is_treated, data.row_weights * inverse),
    )
    return Learned(effect, mean, arms, factors)


def _mean_drop(
    data: Dataset,
    variation: Variation,
    happened: Bools,
    is_treated: Bools,
    chances: Floats,
    weights: Floats,
) -> MeanEffect:
    """Augmented inverse probability weighting, which is right if either of its models is."""
    risks = expit([variation.untreated, variation.untreated + variation.effects])
    shares, drop, influence = weights / weights.sum(), 0.0, np.zeros(len(weights))
    for sign, risk, inverse in zip(
        (1, -1), risks, (~is_treated / (1 - chances), is_treated / chances), strict=True
    ):
        own = shares * inverse / (shares @ inverse)
        modelled, correction = shares @ risk, own @ (happened - risk)
        drop += sign * (modelled + correction)
        influence += sign * (shares * (risk - modelled) + own * (happened - risk - correction))
    margin = 1.96 * np.linalg.norm(np.bincount(data.persons, influence))
    low, estimate, high = np.round([drop - margin, drop, drop + margin], 5)
    return MeanEffect(estimate=estimate, low=low, high=high)


def _shift_to(drop: float, variation: Variation, weights: Floats) -> float:
    """What to add to everyone's log odds ratio, so that their mean drop is the robust one."""

    def excess(shift: float) -> float:
        after = expit(variation.untreated + variation.effects + shift)
        return float(np.average(expit(variation.untreated) - after, weights=weights) - drop)

    has_root = excess(-_LARGEST_SHIFT) > 0 > excess(_LARGEST_SHIFT)
    return float(brentq(excess, -_LARGEST_SHIFT, _LARGEST_SHIFT)) if has_root else 0.0


def _check_counts(name: str, is_treated: Bools, happened: Bools, among: str) -> None:
    counts = [(int(arm.sum()), int(happened[arm].sum())) for arm in (is_treated, ~is_treated)]
    if any(n < _FEWEST_ROWS or min(k, n - k) < _FEWEST_OF_EACH_OUTCOME for n, k in counts):
        treated, others = (f"{rows:,} rows with {events:,} events" for rows, events in counts)
        raise TableError(
            f"actions.{name}.learn: too few to show an effect{among}. The treated have {treated}, "
            f"and the others {others}. Each arm needs {_FEWEST_ROWS} rows, and "
            f"{_FEWEST_OF_EACH_OUTCOME} of each outcome"
        )


def _check_randomised(name: str, data: Dataset, is_treated: Bools) -> None:
    scores = cross_fitted(data, is_treated)[0]
    test = mannwhitneyu(scores[is_treated], scores[~is_treated], alternative="greater")
    auc = test.statistic / is_treated.sum() / (~is_treated).sum()
    if auc > _MOST_AUC_OF_A_TRIAL and test.pvalue < _BY_CHANCE:
        raise TableError(
            f"actions.{name}.learn.randomised: the features tell who was treated (AUC {auc:.2f}), "
            f"so {quoted(name)} was not given by one lot for all, or a feature was measured after "
            "it. Remove `randomised`, or that feature"
        )
