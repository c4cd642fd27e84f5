"""The `[[validate]]` rules, checked against one side."""

from dataclasses import dataclass
from typing import Any, Literal

from configsync.comparison.rules import Check, Rules
from configsync.comparison.sides import Side
from runs.expressions import ExpressionError, UnknownName


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    state: Literal["holds", "fails", "unknown"]
    # A sentence: the values that it failed on, or why it is unknown.
    detail: str = ""


def validate(side: Side, rules: Rules) -> list[Outcome]:
    config = side.for_expressions() if rules.validate else {}
    return [_check(check, side, config) for check in rules.validate]


def _check(check: Check, side: Side, config: dict[str, Any]) -> Outcome:
    try:
        if check.expression.evaluate(config=config):
            return Outcome(check.name, "holds")
        reason = ""
    except UnknownName as error:
        hidden = f"{error.name} is secret, so rules cannot read it."
        return Outcome(check.name, "unknown", hidden if side.get(error.name) else str(error))
    except ExpressionError as error:
        reason = f" {error}"
    keys = check.expression.config_keys
    values = ", ".join(f"{key} is {s.shown or 'empty'}" for key in keys if (s := side.get(key)))
    return Outcome(check.name, "fails", f"{values or check.expression.text}.{reason}")
