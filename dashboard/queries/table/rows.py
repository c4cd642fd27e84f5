"""The runs that a request selects, each with its config values and results."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from configsync.comparison.secrets import MASK
from configsync.reporting import run_configs, run_differences
from configsync.reporting.values_in_effect import RunConfig
from dashboard.queries import run_status
from dashboard.queries.run_status import RunStatus
from dashboard.queries.selection import Selection
from dashboard.queries.table import filters, main_metrics
from dashboard.queries.table.columns import CONFIG, Column, Names
from runs.errors import TailboardError
from runs.models import Run
from runs.series import results
from runs.series.results import RunResults
from runs.trainers.models import State

_Item = TypeVar("_Item")


@dataclass
class Row:
    status: RunStatus
    config: RunConfig
    results: RunResults

    @property
    def run(self) -> Run:
        return self.status.run

    @cached_property
    def has_crashed(self) -> bool:
        return self.status.trainer_state == State.CRASHED

    def value(self, column: Column) -> Any:
        """None where the run has none. A metric's value may be NaN or infinite."""
        if column.kind == CONFIG:
            return self.config.values.get(column.subject)
        if column.kind == "last":
            return self.results.last(column.subject)
        if column.kind:
            return self.results.extreme(column.subject, highest=column.kind == "max")
        return _FACTS[column.subject](self)

    def knows(self, column: Column) -> bool:
        if column.kind == CONFIG:
            return self.config.knows(column.subject)
        return self.value(column) is not None

    def fits(self, column: Column, condition: filters.Condition) -> bool:
        return self.knows(column) and condition.holds(self.value(column))


_FACTS: dict[str, Callable[[Row], Any]] = {
    "name": lambda row: row.run.name,
    "activity": lambda row: row.status.shown_activity,
    "step": lambda row: row.results.step,
    "host": lambda row: row.run.host.name,
    "created": lambda row: row.run.created_at.isoformat(timespec="milliseconds"),
}


@dataclass
class Table:
    rows: list[Row]
    # These two are of the runs before the filter's conditions.
    names: Names
    unfiltered: list[Row] = field(repr=False)
    # The columns of metrics that the filter has a condition on.
    filtered_metrics: list[Column] = field(default_factory=list)

    @property
    def runs(self) -> list[Run]:
        return [row.run for row in self.rows]

    @cached_property
    def differences_in_view(self) -> tuple[list[str], list[str]]:
        """The keys that differ between the rows: those that count, and those that are ignored."""
        return run_differences.keys_that_differ([row.config for row in self.rows])

    @cached_property
    def differing_keys(self) -> list[str]:
        """Before the filter's conditions, so that a key keeps its column when it is filtered on."""
        if len(self.rows) == len(self.unfiltered):
            return self.differences_in_view[0]
        return run_differences.keys_that_differ([row.config for row in self.unfiltered])[0]

    @cached_property
    def leading_metrics(self) -> list[str]:
        rows = self.rows or self.unfiltered
        chosen = [row.run.main_metric for row in rows]
        return main_metrics.leading_metrics(_metrics_of(rows), chosen)

    def columns(self, patterns: Sequence[str], sort: str = "name") -> list[Column]:
        """By default, the keys that differ, the main metric, and those filtered or sorted by."""
        if patterns and self.unfiltered:
            return list(dict.fromkeys(chain.from_iterable(map(self.names.matching, patterns))))
        keys = [Column(CONFIG, key) for key in self.differing_keys]
        metrics = [Column("last", metric) for metric in self.leading_metrics]
        metrics += self.filtered_metrics
        if self.rows and (sorted_by := self.order(sort)[0]).is_metric:
            metrics.append(sorted_by)
        return list(dict.fromkeys(keys + metrics))

    def order(self, sort: str) -> tuple[Column, bool]:
        """The column that `sort` names, and whether a leading minus turns it round."""
        return self.names.column(sort.removeprefix("-")), sort.startswith("-")

    def sort(self, sort: str) -> None:
        if self.rows:
            column, descending = self.order(sort)
            self.rows = in_order(self.rows, lambda row: row.value(column), descending=descending)


def select(selection: Selection, *, sort: str = "name") -> Table:
    """`sort` is one of `run_status.SORTS`."""
    conditions, words = filters.parse(selection.text)
    statuses = run_status.in_order(selection.runs(words), sort)
    runs = [status.run for status in statuses]
    configs = run_configs.of_runs(runs, {status.run.pk: status.trainer for status in statuses})
    found = results.of_runs(runs)
    _share_secrets(configs)
    rows = list(map(Row, statuses, configs, found))
    table = Table(rows, Names(run_differences.all_keys(configs), _metrics_of(rows)), rows)
    for condition in conditions if rows else ():
        column, test = _test(table, condition)
        table.rows = list(filter(test, table.rows))
        if column and column.is_metric and column not in table.filtered_metrics:
            table.filtered_metrics.append(column)
    return table


def _metrics_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(row.results.places for row in rows)))


def _share_secrets(configs: Sequence[RunConfig]) -> None:
    """A key that is secret in one run is masked in all, since they may hold the same value."""
    secrets = {key for config in configs for key in config.secret_keys}
    for config in configs if secrets else ():
        for key in secrets & config.values.keys():
            config.values[key] = config.texts[key] = MASK
            if key in config.changes:
                config.changes[key], config.earlier_texts[key] = "It changed.", MASK


def _test(
    table: Table, condition: filters.Condition
) -> tuple[Column | None, Callable[[Row], bool]]:
    """The condition's column, unless it is searched for as text, and its test of a row."""
    try:
        column = table.names.column(condition.name)
        condition.check()
    except TailboardError:
        # The runs of a sweep have names such as `sweep-lr=0.01`, which people search for too.
        typed = re.compile(rf"(?i){re.escape(condition.typed.rstrip(',;'))}(?!\d)")

        def is_named(row: Row) -> bool:
            return any(map(typed.search, [row.run.name, *row.run.tags, row.run.notes]))

        if not any(map(is_named, table.unfiltered)):
            raise
        return None, is_named
    # Many runs log `lr` and have the key `optim.lr`. It matters only if the key finds other runs.
    for key in table.names.keys_named_like(column) if column.subject == condition.name else ():
        if any(row.fits(key, condition) and not row.fits(column, condition) for row in table.rows):
            raise TailboardError(
                f"{condition.name!r} could mean {key.name} or {column.name}. Write one of them."
            )
    return column, lambda row: row.fits(column, condition)


def in_order(
    items: Iterable[_Item], value_of: Callable[[_Item], Any], *, descending: bool = False
) -> list[_Item]:
    """NaN, ±∞ and absent values come last, in either direction."""
    ranked = sorted(
        ((rank(value_of(item)), item) for item in items), key=itemgetter(0), reverse=descending
    )
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0][0])]


def rank(value: Any) -> tuple[int, Any]:
    """A value's place in a sort: numbers, then texts, then NaN and ±∞, and then no value."""
    if isinstance(value, int | float):
        return (0, value) if math.isfinite(value) else (2, 0)
    return (3, 0) if value is None else (1, _natural(str(value)))


def _natural(text: str) -> str:
    """`run-2` comes before `run-10`, and `0.01` before `0.1`."""
    return re.sub(r"(?<![\d.])\d+", lambda digits: digits[0].zfill(20), text.casefold())
