"""Fitting the parts that /recommend and /predict need, and measuring how good they are."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import brier_score_loss, roc_auc_score

from nextbest.arrays import Floats, Part
from nextbest.errors import SpecError, listed, quoted
from nextbest.fitted.effects import EffectModel, NoEffects
from nextbest.fitted.evidence import DataEvidence
from nextbest.fitted.formula import FormulaRisk
from nextbest.fitted.learned import LEARNED_EFFECTS, LearnedEffect
from nextbest.fitted.parts import SPREADS, Fitted
from nextbest.fitted.risk import RiskModel
from nextbest.fitted.smooth import SmoothModel
from nextbest.model import check_opens_elsewhere
from nextbest.spec.actions import ActionSet
from nextbest.spec.features import SIGNS
from nextbest.spec.model_toml import Spec
from nextbest.store.manifest import Quality, RiskQuality
from nextbest.training.baseline import BASELINE, fit_baseline
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.target import avoided_class
from nextbest.training.effects import check_moves_with, fit_and_score_effects
from nextbest.training.estimators.adopt import adopt
from nextbest.training.estimators.plausibility import miscalibration
from nextbest.training.forest import fit_forest, risk_signs
from nextbest.training.population import fit_imputer, fit_outliers
from nextbest.training.smooth import fit_smooth
from nextbest.training.support import find_support, share_that_holds
from nextbest.training.treatments.effect import learn_effect

_FEWEST_CASES_SCORED = 5
_PEOPLE_IN_A_CURVE, _VALUES_IN_A_CURVE = 200, 25


class RecommendTrainer:
    """It fills in `quality` as it goes."""

    def __init__(
        self, spec: Spec, data: Dataset, quality: Quality, progress: Callable[[str], None]
    ) -> None:
        assert spec.recommend
        self._spec, self._settings, self._data = spec, spec.recommend, data
        self._quality, self._progress = quality, progress
        check_moves_with(data.schema, spec.recommend)
        ActionSet(spec.actions, data.schema)  # This refuses a bad action before the slow work.
        self._avoid = avoided_class(spec.target, data.classes)

    def fit(self, estimator: Any, held_out: Dataset | None, will_be_saved: bool) -> dict[str, Part]:
        """The parts to store. Without an `estimator` or a formula, a forest is trained."""
        learned = self._learned_effects()
        held_out = held_out and held_out.untreated()
        data, rows, smooth = self._data, self._data.imputed_rows(), None
        if self._settings.formula is not None:
            risk_model = formula_risk(self._settings.formula, data, self._avoid)
            self._quality.risk = risk_quality(data, self._avoid, risk_model.risk(rows))
        elif estimator is None:
            risk_model, smooth = self._forest()
        else:
            risk_model = self._adopted(estimator, held_out)
            if will_be_saved:
                check_opens_elsewhere(risk_model.to_part())
        _check_directions(risk_model, data)
        effect_model = self._effect_model()
        outliers, imputer = fit_outliers(data), fit_imputer(data, self._avoid)
        parts = {
            each.part_name: each.to_part() for each in (risk_model, effect_model, outliers, imputer)
        }
        parts[SPREADS] = {"standard_deviations": (spreads := rows.std(axis=0))}
        parts[BASELINE] = fit_baseline(data, self._avoid)
        if learned:
            parts[LEARNED_EFFECTS] = {name: effect.to_part() for name, effect in learned.items()}
        parts.pop(NoEffects.part_name, None)
        parts.pop(FormulaRisk.part_name, None)

        # Our own forest can be fitted again on any rows, but the user's may have seen them all.
        if unseen := data if estimator is None else held_out:
            models = risk_model, effect_model, imputer, outliers
            fitted = Fitted(
                self._spec, data.schema, data.classes, *models, spreads, learned=learned
            )
            parts[DataEvidence.part_name] = self._evidence(fitted, smooth, unseen).to_part()
        return parts

    def _learned_effects(self) -> dict[str, LearnedEffect]:
        """From here on, the rows have weights under which nobody seems to have been treated."""
        effects, factors = {}, np.ones(len(self._data.rows))
        for name in self._spec.learned:
            self._progress(f"Learning the effect of {quoted(name)}")
            found = learn_effect(self._spec, name, self._data, self._avoid)
            effects[name], factors = found.effect, factors * found.as_if_untreated
            self._quality.learned[name], self._quality.arms[name] = found.mean, found.arms
            self._progress(
                f"On average, {quoted(name)} lowers the risk by {100 * found.mean.estimate:.1f} "
                f"points (95% interval {100 * found.mean.low:.1f} to {100 * found.mean.high:.1f})"
            )
        if effects:
            self._data = replace(self._data, weights=self._data.row_weights * factors)
        return effects

    def _forest(self) -> tuple[RiskModel, SmoothModel | None]:
        fitted = fit_forest(self._data, self._settings, self._avoid, self._progress)
        if self._settings.forest.get("class_weight"):
            probabilities = fitted.forest.probabilities(self._data.imputed_rows())
            if symptom := miscalibration(probabilities, self._data, is_weighted=True):
                raise SpecError(f"recommend.forest.class_weight: {symptom}; remove it")
        # With very few cases, leaving one out lowers its own risk so much that the AUC misleads.
        if np.sum(self._data.labels == self._avoid) >= _FEWEST_CASES_SCORED:
            self._quality.risk = risk_quality(self._data, self._avoid, fitted.left_out)
        if self._quality.risk:
            self._progress(f"Out-of-bag AUC: {self._quality.risk.auc:.3f}")
        return fitted.forest, fitted.smooth

    def _adopted(self, estimator: Any, held_out: Dataset | None) -> RiskModel:
        risk_model = adopt(estimator, self._data, held_out, self._avoid, self._progress)
        if held_out:
            risks = risk_model.risk(held_out.imputed_rows())
            self._quality.risk = risk_quality(held_out, self._avoid, risks)
        return risk_model

    def _effect_model(self) -> EffectModel:
        if count := len(self._data.schema.with_role("indirect")):
            self._progress(f"Fitting the kernel regression for {count} indirect features")
        model, self._quality.indirect = fit_and_score_effects(
            self._data.one_row_each(), self._settings
        )
        return model

    def _evidence(
        self, fitted: Fitted, smooth: SmoothModel | None, unseen: Dataset
    ) -> DataEvidence:
        """`smooth` is the smooth part of a blend. Any other risk model is taken as it is."""
        data, is_blended = self._data, smooth is not None
        if smooth is None:
            self._progress("Fitting a smooth model, to estimate the benefit of plans")
            signs = risk_signs(data.schema, self._settings)
            smooth = fit_smooth(_together(data, unseen), self._avoid, signs).posterior
        support = find_support(fitted, smooth, data, leaves_out=is_blended)
        self._quality.support = support
        if left_out := [name for name, each in support.items() if not each.advised]:
            self._progress(
                f"The data do not support moving {listed(left_out)}, so plans will not. To "
                "overrule that, give a feature needs_support = false"
            )
        columns = np.array([data.schema.columns[name] for name in left_out], np.int64)
        evidence = DataEvidence(smooth, 1.0, columns)
        if is_blended:
            return evidence
        return replace(evidence, share_that_holds=share_that_holds(fitted, evidence, unseen))


def risk_curve(model: RiskModel, data: Dataset, column: int) -> tuple[Floats, Floats]:
    """Some values of a feature, and at each the risk of some of the people: (values, people)."""
    rows, feature = data.sample(_PEOPLE_IN_A_CURVE).imputed_rows(), data.schema[column]
    seen = data.rows[:, column][~np.isnan(data.rows[:, column])]
    spread = np.quantile(
        np.unique(seen) if len(seen) else rows[:, column],
        np.linspace(0, 1, _VALUES_IN_A_CURVE),
        method="nearest",
    )
    values = np.unique(feature.levels or spread)
    varied = np.tile(rows, (len(values), 1))
    varied[:, column] = np.repeat(values, len(rows))
    if feature.role != "derived":
        derived = data.schema.derivation.fill(varied.copy())
        varied = np.where(np.isnan(derived), varied, derived)
    return values, model.risk(varied).reshape(len(values), -1)


def _check_directions(model: RiskModel, data: Dataset) -> None:
    """Our own forest keeps to them. Another model, or a derived feature, may not."""
    for column, feature in enumerate(data.schema):
        if feature.direction:
            risks = risk_curve(model, data, column)[1]
            if np.any(SIGNS[feature.direction] * np.diff(risks, axis=0) < -1e-6):
                raise SpecError(
                    f"features.{feature.name}.direction: for some people the risk goes the other "
                    "way. Give what is derived from it a direction too or, for your own estimator "
                    "or formula, constrain that"
                )


def _together(data: Dataset, held_out: Dataset) -> Dataset:
    """The rows of both. The table's are left out where they repeat a held-out row."""
    if held_out is data:
        return data
    repeated = {row.tobytes() for row in held_out.rows}
    data = data.subset(np.array([row.tobytes() not in repeated for row in data.rows]))
    rows, labels = np.vstack([data.rows, held_out.rows]), np.append(data.labels, held_out.labels)
    weights = None if data.weights is None else np.append(data.row_weights, held_out.row_weights)
    people = np.append(data.persons, len(data.rows) + held_out.persons)
    return replace(
        data, rows=rows, labels=labels, weights=weights, origin=None, people=people, treated=None
    )


