"""The language of rules: validation, evidence, alerts, gates and trials."""

from runs.expressions.errors import ExpressionError, NotEnoughRows, UnknownName
from runs.expressions.expression import Expression
from runs.expressions.syntax import Bound

__all__ = ["Bound", "Expression", "ExpressionError", "NotEnoughRows", "UnknownName"]
