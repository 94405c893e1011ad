"""Which inputs an estimator treats as categories, and how it spells their values."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from nextbest.errors import listed, quoted
from nextbest.messages import Value
from nextbest.risk.importers import from_lightgbm, from_xgboost
from nextbest.risk.importers.source_trees import refusal, type_name
from nextbest.spec.features import Feature

_MISSING_TO_PANDAS = {"None", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"}


def spellings_for(
    feature: Feature, encoded: list[Any] | None, written: dict[float, Value]
) -> list[Any] | None:
    """What to pass to the estimator for each level of the feature. None for a plain number.

    `encoded` holds the categories that the estimator's encoder knows for this feature, if it has
    one. `written` holds the table's spelling of each level.
    """
    if encoded is not None and not (feature.levels and feature.role != "indirect"):
        _check_encoded_number(feature, encoded)
    is_plain_number = not (feature.is_coded or feature.type == "boolean" or encoded)
    if is_plain_number or not feature.levels or feature.role == "indirect":
        return None
    ours = dict(zip(feature.levels, feature.values or [0, 1], strict=True)) | written
    if encoded is None:
        return [ours[level] for level in feature.levels]

    theirs = levels_among(encoded, feature)
    # If pandas read the table, a category such as "None" reached the encoder as NaN.
    as_missing = {level: math.nan for level, value in ours.items() if value in _MISSING_TO_PANDAS}
    only_ours = ours.keys() - theirs.keys() - as_missing.keys()
    only_theirs = [c for c in encoded if c not in theirs.values() and isinstance(c, str | int)]
    if not theirs or (only_ours and only_theirs):
        raise refusal(
            f"knows {quoted(feature.name)} as {listed(encoded)}, and the spec as "
            f"{listed(ours.values())}; spell the table's values as it does"
        )
    return [(ours | as_missing | theirs)[level] for level in feature.levels]


def levels_among(categories: list[Any], feature: Feature) -> dict[float, Any]:
    """The categories that are values of the feature, by their array form."""
    found = {}
    for category in categories:
        with suppress(ValueError):
            found[feature.encode(category)] = category
    return found


def _check_encoded_number(feature: Feature, encoded: list[Any]) -> None:
    if feature.role != "fixed":
        raise refusal(
            f"encodes {quoted(feature.name)} as a category, so it cannot take the in-between "
            "values that a plan may give it; make it fixed, or a direct ordinal or category"
        )
    if any(isinstance(category, str) for category in encoded):
        raise refusal(
            f"knows {quoted(feature.name)} as the texts {listed(encoded)}; give that feature the "
            "type category"
        )


def encoded_columns(estimator: Any, names: list[str]) -> dict[str, list[Any]]:
    """The categories that a fitted encoder anywhere in the estimator knows, by feature name."""
    found: dict[str, list[Any]] = {}
    for name, categories in _encoder_categories(estimator, names):
        found.setdefault(name, categories)
    return found


def _encoder_categories(part: Any, names: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    """The column name and the categories of each encoded column in this part of an estimator.

    `names` are the columns that reach the part. They are passed down because a part that was fitted
    on an array does not know them.
    """
    if hasattr(part, "feature_names_in_"):
        names = _without_prefixes(part.feature_names_in_, names)
    elif getattr(part, "n_features_in_", len(names)) != len(names):
        names = []  # It sits in a wrapper that hands it only some of the columns.
    if isinstance(part, OneHotEncoder | OrdinalEncoder | TargetEncoder):
        for name, categories in zip(names, getattr(part, "categories_", []), strict=False):
            yield name, categories.tolist()
    elif isinstance(part, Pipeline):
        for _, step in part.steps:
            yield from _encoder_categories(step, names)
            names = _names_after(step, names)
    elif isinstance(part, ColumnTransformer) and names:
        for label, transformer, _ in getattr(part, "transformers_", []):
            positions = part._transformer_to_input_indices[label]
            yield from _encoder_categories(transformer, [names[position] for position in positions])
    elif isinstance(part, list | tuple):
        for child in part:
            yield from _encoder_categories(child, names)
    elif isinstance(part, BaseEstimator) or hasattr(part, "predict_proba"):
        yield from _encoder_categories(list(getattr(part, "__dict__", {}).values()), names)


def _names_after(step: Any, names: Sequence[str]) -> Sequence[str]:
    if step in (None, "passthrough"):
        return names
    try:
        after = step.get_feature_names_out(getattr(step, "feature_names_in_", names))
    except (AttributeError, ValueError):
        return []
    return _without_prefixes(after, names)


def _without_prefixes(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Remove the "label__" that a ColumnTransformer puts in front of each name."""
    return [name if name in known else name.partition("__")[2] or name for name in names]


