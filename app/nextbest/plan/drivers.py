"""Each feature's part in a person's risk: its Shapley value, against a typical person.

The value of a set of features is the risk of the typical person once those are made the patient's.
With few differences every set is tried. With more, random orders are, each with its reverse. That
is exact for sums and for products of two, and the parts always add up to the whole difference.
"""

from functools import lru_cache
from math import comb

import numpy as np
from scipy.sparse import csr_array

from nextbest.arrays import Bools, Floats, frozen
from nextbest.fitted.parts import Fitted
from nextbest.plan.replies import Driver

_MOST_ROWS_FOR_TREES, _MOST_ROWS = 256, 1024


def drivers_of(fitted: Fitted, row: Floats, risk: float) -> tuple[float, list[Driver]]:
    """The typical person's risk, and the parts of the difference from it, largest first."""
    schema, typical = fitted.schema, fitted.typical_person
    entered = [c for c, feature in enumerate(schema) if feature.role != "derived"]
    differing = [c for c in entered if row[c] != typical[c] and c in fitted.risk_reads]
    most = _MOST_ROWS_FOR_TREES if fitted.risk_model.trees else _MOST_ROWS
    sets, weights = _design(len(differing), most)

    rows = np.tile(typical, (len(sets), 1))
    rows[:, differing] = np.where(sets, row[differing], typical[differing])
    schema.derivation.fill(rows)
    risks = fitted.risk_model.risk(np.where(np.isnan(rows), row, rows))
    # The patient's own derived values may have been measured, and not worked out.
    risks[sets.all(axis=1)] = risk
    parts = dict(zip(differing, (weights @ risks).tolist(), strict=True))
    drivers = [
        Driver(feature=schema[c].name, label=schema[c].label, contribution=parts.get(c, 0.0))
        for c in entered
    ]
    return float(risks[0]), sorted(drivers, key=lambda driver: -abs(driver.contribution))


@lru_cache(64)
def _design(count: int, most: int) -> tuple[Bools, "Floats | csr_array"]:
    """Sets, (sets, count), from none to all, and the weights that turn their risks into parts."""
    if 2**count <= most:
        sets = np.arange(2**count)[:, None] >> np.arange(count) & 1 > 0
        shares = np.array([1 / (count * comb(count - 1, size)) for size in range(count)] + [0])
        sizes = sets.sum(axis=1, keepdims=True)
        return frozen(sets), np.where(sets, shares[sizes - 1], -shares[sizes]).T
    rng = np.random.default_rng(0)
    places = np.array([rng.permutation(count) for _ in range(max(most // (2 * count), 1))])
    places = np.vstack([places, count - 1 - places])
    sets = (places[:, None] < np.arange(count + 1)[:, None]).reshape(-1, count)
    before = (places + (count + 1) * np.arange(len(places))[:, None]).ravel()
    features = np.tile(np.arange(count), 2 * len(places))
    signs = np.repeat([-1, 1], before.size) / len(places)
    return frozen(sets), csr_array((signs, (features, np.append(before, before + 1))))