def formula_risk(formula: str, data: Dataset, avoid: int) -> RiskModel:
    """The formula as a risk model, once it is known to give every row a risk."""
    model = FormulaRisk.from_part({"formula": formula}, data.schema, len(data.classes), avoid)
    risks = model.formula(data.imputed_rows())
    if count := np.count_nonzero(~((risks >= 0) & (risks <= 1))):
        raise SpecError(f"recommend.formula: gives no risk from 0 to 1 for {count:,} of the rows")
    return model


def risk_quality(data: Dataset, avoid: int, risks: Floats) -> RiskQuality | None:
    """Score each row's risk against its outcome, leaving out any risk that is NaN.

    It is None if the rows that are left all have the same outcome.
    """
    data, risks = data.subset(~np.isnan(risks)), np.clip(risks[~np.isnan(risks)], 0, 1)
    happened, weights = data.labels == avoid, data.weights
    if len(np.unique(happened)) < 2:
        return None
    rate = np.average(happened, weights=weights)
    return RiskQuality(
        auc=round(roc_auc_score(happened, risks, sample_weight=weights), 4),
        brier=round(brier_score_loss(happened, risks, sample_weight=weights), 4),
        brier_of_base_rate=round(rate * (1 - rate), 4),
        mean_risk=round(np.average(risks, weights=weights), 4),
        observed_rate=round(rate, 4),
    )
