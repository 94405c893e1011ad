"""Rows on which a wrongly translated split would show."""

import numpy as np

from nextbest.arrays import Floats
from nextbest.features.schema import Schema
from nextbest.predict.forest import LEAF, NO_SUBSET, Forest
from nextbest.predict.own.tracing import listed_values

_WALKS = 300


def borderline_rows(forest: Forest, schema: Schema, rows: Floats) -> Floats:
    """Rows walk down trees. At each split, copies take the nearest value on either side of it."""
    rng, found = np.random.default_rng(0), []
    for root, row in zip(rng.choice(forest.roots, _WALKS), rng.choice(rows, _WALKS), strict=True):
        node = forest.nodes[root]
        while (column := node["column"]) != LEAF:
            feature, threshold = schema[column], node["threshold"]
            values = [threshold, np.nextafter(threshold, np.inf)]
            if listed_values(feature):
                values = [rng.choice(listed_values(feature))]
            elif feature.type == "integer" and feature.role != "indirect":
                values = [np.floor(threshold), np.floor(threshold) + 1]
            for value in values:
                if feature.bounds[0] <= value <= feature.bounds[1] and abs(value) < 1e30:
                    found.append(np.where(np.arange(len(row)) == column, value, row))
            goes_left = row[column] <= threshold
            if node["subset"] != NO_SUBSET:
                goes_left = forest.members[node["subset"] + int(row[column])]
            node = forest.nodes[node["left" if goes_left else "right"]]
    return np.array(found).reshape(-1, len(schema))
