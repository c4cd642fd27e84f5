"""A whole rule as the form holds it, and the table of a rules file that it stands for."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from configsync.comparison.gates import TRIAL_ROWS, Gate, TrialPlan
from configsync.comparison.rules import Check
from configsync.rule_form.fields import EXPRESSION, Comparison, KeyChange, row_count
from runs.errors import TailboardError
from runs.expressions import Expression
from runs.expressions.syntax import parse_tree

RuleKind = Literal["alert", "gate", "evidence"]


@dataclass(frozen=True, slots=True)
class Abort:
    comparison: Comparison = field(default_factory=Comparison)
    rows: str = "1"
    # The only row of the trial at which it is checked.
    at: str = ""


@dataclass(frozen=True, slots=True)
class TrialDraft:
    rows: str = str(TRIAL_ROWS)
    succeed: list[Comparison] = field(default_factory=list)
    succeed_rows: str = "1"
    aborts: list[Abort] = field(default_factory=list)
    abort_on_nan: bool = True
    revert: bool = False

    def table(self) -> dict[str, Any]:
        table: dict[str, Any] = {"rows": row_count(self.rows, "The length of the trial")}
        if when := _joined(self.succeed, "and"):
            condition = _condition(when, self.succeed_rows)
            table["succeed"] = condition if len(condition) > 1 else when
        if aborts := [each for each in self.aborts if not each.comparison.is_blank]:
            table["abort"] = [_condition(a.comparison.text(), a.rows, a.at) for a in aborts]
        if not self.abort_on_nan:
            table["abort_on_nan"] = False
        return table | {"revert": self.revert}

    @classmethod
    def of(cls, plan: TrialPlan) -> Self:
        parts = plan.succeed.expression.parts if plan.succeed else []
        return cls(
            rows=str(plan.rows),
            succeed=[Comparison.of(part.text) for part in parts],
            succeed_rows=str(plan.succeed.rows if plan.succeed else 1),
            aborts=[Abort(Comparison.of(c.when), str(c.rows), str(c.at or "")) for c in plan.abort],
            abort_on_nan=plan.abort_on_nan,
            revert=plan.revert,
        )


@dataclass(frozen=True, slots=True)
class Draft:
    kind: RuleKind
    name: str = ""
    comparisons: list[Comparison] = field(default_factory=lambda: [Comparison()])
    # Whether one comparison is enough, or all must hold.
    any_of: bool = False
    rows: str = "1"
    # These two are a gate's.
    changes: list[KeyChange] = field(default_factory=lambda: [KeyChange()])
    trial: TrialDraft | None = None

    def condition(self) -> dict[str, Any]:
        """The part of the table that says when the rule holds."""
        if not (when := _joined(self.comparisons, "or" if self.any_of else "and")):
            raise TailboardError("Choose a metric, and what to compare it with.")
        setting = "expect" if self.kind == "evidence" else "when"
        return {setting: when, "rows": row_count(self.rows, "The number of rows in a row")}

    def table(self) -> dict[str, Any]:
        table: dict[str, Any] = {"name": self.name.strip()} if self.name.strip() else {}
        table |= self.condition()
        if self.kind != "gate":
            return table
        changes = [each for each in self.changes if not each.is_blank]
        if not changes:
            raise TailboardError("Choose the key that the gate changes, and its new value.")
        keys = [each.key for each in changes]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise TailboardError(f"The gate changes {twice} twice. Remove one of the changes.")
        for change in changes:
            setting, value = change.setting()
            table.setdefault(setting, {})[change.key] = value
        return table | ({"trial": self.trial.table()} if self.trial else {})

    @classmethod
    def of(cls, kind: RuleKind, rule: Check | Gate) -> Self:
        expression = condition_of(rule)
        match parse_tree(expression.text):
            case ast.BoolOp(ast.Or(), alternatives):
                any_of, parts = True, [ast.unparse(each) for each in alternatives]
            case _:
                any_of, parts = False, [each.text for each in expression.parts]
        changes, trial = [], None
        if isinstance(rule, Gate):
            trial = TrialDraft.of(rule.trial) if rule.trial else None
            changes += [KeyChange.of_value(*item) for item in rule.values.items()]
            changes += [KeyChange.of_expression(k, e.text) for k, e in rule.compute.items()]
        return cls(
            kind,
            name="" if rule.name == expression.text else rule.name,
            comparisons=[Comparison.of(part) for part in parts],
            any_of=any_of,
            rows=str(rule.rows),
            changes=changes,
            trial=trial,
        )


def condition_of(rule: Check | Gate) -> Expression:
    return rule.when if isinstance(rule, Gate) else rule.expression


def _condition(when: str, rows: str, at: str = "") -> dict[str, Any]:
    condition: dict[str, Any] = {"when": when}
    if (count := row_count(rows, "The number of rows in a row")) > 1:
        condition["rows"] = count
    return condition | ({"at": row_count(at, "The row to check at")} if at.strip() else {})


def _joined(comparisons: Sequence[Comparison], word: str) -> str:
    given = [each for each in comparisons if not each.is_blank]
    parts = [_part(each) if len(given) > 1 else each.text() for each in given]
    return Expression.parse(f" {word} ".join(parts)).text if parts else ""


def _part(comparison: Comparison) -> str:
    """Brackets keep a written expression whole, and a comment in it from hiding what follows."""
    text = comparison.text()
    if comparison.reads != EXPRESSION:
        return text
    if "#" in text:
        return f"({text}\n)"
    return f"({text})" if isinstance(parse_tree(text), ast.BoolOp | ast.IfExp) else text
