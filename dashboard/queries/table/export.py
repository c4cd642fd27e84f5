"""The run table as CSV, with every number exact."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from dashboard.queries.table.columns import CONFIG, Column
from dashboard.queries.table.rows import Row
from dashboard.queries.table.sets import RunSet
from runs.text import safe_cell

_FIGURES = ("mean", "stdev", "count", "non_finite")


def runs_csv(rows: Sequence[Row], columns: Sequence[Column]) -> bytes:
    facts = [Column("", name) for name in ("name", "activity", "step")]
    columns = list(dict.fromkeys([*facts, *columns]))
    lines = ([*map(row.value, columns), " ".join(row.config.changes)] for row in rows)
    return _csv([[*(column.name for column in columns), "changed_keys"], *lines])


def sets_csv(sets: Sequence[RunSet], keys: Sequence[str], columns: Sequence[Column]) -> bytes:
    metrics = [column for column in columns if column.is_metric]
    header = [*(Column(CONFIG, key).name for key in keys), "runs", "crashed"]
    header += [f"{column.name} {figure}" for column in metrics for figure in _FIGURES]
    lines = (
        [
            *(each.text(k) if k in each.changed_keys else v for k, v in each.config.items()),
            len(each.rows),
            len(each.crashed),
            *(getattr(result, name) for result in map(each.result, metrics) for name in _FIGURES),
        ]
        for each in sets
    )
    return _csv([header, *lines])


def _csv(lines: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, line) for line in lines)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return orjson.dumps(value).decode()
    return safe_cell(value) if isinstance(value, str) else value
