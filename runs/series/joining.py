"""Joins the points of a run's logs into one row for each step, without holding them all."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from runs.errors import TailboardError
from runs.series import catalog
from runs.series.storage.columns import FIRST_NAMED, Floats, Integers, Table, X, runs_of
from runs.series.storage.reader import BLOCK_ROWS, SeriesReader, leading
from runs.series.storage.step_axis import superseded

# Reads a log from its first row on, with the given columns or else all.
ReadTables = Callable[[SeriesReader, list[int] | None], Iterator[Table]]

# The first two columns of a joined table. The metrics follow.
_STEP, _TIME = FIRST_NAMED, FIRST_NAMED + 1


class _Points(NamedTuple):
    columns: Integers
    x: Floats
    values: Floats

    def take(self, which: np.ndarray) -> "_Points":
        return _Points(*(field[which] for field in self))

    def followed_by(self, later: "_Points") -> "_Points":
        columns = np.append(self.columns, later.columns)
        return _Points(columns, np.append(self.x, later.x), np.append(self.values, later.values))


class JoinedSteps:
    """Each metric's main line. Of its points at one step, the last one counts."""

    def __init__(self, logs: Sequence[SeriesReader]) -> None:
        _require_one_axis(logs)
        self._logs, self._metrics = logs, catalog.sources(logs)
        self._leading = leading(logs)
        log = self._leading.log if self._leading else None
        keys = [log.step_key or "row", log.time_key] if log else ["", ""]
        # By column, as in a log's own table. A column that is not used has no name.
        self.names = [*[""] * FIRST_NAMED, *map(self._unused_name, keys), *self._metrics]

    def tables(self, read: ReadTables) -> Iterator[Table]:
        """A step is given once no unread row of any log is at that step or before it."""
        streams = {log: self._points(log, read) for log in self._logs}
        lowest_unread = dict.fromkeys(streams, -np.inf)
        held = _Points(np.empty(0, np.int64), np.empty(0), np.empty(0))
        while streams:
            log = min(streams, key=lowest_unread.__getitem__)
            new, lowest_unread[log] = next(streams[log], (held.take(np.arange(0)), np.inf))
            if lowest_unread[log] == np.inf:
                del streams[log]
            held = _main_lines(held.followed_by(new))
            is_whole = held.x < min(lowest_unread.values())
            yield from _by_step(held.take(is_whole))
            held = held.take(~is_whole)

    def _points(self, log: SeriesReader, read: ReadTables) -> Iterator[tuple[_Points, float]]:
        """Each block's points, with the lowest x of the rows after them."""
        blocks = [(table.stop, table.dense(X).min()) for table in read(log, [])]
        stops = np.array([stop for stop, _ in blocks])
        lowest = np.minimum.accumulate([np.inf, *(x for _, x in reversed(blocks))])[::-1]
        # Zero for the columns that are left out.
        places = np.zeros(log.names.width, np.int64)
        for place, source in enumerate(self._metrics.values(), _TIME + 1):
            if source.reader is log:
                places[source.column] = place
        if log is self._leading and (column := log.names.column(log.log.time_key)):
            places[column] = _TIME
        for table in read(log, None):
            points = _Points(places[table.columns], table.x_of_points(), table.values)
            yield points.take(points.columns > 0), lowest[stops.searchsorted(table.stop, "right")]

    def _unused_name(self, name: str) -> str:
        while name and name in self._metrics:
            name = f"_{name}"
        return name


def _require_one_axis(logs: Sequence[SeriesReader]) -> None:
    def unit(reader: SeriesReader) -> str:
        key = reader.log.step_key.lower()
        return "epochs" if "epoch" in key else "steps" if key else "only its own rows"

    for other in logs[1:]:
        if unit(other) != unit(logs[0]) or not other.log.step_key:
            raise TailboardError(
                f"The rows cannot be joined by step: {logs[0].log.path} counts {unit(logs[0])}, "
                f"and {other.log.path} counts {unit(other)}. Choose their step keys on the Logs "
                "tab, or export the rows as they are."
            )


def _main_lines(points: _Points) -> _Points:
    points = points.take(points.columns.argsort(kind="stable"))
    keep = np.ones(len(points.x), np.bool_)
    for start, stop in zip(*runs_of(points.columns), strict=True):
        # Times come with every metric's rows, so a step that goes back there is no resume.
        if points.columns[start] != _TIME:
            keep[start:stop] = ~superseded(points.x[start:stop])
    return points.take(keep)


def _by_step(points: _Points) -> Iterator[Table]:
    steps = np.unique(points.x[points.columns != _TIME])
    points = points.take(np.isin(points.x, steps))
    columns = np.append(np.full(len(steps), _STEP), points.columns)
    rows = np.append(np.arange(len(steps)), steps.searchsorted(points.x))
    cells = columns * len(steps) + rows
    order = cells.argsort(kind="stable")
    last = order[runs_of(cells[order])[1] - 1]
    values = np.append(steps, points.values)
    table = Table(0, len(steps), columns[last].astype(np.uint16), rows[last], values[last])
    for start in range(0, len(steps), BLOCK_ROWS):
        yield table.between(start, min(start + BLOCK_ROWS, len(steps)))
