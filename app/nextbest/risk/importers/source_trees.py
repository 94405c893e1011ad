"""Another library's trees, in one form, still in terms of the columns that they were fitted on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nextbest.arrays import Bools, Floats, Ints
from nextbest.errors import SpecError

Subset = Callable[[Ints], Bools]
"""Which of these category codes go left."""


class NotCompilableError(Exception):
    """Its message is the reason, for the user. The estimator is called in batches instead."""


def refusal(reason: str) -> SpecError:
    return SpecError(f"recommend.estimator: {reason}")


@dataclass(frozen=True)
class Tree:
    """By node. A child comes after its parent, and a leaf has a negative `left`."""

    left: Ints
    right: Ints
    input: Ints
    threshold: Floats
    """A value goes left if it is at most this."""
    missing_left: Bools
    values: Floats
    """A line for each node: class probabilities, or one term of a score."""
    subsets: dict[int, Subset] = field(default_factory=dict)

    @classmethod
    def constant(cls, score: float) -> "Tree":
        none = np.array([-1])
        return cls(none, none, none, np.zeros(1), np.zeros(1, np.bool_), np.array([[score]]))


@dataclass(frozen=True)
class SourceTrees:
    trees: Sequence[Tree]
    tree_class: Sequence[int] | None
    """For boosting, the class to whose score each tree adds. None for a mean of probabilities."""
    sees: Callable[[Any], Floats]
    """From the estimator's input to the very numbers that its thresholds are compared with."""
    blanks: Sequence[float] = ()
    """Numbers that count as missing."""
    tolerance: float = 1e-11


def scored_classes(classes: int) -> list[int]:
    """Of two classes only the second has a score."""
    return [1] if classes == 2 else list(range(classes))


def as_float64(table: Any) -> Floats:
    """A column of pandas categories becomes their codes."""
    if hasattr(table, "select_dtypes"):
        names = table.select_dtypes("category").columns
        table = table.assign(**{n: table[n].cat.codes.where(table[n].notna()) for n in names})
    return np.asarray(table.toarray() if issparse(table) else table, dtype=np.float64)


def as_float32(table: Any) -> Floats:
    with np.errstate(over="ignore"):
        return as_float64(table).astype(np.float32).astype(np.float64)


def in_bitset(words: Any) -> Subset:
    return lambda codes: (words[codes // 32] >> (codes % 32) & 1) == 1


def kind_of(classifier: Any) -> str:
    kind = type(classifier)
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
