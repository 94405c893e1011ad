"""The columns that XGBoost or LightGBM was given with the pandas type `category`."""

from contextlib import suppress
from typing import Any

from nextbest.errors import SpecError, listed, quoted
from nextbest.features.feature import Feature
from nextbest.predict.own import from_lightgbm, from_xgboost
from nextbest.predict.own.preprocessing import unwrapped
from nextbest.predict.own.translate import kind_of


def pandas_categories(estimator: Any, features: list[Feature]) -> dict[int, list[Any]]:
    """The categories in the estimator's own order, by the position of its input."""
    steps, classifier = unwrapped(estimator)
    library = None if steps else kind_of(classifier).partition(".")[0]
    found = {}
    if library == "xgboost":
        found = from_xgboost.pandas_categories(classifier)
    elif library == "lightgbm" and (stored := from_lightgbm.pandas_categories(classifier)):
        positions = classifier.booster_.params.get("categorical_column", [])
        if len(positions) != len(stored):  # An ordered category is coded, but split as a number.
            positions = _matching(stored, features)
        found = dict(zip(positions, stored, strict=True))
    for position, categories in found.items():
        feature = features[position]
        known = _levels(feature, categories)
        # LightGBM has a rule for a category that it never saw, and XGBoost has none.
        if not feature.levels or (library == "xgboost" and not known >= set(feature.levels)):
            raise SpecError(
                f"recommend.estimator: knows {quoted(feature.name)} as the categories "
                f"{listed(categories)}; declare it as a category with those values"
            )
    return found


def _matching(stored: list[list[Any]], features: list[Feature]) -> list[int]:
    """Each list of categories belongs to a feature with such values. It must be clear to which."""

    def in_turn(lists: list[list[Any]], positions: list[int]) -> list[int | None]:
        left = iter(positions)
        return [
            next((p for p in left if len(_levels(features[p], each)) == len(each)), None)
            for each in lists
        ]

    candidates = [position for position, feature in enumerate(features) if feature.levels]
    earliest, latest = in_turn(stored, candidates), in_turn(stored[::-1], candidates[::-1])[::-1]
    if None in earliest or earliest != latest:
        raise SpecError(
            "recommend.estimator: it is not clear which features it took as pandas categories; "
            "refit it behind an OrdinalEncoder"
        )
    return [position for position in earliest if position is not None]


def _levels(feature: Feature, categories: list[Any]) -> set[float]:
    levels = set()
    for category in categories:
        with suppress(ValueError):
            levels.add(feature.encode(category))
    return levels
