"""A run's metrics: their names, their statistics, and where they became NaN or infinite.

Where logs share a name, the oldest log keeps it, and another's is called `name (file)`.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from runs.errors import NotFound
from runs.models import Run
from runs.series.models import Head
from runs.series.rows import whole
from runs.series.storage import sparklines, stats
from runs.series.storage.codec import unpack_records
from runs.series.storage.columns import widened
from runs.series.storage.reader import SeriesReader, consistent, readers
from runs.text import nearest

if TYPE_CHECKING:
    from runs.tailing.models import Log

_MOST_POINTS_READ = 2**21


@dataclass(slots=True)
class Metric:
    """`count`, `first`, `last`, `min` and `max` describe the finite values, superseded ones too."""

    name: str
    log_id: int
    count: int
    non_finite: int
    first: float | None
    last: float | None
    min: float | None
    max: float | None
    # It grows and never falls, so it can be an axis.
    rising: bool
    constant: bool
    bookkeeping: bool
    last_non_finite_row: int | None
    last_non_finite_step: float | None
    # Its latest value is not finite, and an earlier one was.
    turned_non_finite: bool


@dataclass(frozen=True, slots=True)
class NonFiniteStart:
    """The latest non-finite value of a metric that had been finite before."""

    name: str
    log_id: int
    row: int
    step: float
    kind: str
    is_latest: bool


@dataclass(frozen=True, slots=True)
class Source:
    """Where a metric's points are."""

    reader: SeriesReader
    column: int


def kind_of(value: float) -> str:
    return "nan" if math.isnan(value) else "inf" if value > 0 else "-inf"


def sources(found: Sequence[SeriesReader]) -> dict[str, Source]:
    """Every metric of these logs, under the name that it goes by in their run."""
    written = {name for reader in found for name in reader.names.columns}
    named: dict[str, Source] = {}
    for reader in found:
        label = _label(reader, found)
        for name, column in reader.names.columns.items():
            if reader.metric_column(name):
                unique = name
                while unique in named or (unique != name and unique in written):
                    unique = f"{unique} ({label})"
                named[unique] = Source(reader, column)
    return named


def find(found: Sequence[SeriesReader], name: str) -> Source | None:
    for reader in found:
        if column := reader.metric_column(name):
            return Source(reader, column)
    return sources(found).get(name)


def require(found: Sequence[SeriesReader], name: str) -> Source:
    if source := find(found, name):
        return source
    similar = nearest(name[:200], sources(found))
    hint = f"; the nearest is {similar!r}" if similar else ""
    raise NotFound(f"This run has no metric named {name!r}{hint}.")


def names(run: Run) -> list[str]:
    """The metrics' names alone, in one query."""
    return list(sources(readers(run)))


@consistent
def metrics(run: Run) -> list[Metric]:
    """The main metric first, and then in the order that they appeared."""
    found = readers(run, "figures", "health")
    records = {reader: _records(reader) for reader in found}
    named = sources(found)
    listed = [
        _metric(name, source.reader.log.pk, *records[source.reader][source.column])
        for name, source in named.items()
    ]
    main = sparklines.main_metric(named, run.main_metric)
    return sorted(listed, key=lambda metric: metric.name != main)


def turns(runs: Iterable[Run]) -> dict[int, list[NonFiniteStart]]:
    """By run id, the metrics that have turned non-finite. One query, which reads no points."""
    heads = Head.objects.filter(log__run__in=[run.pk for run in runs], turned_non_finite=True)
    found: dict[int, list[NonFiniteStart]] = {}
    for head in heads.select_related("log").defer("figures", "offsets", "spark").order_by("pk"):
        found.setdefault(head.log.run_id, []).extend(_non_finite_of(SeriesReader(head)))
    return found


@consistent
def first_non_finite(run: Run, latest: Sequence[NonFiniteStart]) -> list[NonFiniteStart]:
    """Move each entry back to the first non-finite value after its metric's last finite one."""
    first = {entry: entry for entry in latest}
    for reader in readers(run):
        of_log = [entry for entry in latest if entry.log_id == reader.log.pk]
        first.update(_walk_back(reader, of_log))
    return list(first.values())


