"""The whole main line of many metrics of many runs, read one metric at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from runs.errors import NotFound
from runs.logs.keys import unit_of
from runs.models import Run
from runs.series import catalog
from runs.series.export import reopened
from runs.series.storage.columns import Floats, Points, runs_of
from runs.series.storage.reader import Moved, SeriesReader, leading, readers
from runs.series.storage.step_axis import superseded
from runs.text import did_you_mean, nearest


class Line(NamedTuple):
    """One value for each step, in rising order. Of several points at one step, the last counts."""

    run: str
    metric: str
    # What `x` counts: step, epoch, episode, or "row of PATH" where a log has no step key.
    axis: str
    x: Floats
    y: Floats


def lines(runs: Sequence[Run], metrics: Sequence[str] = ()) -> Iterator[Line]:
    """Of each run, the metrics of its leading log come first. No `metrics` means all of them.

    A metric that none of the runs has is refused at once, before any line is read.
    """
    sources = {run: _sources(run) for run in runs}
    known = {name for of_run in sources.values() for name in of_run}
    wanted = set(metrics) or known
    for name in metrics:
        if name not in known:
            hint = did_you_mean(nearest(name[:200], known))
            raise NotFound(f"None of these runs has a metric named {name[:200]!r}.{hint}")
    return (
        _line(run, name, source)
        for run in list(sources)
        for name, source in sources.pop(run).items()
        if name in wanted
    )


def _sources(run: Run) -> dict[str, catalog.Source]:
    found = readers(run)
    first = leading(found)
    named = catalog.sources(found).items()
    return dict(sorted(named, key=lambda item: item[1].reader is not first))


def _line(run: Run, name: str, source: catalog.Source) -> Line:
    points = _points(run, source.reader, source.column)
    if not (points.x[1:] > points.x[:-1]).all():
        points = points.take(~superseded(points.x))
        points = points.take(runs_of(points.x)[1] - 1)
    log = source.reader.log
    axis = unit_of(log.step_key) if log.step_key else f"row of {log.path}"
    return Line(run.name, name, axis, points.x, points.values)


def _points(run: Run, first: SeriesReader, column: int) -> Points:
    """Only of the rows that the log had at the start, so that all its metrics end together."""
    reader = first
    while True:
        try:
            points = reader.points(column)
            return points.take(slice(np.searchsorted(points.rows, first.rows)))
        except Moved:
            reader = reopened(run, first)
