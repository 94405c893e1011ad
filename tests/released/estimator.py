"""The classifier inside the stored model `batched`. Its pickle names this module and class."""

import numpy as np


class Logistic:
    classes_ = np.array([0, 1])
    feature_names_in_ = np.array(["age", "pressure", "smokes", "fibre", "diet"])

    def predict_proba(self, table):
        score = (table.pressure - 135) / 12 + table.smokes / 20 - table.fibre / 3
        risk = 1 / (1 + np.exp(-score - (table.diet == "meat") - (table.age - 50) / 40))
        return np.column_stack([1 - risk, risk])
