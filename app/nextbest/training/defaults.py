"""Filling in what a feature's declaration leaves out, from the training data or without any."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nextbest.api import LARGEST_NUMBER
from nextbest.arrays import Floats
from nextbest.errors import SpecError
from nextbest.spec.derived import Derivation
from nextbest.spec.features import SMALLEST_SIZE, Feature, FeatureSpec

_STEPS_ACROSS_RANGE = 50
_STEPS_ACROSS_SPREAD = 10
_USUAL_ADVICE = (0.05, 0.95)


def complete(name: str, declared: FeatureSpec, column: Floats) -> Feature:
    """Fill in a declared feature's defaults from the training data.

    `column`, of shape (values,), holds the training values in array form, without empty cells.
    """
    low, high = float(column.min()), float(column.max())
    typical = declared.decode(_typical(declared, column))
    defaults: dict[str, Any] = {"name": name, "label": name, "example": typical, "typical": typical}
    if declared.default is not None:
        defaults["example"] = declared.default
    if declared.type != "boolean" and not declared.is_coded:
        defaults |= {"training_min": low, "training_max": high}
    if declared.is_numeric:
        step = _round_step(
            min((high - low) / _STEPS_ACROSS_RANGE, _spread(column) / _STEPS_ACROSS_SPREAD)
        )
        is_whole = declared.type == "integer" or not np.any(column % 1)
        defaults["step"] = max(step, 1.0 if is_whole else SMALLEST_SIZE)
        if (usual := np.quantile(column, [0.1, 0.9], method="nearest").tolist())[0] < usual[1]:
            defaults["usual"] = tuple(usual)
    if declared.role == "direct" and declared.type != "category":
        whole_range = high - low
        # The ends of a table hold errors and the very ill, whom nobody should be told to resemble.
        if declared.is_numeric:
            low, high = np.quantile(column, _USUAL_ADVICE, method="nearest").tolist()
        scale = high - low or whole_range or 1.0
        defaults["scale"] = float(np.clip(scale, SMALLEST_SIZE, LARGEST_NUMBER))
        if declared.advise_values:
            low, high = min(low, *declared.advised_levels), max(high, *declared.advised_levels)
        # If only one limit is declared, and lies beyond the other's default, that default moves to
        # meet it, so that the two never cross.
        if declared.advise_max is not None:
            low = min(low, declared.encode_limit(declared.advise_max))
        if declared.advise_min is not None:
            high = max(high, declared.encode_limit(declared.advise_min))
        defaults |= {"advise_min": declared.decode(low), "advise_max": declared.decode(high)}
    if declared.group is not None:
        defaults["price_in_group"] = declared.price
    return Feature.model_validate(defaults | declared.model_dump(exclude_none=True))


def complete_without_table(declared: Mapping[str, FeatureSpec]) -> list[Feature]:
    """Fill in the defaults from each feature's own limits. Nobody's typical value is known."""
    features = [_from_limits(name, feature) for name, feature in declared.items()]
    example = np.array([[feature.encode(feature.example) for feature in features]])
    derived = np.nan_to_num(Derivation(declared).fill(example)[0])
    return [
        f.model_copy(update={"example": f.decode(np.clip(value, *f.bounds))}) if f.formula else f
        for f, value in zip(features, derived, strict=True)
    ]


def _from_limits(name: str, declared: FeatureSpec) -> Feature:
    (low, high), is_direct = declared.bounds, declared.role == "direct"
    if not declared.is_numeric and not declared.levels:
        raise SpecError(f"features.{name}.values: is required, since there is no table")
    if declared.levels or None not in (declared.min, declared.max):
        column = np.array(declared.levels or np.linspace(low, high, 101))
    elif is_direct and declared.scale is None:
        raise SpecError(f"features.{name}: needs a scale, or a min and a max, with no table")
    else:
        column = np.linspace(0, declared.scale or 1, 101) + np.clip(0, low, high)
    column = np.clip(column.round() if declared.type == "integer" else column, low, high)
    update: dict[str, Any] = dict.fromkeys(["typical", "training_min", "training_max"])
    update["usual"] = declared.usual
    if is_direct and declared.is_numeric:
        limits = {"advise_min": low, "advise_max": high}
        if declared.scale is None:
            update["scale"] = max(high - low, SMALLEST_SIZE)
        update |= {key: limit for key, limit in limits.items() if getattr(declared, key) is None}
    return complete(name, declared, column).model_copy(update=update)


def _spread(column: Floats) -> float:
    """The interquartile range, which outliers cannot inflate.

    If over half of the values are the same, as with zeros, it is how far the others typically are.
    """
    low, middle, high = np.quantile(column, [0.25, 0.5, 0.75])
    others = column[column != middle]
    if 2 * len(others) >= len(column) or not len(others):
        return float(high - low)
    return float(np.median(np.abs(others - middle)))


def _round_step(at_most: float) -> float:
    """The largest 1, 2 or 5 times a power of ten that is no larger than `at_most`."""
    if at_most <= 0:
        return 1.0
    power = math.floor(math.log10(at_most))
    steps = (float(f"{digit}e{power}") for digit in (5, 2))
    return next((step for step in steps if step <= at_most), float(f"1e{power}"))


def _typical(feature: FeatureSpec, column: Floats) -> float:
    """The mode of a category or boolean, and otherwise a median that the feature can take."""
    if feature.type in ("category", "boolean"):
        values, counts = np.unique(column, return_counts=True)
        return float(values[counts.argmax()])
    if feature.type == "number":
        # Twelve digits drop the binary noise that averaging two middle values leaves.
        return float(np.clip(float(f"{np.median(column):.12g}"), column.min(), column.max()))
    return float(np.quantile(column, 0.5, method="lower"))
