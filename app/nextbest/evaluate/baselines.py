"""What an interview is compared with: a shallow tree, and a forest that sees everything."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.tree import DecisionTreeClassifier

from nextbest.arrays import Floats
from nextbest.evaluate.interviews import Outcomes
from nextbest.risk.training import encode, one_hot_inputs
from nextbest.spec.schema import Schema
from nextbest.tables.dataset import Dataset


class Baselines:
    """Both name the class with the least expected error cost, as the policies do."""

    def __init__(self, training: Dataset, held_out: Dataset, error_cost: Floats) -> None:
        self._training, self._error_cost = training, error_cost
        self._inputs = one_hot_inputs(training.schema)
        filler = SimpleImputer(strategy="median", keep_empty_features=True).fit(training.rows)
        self._seen, self._unseen = (
            encode(filler.transform(part.rows), self._inputs) for part in (training, held_out)
        )

    def tree(self, depth: int) -> Outcomes:
        tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
        paths = tree.fit(self._seen, self._training.labels).decision_path(self._unseen)
        asked = [
            dict.fromkeys(self._inputs[i].column for i in tree.tree_.feature[nodes] if i >= 0)
            for nodes in np.split(paths.indices, paths.indptr[1:-1])
        ]
        spent = [bill(self._training.schema, columns) for columns in asked]
        return self._outcomes(tree, [len(columns) for columns in asked], spent)

    def forest(self) -> Outcomes:
        forest = RandomForestClassifier(300, random_state=0).fit(self._seen, self._training.labels)
        schema, rows = self._training.schema, len(self._unseen)
        return self._outcomes(
            forest, [len(schema)] * rows, [bill(schema, range(len(schema)))] * rows
        )

    def _outcomes(self, estimator: Any, tests: list[int], spent: list[float]) -> Outcomes:
        posteriors = np.zeros((len(self._unseen), len(self._error_cost)))
        posteriors[:, estimator.classes_] = estimator.predict_proba(self._unseen)
        said = (posteriors @ self._error_cost).argmin(axis=1)
        confidence = posteriors[np.arange(len(said)), said]
        return Outcomes(said, confidence, np.array(tests, float), np.array(spent))


def bill(schema: Schema, columns: Iterable[int]) -> float:
    """The price of doing these tests in this order."""
    total, opened = 0.0, set()
    for feature in (schema[column] for column in columns):
        is_cheaper = feature.group is not None and feature.group in opened
        total += (feature.price_in_group or 0.0) if is_cheaper else feature.price
        opened.add(feature.group)
    return total
