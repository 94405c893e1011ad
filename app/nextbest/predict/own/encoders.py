"""Finding which of an estimator's inputs it treats as categories, and what it calls them."""

from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder


def encoded_columns(estimator: Any, names: list[str]) -> dict[str, list[Any]]:
    """The categories that a fitted encoder anywhere in the estimator knows, by feature name."""
    found: dict[str, list[Any]] = {}
    for name, categories in _encoded(estimator, names):
        found.setdefault(name, categories)
    return found


def _encoded(part: Any, names: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    """`names` are the columns that reach this part, which may itself see only an array."""
    if hasattr(part, "feature_names_in_"):
        names = _unlabelled(part.feature_names_in_, names)
    elif getattr(part, "n_features_in_", len(names)) != len(names):
        names = []  # It sits in a wrapper that hands it only some of the columns.
    if isinstance(part, OneHotEncoder | OrdinalEncoder | TargetEncoder):
        for name, categories in zip(names, getattr(part, "categories_", []), strict=False):
            yield name, categories.tolist()
    elif isinstance(part, Pipeline):
        for _, step in part.steps:
            yield from _encoded(step, names)
            names = _names_after(step, names)
    elif isinstance(part, ColumnTransformer) and names:
        for label, transformer, _ in getattr(part, "transformers_", []):
            positions = part._transformer_to_input_indices[label]
            yield from _encoded(transformer, [names[position] for position in positions])
    elif isinstance(part, list | tuple):
        for child in part:
            yield from _encoded(child, names)
    elif isinstance(part, BaseEstimator) or hasattr(part, "predict_proba"):
        yield from _encoded(list(getattr(part, "__dict__", {}).values()), names)


def _names_after(step: Any, names: Sequence[str]) -> Sequence[str]:
    if step in (None, "passthrough"):
        return names
    try:
        after = step.get_feature_names_out(getattr(step, "feature_names_in_", names))
    except (AttributeError, ValueError):
        return []
    return _unlabelled(after, names)


def _unlabelled(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """A ColumnTransformer puts its transformer's label in front of each name."""
    return [name if name in known else name.partition("__")[2] or name for name in names]
