"""One line of the form for rules, and the expression or the value that it stands for.

A line is read back from an expression only if it would give that same expression again. Any other
expression stays as it was written.
"""

import ast
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from configsync.comparison.gates import MAX_ROWS
from configsync.formats import parse_value
from runs.errors import TailboardError
from runs.expressions import Expression
from runs.expressions.functions import WINDOWS
from runs.expressions.syntax import parse_tree, reference

# What a comparison reads, besides the functions over rows.
LATEST, KEY, EXPRESSION = "latest", "key", "expression"
# What it is compared with, besides a key.
VALUE, METRIC, EARLIER, BEFORE = "value", "metric", "earlier", "before"
CLOSE = "close"

_OPERATORS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


@dataclass(frozen=True, slots=True)
class Comparison:
    """Such as: the mean of `loss` over 20 rows is below the value 0.5. Its fields are as typed."""

    reads: str = LATEST
    # A metric, a key, or the whole expression.
    name: str = ""
    window: str = "20"
    operator: str = ">"
    against: str = VALUE
    # A value, a name, or the factor by which the earlier rows' figure is multiplied.
    operand: str = ""

    @property
    def is_blank(self) -> bool:
        return not (self.name.strip() or self.operand.strip())

    def text(self) -> str:
        if self.reads == EXPRESSION:
            return Expression.parse(self.name).text
        if not self.name:
            raise TailboardError("Choose the metric or the key that each condition reads.")
        left, right = self._left(), self._right()
        if self.operator == CLOSE:
            return f"close({left}, {right})"
        if self.operator not in _OPERATORS.values():
            raise TailboardError(f"There is no comparison {self.operator!r}.")
        return f"{left} {self.operator} {right}"

    def level(self, config: Mapping[str, Any]) -> float | None:
        """The threshold, where it is one number on the metric's own scale."""
        if self.is_blank or self.reads in (KEY, EXPRESSION, "slope", "stdev"):
            return None
        given = {VALUE: parse_value(self.operand).data, KEY: config.get(self.operand)}
        level = given.get(self.against)
        return float(level) if isinstance(level, int | float) and abs(level) < 1e300 else None

    def _left(self) -> str:
        if self.reads in (LATEST, KEY):
            return _reference("config" if self.reads == KEY else "metric", self.name)
        if self.reads not in WINDOWS:
            raise TailboardError(f"There is no function named {self.reads}.")
        return self._over_rows()

    def _right(self) -> str:
        if not self.operand.strip():
            raise TailboardError(f"Say what {self.name} is compared with.")
        if self.against in (KEY, METRIC):
            return _reference("config" if self.against == KEY else "metric", self.operand)
        if self.against == VALUE:
            return _constant(self.operand) if self.reads == KEY else _number(self.operand)
        if self.reads == KEY or self.against not in (EARLIER, BEFORE):
            raise TailboardError(f"Compare {self.name} with a value, a metric or a key.")
        if self.against == BEFORE:
            earlier = f"before({self._over_rows()})"
        else:
            earlier = self._over_rows(skipped=1 if self.reads == LATEST else self._rows())
        factor = _number(self.operand)
        return earlier if factor == "1" else f"{factor} * {earlier}"

    def _over_rows(self, skipped: int = 0) -> str:
        """The latest value is set against the mean of earlier ones."""
        arguments = [_reference("metric", self.name), self._rows(), *filter(None, [skipped])]
        return f"{'mean' if self.reads == LATEST else self.reads}({', '.join(map(str, arguments))})"

    def _rows(self) -> int:
        return row_count(self.window, f"The number of rows of {self.name}")

    @classmethod
    def of(cls, text: str) -> Self:
        tree = parse_tree(text)
        match tree:
            case ast.Compare(left, [sign], [right]) if type(sign) in _OPERATORS:
                guess = cls(operator=_OPERATORS[type(sign)])._with_left(left)._with_right(right)
            case ast.Call(ast.Name("close"), [left, right], []):
                guess = cls(operator=CLOSE)._with_left(left)._with_right(right)
            case _:
                guess = cls()
        with suppress(TailboardError):
            if ast.dump(parse_tree(guess.text())) == ast.dump(tree):
                return guess
        return cls(reads=EXPRESSION, name=text)

    def _with_left(self, node: ast.expr) -> Self:
        match node, reference(node):
            case _, (source, name):
                return replace(self, reads=KEY if source == "config" else LATEST, name=name)
            case ast.Call(ast.Name(function), [metric, rows]), _ if found := reference(metric):
                return replace(self, reads=function, name=found[1], window=ast.unparse(rows))
        return self

    def _with_right(self, node: ast.expr, factor: str = "1") -> Self:
        if found := reference(node):
            return replace(self, against=KEY if found[0] == "config" else METRIC, operand=found[1])
        match node:
            case ast.BinOp(number, ast.Mult(), earlier):
                return self._with_right(earlier, ast.unparse(number))
            case ast.Call(ast.Name("before"), [ast.Call(_, [_, rows])]):
                return replace(self, against=BEFORE, operand=factor, window=ast.unparse(rows))
            case ast.Call(_, [_, rows, _]):
                return replace(self, against=EARLIER, operand=factor, window=ast.unparse(rows))
            case ast.Constant(value):
                return replace(self, operand=_as_typed(value))
        return replace(self, operand=ast.unparse(node))


