"""Comparing runs: finding them, their line styles, and a metric's joint export."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from dashboard.queries.selection import Selection
from dashboard.queries.table import rows
from dashboard.queries.table.rows import Table
from runs.errors import NotFound, TailboardError
from runs.groups.service import get_group
from runs.models import Run
from runs.series import catalog, export
from runs.series.catalog import Metric
from runs.tailing.models import Log
from runs.text import safe_cell

MAX_RUNS = 1000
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
STYLE_COUNT = len(_COLOURS) * len(_DASHES)


@dataclass(frozen=True, slots=True)
class Stroke:
    colour: str
    dash: str


def runs_of(selection: Selection) -> list[Run]:
    """In the order of their names in the selection, and otherwise by name."""
    if not selection.as_query():
        if selection.names:
            return []
        raise TailboardError("Say which runs to compare, as with run=NAME or group=NAME.")
    if selection.text:
        return select(selection).runs
    runs = selection.runs().prefetch_related("host").order_by("name")
    _check_count(runs.count())
    return sorted(runs, key=_place_in(selection))


def select(selection: Selection) -> Table:
    """The same runs, with their configs and results."""
    table = rows.select(selection)
    if selection.group and not table.unfiltered:
        get_group(selection.group)
    _check_count(len(table.rows))
    place = _place_in(selection)
    table.rows.sort(key=lambda row: place(row.run))
    return table


def _place_in(selection: Selection) -> Callable[[Run], int]:
    places = {name: place for place, name in enumerate(selection.picked_names)}
    return lambda run: places.get(run.name, len(places))


def _check_count(count: int) -> None:
    if count > MAX_RUNS:
        raise TailboardError(
            f"Compare at most {MAX_RUNS:,} runs at once, not {count:,}. A filter, such as lr<0.1, "
            "narrows them down."
        )


def _styles(run_id: int) -> Iterator[tuple[str, str]]:
    for dash in _DASHES:
        for offset in range(len(_COLOURS)):
            yield _COLOURS[(run_id - 1 + offset) % len(_COLOURS)], dash


def style_at(place: int) -> tuple[str, str]:
    """The colour and dash of a line that is no run's, from its place among a chart's lines."""
    styles = list(_styles(1))
    return styles[place % len(styles)]


def strokes(run_ids: Sequence[int]) -> list[Stroke | None]:
    """A run has the same colour in every comparison, unless one listed before it has it too.

    Where the lines are too many to tell apart, only the first few have a stroke.
    """
    styled = run_ids if len(run_ids) <= STYLE_COUNT else run_ids[: len(_COLOURS) - 1]
    # The other lines are grey then.
    taken = [] if styled is run_ids else [(_COLOURS[-1], "")]
    for run_id in styled:
        taken.append(next(style for style in _styles(run_id) if style not in taken))
    found: list[Stroke | None] = [Stroke(*style) for style in taken[len(taken) - len(styled) :]]
    return found + [None] * (len(run_ids) - len(styled))


def version(runs: Iterable[Run]) -> str:
    """A digest that changes whenever these runs' charts need to be fetched again."""
    logs = Log.objects.filter(run__in=runs)
    state = logs.order_by("pk").values_list("pk", "rows", "step_key", "time_key", "last_row_at")
    return hashlib.sha256(repr(list(state)).encode()).hexdigest()[:16]


def metrics(runs: Sequence[Run]) -> list[Metric]:
    """Each as the first run that has it lists it. It is constant only if it is the same in all."""
    found: dict[str, Metric] = {}
    for metric in (metric for run in runs for metric in catalog.metrics(run)):
        first = found.setdefault(metric.name, metric)
        first.constant = first.constant and metric.constant and metric.last == first.last
    return list(found.values())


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
