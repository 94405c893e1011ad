"""Filling in what the spec leaves open about a feature, from its training column."""

import math
from typing import Any

import numpy as np

from nextbest.arrays import Floats
from nextbest.features.feature import SMALLEST_SIZE, Feature, FeatureSpec
from nextbest.messages import LARGEST_NUMBER

_STEPS_ACROSS_RANGE = 50


def complete(name: str, declared: FeatureSpec, column: Floats) -> Feature:
    """`column` holds the training values in array form, without the empty cells."""
    low, high = float(column.min()), float(column.max())
    typical = declared.decode(_typical(declared, column))
    defaults: dict[str, Any] = {"name": name, "label": name, "example": typical, "typical": typical}
    if declared.type != "boolean" and not declared.is_coded:
        defaults |= {"training_min": low, "training_max": high}
    if declared.is_numeric:
        step = round_step((high - low) / _STEPS_ACROSS_RANGE)
        is_whole = declared.type == "integer" or not np.any(column % 1)
        defaults["step"] = max(step, 1.0 if is_whole else SMALLEST_SIZE)
    if declared.role == "direct" and declared.type != "category":
        # A default limit gives way to a declared one that lies beyond the training range.
        if declared.advise_max is not None:
            defaults["advise_min"] = declared.decode(
                min(low, declared.encode_limit(declared.advise_max))
            )
        if declared.advise_min is not None:
            defaults["advise_max"] = declared.decode(
                max(high, declared.encode_limit(declared.advise_min))
            )
        defaults.setdefault("advise_min", declared.decode(low))
        defaults.setdefault("advise_max", declared.decode(high))
        defaults["scale"] = float(np.clip(high - low or 1.0, SMALLEST_SIZE, LARGEST_NUMBER))
    if declared.group is not None:
        defaults["price_in_group"] = declared.price
    return Feature.model_validate(defaults | declared.model_dump(exclude_none=True))


def round_step(at_most: float) -> float:
    """The largest 1, 2 or 5 times a power of ten that is no larger than `at_most`."""
    if at_most <= 0:
        return 1.0
    power = math.floor(math.log10(at_most))
    steps = (float(f"{digit}e{power}") for digit in (5, 2))
    return next((step for step in steps if step <= at_most), float(f"1e{power}"))


def _typical(feature: FeatureSpec, column: Floats) -> float:
    if feature.type in ("category", "boolean"):
        values, counts = np.unique(column, return_counts=True)
        return float(values[counts.argmax()])
    if feature.type == "number":
        # Twelve digits drop the binary noise that averaging two middle values leaves.
        return float(np.clip(float(f"{np.median(column):.12g}"), column.min(), column.max()))
    return float(np.quantile(column, 0.5, method="lower"))