def pandas_categories(estimator: Any, features: list[Feature]) -> dict[str, list[Any]]:
    """By feature name, the pandas categories that XGBoost or LightGBM was fitted on, in order."""
    booster = next(_boosters(estimator), None)
    if booster is None:
        return {}
    by_name = {feature.name.replace(" ", "_"): feature for feature in features}
    names = [str(name).replace(" ", "_") for name in getattr(booster, "feature_names_in_", [])]
    # A ColumnTransformer puts its transformer's label in front of each name.
    inputs = [by_name.get(name) or by_name.get(name.partition("__")[2]) for name in names]
    is_xgboost = type_name(booster).startswith("xgboost.")
    stored = (
        from_xgboost.pandas_categories(booster)
        if is_xgboost
        else _lightgbm_categories(booster, inputs)
    )
    found = {}
    for position, categories in stored.items():
        if position >= len(inputs) or (feature := inputs[position]) is None:
            continue
        known = levels_among(categories, feature).keys()
        # LightGBM has a rule for a category that it never saw, and XGBoost has none.
        if not feature.levels or (is_xgboost and not known >= set(feature.levels)):
            raise refusal(
                f"knows {quoted(feature.name)} as the categories {listed(categories)}; declare it "
                "as a category with those values"
            )
        found[feature.name] = categories
    return found


def _boosters(part: Any) -> Iterator[Any]:
    if type_name(part).startswith(("xgboost.XGB", "lightgbm.LGBM")):
        if part.__sklearn_is_fitted__():
            yield part
    elif isinstance(part, list | tuple):
        for child in part:
            yield from _boosters(child)
    elif hasattr(part, "predict_proba"):
        yield from _boosters(list(getattr(part, "__dict__", {}).values()))


def _lightgbm_categories(booster: Any, inputs: Sequence[Feature | None]) -> dict[int, list[Any]]:
    """By input position, the pandas categories that LightGBM was fitted on.

    LightGBM stores the lists in order, but not always which inputs they belong to. They are then
    matched to the features from both ends, and the match counts only if the two agree.
    """
    stored = from_lightgbm.pandas_categories(booster)
    positions = booster.booster_.params.get("categorical_column", [])
    if len(positions) != len(stored):  # An ordered category is coded, but split as a number.
        candidates = [
            (at, feature) for at, feature in enumerate(inputs) if feature and feature.levels
        ]
        positions = _greedy_match(stored, candidates)
        if None in positions or positions != _greedy_match(stored[::-1], candidates[::-1])[::-1]:
            raise refusal(
                "it is not clear which features it took as pandas categories; refit it behind an "
                "OrdinalEncoder"
            )
    return dict(zip(positions, stored, strict=True))


def _greedy_match(
    stored: list[list[Any]], candidates: list[tuple[int, Feature]]
) -> list[int | None]:
    """For each list in turn, the position of the next feature that has all of its categories."""
    remaining = iter(candidates)
    return [
        next(
            (at for at, feature in remaining if len(levels_among(each, feature)) == len(each)), None
        )
        for each in stored
    ]
