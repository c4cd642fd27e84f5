"""The language of `[[validate]]`, `[[evidence]]` and `[[alert]]` rules."""

from runs.expressions.errors import ExpressionError, NotEnoughRows, UnknownName
from runs.expressions.expression import Expression
from runs.expressions.syntax import Bound

__all__ = ["Bound", "Expression", "ExpressionError", "NotEnoughRows", "UnknownName"]
