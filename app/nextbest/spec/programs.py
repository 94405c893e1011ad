"""Running formulas as compiled programs: on rows, or on intervals to get sure bounds.

Yes and no are 1 and 0, and NaN stands for a result that is not defined.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextbest.arrays import Floats, Ints, frozen
from nextbest.compiled import compiled, lean

_OPERATIONS = ["number", "column", "before", "+", "-", "*", "/", "**", "abs", "log", "exp", "sqrt"]
_OPERATIONS += ["min", "max", "and", "or", "not", "<", "<=", "==", "if"]
_NUMBER, _COLUMN, _BEFORE, _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _POWER, _ABS, _LOG = range(10)
_EXP, _SQRT, _MIN, _MAX, _AND, _OR, _NOT, _LESS, _AT_MOST, _EQUAL, _IF = range(10, 21)
_ROUNDING = 1e-13


class Node(NamedTuple):
    """An operation on other nodes, or a leaf: "number", or a feature's "column" or "before"."""

    operation: str
    arguments: tuple["Node", ...] = ()
    value: float = 0.0


class Program:
    """Several formulas as one list of instructions, in which a part that they share is done once.

    An instruction is an operation and the positions of the three earlier ones that it reads.
    """

    def __init__(self, roots: Sequence[Node]) -> None:
        positions: dict[tuple[float, ...], int] = {}

        def add(node: Node) -> int:
            read = ([*map(add, node.arguments)] or [0]) * 3
            instruction = (_OPERATIONS.index(node.operation), *read[:3], node.value)
            return positions.setdefault(instruction, len(positions))

        results = np.array([*map(add, roots)], np.int64)
        self.size = len(results)
        table = np.array(list(positions), np.float64).reshape(-1, 5)
        self._code = frozen(table[:, :4].astype(np.int64)), frozen(table[:, 4]), frozen(results)

    def __call__(self, rows: Floats, before: Floats | None = None) -> Floats:
        """From (rows, features) to (rows, formulas). `before.NAME` reads the row `before`."""
        rows = frozen(rows)
        return _run(*self._code, rows, rows if before is None else frozen(before[None]))

    def bounds(self, low: Floats, high: Floats, before: Floats | None = None) -> Floats:
        """(formulas, 2): an interval that holds every defined value from `low` to `high`."""
        ends = [low, high, low, high] if before is None else [low, high, before, before]
        return _run_on_intervals(*self._code, np.array(ends, np.float64))


@compiled
def _run(code: Ints, values: Floats, results: Ints, rows: Floats, before: Floats) -> Floats:
    found, slots = np.empty((len(rows), len(results))), np.zeros(len(code))
    for row in range(len(rows)):
        for i in range(len(code)):
            operation = code[i, 0]
            if operation == _NUMBER:
                slots[i] = values[i]
            elif operation == _COLUMN:
                slots[i] = rows[row, int(values[i])]
            elif operation == _BEFORE:
                slots[i] = before[min(row, len(before) - 1), int(values[i])]
            elif operation == _IF:
                test = slots[code[i, 1]]
                slots[i] = test if math.isnan(test) else slots[code[i, 2 if test >= 0.5 else 3]]
            else:
                slots[i] = _result(operation, slots[code[i, 1]], slots[code[i, 2]])
        for j in range(len(results)):
            found[row, j] = slots[results[j]]
    return found


@lean
def _result(operation: int, a: float, b: float) -> float:
    """An operation with one argument gets it twice."""
    # One side may settle `and` or `or` where the other is undefined, as in `y != 0 and x / y > 1`.
    if operation == _AND:
        return 0.0 if a == 0 or b == 0 else a * b
    if operation == _OR:
        return 1.0 if a == 1 or b == 1 else a + b
    if math.isnan(a) or math.isnan(b):
        return math.nan
    if operation <= _SUBTRACT:
        return a + b if operation == _ADD else a - b
    if operation <= _DIVIDE:
        return a * b if operation == _MULTIPLY else a / b
    if operation >= _LESS:
        is_at_most, is_at_least = _at_most(a, b), _at_most(b, a)
        if operation == _EQUAL:
            return 1.0 * (is_at_most and is_at_least)
        return 1.0 * (is_at_most if operation == _AT_MOST else not is_at_least)
    if operation >= _MIN:
        return 1 - a if operation == _NOT else min(a, b) if operation == _MIN else max(a, b)
    if operation <= _ABS:
        return math.pow(a, b) if operation == _POWER else abs(a)
    return math.log(a) if operation == _LOG else math.exp(a) if operation == _EXP else math.sqrt(a)


@lean
def _at_most(a: float, b: float) -> bool:
    """A comparison that forgives rounding, so that 0.7 + 0.2 + 0.1 == 1."""
    return a <= b or a <= b + _ROUNDING * abs(b)


@compiled
def _run_on_intervals(code: Ints, values: Floats, results: Ints, ends: Floats) -> Floats:
    """`ends` is (4, features): each one's low and high value, and the same before the plan."""
    slots = np.zeros((len(code), 2))
    for i in range(len(code)):
        operation, a, b, c = code[i, 0], slots[code[i, 1]], slots[code[i, 2]], slots[code[i, 3]]
        if operation == _NUMBER:
            low = high = values[i]
        elif operation <= _BEFORE:
            first = 0 if operation == _COLUMN else 2
            low, high = ends[first, int(values[i])], ends[first + 1, int(values[i])]
        elif operation == _IF:
            low = b[0] if a[0] >= 1 else c[0] if a[1] <= 0 else min(b[0], c[0])
            high = b[1] if a[0] >= 1 else c[1] if a[1] <= 0 else max(b[1], c[1])
        else:
            low, high = _interval(operation, a[0], a[1], b[0], b[1])
        slots[i, 0], slots[i, 1] = low, high
    found = np.empty((len(results), 2))
    for j in range(len(results)):
        found[j, 0], found[j, 1] = slots[results[j], 0], slots[results[j], 1]
    return found


@lean
def _interval(
    operation: int, a_low: float, a_high: float, b_low: float, b_high: float
) -> tuple[float, float]:
    """Interval arithmetic. The result holds every value that is defined, and may be wider."""
    if operation == _EQUAL:
        surely = _at_most(a_high, b_low) and _at_most(b_high, a_low)
        return 1.0 * surely, 1.0 * (_at_most(a_low, b_high) and _at_most(b_low, a_high))
    if operation >= _NOT:
        return _result(operation, a_high, b_low), _result(operation, a_low, b_high)
    if operation >= _MIN:
        return _result(operation, a_low, b_low), _result(operation, a_high, b_high)

    is_root = operation == _POWER and b_low == b_high and b_low % 1 != 0
    is_irregular = operation == _POWER and a_low < 0 and (b_low != b_high or b_low < 0 <= a_high)
    if is_root or operation in (_LOG, _SQRT):
        a_low, a_high = max(a_low, 0.0), max(a_high, 0.0)
    elif is_irregular or (operation == _DIVIDE and b_low <= 0 <= b_high):
        return -math.inf, math.inf
    # Away from a pole, the extremes are at the ends of the arguments, or where one is zero.
    low, high, is_defined = math.inf, -math.inf, True
    for a in (a_low, a_high, min(max(a_low, 0.0), a_high)):
        for b in (b_low, b_high, min(max(b_low, 0.0), b_high)):
            result = _result(operation, a, b)
            is_defined &= not math.isnan(result)
            low, high = min(low, result), max(high, result)
    return (low, high) if is_defined else (-math.inf, math.inf)
