"""Why an expression gives no answer."""

from collections.abc import Iterable

from runs.errors import TailboardError
from runs.text import did_you_mean, nearest


class ExpressionError(TailboardError):
    """The expression is malformed, or cannot be worked out on these values."""


class NotEnoughRows(ExpressionError):
    """A window reaches back before the first row."""


class UnknownName(ExpressionError):
    def __init__(self, kind: str, name: str, known: Iterable[str]) -> None:
        self.kind = kind
        self.name = name
        self.nearest = nearest(name, known)
        noun = "metric" if kind == "metric" else "config key"
        super().__init__(f"There is no {noun} named {name}.{did_you_mean(self.nearest)}")