def stored_names(run_id: int) -> set[str]:
    """Every name in the run's logs as written, their steps and times too."""
    heads = Head.objects.filter(log__run=run_id)
    return {name for of_log in heads.values_list("names", flat=True) for name in of_log}


def resume_count(log: "Log") -> int:
    return Head.objects.filter(pk=log.pk).values_list("resumes", flat=True).first() or 0


def restart_row(log: "Log") -> int | None:
    """The latest row at which the log went back to its first step, where a new run may begin."""
    return Head.objects.filter(pk=log.pk).values_list("restart_row", flat=True).first()


def figures_of(reader: SeriesReader) -> stats.Records:
    """By column, the statistics of all the log's points."""
    compacted = unpack_records(reader.head.figures, stats.FIGURES)
    if reader.compacted_rows == reader.rows:
        return widened(compacted, reader.names.width)
    hot = reader.table(reader.compacted_rows, reader.rows)
    return stats.add_figures(compacted, hot, reader.names.width)


def _label(reader: SeriesReader, found: Sequence[SeriesReader]) -> str:
    """The shortest end of the log's path that no other log's has."""
    parts = PurePosixPath(reader.log.path).parts
    others = [PurePosixPath(other.log.path).parts for other in found if other is not reader]
    for length in range(1, len(parts)):
        if all(other[-length:] != parts[-length:] for other in others):
            return "/".join(parts[-length:])
    return reader.log.path


def _records(reader: SeriesReader) -> list[tuple[tuple, tuple]]:
    health = unpack_records(reader.head.health, stats.HEALTH)
    return list(zip(figures_of(reader).tolist(), health.tolist(), strict=False))


def _metric(name: str, log_id: int, figures: tuple, health: tuple) -> Metric:
    count, non_finite, first, last, low, high, _, fell = figures
    _, turned, is_non_finite, row, x, _ = health
    if not count:
        first = last = low = high = None
    return Metric(
        name=name,
        log_id=log_id,
        count=count,
        non_finite=non_finite,
        first=first,
        last=last,
        min=low,
        max=high,
        rising=low != high and not fell,
        constant=count > 1 and low == high and not non_finite,
        bookkeeping=sparklines.is_bookkeeping(name),
        last_non_finite_row=row if non_finite else None,
        last_non_finite_step=whole(x) if non_finite else None,
        turned_non_finite=turned and is_non_finite,
    )


def _non_finite_of(reader: SeriesReader) -> Iterator[NonFiniteStart]:
    health = unpack_records(reader.head.health, stats.HEALTH)
    named = reader.names.by_column()
    for column in health["turned"].nonzero()[0].tolist():
        _, _, is_latest, row, x, value = health[column].tolist()
        if reader.metric_column(named[column]):
            yield NonFiniteStart(
                named[column], reader.log.pk, row, whole(x), kind_of(value), is_latest
            )


def _walk_back(
    reader: SeriesReader, latest: Sequence[NonFiniteStart]
) -> Iterator[tuple[NonFiniteStart, NonFiniteStart]]:
    """Yield each entry with ever earlier rows, reading all the metrics together from the end."""
    pending = {column: entry for entry in latest if (column := reader.metric_column(entry.name))}
    stop, size = max((entry.row + 1 for entry in latest), default=0), 64
    while pending and stop > 0:
        table = reader.table(stop - size, stop, pending)
        for column, entry in list(pending.items()):
            points = table.points(column)
            rows, x, values = points.take(points.rows <= entry.row)
            finite = np.isfinite(values).nonzero()[0]
            at = finite[-1] + 1 if len(finite) else 0
            if at < len(rows):
                step, kind = whole(float(x[at])), kind_of(values[at])
                yield entry, replace(entry, row=int(rows[at]), step=step, kind=kind)
            if len(finite):
                del pending[column]
        stop, size = stop - size, min(size * 16, _MOST_POINTS_READ // (len(pending) + 1))
