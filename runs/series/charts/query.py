"""One metric's points in a range, read in no more detail than a chart of that width shows."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from runs.series.catalog import Source
from runs.series.storage import codec
from runs.series.storage.buckets import Buckets
from runs.series.storage.columns import Floats, Integers, Mask, Points
from runs.series.storage.step_axis import ceilings, goes_back, superseded


@dataclass(frozen=True, slots=True)
class ChartRange:
    width: int = 1000
    start: float = -np.inf
    end: float = np.inf

    @property
    def most_points(self) -> int:
        return 4 * self.width

    def holds(self, x: Floats) -> Mask:
        return (x >= self.start) & (x <= self.end)


@dataclass(frozen=True, slots=True)
class Line:
    """`main` is single points wherever all of them fit the window, and at both of its ends."""

    main: Buckets
    non_finite: Points
    superseded: Buckets
    resumes: Points

    @classmethod
    def of_points(cls, points: Points, dead: Mask, resumes: Points, window: ChartRange) -> "Line":
        shown, finite = window.holds(points.x), np.isfinite(points.values)
        return cls(
            Buckets.of_points(*points.take(shown & ~dead & finite)),
            points.take(shown & ~dead & ~finite),
            Buckets.of_points(*points.take(shown & dead & finite)),
            resumes,
        )

    @property
    def size(self) -> int:
        return int(self.main.size.sum()) + len(self.non_finite.x)


class _Pieces(NamedTuple):
    """A column's chunks, and then its hot points if it has any."""

    first_row: Integers
    size: Integers
    first_x: Floats
    last_x: Floats
    max_x: Floats
    resumed_to: Floats
    summarised: Mask


def by_step(source: Source, window: ChartRange) -> Line:
    reader, column = source.reader, source.column
    fields = "first_row, size, first_x, last_x, max_x, resumed_to, coarse"
    chunks, hot = reader.chunks(fields, column), reader.hot(column)
    pieces = _pieces(chunks, hot)

    resumes_here = pieces.first_x < np.append(-np.inf, pieces.last_x[:-1])
    resumed_to = np.minimum(pieces.resumed_to, np.where(resumes_here, pieces.first_x, np.inf))
    ceiling = ceilings(resumed_to)
    coarse, fine, raw = _levels_of_detail(pieces, ceiling, window)

    def read(field: str, which: Mask) -> list[bytes]:
        blocks = pieces.first_row[: len(chunks)][which[: len(chunks)]].tolist()
        return [data for (data,) in reader.chunks(field, column, blocks)]

    parts = [codec.unpack_points(data) for data in read("points", raw)]
    points = Points.joined([*parts, hot] if len(hot.x) and raw[-1] else parts)
    sizes = pieces.size[raw]
    within = goes_back(points.x)
    within[sizes.cumsum() - sizes] = False
    between = Points(pieces.first_row, pieces.first_x, pieces.first_x).take(resumes_here)
    resumes = Points.joined([between, points.take(within)])
    dead = superseded(points.x, ceiling[raw].repeat(sizes))
    line = Line.of_points(points, dead, resumes.take(resumes.rows.argsort()), window)

    coarse_buckets = codec.unpack_coarse(chunk[-1] for chunk in compress(chunks, coarse))
    buckets = Buckets.joined([coarse_buckets, codec.unpack_fine(read("fine", fine))])
    dead = buckets.x >= ceiling[pieces.first_row.searchsorted(buckets.row, "right") - 1]
    return replace(
        line,
        main=Buckets.joined([line.main, buckets.take(~dead)]),
        superseded=Buckets.joined([line.superseded, buckets.take(dead)]),
    )


def _pieces(chunks: list[tuple], hot: Points) -> _Pieces:
    found = [(*chunk[:-1], bool(chunk[-1])) for chunk in chunks]
    if len(x := hot.x):
        resumed_to = x[goes_back(x)].min(initial=np.inf)
        found.append((hot.rows[0], len(x), x[0], x[-1], x.max(), resumed_to, False))
    return _Pieces(*map(np.array, zip(*found, strict=True)))


def _levels_of_detail(
    pieces: _Pieces, ceiling: Floats, window: ChartRange
) -> tuple[Mask, Mask, Mask]:
    """Which pieces to read by their coarse summary, their fine one, and point by point."""
    min_x = np.minimum(pieces.first_x, pieces.resumed_to)
    shown = (pieces.max_x >= window.start) & (min_x <= window.end)
    whole = pieces.summarised & window.holds(pieces.first_x) & window.holds(pieces.last_x)
    live, dead = whole & (pieces.last_x < ceiling), whole & (pieces.first_x >= ceiling)
    for kind in (live, dead):
        kind &= pieces.size[kind].sum() > window.most_points
    if live.any():
        live[live.nonzero()[0][[0, -1]]] = False

    # The main line ends at the latest point, whatever was superseded.
    span = min(window.end, pieces.last_x[-1]) - max(window.start, min_x.min())
    step = (pieces.last_x - pieces.first_x) / pieces.size
    coarse = (live | dead) & (step * codec.COARSE <= span / window.width)
    fine = (live | dead) & (step * codec.FINE <= span / window.width) & ~coarse
    return coarse, fine, shown & ~coarse & ~fine
