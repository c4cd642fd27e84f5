"""All that an expression can call or compute. Nothing here can build a large value."""

import ast
import math
import operator
import statistics
from collections.abc import Callable, Sequence
from typing import Any

Window = Callable[[Sequence[float]], float]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """On numbers only: `*` and `%` can turn a short string into a huge one."""

    def apply(left: Any, right: Any) -> Any:
        if not (_is_number(left) and _is_number(right)):
            raise TypeError
        return operation(left, right)

    return apply


def _equal(left: Any, right: Any) -> bool:
    """A log has no booleans, so a float, as every metric is, may echo one as 1 or 0."""
    return {type(left), type(right)} != {bool, int} and bool(left == right)


def _slope(values: Sequence[float]) -> float:
    return statistics.linear_regression(range(len(values)), values).slope


def _stdev(values: Sequence[float]) -> float:
    mean = statistics.fmean(values)
    return math.sqrt(statistics.fmean((value - mean) ** 2 for value in values))


OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _arithmetic(operator.add),
    ast.Sub: _arithmetic(operator.sub),
    ast.Mult: _arithmetic(operator.mul),
    ast.Div: _arithmetic(operator.truediv),
    ast.FloorDiv: _arithmetic(operator.floordiv),
    ast.Mod: _arithmetic(operator.mod),
    ast.Pow: _arithmetic(math.pow),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: _equal,
    ast.NotEq: lambda left, right: not _equal(left, right),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "sum": sum,
    "len": len,
    "round": lambda number, digits=0: round(float(number), digits),
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": math.sqrt,
    "log": math.log,
    "exp": math.exp,
    "close": lambda left, right, tolerance=1e-6: math.isclose(left, right, rel_tol=tolerance),
    "is_int": lambda value: _is_number(value) and isinstance(value, int),
    "is_number": _is_number,
    "is_bool": lambda value: isinstance(value, bool),
    "is_text": lambda value: isinstance(value, str),
    "is_list": lambda value: isinstance(value, list),
    "is_finite": lambda value: _is_number(value) and math.isfinite(value),
}

# Each is given the finite values in its window, oldest first.
WINDOWS: dict[str, Window] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "stdev": _stdev,
    "lowest": min,
    "highest": max,
    "slope": _slope,
}

CONSTANTS = {"true": True, "false": False, "null": None, "inf": math.inf}
