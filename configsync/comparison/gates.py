"""Reads a `[[gate]]` and a trial from plain tables, as a rules file or the API gives them."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from configsync.formats import key_of
from runs.errors import TailboardError
from runs.expressions import Expression
from runs.text import did_you_mean, nearest, sanitize

MAX_ROWS = 10_000
MAX_GATES = 50
TRIAL_ROWS = 50
# Each check of a gate works out its condition on every row of its streak.
_MAX_VALUES_READ = 1_000_000
_MAX_ABORTS = 20
_MAX_KEYS = 100
_MAX_NAME_LENGTH = 200

# Settings that someone may try, and that whoever can commit to a repo must never have.
_POWERS = ("arm", "armed", "approve", "approved", "auto", "automatic", "command", "run")

# The names and list positions that lead to a setting.
Place = tuple[str | int, ...]


class BadSetting(TailboardError):
    def __init__(self, path: Place, problem: str) -> None:
        super().__init__(problem)
        self.path = path


@dataclass(frozen=True, slots=True)
class Condition:
    """It is met once it has held for `rows` rows in a row."""

    when: str
    rows: int = 1
    # Only for an abort: it is checked at this row of the trial, and at no other.
    at: int | None = None

    @property
    def expression(self) -> Expression:
        return Expression.parse(self.when)


@dataclass(frozen=True, slots=True)
class TrialPlan:
    """How a push is judged. It is stored as JSON, and is part of the push's digest."""

    rows: int = TRIAL_ROWS
    # It must hold on the last rows of the trial.
    succeed: Condition | None = None
    abort: list[Condition] = field(default_factory=list)
    abort_on_nan: bool = True
    revert: bool = False

    @property
    def conditions(self) -> list[Condition]:
        return [*filter(None, [self.succeed]), *self.abort]

    @property
    def metrics(self) -> list[str]:
        names = (name for each in self.conditions for name in each.expression.metrics)
        return list(dict.fromkeys(names))

    def canonical(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)


@dataclass(frozen=True, slots=True)
class Gate:
    name: str
    when: Expression
    # The number of consecutive rows.
    rows: int = 1
    # By key: a value, or an expression that gives one.
    values: Mapping[str, Any] = field(default_factory=dict)
    compute: Mapping[str, Expression] = field(default_factory=dict)
    trial: TrialPlan | None = None

    @property
    def keys(self) -> list[str]:
        return [*self.values, *self.compute]

    def canonical(self) -> str:
        """Equal for two spellings of one gate that differ only in layout and comments."""
        compute = {key: expression.text for key, expression in self.compute.items()}
        trial = self.trial and self.trial.canonical()
        parts = [self.name, self.when.text, self.rows, self.values, compute, trial]
        return json.dumps(parts, sort_keys=True)


def read_gate(table: Any) -> Gate:
    _check_names(table, ("name", "when", "rows", "set", "compute", "trial"), (), "[[gate]]")
    if "when" not in table:
        raise BadSetting((), "Each [[gate]] needs `when = '…'`.")
    when = read_expression(table["when"], ("when",))
    if not when.metrics:
        raise BadSetting(("when",), "[[gate]] must name a metric.")
    rows = read_rows(table.get("rows", 1), ("rows",))
    if rows * when.window_rows > _MAX_VALUES_READ:
        raise BadSetting(
            ("rows",), f"rows times the longest window in when can be at most {_MAX_VALUES_READ:,}."
        )
    values = {key: _value(value, place) for key, value, place in _keys(table, "set")}
    compute = {key: read_expression(text, place) for key, text, place in _keys(table, "compute")}
    if not 1 <= len(values) + len(compute) <= _MAX_KEYS:
        raise BadSetting(
            (), f"Each [[gate]] changes 1 to {_MAX_KEYS} keys, as in `set = {{ lr = 0.001 }}`."
        )
    if both := sorted(values.keys() & compute.keys()):
        raise BadSetting(("compute",), f"{both[0]} is in both set and compute. Remove one.")
    return Gate(
        name=_name(table["name"]) if "name" in table else _name(when.text[:_MAX_NAME_LENGTH]),
        when=when,
        rows=rows,
        values=values,
        compute=compute,
        trial=read_trial(table["trial"], ("trial",)) if "trial" in table else None,
    )


