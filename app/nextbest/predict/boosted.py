"""Boosted trees: each adds to one class's score, and a softmax turns scores into probabilities."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.arrays import Floats, Ints, Part, frozen
from nextbest.features.schema import Schema
from nextbest.predict.forest import Forest, Terms, checked_arrays, sum_of_leaves


@dataclass(frozen=True)
class Boosted(Forest):
    """`shares` has one column: what each leaf adds to the score of its tree's class."""

    tree_class: Ints
    classes: int

    @property
    def is_additive(self) -> bool:
        return self.classes == 2

    def probabilities(self, rows: Floats) -> Floats:
        scores = self._scores(rows)
        odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def terms(self, klass: int, row: Floats) -> Terms:
        """The log odds. With three classes or more, their tangent at `row`.

        The log odds are concave in the scores, so the tangent never understates a risk.
        """
        weights, constant = -np.ones(self.classes), 0.0
        if not self.is_additive:
            scores, is_rival = self._scores(row[None])[0], np.arange(self.classes) != klass
            rivals = np.logaddexp.reduce(scores[is_rival])
            weights[is_rival] = -np.exp(scores[is_rival] - rivals)
            constant = -rivals - weights[is_rival] @ scores[is_rival]
        weights[klass] = 1
        return Terms(0, weights[self.tree_class], constant)

    def to_score(self, risk: float) -> float:
        if not 0 < risk < 1:
            return math.inf if risk >= 1 else -math.inf
        return math.log(risk) - math.log1p(-risk)

    def to_risk(self, score: float) -> float:
        return float(np.exp(-np.logaddexp(0, -score)))

    @classmethod
    def from_part(cls, part: Part, schema: Schema, classes: int) -> Self:
        tree_class = frozen(part["tree_class"])
        if len(tree_class) != len(part["roots"]) or not set(tree_class) <= set(range(classes)):
            raise ValueError("a boosted tree belongs to no class")
        return cls(*checked_arrays(part, schema, 1), tree_class, classes)

    def _scores(self, rows: Floats) -> Floats:
        scores = np.zeros((len(rows), self.classes))
        trees = self.roots, self.nodes, self.members, self.shares
        sum_of_leaves(*trees, self.tree_class, frozen(rows), scores)
        return scores
