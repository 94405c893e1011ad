"""What the estimator calls each of a feature's values.

An encoder may ignore a spelling that it does not know, and so answer wrongly in silence.
"""

import math
from contextlib import suppress
from typing import Any

from nextbest.errors import listed, quoted
from nextbest.features.feature import Feature
from nextbest.messages import Value
from nextbest.predict.own.foreign import refusal

_MISSING_TO_PANDAS = {"None", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"}


def spellings_for(
    feature: Feature, encoded: list[Any] | None, written: dict[float, Value]
) -> list[Any] | None:
    """None for a plain number. Its encoder knows `encoded`, and the table has `written`."""
    if encoded is not None and not (feature.levels and feature.role != "indirect"):
        _check_encoded_number(feature, encoded)
    is_plain_number = not (feature.is_coded or feature.type == "boolean" or encoded)
    if is_plain_number or not feature.levels or feature.role == "indirect":
        return None
    ours = dict(zip(feature.levels, feature.values or [0, 1], strict=True)) | written
    if encoded is None:
        return [ours[level] for level in feature.levels]

    theirs = levels_among(encoded, feature)
    # Such a category reached the encoder as a missing value, if pandas read the table.
    gaps = {level: math.nan for level, value in ours.items() if value in _MISSING_TO_PANDAS}
    only_ours = ours.keys() - theirs.keys() - gaps.keys()
    only_theirs = [c for c in encoded if c not in theirs.values() and isinstance(c, str | int)]
    if not theirs or (only_ours and only_theirs):
        raise refusal(
            f"knows {quoted(feature.name)} as {listed(encoded)}, and the spec as "
            f"{listed(ours.values())}; spell the table's values as it does"
        )
    return [(ours | gaps | theirs)[level] for level in feature.levels]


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
