"""Formulas: the one expression language of model.toml.

A formula is a tree that can be evaluated on rows, or on intervals to get sure bounds. Yes and no
are 1 and 0, and NaN stands for a result that is not defined.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nextbest.arrays import Floats
from nextbest.spec.features import FeatureSpec

_ROUNDING = 1e-13
MARGIN_TOLERANCE = 1e-9
"""A margin that is negative by less than this is taken for zero, since sums round."""

_PARTIAL = ("/", "**", "log", "exp", "sqrt")

_Interval = tuple[float, float]


class Node(NamedTuple):
    """An operation on other nodes, or a leaf: "number", or a feature's "column" or "before"."""

    operation: str
    arguments: tuple["Node", ...] = ()
    value: float = 0.0


@dataclass(frozen=True)
class Formula:
    root: Node

    @cached_property
    def columns(self) -> list[int]:
        """The features that it reads, in the order in which it names them."""
        leaves = (node for node in _walk(self.root) if node.operation in ("column", "before"))
        return list(dict.fromkeys(int(node.value) for node in leaves))

    def __call__(self, rows: Floats, before: Floats | None = None) -> Floats:
        """From (rows, features) to a value for each. `before.NAME` reads the row `before`."""
        result = np.empty(len(rows))
        with np.errstate(all="ignore"):
            result[:] = _evaluate(self.root, rows.T, rows.T if before is None else before)
        return result

    def bounds(self, low: Floats, high: Floats, before: Floats | None = None) -> _Interval:
        """An interval that holds its value, where defined, for every row from `low` to `high`."""
        ranges = {
            "column": (low, high),
            "before": (low, high) if before is None else (before, before),
        }
        with np.errstate(all="ignore"):
            return _interval(self.root, ranges)

    @cached_property
    def is_always_defined(self) -> bool:
        return not any(node.operation in _PARTIAL for node in _walk(self.root))

    def margins(self) -> Iterator["Formula"]:
        """For a condition: formulas that are all at least 0 just when it holds.

        A search can steer by how much room a comparison has left, but not by a yes or a no.
        """
        operation, arguments, _ = self.root
        if operation == "and":
            for argument in arguments:
                yield from Formula(argument).margins()
        elif operation in ("<=", "=="):
            yield Formula(Node("-", arguments[::-1]))
            yield from [Formula(Node("-", arguments))] * (operation == "==")
        elif operation == "<":
            yield Formula(Node("-", (Node("-", arguments[::-1]), constant(2 * MARGIN_TOLERANCE))))
        else:
            yield Formula(Node("-", (self.root, constant(0.5))))


def possible_value(column: int, feature: FeatureSpec) -> Formula:
    """The condition that a feature is defined, and within its `min` and `max`."""
    value = Node("column", value=column)
    terms = [Node("==", (value, value))]  # Only NaN fails this.
    terms += [Node("<=", (constant(feature.min), value))] if feature.min is not None else []
    terms += [Node("<=", (value, constant(feature.max)))] if feature.max is not None else []
    return Formula(joined("and", terms))


def constant(value: float) -> Node:
    return Node("number", value=float(value))


def joined(operation: str, terms: list[Node]) -> Node:
    return reduce(lambda left, right: Node(operation, (left, right)), terms)


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for argument in node.arguments:
        yield from _walk(argument)


def _at_most(a: Any, b: Any) -> Any:
    """A comparison that forgives rounding, so that 0.7 + 0.2 + 0.1 == 1."""
    return a <= b + _ROUNDING * abs(b)


def _less(a: Any, b: Any) -> Any:
    return np.logical_not(_at_most(b, a))


def _equal(a: Any, b: Any) -> Any:
    return _at_most(a, b) & _at_most(b, a)


def _compared(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: np.where(np.isnan(np.maximum(a, b)), np.nan, compare(a, b))


# One side may settle `and` or `or` where the other is not defined, as in `y != 0 and x / y > 1`.
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power},
    **{"min": np.minimum, "max": np.maximum, "abs": np.abs},
    **{"log": np.log, "exp": np.exp, "sqrt": np.sqrt},
    **{"<": _compared(_less), "<=": _compared(_at_most), "==": _compared(_equal)},
    "not": lambda a: 1 - a,
    "and": lambda a, b: np.where(np.fmin(a, b) == 0, 0.0, a * b),
    "or": lambda a, b: np.where(np.fmax(a, b) == 1, 1.0, a + b),
    "if": lambda test, yes, no: np.where(test >= 0.5, yes, np.where(test < 0.5, no, np.nan)),
}


def _evaluate(node: Node, columns: Floats, before: Floats) -> Any:
    operation, arguments, value = node
    if arguments:
        return _ON_ARRAYS[operation](*[_evaluate(each, columns, before) for each in arguments])
    if operation == "number":
        return value
    return (columns if operation == "column" else before)[int(value)]


def _interval(node: Node, ranges: Mapping[str, tuple[Floats, Floats]]) -> _Interval:
    """Interval arithmetic. The result holds every value that is defined, and may be wider."""
    operation, arguments, value = node
    if operation == "number":
        return value, value
    if not arguments:
        return ranges[operation][0].item(int(value)), ranges[operation][1].item(int(value))
    intervals = [_interval(argument, ranges) for argument in arguments]
    (a_low, a_high), (b_low, b_high) = intervals[0], intervals[-1]
    match operation:
        case "==":
            surely = _at_most(a_high, b_low) and _at_most(b_high, a_low)
            return float(surely), float(_at_most(a_low, b_high) and _at_most(b_low, a_high))
        case "<":
            return float(_less(a_high, b_low)), float(_less(a_low, b_high))
        case "<=":
            return float(_at_most(a_high, b_low)), float(_at_most(a_low, b_high))
        case "not":
            return 1 - a_high, 1 - a_low
        case "and" | "min":
            return min(a_low, b_low), min(a_high, b_high)
        case "or" | "max":
            return max(a_low, b_low), max(a_high, b_high)
        case "if":
            branches = intervals[1:2] * (a_high > 0) + intervals[2:] * (a_low < 1)
            return min(low for low, _ in branches), max(high for _, high in branches)
    return _arithmetic_interval(operation, intervals)


def _arithmetic_interval(operation: str, intervals: list[_Interval]) -> _Interval:
    """Away from a pole, its extremes are at the ends of its arguments, or where one is zero."""
    (a_low, a_high), (b_low, b_high) = intervals[0], intervals[-1]
    tried = [[low, high, *[0.0] * (low < 0 < high)] for low, high in intervals]
    is_root = operation == "**" and b_low == b_high and b_low % 1 != 0
    is_irregular_power = (
        operation == "**" and a_low < 0 and (b_low != b_high or b_low < 0 <= a_high)
    )
    if operation in ("log", "sqrt") or is_root:
        tried[0] = [max(each, 0.0) for each in tried[0]]
    elif is_irregular_power or (operation == "/" and b_low <= 0 <= b_high):
        return -np.inf, np.inf
    results = _ON_ARRAYS[operation](*np.array(list(product(*tried)), np.float64).T).tolist()
    if any(each != each for each in results):
        return -np.inf, np.inf
    # NumPy's last digit of these three depends on the length of the array.
    slack = 1e-14 if operation in ("log", "exp", "**") else 0.0
    ends = [each * (1 + side * slack) for each in results for side in (-1, 1)]
    return min(ends), max(ends)