@dataclass(frozen=True, slots=True)
class KeyChange:
    """Such as: multiply `lr` by 0.5, to no less than 1e-5. Its fields are as typed."""

    key: str = ""
    # "set", "multiply", "add" or "expression".
    how: str = "set"
    operand: str = ""
    # The value that repeated changes stop at.
    limit: str = ""

    @property
    def is_blank(self) -> bool:
        return not (self.key.strip() or self.operand.strip())

    def setting(self) -> tuple[str, Any]:
        """("set", a value), or ("compute", an expression)."""
        if not (self.key and self.operand.strip()):
            raise TailboardError("Give a key and a value for each change.")
        if self.how == "set":
            return "set", parse_value(self.operand).data
        if self.how == EXPRESSION:
            return "compute", Expression.parse(self.operand).text
        operand, multiplies = _number(self.operand), self.how == "multiply"
        text = f"{_reference('config', self.key)} {'*' if multiplies else '+'} {operand}"
        if not self.limit.strip():
            return "compute", text
        grows = float(operand) > (1 if multiplies else 0)
        return "compute", f"{'min' if grows else 'max'}({text}, {_number(self.limit)})"

    @classmethod
    def of_value(cls, key: str, value: Any) -> Self:
        return cls(key, operand=_as_typed(value))

    @classmethod
    def of_expression(cls, key: str, text: str) -> Self:
        change = tree = parse_tree(text)
        limit = ""
        if isinstance(tree, ast.Call) and len(tree.args) == 2:
            change, limit = tree.args[0], ast.unparse(tree.args[1])
        if isinstance(change, ast.BinOp):
            how = "multiply" if isinstance(change.op, ast.Mult) else "add"
            guess = cls(key, how, ast.unparse(change.right), limit)
            with suppress(TailboardError):
                if ast.dump(parse_tree(guess.setting()[1])) == ast.dump(tree):
                    return guess
        return cls(key, EXPRESSION, text)


def row_count(typed: str, what: str) -> int:
    count = parse_value(typed).data
    if type(count) is not int or not 1 <= count <= MAX_ROWS:
        raise TailboardError(f"{what} must be a whole number from 1 to {MAX_ROWS:,}.")
    return count


def _reference(source: str, name: str) -> str:
    return f"{source}[{json.dumps(name, ensure_ascii=False)}]"


def _number(typed: str) -> str:
    value = parse_value(typed).data
    if not (type(value) is int or (type(value) is float and math.isfinite(value))):
        raise TailboardError(f"“{typed.strip()}” is not a number. Write it as 0.5, 20 or 1e-4.")
    return repr(value)


def _constant(typed: str) -> str:
    value = parse_value(typed).data
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _as_typed(value: Any) -> str:
    """Text goes without quotes, unless it would then be read as something else."""
    is_plain = isinstance(value, str) and value and parse_value(value).data == value
    return value if is_plain else json.dumps(value, ensure_ascii=False, default=str)
