"""Formulas: the one expression language of model.toml.

A formula is parsed with `ast`, checked against the features, and turned into a tree of our own,
so no text is ever run as Python. The tree can be evaluated on rows, or on intervals to get sure
bounds. Yes and no are 1 and 0, and NaN stands for a result that is not defined.
"""

import ast
import keyword
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from nextbest.arrays import Floats
from nextbest.errors import SpecError, listed, quoted, suggestion
from nextbest.messages import LARGEST_NUMBER
from nextbest.spec.features import FeatureSpec

_LONGEST = 20_000
_DEEPEST = 150
MARGIN_TOLERANCE = 1e-9
"""A margin that is negative by less than this is taken for zero, since sums round."""

_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "and", ast.Or: "or"},
}
_FUNCTIONS = ("min", "max", "abs", "log", "exp", "sqrt")
_PARTIAL = ("/", "**", "log", "exp", "sqrt")
_LANGUAGE = (
    "a formula has numbers, quoted values, feature names, + - * / **, comparisons, and, or, not, "
    f"`a if c else b`, and the functions {', '.join(_FUNCTIONS)}"
)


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
            yield Formula(Node("-", (Node("-", arguments[::-1]), _number(2 * MARGIN_TOLERANCE))))
        else:
            yield Formula(Node("-", (self.root, _number(0.5))))


def possible_value(column: int, feature: FeatureSpec) -> Formula:
    """The condition that a feature is defined, and within its `min` and `max`."""
    value = Node("column", value=column)
    terms = [Node("==", (value, value))]  # Only NaN fails this.
    terms += [Node("<=", (_number(feature.min), value))] if feature.min is not None else []
    terms += [Node("<=", (value, _number(feature.max)))] if feature.max is not None else []
    return Formula(_joined("and", terms))


def reference(name: str) -> str:
    """How a formula names this feature."""
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain else f"feature({name!r})"


def parse(
    text: str,
    key: str,
    features: Mapping[str, FeatureSpec],
    *,
    is_condition: bool,
    has_before: bool = False,
) -> Formula:
    """Raises SpecError, naming `key`, unless the text is a formula over these features."""
    parser = _Parser(features, has_before)
    try:
        if len(text) > _LONGEST:
            raise ValueError(f"is longer than {_LONGEST:,} characters")
        if not text.strip():
            raise ValueError("is empty")
        # The brackets let a formula run over several lines.
        tree = ast.parse(f"({text}\n)", mode="eval").body
        return Formula(parser.condition(tree, 0) if is_condition else parser.number(tree, 0))
    except (SyntaxError, RecursionError, MemoryError):
        raise SpecError(f"{key}: {quoted(text)} cannot be read; {_LANGUAGE}") from None
    except ValueError as error:
        raise SpecError(f"{key}: {error}") from None