def read_trial(table: Any, path: Place = ()) -> TrialPlan:
    _check_names(table, ("rows", "succeed", "abort", "abort_on_nan", "revert"), path, "a trial")
    rows = read_rows(table.get("rows", TRIAL_ROWS), (*path, "rows"))
    aborts = table.get("abort", [])
    aborts = aborts if isinstance(aborts, list) else [aborts]
    if len(aborts) > _MAX_ABORTS:
        raise BadSetting((*path, "abort"), f"abort can have at most {_MAX_ABORTS} conditions.")
    succeed = table.get("succeed")
    return TrialPlan(
        rows=rows,
        succeed=None if succeed is None else _condition(succeed, (*path, "succeed"), rows),
        abort=[_condition(each, (*path, "abort", n), rows) for n, each in enumerate(aborts)],
        abort_on_nan=_flag(table.get("abort_on_nan", True), (*path, "abort_on_nan")),
        revert=_flag(table.get("revert", False), (*path, "revert")),
    )


def read_rows(value: Any, path: Place) -> int:
    if type(value) is not int or not 1 <= value <= MAX_ROWS:
        raise BadSetting(path, f"{path[-1]} must be a whole number from 1 to {MAX_ROWS:,}.")
    return value


def read_expression(text: Any, path: Place, *, in_trial: bool = False) -> Expression:
    if not isinstance(text, str):
        raise BadSetting(path, "An expression must be text in quotes.")
    try:
        expression = Expression.parse(text)
    except TailboardError as error:
        raise BadSetting(path, str(error)) from None
    if expression.before_rows and not in_trial:
        raise BadSetting(path, "before(…) reads the rows before a change, so only a trial has it.")
    return expression


def _condition(given: Any, path: Place, trial_rows: int) -> Condition:
    table = given if isinstance(given, dict) else {"when": given}
    setting = "abort" if "abort" in path else "succeed"
    names = ("when", "rows", "at") if setting == "abort" else ("when", "rows")
    _check_names(table, names, path, setting)
    if "when" not in table:
        raise BadSetting(path, f"{setting} needs a condition, as in {{ when = '…', rows = 3 }}.")
    expression = read_expression(table["when"], (*path, "when"), in_trial=True)
    if not expression.metrics:
        raise BadSetting(path, f"A trial's {setting} must name a metric.")
    rows = read_rows(table.get("rows", 1), (*path, "rows"))
    at = None if table.get("at") is None else read_rows(table["at"], (*path, "at"))
    if at and at > trial_rows:
        raise BadSetting(path, f"at is {at}, and the trial has only {trial_rows} rows.")
    if (needed := expression.window_rows + rows - 1) > (at or trial_rows):
        raise BadSetting(
            path,
            f"This {setting} condition needs {needed} rows, and the trial gives it only "
            f"{at or trial_rows}. To read rows from before the change, use before(…).",
        )
    return Condition(expression.text, rows, at)


def _check_names(table: Any, names: Collection[str], path: Place, where: str) -> None:
    if not isinstance(table, dict):
        raise BadSetting(path, f"Write {where} as a table, with {', '.join(names)}.")
    for name in table:
        if name not in names:
            hint = did_you_mean(nearest(name, names)) or f" Use one of {', '.join(names)}."
            if name in _POWERS:
                hint = " Rules can only request a change. An admin approves or arms it."
            problem = f"There is no setting named {key_of((name,))} in {where}.{hint}"
            raise BadSetting((*path, name), problem)


def _keys(gate: Mapping[str, Any], setting: str) -> Iterator[tuple[str, Any, Place]]:
    """A dotted key means the same with or without quotes around it."""

    def leaves(table: Mapping[str, Any], *outer: str) -> Iterator[tuple[str, Any, Place]]:
        for name, value in table.items():
            if isinstance(value, dict):
                yield from leaves(value, *outer, name)
            else:
                yield ".".join((*outer, name)), value, (setting, *outer, name)

    if not isinstance(table := gate.get(setting, {}), dict):
        raise BadSetting((setting,), f"{setting} must be a table, as in {setting} = {{ lr = … }}.")
    for key, value, place in leaves(table):
        if not (key.strip() and key.isprintable()):
            raise BadSetting(place, f"{key[:100]!r} is not the name of a key.")
        yield key, value, place


def _value(value: Any, path: Place) -> Any:
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:
        raise BadSetting(path, "A gate cannot set a key to NaN or infinity.") from None
    return value


def _flag(value: Any, path: Place) -> bool:
    if not isinstance(value, bool):
        raise BadSetting(path, f"{path[-1]} must be true or false.")
    return value


def _name(value: Any) -> str:
    if not (isinstance(value, str) and value.strip() and len(value) <= _MAX_NAME_LENGTH):
        raise BadSetting(
            ("name",), f"name must be text in quotes, of at most {_MAX_NAME_LENGTH} characters."
        )
    return " ".join(sanitize(value).split())
