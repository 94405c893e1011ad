"""A made-up clinic's panel for `ascvd`, with the young, the old, the ill and the urgent."""

import numpy as np
import pandas as pd


def panel(count, seed=0):
    rng = np.random.default_rng(seed)
    age, hdl = rng.integers(28, 86, count), rng.lognormal(3.93, 0.27, count)
    ldl, shares = rng.normal(122, 35, count).clip(35), rng.random((5, count))
    numbers = {"age": age, "hdl": hdl, "ldl": ldl, "bmi": rng.lognormal(3.33, 0.19, count)}
    numbers["total_cholesterol"] = hdl + ldl + rng.lognormal(3.2, 0.5, count)
    numbers["systolic_bp"] = (rng.normal(105, 19, count) + 0.45 * age).clip(80)
    numbers["egfr"] = (rng.normal(130, 16, count) - 0.8 * age).clip(8)
    return (
        pd.DataFrame(numbers)
        .round()
        .assign(
            sex=rng.choice(["male", "female"], count),
            diabetes=shares[0] < 0.13,
            smoker=shares[1] < 0.2,
            bp_treated=shares[2] < age / 180,
            statin_treated=shares[3] < age / 280,
            known_cvd=shares[4] < age / 700,
        )
    )
