"""The columns that XGBoost or LightGBM was given with the pandas type `category`."""

from collections.abc import Iterator, Sequence
from typing import Any

from nextbest.errors import listed, quoted
from nextbest.features.feature import Feature
from nextbest.predict.own import from_lightgbm, from_xgboost
from nextbest.predict.own.foreign import refusal
from nextbest.predict.own.spellings import levels_among
from nextbest.predict.own.translate import kind_of


def pandas_categories(estimator: Any, features: list[Feature]) -> dict[str, list[Any]]:
    """The categories in the booster's own order, by feature name."""
    booster = next(_boosters(estimator), None)
    if booster is None:
        return {}
    by_name = {feature.name.replace(" ", "_"): feature for feature in features}
    names = [str(name).replace(" ", "_") for name in getattr(booster, "feature_names_in_", [])]
    # A ColumnTransformer puts its transformer's label in front of each name.
    inputs = [by_name.get(name) or by_name.get(name.partition("__")[2]) for name in names]
    is_xgboost = kind_of(booster).startswith("xgboost.")
    stored = from_xgboost.pandas_categories(booster) if is_xgboost else _placed(booster, inputs)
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
    if kind_of(part).startswith(("xgboost.XGB", "lightgbm.LGBM")):
        if part.__sklearn_is_fitted__():
            yield part
    elif isinstance(part, list | tuple):
        for child in part:
            yield from _boosters(child)
    elif hasattr(part, "predict_proba"):
        yield from _boosters(list(getattr(part, "__dict__", {}).values()))


def _placed(booster: Any, inputs: Sequence[Feature | None]) -> dict[int, list[Any]]:
    """LightGBM keeps its lists of categories in order, but not which inputs they belong to."""
    stored = from_lightgbm.pandas_categories(booster)
    positions = booster.booster_.params.get("categorical_column", [])
    if len(positions) != len(stored):  # An ordered category is coded, but split as a number.
        listing = [(at, feature) for at, feature in enumerate(inputs) if feature and feature.levels]
        positions = _first_fits(stored, listing)
        if None in positions or positions != _first_fits(stored[::-1], listing[::-1])[::-1]:
            raise refusal(
                "it is not clear which features it took as pandas categories; refit it behind an "
                "OrdinalEncoder"
            )
    return dict(zip(positions, stored, strict=True))


def _first_fits(stored: list[list[Any]], listing: list[tuple[int, Feature]]) -> list[int | None]:
    left = iter(listing)
    return [
        next((at for at, feature in left if len(levels_among(each, feature)) == len(each)), None)
        for each in stored
    ]
