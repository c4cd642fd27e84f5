"""Comparing runs: finding them by name, their line styles, and a metric's joint export."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dashboard.queries.selection import Selection
from dashboard.queries.table import rows
from dashboard.queries.table.rows import Table
from runs.errors import NotFound, TailboardError
from runs.groups.service import get_group
from runs.models import Run
from runs.series import catalog, export
from runs.tailing.models import Log
from runs.text import safe_cell, sanitize

MAX_RUNS = 21
MAX_CURVES = 1000
# Okabe and Ito's palette, with grey for its black and without its yellow, to suit both themes.
_COLOURS = [
    "rgb(0, 114, 178)",
    "rgb(230, 159, 0)",
    "rgb(0, 158, 115)",
    "rgb(204, 121, 167)",
    "rgb(86, 180, 233)",
    "rgb(213, 94, 0)",
    "rgb(140, 140, 140)",
]
_DASHES = ["", "6px,3px", "2px,3px"]


@dataclass(frozen=True, slots=True)
class Stroke:
    name: str
    colour: str
    dash: str


def runs_named(names: Sequence[str]) -> list[Run]:
    names = list(dict.fromkeys(sanitize(name.strip()) for name in names if name.strip()))
    if len(names) > MAX_RUNS:
        raise TailboardError(f"Compare at most {MAX_RUNS} runs at once, not {len(names)}.")
    found = Run.objects.select_related("host").in_bulk(names, field_name="name")
    if missing := [name for name in names if name not in found]:
        raise NotFound(f"There is no run named {missing[0]!r}.")
    return [found[name] for name in names]


def select(selection: Selection) -> Table:
    """The runs whose curves are read together."""
    table = rows.select(selection)
    if selection.group and not table.unfiltered:
        get_group(selection.group)
    if len(table.rows) > MAX_CURVES:
        raise TailboardError(
            f"Compare at most {MAX_CURVES:,} runs at once, not {len(table.rows):,}. A filter, "
            "such as lr<0.1, narrows them down."
        )
    return table


def _styles(run_id: int) -> Iterator[tuple[str, str]]:
    for dash in _DASHES:
        for offset in range(len(_COLOURS)):
            yield _COLOURS[(run_id - 1 + offset) % len(_COLOURS)], dash


def style_at(place: int) -> tuple[str, str]:
    """The colour and dash of a line that is no run's, from its place among a chart's lines."""
    styles = list(_styles(1))
    return styles[place % len(styles)]


def strokes(runs: Sequence[Run]) -> list[Stroke]:
    """A run has the same colour in every comparison, unless one listed before it has it too."""
    taken: list[tuple[str, str]] = []
    for run in runs:
        taken.append(next(style for style in _styles(run.pk) if style not in taken))
    return [Stroke(run.name, *style) for run, style in zip(runs, taken, strict=True)]


def version(names: Sequence[str]) -> str:
    """A digest that changes whenever these runs' charts need to be fetched again."""
    logs = Log.objects.filter(run__name__in=[sanitize(name) for name in names])
    state = logs.order_by("pk").values_list("pk", "rows", "step_key", "time_key", "last_row_at")
    return hashlib.sha256(repr(list(state)).encode()).hexdigest()[:16]


def metric_csv(runs: Sequence[Run], metric: str) -> Iterator[bytes]:
    """The metric's own export from each run that has it, with the run's name in front."""
    having = [run for run in runs if metric in catalog.names(run)]
    if not having:
        raise NotFound(f"None of these runs has a metric named {metric!r}.")
    return _joined_csv(having, metric)


def _joined_csv(runs: Sequence[Run], metric: str) -> Iterator[bytes]:
    for index, run in enumerate(runs):
        pieces = export.metric_csv(run, metric)
        header = next(pieces)
        if index == 0:
            yield b"run," + header
        # A run's name cannot contain a quote, so it needs no escaping.
        cell = f'"{safe_cell(run.name)}",'.encode()
        for piece in pieces:
            yield b"".join(cell + line for line in piece.splitlines(keepends=True))
