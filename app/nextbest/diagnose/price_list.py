"""The tests that are still on offer, at today's prices."""

from collections.abc import Collection, Mapping

import numpy as np

from nextbest.arrays import Records, frozen
from nextbest.diagnose.beliefs import Beliefs
from nextbest.diagnose.planning.situation import NO_GROUP, TEST
from nextbest.features.schema import Schema


class PriceList:
    def __init__(self, schema: Schema, beliefs: Beliefs) -> None:
        bins = beliefs.bins
        groups = sorted({feature.group for feature in schema if feature.group is not None})
        tests = np.zeros(len(schema), TEST)
        tests["column"] = np.arange(len(schema))
        tests["first_answer"], tests["answers"] = bins.first[:-1], bins.counts
        tests["price"] = [feature.price for feature in schema]
        tests["price_in_group"] = [
            f.price if f.price_in_group is None else f.price_in_group for f in schema
        ]
        tests["group"] = [NO_GROUP if f.group is None else groups.index(f.group) for f in schema]
        tests["synergy"] = beliefs.synergy
        self._tests = frozen(tests)

    def on_offer(
        self, observed: Collection[int], unavailable: Collection[int], prices: Mapping[int, float]
    ) -> Records:
        """`prices` hold whatever the test's group."""
        tests = self._tests.copy()
        for group in set(tests["group"][list(observed)].tolist()) - {NO_GROUP}:
            members = tests["group"] == group
            tests["price"][members] = tests["price_in_group"][members]
            tests["group"][members] = NO_GROUP
        for column, price in prices.items():
            tests["price"][column] = tests["price_in_group"][column] = price
        return frozen(np.delete(tests, [*observed, *unavailable]))
