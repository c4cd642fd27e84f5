"""The table of results as a page shows it: a line for each run, or for each set of runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter

from django.http import QueryDict
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from configsync.reporting.run_differences import keys_that_differ
from dashboard.pages.results import cells
from dashboard.queries import run_status
from dashboard.queries.selection import Selection, write_ids
from dashboard.queries.table import sets
from dashboard.queries.table.best import Best, best_first, best_of, better_first
from dashboard.queries.table.columns import CONFIG, STATISTICS, Column
from dashboard.queries.table.rows import Table
from dashboard.queries.table.sets import RunSet
from runs.errors import TailboardError
from runs.series.direction import better_direction

MAX_COLUMNS = 100
_DEFAULT_KEYS = 12
# A long value is shortened so that it still differs from this many others.
_VALUES_TOLD_APART = 21


@dataclass(frozen=True, slots=True)
class Heading:
    column: Column
    # As `aria-sort` has it, or empty.
    order: str
    # The sort that a click leads to.
    next_sort: str


@dataclass(frozen=True, slots=True)
class Line:
    runs: RunSet
    cells: SafeString

    @property
    def ids(self) -> str:
        return write_ids(row.run.pk for row in self.runs.rows)

    @property
    def needs_attention(self) -> bool:
        return any(row.status.needs_attention for row in self.runs.rows)


class Grid:
    """`query` has the options `column`, `by` and `sort`."""

    def __init__(
        self, table: Table, selection: Selection, query: QueryDict, *, with_best: bool = False
    ) -> None:
        """`with_best` adds each main metric's best value to the default columns."""
        self.table, self._selection, self.by = table, selection, query.getlist("by")
        self.keys = sets.keys_for(table, self.by) if self.by else []
        self._chosen = [name for name in query.getlist("column") if name]
        self.columns = self._chosen_columns() or self._default_columns(with_best)
        if self.by:
            metrics = [column for column in self.columns if column.is_metric]
            self.columns = [*(Column(CONFIG, key) for key in self.keys), *metrics]
        if len(self.columns) > MAX_COLUMNS:
            raise TailboardError(
                f"A page shows at most {MAX_COLUMNS} columns, not {len(self.columns):,}."
            )
        best = "" if selection.names else best_first(filter(self._exists, self.columns))
        self.sort = query.get("sort") or best
        if self.sort and (self.sort == "name" or self.sort not in run_status.SORTS):
            table.sort(self.sort)
        else:
            self.sort = ""
        if self.by:
            self.sets = sets.in_sets(table, self.keys, self.sort or "name")
        else:
            self.sets = [RunSet((), [row]) for row in table.rows]

    @property
    def hidden_key_count(self) -> int:
        """How many keys differ, and are left out only for want of room."""
        is_default = not (self._chosen or self.by)
        return max(len(self.table.differing_keys) - _DEFAULT_KEYS, 0) if is_default else 0

    @property
    def has_seeds(self) -> bool:
        return sets.has_seeds(self.table)

    @property
    def varying_keys(self) -> list[str]:
        """The keys that differ within a set, and so are averaged over."""
        found = (
            keys_that_differ([row.config for row in runs.rows])[0]
            for runs in self.sets
            if len(runs.rows) > 1
        )
        return list(dict.fromkeys(chain.from_iterable(found)))

    @cached_property
    def best(self) -> Best | None:
        """By the metric that the table is sorted by, or else by its first one."""
        metrics = [column for column in self.columns if column.is_metric]
        sorted_by = [column for column in metrics if self.heading(column).order]
        if not metrics:
            return None
        return best_of(self.table, (sorted_by or metrics)[0], self.sets if self.by else None)

    @property
    def headings(self) -> list[Heading]:
        return [self.heading(column) for column in self.columns]

    @property
    def name_heading(self) -> Heading:
        return self.heading(Column("", "name"))

    @property
    def step_heading(self) -> Heading:
        return self.heading(Column("", "step"))

    def heading(self, column: Column) -> Heading:
        sorted_by, descending = self._order
        if column == sorted_by:
            order = "descending" if descending else "ascending"
            return Heading(column, order, column.name if descending else f"-{column.name}")
        return Heading(column, "", better_first(column))

    def lines(self, shown: Sequence[RunSet]) -> list[Line]:
        by_column = [self._cells(column, shown) for column in self.columns]
        markup = '<td class="{}" data-label="{}">{}</td>'
        return [
            Line(runs, format_html_join("", markup, (each[place] for each in by_column)))
            for place, runs in enumerate(shown)
        ]

    @property
    def columns_url(self) -> str:
        shown = self.columns
        if self.by:
            shown = self._chosen_columns() or [*self._default_columns(False), *shown]
        return self._url("pick_columns", shown=list(dict.fromkeys(each.name for each in shown)))

    @property
    def keys_url(self) -> str:
        return self._url("pick_keys", shown=self.keys)

    @property
    def export_url(self) -> str:
        names = [column.name for column in self.columns if self._exists(column)]
        return self._url("api:export_table", column=names, by=self.by, sort=[self.sort or "name"])

    def _url(self, name: str, **options: list[str]) -> str:
        return reverse(name, query=self._selection.as_query() | options)

    @cached_property
    def _order(self) -> tuple[Column | None, bool]:
        return self.table.order(self.sort) if self.sort and self.table.rows else (None, False)

    def _chosen_columns(self) -> list[Column]:
        """A column stays, empty, while a search leaves no run that has it."""
        found: list[Column] = []
        for name in self._chosen:
            kind, _, subject = name.partition(".")
            is_full_name = kind in (CONFIG, *STATISTICS) and subject and "*" not in name
            found += [Column(kind, subject)] if is_full_name else self.table.names.matching(name)
        return list(dict.fromkeys(found))

    def _exists(self, column: Column) -> bool:
        names = self.table.names
        return not column.kind or column.subject in (
            names.metrics if column.is_metric else names.keys
        )

    def _default_columns(self, with_best: bool) -> list[Column]:
        labels = sets.label_keys(self.table)
        keys = sorted(self.table.differing_keys, key=lambda key: key in labels)[:_DEFAULT_KEYS]
        columns = [Column(CONFIG, key) for key in keys if key not in labels]
        for metric in self.table.leading_metrics:
            direction = better_direction(metric)
            extremes = [direction] if direction else ["min", "max"]
            columns += [Column(kind, metric) for kind in ["last", *(extremes if with_best else [])]]
        columns += [each for each in self.table.filtered_metrics if each not in columns]
        return columns + [Column(CONFIG, key) for key in keys if key in labels]

    def _cells(self, column: Column, shown: Sequence[RunSet]) -> list[tuple[str, str, str]]:
        """For each line: the cell's classes, its label on a phone, and its content."""
        label = f"{column.qualifier} {column.subject}".strip()
        if column.kind == CONFIG:
            texts = dict.fromkeys(runs.text(column.subject) for runs in shown)
            others = list(islice(texts, _VALUES_TOLD_APART))
            return [
                ("key", label, cells.config_value(runs, column.subject, others)) for runs in shown
            ]
        best = self._best_value(column)
        return [
            (
                "number best" if best is not None and runs.value(column) == best else "number",
                label,
                cells.mean_result(runs, column)
                if self.by
                else cells.run_result(runs.rows[0], column),
            )
            for runs in shown
        ]

    def _best_value(self, column: Column) -> float | None:
        """Among all the lines, on every page."""
        if not column.is_metric or not (direction := better_direction(column.subject)):
            return None
        values = [(value, runs) for runs in self.sets if (value := runs.value(column)) is not None]
        finite = [pair for pair in values if math.isfinite(pair[0])]
        finite.sort(key=itemgetter(0), reverse=direction == "max")
        if not finite or finite[0][0] == finite[-1][0]:
            return None
        return next((value for value, runs in finite if not runs.has_failure(column.subject)), None)
