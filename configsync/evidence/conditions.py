"""What a condition of a gate or a trial gives on one row, with the values that it read."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from runs.expressions import Expression, ExpressionError
from runs.text import figure, one_line

_MAX_VALUE_LENGTH = 80


@dataclass(frozen=True, slots=True)
class Reading:
    condition: str
    # None where it cannot be evaluated.
    holds: bool | None
    # A sentence: the values that it read, or why it cannot be evaluated.
    detail: str


def read(expression: Expression, **inputs: Any) -> Reading:
    """`inputs` are those of `Expression.evaluate`."""
    text = " ".join(expression.text.split())
    try:
        holds = expression.evaluate(**inputs)
    except ExpressionError as error:
        return Reading(text, None, one_line(str(error)))
    values = []
    for each in expression.inputs:
        # A part that `or` skipped may have no value.
        with suppress(ExpressionError):
            values.append(f"`{_label(each)}` is {_shown(each.value(**inputs))}")
    return Reading(text, holds, one_line(f"{', '.join(values)}." if values else ""))


def _label(expression: Expression) -> str:
    is_plain = expression.text.startswith(("metric", "config"))
    return (*expression.metrics, *expression.config_keys)[0] if is_plain else expression.text


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return figure(value).replace("nan", "NaN").replace("inf", "∞")
    return one_line(json.dumps(value, ensure_ascii=False, default=str), _MAX_VALUE_LENGTH)
