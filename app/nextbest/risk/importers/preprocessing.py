"""The steps in front of the trees, and whether they can be folded into the trees' splits.

They can if each column that they put out follows from one feature alone, and never falls as a
number rises, apart from a few marked values.
"""

from collections.abc import Iterator
from typing import Any

from sklearn import compose, feature_selection, impute, model_selection, pipeline, preprocessing
from sklearn.frozen import FrozenEstimator

from nextbest.risk.importers.source_trees import NotCompilableError

# Exact types, because a subclass may do anything. Every imputer leaves a complete row as it is.
_COLUMN_BY_COLUMN = {
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"),
    *("PowerTransformer", "QuantileTransformer"),
    *("SimpleImputer", "KNNImputer", "IterativeImputer", "MissingIndicator"),
    *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"),
}
_SEARCHES = model_selection.GridSearchCV | model_selection.RandomizedSearchCV


def unwrapped(estimator: Any) -> tuple[list[Any], Any]:
    """The steps that prepare the input, in order, and the classifier behind them."""
    if isinstance(estimator, _SEARCHES):
        return unwrapped(estimator.best_estimator_)
    if type(estimator) is FrozenEstimator:
        return unwrapped(estimator.estimator)
    if type(estimator) is not pipeline.Pipeline:
        return [], estimator
    *first, last = (step for _, step in estimator.steps)
    more, classifier = unwrapped(last)
    return [step for step in first if step not in (None, "passthrough")] + more, classifier


def prepared(steps: list[Any], table: Any) -> Any:
    for step in steps:
        table = step.transform(table)
    return table


def markers(steps: list[Any]) -> list[float]:
    """The numbers, such as 0 or -999, that an imputer takes for missing.

    Raises NotCompilableError if a step cannot be folded.
    """
    found = []
    for step in _plain_steps(steps):
        kind = type(step)
        is_ours = kind.__module__.startswith("sklearn.")
        is_selector = isinstance(step, feature_selection.SelectorMixin)
        is_identity = kind is preprocessing.FunctionTransformer and step.func is None
        if not (is_ours and (kind.__name__ in _COLUMN_BY_COLUMN or is_selector or is_identity)):
            raise NotCompilableError(f"its {kind.__name__} is no scaler, imputer or encoder")
        marker = getattr(step, "missing_values", None)
        if isinstance(marker, int | float) and marker == marker:
            if kind not in (impute.SimpleImputer, impute.MissingIndicator):
                raise NotCompilableError(f"its {kind.__name__} replaces the number {marker}")
            found.append(float(marker))
    return found


def _plain_steps(steps: list[Any]) -> Iterator[Any]:
    for step in steps:
        if type(step) is pipeline.Pipeline:
            yield from _plain_steps([inner for _, inner in step.steps])
        elif type(step) is compose.ColumnTransformer:
            yield from _plain_steps([inner for _, inner, _ in step.transformers_])
        elif type(step) is pipeline.FeatureUnion:
            yield from _plain_steps([inner for _, inner in step.transformer_list])
        elif step not in (None, "passthrough", "drop"):
            yield step
