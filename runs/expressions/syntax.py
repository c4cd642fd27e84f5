"""Checks an expression's syntax before it ever runs, and finds what it reads."""

import ast
import inspect
from dataclasses import dataclass

from runs.expressions.errors import ExpressionError
from runs.expressions.functions import CONSTANTS, FUNCTIONS, OPERATORS, WINDOWS
from runs.text import did_you_mean, nearest

MAX_LENGTH = 2000
MAX_TERMS = 200
# Over all the windows of one expression.
MAX_WINDOW_ROWS = 10_000

_SOURCES = ("metric", "config")
_OVER_ROWS = (*WINDOWS, "ago")
_ALLOWED = (
    *OPERATORS,
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.And, ast.Or, ast.Compare, ast.IfExp),
    *(ast.List, ast.Tuple, ast.Load),
)
_SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}
_MIRRORED = str.maketrans("<>", "><")


@dataclass(frozen=True, slots=True)
class Bound:
    """`metric OPERATOR config[key]`."""

    metric: str
    operator: str
    key: str


def parse_tree(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"An expression can be at most {MAX_LENGTH} characters long.")
    if not text.strip():
        raise ExpressionError("The expression is empty.")
    too_many = f"An expression can have at most {MAX_TERMS} terms."
    try:
        tree = ast.parse(_bracketed(text), mode="eval").body
    except (SyntaxError, ValueError) as error:
        problem = str(getattr(error, "msg", error)).rstrip(".?")
        raise ExpressionError(f"The expression does not parse: {problem}.") from None
    except (RecursionError, MemoryError):
        raise ExpressionError(too_many) from None
    if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MAX_TERMS:
        raise ExpressionError(too_many)
    if isinstance(tree, ast.Tuple | ast.List):
        raise ExpressionError("The expression is a list. Join its conditions with `and`.")
    return tree


def _bracketed(text: str) -> str:
    """The brackets let an expression span lines."""
    return f"({text}\n)"


class Checker(ast.NodeTransformer):
    """Refuses all but a few forms, and rewrites each window as `window(function, metric, …)`."""

    def __init__(self) -> None:
        self.names: dict[str, dict[str, None]] = {source: {} for source in _SOURCES}
        self.window_rows = 1
        self.before_rows = 0
        self._rows_read = 0

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _ALLOWED):
            raise ExpressionError(f"Expressions cannot use this syntax ({type(node).__name__}).")
        return super().generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if not isinstance(node.value, int | float | str | None):
            raise ExpressionError("A constant must be a number, text, True, False or None.")
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in CONSTANTS:
            return ast.Constant(CONSTANTS[node.id])
        name = "name" if node.id.rstrip("s") in _SOURCES else node.id
        raise ExpressionError(
            f'{node.id} means nothing by itself. Write metric["{name}"] or config["{name}"].'
        )

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        raise ExpressionError('Expressions have no dots. Write metric["name"] or config["a.b"].')

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if found := reference(node):
            self.names[found[0]][found[1]] = None
            return node
        node.value, node.slice = self.visit(node.value), self.visit(node.slice)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name) or node.keywords:
            raise ExpressionError("Call a function by its name, and with no keyword arguments.")
        name = node.func.id
        if name in _OVER_ROWS:
            return self._window(name, node.args)
        if name == "before":
            return self._before(node.args)
        if name not in FUNCTIONS:
            hint = did_you_mean(nearest(name, [*FUNCTIONS, *_OVER_ROWS, "before"]))
            raise ExpressionError(f"There is no function named {name}.{hint}")
        _check_argument_count(name, len(node.args))
        node.args = [self.visit(argument) for argument in node.args]
        return node

    def _before(self, arguments: list[ast.expr]) -> ast.AST:
        match arguments:
            case [ast.Call(ast.Name(name), inner, [])] if name in _OVER_ROWS:
                return self._window(name, inner, is_before=True)
        raise ExpressionError(
            'before takes one function over rows, as in before(mean(metric["loss"], 20)).'
        )

    def _window(self, name: str, arguments: list[ast.expr], is_before: bool = False) -> ast.AST:
        found = reference(arguments[0]) if arguments else None
        counts = [getattr(argument, "value", None) for argument in arguments[1:]]
        numbers = [count for count in counts if type(count) is int]
        fits = len(counts) == len(numbers) and len(numbers) in ((1,) if name == "ago" else (1, 2))
        if not (found and found[0] == "metric" and fits and numbers[0] > (name == "slope")):
            raise ExpressionError(
                f'{name} takes a metric and a number of rows, as in {name}(metric["loss"], 20).'
            )
        rows, skipped = (1, numbers[0]) if name == "ago" else (numbers[0], sum(numbers[1:]))
        self.names["metric"][found[1]] = None
        if is_before:
            self.before_rows = max(self.before_rows, rows + skipped)
        else:
            self.window_rows = max(self.window_rows, rows + skipped)
        self._rows_read += rows
        if max(rows + skipped, self._rows_read) > MAX_WINDOW_ROWS:
            raise ExpressionError(
                f"The functions in one expression can read at most {MAX_WINDOW_ROWS:,} rows in all."
            )
        parts = ("mean" if name == "ago" else name, found[1], rows, skipped)
        function = ast.Name("before" if is_before else "window")
        return ast.Call(function, [ast.Constant(part) for part in parts], [])


def reference(node: ast.AST) -> tuple[str, str] | None:
    """("metric", "loss") for `metric["loss"]`."""
    match node:
        case ast.Subscript(ast.Name(source), ast.Constant(str(name))) if source in _SOURCES:
            return source, name
    return None


def joined_by_and(text: str) -> list[str]:
    """The texts of the parts that must all hold."""
    match parse_tree(text):
        case ast.BoolOp(ast.And(), parts):
            return [inner for part in parts for inner in joined_by_and(_source(text, part))]
    return [text.strip()]


def inputs(text: str) -> list[str]:
    """The texts of the metrics, config keys and windows that an expression reads, once each."""

    def found(node: ast.AST) -> list[ast.AST]:
        called = getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""
        if reference(node) or called in (*_OVER_ROWS, "before"):
            return [node]
        return [inner for child in ast.iter_child_nodes(node) for inner in found(child)]

    return list(dict.fromkeys(_source(text, node) for node in found(parse_tree(text))))


def _source(text: str, node: ast.AST) -> str:
    return ast.get_source_segment(_bracketed(text), node) or ""


def conditions(node: ast.expr) -> list[Bound | None]:
    """Each part of an `and` or of a chained comparison: a bound, or None for anything else."""
    match node:
        case ast.BoolOp(ast.And(), parts):
            return [condition for part in parts for condition in conditions(part)]
        case ast.Compare(first, operators, rest):
            return list(map(_bound, [first, *rest], operators, rest))
    return [None]


def _bound(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Bound | None:
    match reference(left), _SYMBOLS.get(type(operator)), reference(right):
        case ("metric", metric), str(symbol), ("config", key):
            return Bound(metric, symbol, key)
        case ("config", key), str(symbol), ("metric", metric):
            return Bound(metric, symbol.translate(_MIRRORED), key)
    return None


def _check_argument_count(name: str, count: int) -> None:
    try:
        inspect.signature(FUNCTIONS[name]).bind(*range(count))
    except TypeError:
        raise ExpressionError(f"{name} cannot take {count} arguments.") from None
    except ValueError:
        return  # Some built-ins publish no signature.