class _Parser:
    """Checks the names and types in Python's syntax tree. It raises ValueError for a fault."""

    def __init__(self, features: Mapping[str, FeatureSpec], has_before: bool) -> None:
        self._features, self._has_before = features, has_before
        self._columns = {name: column for column, name in enumerate(features)}

    def number(self, tree: ast.expr, depth: int) -> Node:
        """A condition is a number too, so `2 * smoker` is allowed."""
        return self._node(tree, depth)[0]

    def condition(self, tree: ast.expr, depth: int) -> Node:
        node, is_condition = self._node(tree, depth)
        if not is_condition:
            raise ValueError(f"{_text(tree)} is a number, where a yes or no is needed; compare it")
        # A yes/no feature that is indirect holds a probability.
        is_feature = node.operation in ("column", "before")
        return Node("<=", (_number(0.5), node)) if is_feature else node

    def _node(self, tree: ast.expr, depth: int) -> tuple[Node, bool]:
        """The node, and whether it is a condition."""
        if (depth := depth + 1) > _DEEPEST:
            raise ValueError("is nested too deeply; move a part of it into a derived feature")
        if found := self._feature(tree):
            if found[1].is_coded:
                raise ValueError(f"{_text(tree)} is no number; compare it with one of its values")
            return found[0], found[1].type == "boolean"
        match tree:
            case ast.Name(id="true" | "false" as word):
                return _number(word == "true"), True
            case ast.Constant(value=int() | float() as value) if abs(value) <= LARGEST_NUMBER:
                return _number(value), isinstance(value, bool)
            case ast.Constant(value=str()):
                raise ValueError(f"the text {_text(tree)} can only be compared with a category")
            case ast.UnaryOp(ast.Not(), operand):
                return Node("not", (self.condition(operand, depth),)), True
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                operation = "-" if isinstance(sign, ast.USub) else "+"
                return Node(operation, (_number(0), self.number(operand, depth))), False
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                sides = self.number(left, depth), self.number(right, depth)
                return Node(_OPERATORS[type(operator)], sides), False
            case ast.BoolOp(operator, values):
                terms = [self.condition(value, depth + len(values)) for value in values]
                return _joined(_OPERATORS[type(operator)], terms), True
            case ast.Compare(left, operators, others) if set(map(type, operators)) <= {*_OPERATORS}:
                terms = [
                    self._comparison(_OPERATORS[type(operator)], *sides, depth + len(others))
                    for operator, sides in zip(operators, pairwise([left, *others]), strict=True)
                ]
                return _joined("and", terms), True
            case ast.IfExp(test, body, otherwise):
                (yes, yes_is), (no, no_is) = self._node(body, depth), self._node(otherwise, depth)
                return Node("if", (self.condition(test, depth), yes, no)), yes_is and no_is
            case ast.Call(ast.Name(id=name), arguments, []) if name in _FUNCTIONS:
                takes_many = name in ("min", "max")
                if not arguments or (len(arguments) > 1) != takes_many:
                    raise ValueError(f"{name} takes {'two or more' if takes_many else 'one value'}")
                nodes = [self.number(argument, depth + len(arguments)) for argument in arguments]
                return _joined(name, nodes) if takes_many else Node(name, tuple(nodes)), False
        raise ValueError(f"{_text(tree)} is not allowed; {_LANGUAGE}")

    def _feature(self, tree: ast.expr) -> tuple[Node, FeatureSpec] | None:
        match tree:
            case ast.Name(id=name) if name in self._features or name not in ("true", "false"):
                operation = "column"
            case ast.Call(ast.Name(id="feature"), [ast.Constant(str() as name)], []):
                operation = "column"
            case ast.Attribute(ast.Name(id="before"), name) | ast.Call(
                ast.Name(id="before"), [ast.Constant(str() as name)], []
            ):
                if not self._has_before:
                    raise ValueError("before.NAME is only for a rule's `require`")
                operation = "before"
            case _:
                return None
        if name not in self._features:
            raise ValueError(f"{quoted(name)} is not a feature; {suggestion(name, self._features)}")
        return Node(operation, value=self._columns[name]), self._features[name]

    def _comparison(self, operation: str, left: ast.expr, right: ast.expr, depth: int) -> Node:
        named = (self._feature(side) for side in (left, right) if not self._is_bare_value(side))
        if coded := next((found[1] for found in named if found and found[1].is_coded), None):
            if coded.type == "category" and operation not in ("==", "!="):
                raise ValueError(f"a category has no order, so {operation} does not apply to it")
            sides = self._position(left, coded), self._position(right, coded)
        else:
            sides = self.number(left, depth), self.number(right, depth)
        if operation == "!=":
            return Node("not", (Node("==", sides),))
        if operation in (">", ">="):
            return Node(operation.replace(">", "<"), sides[::-1])
        return Node(operation, sides)

    def _is_bare_value(self, tree: ast.expr) -> bool:
        return isinstance(tree, ast.Name) and tree.id not in self._features

    def _position(self, tree: ast.expr, coded: FeatureSpec) -> Node:
        """One side of a comparison with a category or named ordinal, as a position."""
        is_feature = not self._is_bare_value(tree) and (found := self._feature(tree)) is not None
        if is_feature and found and found[1].values == coded.values:
            return found[0]
        try:
            return _number(coded.encode(ast.literal_eval(tree)))
        except (ValueError, TypeError):
            values = listed(coded.choices.values)
            raise ValueError(f"{_text(tree)} must be one of {values}, with its quotes") from None


def _number(value: float) -> Node:
    return Node("number", value=float(value))


def _joined(operation: str, terms: list[Node]) -> Node:
    return reduce(lambda left, right: Node(operation, (left, right)), terms)


def _text(tree: ast.expr) -> str:
    return f"`{ast.unparse(tree)[:60]}`"


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for argument in node.arguments:
        yield from _walk(argument)


def _compared(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: np.where(np.isnan(np.maximum(a, b)), np.nan, compare(a, b))


# One side may settle `and` or `or` where the other is not defined, as in `y != 0 and x / y > 1`.
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power},
    **{"min": np.minimum, "max": np.maximum, "abs": np.abs},
    **{"log": np.log, "exp": np.exp, "sqrt": np.sqrt},
    **{"<": _compared(np.less), "<=": _compared(np.less_equal), "==": _compared(np.equal)},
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
            return a_low == a_high == b_low == b_high, a_low <= b_high and b_low <= a_high
        case "<":
            return a_high < b_low, a_low < b_high
        case "<=":
            return a_high <= b_low, a_low <= b_high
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
