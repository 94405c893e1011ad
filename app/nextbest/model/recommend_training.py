"""Fitting the parts that /recommend and /predict need."""

from collections.abc import Callable

import numpy as np

from nextbest.arrays import Part
from nextbest.effects.joint import JointKernelRegression
from nextbest.effects.joint_fitting import fit_kernel
from nextbest.errors import SpecError
from nextbest.model.scores import risk_quality
from nextbest.model.sources import Sources
from nextbest.recommend.cross_fitting import cross_fit
from nextbest.recommend.levers import LeverSet
from nextbest.recommend.predictor import Predictor
from nextbest.recommend.recommender import Recommender
from nextbest.risk import stored
from nextbest.risk.importers.adopt import adopt, read_estimator
from nextbest.risk.importers.source_trees import refusal
from nextbest.risk.model import RiskModel
from nextbest.risk.outliers import OutlierDetector
from nextbest.risk.training import fit_forest
from nextbest.risk.trees import Forest
from nextbest.spec.model_toml import RecommendSpec, Spec
from nextbest.spec.values import Choices
from nextbest.storage.manifest import CrossCheckQuality, IndirectQuality, Quality
from nextbest.tables.dataset import Dataset, read_more_rows

_ROWS_SCORED = 2000


class AdviceFitter:
    """Fills in `quality` as it goes."""

    def __init__(
        self,
        spec: Spec,
        settings: RecommendSpec,
        data: Dataset,
        quality: Quality,
        progress: Callable[[str], None],
    ) -> None:
        self._spec, self._settings, self._data = spec, settings, data
        self._quality, self._progress = quality, progress
        try:
            self._avoid = Choices(data.classes).position(spec.target.avoid)
        except ValueError as error:
            raise SpecError(f"target.avoid: {error}") from None

    def parts(self, sources: Sources) -> dict[str, Part]:
        settings, data = self._settings, self._data
        unseen: Dataset | None = data
        if settings.estimator is None:
            risk_model: RiskModel = self._forest()
        else:
            estimator = sources.estimator
            if estimator is None:
                estimator = read_estimator(sources.home / settings.estimator)
            risk_model = adopt(estimator, data, self._progress)
            self._check_direction(risk_model)
            unseen = self._held_out(sources, risk_model)
        kernel, rows = self._kernel(), data.imputed_rows()
        ordered = np.flatnonzero([feature.type != "category" for feature in data.schema])
        parts = stored.to_parts(risk_model) | {
            "levers": {"spreads": rows.std(axis=0)},
            "typicality": OutlierDetector.fit(rows, ordered).to_part(),
        }
        if kernel:
            parts["kernel"] = kernel.to_part()
        if unseen and settings.cross_check:
            predictor = Predictor(data.schema, data.classes, risk_model, self._avoid, kernel)
            recommender = Recommender(predictor, LeverSet(data.schema, rows.std(axis=0)), settings)
            parts["cross_check"] = self._cross_check(recommender, unseen)
        return parts

    def _forest(self) -> Forest:
        fitted = fit_forest(self._data, self._settings, self._avoid, self._progress)
        if fitted.out_of_bag is not None:
            self._quality.risk = risk_quality(
                self._data.labels == self._avoid, fitted.out_of_bag[:, self._avoid]
            )
        if self._quality.risk:
            self._progress(f"Out-of-bag AUC: {self._quality.risk.auc:.3f}")
        return fitted.forest

    def _check_direction(self, risk_model: RiskModel) -> None:
        """Classes 0 and 1 match whichever way round they are meant."""
        data = self._data.sample(_ROWS_SCORED)
        had_it = data.labels == self._avoid
        risks = risk_model.probabilities(data.imputed_rows())[:, self._avoid]
        if (quality := risk_quality(had_it, risks)) is None:
            return
        self._progress(f"Its AUC on this table, which it may have seen, is {quality.auc:.3f}")
        spread_by_chance = np.sqrt((len(risks) + 1) / (12 * had_it.sum() * (~had_it).sum()))
        if quality.auc < 0.5 - 4 * spread_by_chance:
            raise refusal(
                "gives those who had the outcome the lower risk (AUC "
                f"{quality.auc:.2f}); its classes, or its columns, mean something else than the "
                "spec's"
            )

    def _held_out(self, sources: Sources, risk_model: RiskModel) -> Dataset | None:
        if self._settings.held_out is None:
            return None
        source = sources.held_out
        if source is None:
            source = sources.home / self._settings.held_out
        rows = read_more_rows(self._spec, source, self._data)
        risks = risk_model.probabilities(rows.imputed_rows())[:, self._avoid]
        self._quality.risk = risk_quality(rows.labels == self._avoid, risks)
        return rows

    def _kernel(self) -> JointKernelRegression | None:
        schema = self._data.schema
        if not (count := len(schema.with_role("indirect"))):
            return None
        self._progress(f"Fitting the kernel regression for {count} indirect features")
        fitted = fit_kernel(self._data, self._settings.bandwidth)
        kernel = fitted.kernel
        for position in np.argsort(kernel.output_columns):
            self._quality.indirect[schema[kernel.output_columns[position]].name] = IndirectQuality(
                sigma=kernel.sigmas[position], r_squared=round(fitted.r_squared[position], 4)
            )
        return kernel

    def _cross_check(self, recommender: Recommender, rows: Dataset) -> Part:
        def refit(part: Dataset) -> RiskModel:
            if self._settings.estimator is not None:
                return recommender.predictor.risk_model
            settings = self._settings.model_copy(
                update={"forest": self._settings.forest | {"oob_score": False}}
            )
            return fit_forest(part, settings, self._avoid, lambda _: None).forest

        self._progress("Cross-fitting, to learn how much of a plan's drop holds up")
        fitted = cross_fit(recommender, rows, refit)
        if len(fitted.drops):
            claimed, _, judged = fitted.drops.mean(axis=0).round(4)
            self._quality.cross_check = CrossCheckQuality(
                plans=len(fitted.drops), mean_claimed_drop=claimed, mean_judged_drop=judged
            )
            self._progress(
                f"Trial plans claimed {claimed:.1%} on average, and a judge saw {judged:.1%}"
            )
        return fitted.cross_check.to_part()
