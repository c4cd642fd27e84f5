"""Each metric's level, and the throughput, just before and just after a position."""

from dataclasses import dataclass

import numpy as np

from runs.models import Run
from runs.series import catalog
from runs.series.rows import Position, whole
from runs.series.storage import sparklines
from runs.series.storage.columns import Floats, Table, X
from runs.series.storage.reader import BLOCK_ROWS, SeriesReader, consistent, leading, readers

POINTS = 50
_MOST_POINTS_READ = 2**20
_LEAST_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Move:
    """Medians of the nearest finite points on each side; None for a side that has none."""

    metric: str
    before: float | None
    after: float | None
    # (after - before) / |before|
    change: float | None
    points_before: int
    points_after: int
    # The change relative to the metric's noise, which orders the list. It is 0 for a counter.
    score: float


@dataclass(frozen=True, slots=True)
class Shift:
    step: float | None
    steps_per_second_before: float | None
    steps_per_second_after: float | None
    moves: list[Move]


@consistent
def compare_around(run: Run, position: Position, *, points: int = POINTS) -> Shift:
    found = readers(run)
    sides = {reader: _sides(reader, position, points) for reader in found}
    moves = []
    for name, source in catalog.sources(found).items():
        before, after = (_finite(table, source.column) for table in sides[source.reader])
        if len(before) + len(after) and not sparklines.is_bookkeeping(name):
            moves.append(_move(name, before[-points:], after[:points]))
    moves.sort(key=lambda move: -move.score)

    reader = leading(found)
    if reader is None:
        return Shift(position.step, None, None, moves)
    earlier, later = sides[reader]
    return Shift(
        position.step,
        _steps_per_second(-earlier.dense(X)[::-1], -reader.seconds(earlier)[::-1], points),
        _steps_per_second(later.dense(X), reader.seconds(later), points),
        moves,
    )


@consistent
def position_at(run: Run, step: float) -> Position:
    """The moment at which each log last passed this step."""
    rows = {}
    for reader in readers(run):
        reached = (reader.points(X).x <= step).nonzero()[0]
        rows[reader.log.pk] = int(reached[-1]) + 1 if len(reached) else 0
    return Position(rows, whole(step))


def _sides(reader: SeriesReader, position: Position, points: int) -> tuple[Table, Table]:
    at = min(position.rows.get(reader.log.pk, 0), reader.rows)
    # Far more rows than points, for the metrics that only some rows hold.
    reach = max(points, min(4 * BLOCK_ROWS, _MOST_POINTS_READ // reader.names.width))
    return reader.table(at - reach, at), reader.table(at, at + reach)


def _finite(table: Table, column: int) -> Floats:
    values = table.values[table.span(column)]
    return values[np.isfinite(values)]


def _move(name: str, before: Floats, after: Floats) -> Move:
    old, new = _median(before), _median(after)
    if old is None or new is None:
        return Move(name, old, new, None, len(before), len(after), 0)
    with np.errstate(over="ignore", invalid="ignore"):
        noise = _median(np.abs(np.append(before - old, after - new))) or 0
        both = np.append(before, after)
        counts_up = (both[1:] >= both[:-1]).all() and noise > 0
    # A twentieth of the level stands in for the noise of a metric that has none.
    scale = noise + max(abs(old), abs(new)) / 20
    score = abs(new / scale - old / scale) if scale and not counts_up else 0
    change = (new - old) / abs(old) if old else None
    return Move(name, old, new, change, len(before), len(after), score)


def _median(values: Floats) -> float | None:
    ordered, count = np.sort(values), len(values)
    return float(ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2) if count else None


def _steps_per_second(x: Floats, seconds: Floats, points: int) -> float | None:
    """Over the first `points` timed rows, or more where those took too short a time to tell."""
    timed = np.isfinite(seconds)
    if timed.sum() < 2:
        return None
    reached, elapsed = np.maximum.accumulate(x[timed]), seconds[timed] - seconds[timed][0]
    enough = (elapsed >= _LEAST_SECONDS) & (np.arange(len(elapsed)) >= points)
    last = int(enough.argmax()) if enough.any() else -1
    return float((reached[last] - reached[0]) / elapsed[last]) if elapsed[last] > 0 else None
