"""A condition over metrics and config keys, from a rules file."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from simpleeval import EvalWithCompoundTypes, InvalidExpression

from runs.expressions.errors import ExpressionError, NotEnoughRows, UnknownName
from runs.expressions.functions import FUNCTIONS, OPERATORS, WINDOWS
from runs.expressions.syntax import Bound, Checker, conditions, inputs, joined_by_and, parse_tree

History = Mapping[str, Sequence[float]]


@dataclass(frozen=True, slots=True)
class Expression:
    text: str
    metrics: tuple[str, ...]
    config_keys: tuple[str, ...]
    # How many of a metric's latest values it reads, the current one included.
    window_rows: int
    # Every `metric OPERATOR config` that must hold for it to hold.
    bounds: tuple[Bound, ...]
    # Set when it says that one thing and no more.
    bound: Bound | None
    _tree: ast.expr = field(repr=False, compare=False)
    # How many of a metric's values from before a change it reads, through `before(…)`.
    before_rows: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        checker = Checker()
        tree = checker.visit(parse_tree(text))
        parts = conditions(tree)
        return cls(
            text=text.strip(),
            metrics=tuple(checker.names["metric"]),
            config_keys=tuple(checker.names["config"]),
            window_rows=checker.window_rows,
            bounds=tuple(part for part in parts if part),
            bound=parts[0] if len(parts) == 1 else None,
            _tree=tree,
            before_rows=checker.before_rows,
        )

    @property
    def parts(self) -> list[Self]:
        """The conditions that `and` joins, or else the whole expression."""
        return [self.parse(text) for text in joined_by_and(self.text)]

    @property
    def inputs(self) -> list[Self]:
        """Each metric, config key and window that it reads, as an expression of its own."""
        return [self.parse(text) for text in inputs(self.text)]

    def evaluate(
        self,
        *,
        metric: Mapping[str, float] | None = None,
        config: Mapping[str, Any] | None = None,
        history: History | None = None,
        before: History | None = None,
    ) -> bool:
        return bool(self.value(metric=metric, config=config, history=history, before=before))

    def value(
        self,
        *,
        metric: Mapping[str, float] | None = None,
        config: Mapping[str, Any] | None = None,
        history: History | None = None,
        before: History | None = None,
    ) -> Any:
        """`history` has each metric's latest values, oldest first, ending with the current row.

        `before` is the same for the last row before the change that a trial is about.
        """
        windows = {"window": history or {}, "before": before or {}}
        evaluator = EvalWithCompoundTypes(
            operators=OPERATORS,
            functions=FUNCTIONS | {name: partial(_window, each) for name, each in windows.items()},
            names={
                "metric": _Names("metric", metric or {}),
                "config": _Names("config", config or {}),
            },
        )
        # Python's own messages can quote a value, so none is passed on.
        try:
            return evaluator.eval(self.text, self._tree)
        except ZeroDivisionError:
            raise ExpressionError("The expression divides by zero.") from None
        except (OverflowError, ValueError, InvalidExpression):
            raise ExpressionError("A number in the expression is out of range.") from None
        except (TypeError, LookupError):
            raise ExpressionError(
                "A value is not of the kind that the expression needs, such as text for a number."
            ) from None


@dataclass(frozen=True, slots=True)
class _Names:
    kind: str
    values: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        if name not in self.values:
            raise UnknownName(self.kind, name, self.values)
        return self.values[name]


def _window(history: History, function: str, metric: str, rows: int, skipped: int) -> float:
    values = _Names("metric", history)[metric]
    end = len(values) - skipped
    finite = [value for value in values[max(0, end - rows) : end] if math.isfinite(value)]
    if end < rows:
        raise NotEnoughRows(f"{metric} has {len(values)} of the {rows + skipped} rows needed.")
    if len(finite) < min(rows, 2):
        raise NotEnoughRows(f"Too many of the latest values of {metric} are NaN, ∞ or -∞.")
    return WINDOWS[function](finite)
