"""A classifier that tests can hold up or break from outside its process."""

import os
import time
import warnings
from pathlib import Path

import numpy as np

HELD, BROKEN, EXHAUSTED = 111, 112, 113


class Gated:
    classes_ = np.array([0, 1])
    feature_names_in_ = np.array(["age", "smokes"])

    def predict_proba(self, table):
        if table.age[0] == BROKEN:
            warnings.warn(f"odd age {table.age[0]}", stacklevel=1)
            raise ValueError(f"cannot take the age {table.age[0]}")
        if table.age[0] == EXHAUSTED:
            raise MemoryError(f"no room for the age {table.age[0]}")
        while table.age[0] == HELD and not Path(os.environ["GATE"]).exists():
            time.sleep(0.01)
        risk = 1 / (1 + np.exp(1 - table.smokes / 10))
        return np.column_stack([1 - risk, risk])
