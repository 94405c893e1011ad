"""Every plan on the cohort's grid, scored by scikit-learn and a plain kernel regression."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier

from tests.cohort import FEATURES
from tests.recommend.rules import move_cost, position


class BruteForce:
    def __init__(self, model, table, forest):
        info = model.describe()
        self.features = info.features
        self.sigmas = {name: fit.sigma for name, fit in info.quality.indirect.items()}
        self.rows = self.encode(table)
        self.forest = RandomForestClassifier(**forest).fit(self.rows, table.ill)

    def encode(self, table):
        columns = {}
        for f in self.features:
            if f.type == "category":
                columns |= {f"{f.name}={value}": table[f.name] == value for value in f.values}
            else:
                columns[f.name] = [position(f, value) for value in table[f.name]]
        return pd.DataFrame(columns).astype(float)

    def risks(self, person, plans):
        """Anchored. Each plan is a dict of changed values."""
        rows = self.encode(pd.DataFrame([person, *(person | plan for plan in plans)]))
        inputs = self.rows.drop(columns=list(self.sigmas)).to_numpy()
        span = np.ptp(inputs, axis=0)
        distances = cdist(rows.drop(columns=list(self.sigmas)) / span, inputs / span, "sqeuclidean")
        distances -= distances.min(axis=1, keepdims=True)
        for f in self.features:
            if f.name in self.sigmas:
                weights = np.exp(-distances / (2 * self.sigmas[f.name] ** 2))
                expected = weights @ self.rows[f.name].to_numpy() / weights.sum(axis=1)
                rows[f.name] = np.clip(rows[f.name] + (expected - expected[0]), *f.bounds)
        return self.forest.predict_proba(rows)[1:, 1]

    def moves(self, feature, person, power=2):
        """The feature's allowed values, with their costs."""
        values = feature.values or (np.arange(400) * (feature.step or 1)).round(6).tolist()
        start = person[feature.name]
        costs = {
            value: move_cost(feature, start, value, {}, power)
            for value in values
            if position(feature, value) != position(feature, start)
        }
        return {value: cost for value, cost in costs.items() if cost is not None}

    def every_plan(self, person, budget, power=2, max_changes=None):
        """The risks and costs of all feasible plans."""
        plans = [({}, 0.0)]
        for f in self.features:
            moves = self.moves(f, person, power) if f.role == "direct" else {}
            plans += [
                (plan | {f.name: value}, spent + cost)
                for (plan, spent), (value, cost) in product(plans, moves.items())
                if spent + cost <= budget + 1e-12 and len(plan) != max_changes
            ]
        return self.risks(person, [plan for plan, _ in plans]), np.array([c for _, c in plans])


def coarse_features(indirect):
    """The cohort's features on a grid that brute force can cover."""
    steps = {"smokes": {"step": 3}, "fibre": {"step": 0.5}, "sleep": {"step": 1}}
    role = {} if indirect else {name: {"role": "fixed"} for name in ("pressure", "snores")}
    return {name: f | steps.get(name, {}) | role.get(name, {}) for name, f in FEATURES.items()}
