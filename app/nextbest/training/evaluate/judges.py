"""Models of other rows that judge a plan. Each favours its own family, so there are three."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from nextbest.arrays import Floats
from nextbest.fitted.derived import with_derived
from nextbest.fitted.parts import Fitted
from nextbest.fitted.ratios import under_hazard_ratio
from nextbest.plan.replies import Plan
from nextbest.plan.request import IndirectMode
from nextbest.training.data.dataset import Dataset
from nextbest.training.effects import fit_effects
from nextbest.training.forest import encode, grow, one_hot_inputs

# These stay fixed when nextbest's own defaults change, so that judged figures stay comparable.
JUDGE_LEAF, _TREES = 5, 300
FAMILIES = ("forest", "boosting", "smooth")
_MOST_ROWS = 50_000


class Judges:
    """Plain scikit-learn models, which share nothing with the way that nextbest fits a risk."""

    def __init__(self, data: Dataset, adviser: Fitted, leaf: int = JUDGE_LEAF) -> None:
        self._adviser, avoid = adviser, adviser.risk_model.avoid
        # It has its own seed, so that it shares no bootstrap sample with a forest that it checks.
        forest = RandomForestClassifier(_TREES, min_samples_leaf=leaf, random_state=7919)
        self._forest, self._effects = (
            grow(forest, data, avoid)[0],
            fit_effects(data.one_row_each(), adviser.settings),
        )
        self._inputs = one_hot_inputs(data.schema)
        boosting = HistGradientBoostingClassifier(
            learning_rate=0.05, max_iter=150, max_depth=3, early_stopping=False, random_state=0
        )
        smooth = make_pipeline(
            SplineTransformer(n_knots=3, degree=2),
            StandardScaler(),
            LogisticRegression(max_iter=1000),
        )
        # Lighter rows are a stronger penalty. scikit-learn 1.10 renames the setting itself.
        self._others = [
            self._fitted(boosting, data, avoid, weight=1),
            self._fitted(smooth, data, avoid, weight=0.03),
        ]

    def risks(self, row: Floats, plans: Sequence[Plan], mode: IndirectMode) -> Floats:
        """(plans, families, 2): the risk before and after each of one person's plans."""
        rows = np.vstack([self._rows(row, plan, mode) for plan in plans])
        inputs = encode(rows, self._inputs)
        risks = [self._forest.risk(rows)]
        risks += [each.predict_proba(inputs)[:, 1] for each in self._others]
        by_plan = np.reshape(risks, (len(FAMILIES), len(plans), 2)).swapaxes(0, 1)
        logs = np.log([[[1, plan.hazard_ratio]] * len(FAMILIES) for plan in plans])
        return under_hazard_ratio(by_plan.ravel(), logs.ravel()).reshape(by_plan.shape)

    def _fitted(self, estimator: Any, data: Dataset, avoid: int, weight: float) -> Any:
        data = data.sample(_MOST_ROWS)
        inputs, happened = encode(data.imputed_rows(), self._inputs), data.labels == avoid
        if happened.all() or not happened.any():
            # With one outcome there is nothing to learn, so no change makes a difference.
            return DummyClassifier().fit(inputs[:2], [False, True])
        key = "logisticregression__" * isinstance(estimator, Pipeline) + "sample_weight"
        return estimator.fit(inputs, happened, **{key: weight * data.row_weights * data.shares})

    def _rows(self, row: Floats, plan: Plan, mode: IndirectMode) -> Floats:
        """(2, features): what a judge sees before and after the plan."""
        schema, actions = self._adviser.schema, self._adviser.actions
        rows = np.array([row, [f.encode(plan.instance_after[f.name]) for f in schema]])
        if plan.actions or plan.hazard_ratio != 1:
            # No judge can check what the spec states, so the plan's own effects are taken as given.
            taken = [actions.names.index(each.action) for each in plan.actions]
            in_ratios = actions.moved[(actions.touches & ~actions.counted)[taken].any(axis=0)]
            rows[1, in_ratios] = row[in_ratios]
            return self._adviser.ratios.split(
                rows, np.zeros((2, 0), bool), row, schema.derivation
            ).seen
        columns = np.array([schema.columns[change.feature] for change in plan.changes], np.int64)
        effects = with_derived(self._effects.for_person(row, mode), schema.derivation)
        rows = effects.rows(columns, rows[:, columns])
        # The judge's own effects may leave a formula undefined, and then it keeps today's value.
        return np.where(np.isnan(rows), row, rows)
