"""One metric's points in a range, read in no more detail than a chart of that width shows."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from runs.series.catalog import Source
from runs.series.charts import smoothing
from runs.series.charts.axes import Scale
from runs.series.charts.pieces import Pieces
from runs.series.storage import codec
from runs.series.storage.buckets import Buckets
from runs.series.storage.columns import Floats, Mask, Points, runs_of

_Placed = TypeVar("_Placed", Points, Buckets)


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
    # How many of the metric's points have no place on the axis.
    unplaced: int = 0

    @classmethod
    def empty(cls) -> "Line":
        points = Points.joined([])
        return cls(Buckets.of_points(*points), points, Buckets.of_points(*points), points)

    @property
    def size(self) -> int:
        return int(self.main.size.sum()) + len(self.non_finite.x)


def line(
    source: Source,
    window: ChartRange,
    scale: Scale | None = None,
    *,
    weight: float = 0,
    exact: bool = False,
) -> Line:
    """The line by step, or on `scale`, smoothed by `weight`. If `exact`, no summary is read."""
    pieces = Pieces(source)
    if exact:
        raw = np.ones_like(pieces.live)
        buckets = pieces.coarse(~raw)
    else:
        buckets, raw = _on_scale(pieces, window, scale) if scale else _by_step(pieces, window)
        if weight:
            buckets, raw = _with_earlier(pieces, buckets, raw, weight)
    points, dead, resumes = pieces.points(raw)
    if scale:
        points, resumes = (each._replace(x=scale.place(each)) for each in (points, resumes))

    finite, dead_buckets = np.isfinite(points.values), pieces.dead[pieces.holding(buckets.row)]
    main, gone = (
        Buckets.joined([Buckets.of_points(*points.take(own & finite)), buckets.take(own_buckets)])
        for own, own_buckets in ((~dead, ~dead_buckets), (dead, dead_buckets))
    )
    if weight:
        means = smoothing.smooth_buckets(main.mean, main.size, weight)
        main = main._replace(mean=means, low=means, high=means)
    return Line(
        _shown_in_order(main, window),
        _shown_in_order(points.take(~dead & ~finite), window),
        gone.take(window.holds(gone.x)),
        resumes,
        int(np.isnan(points.x).sum()),
    )


def _shown_in_order(placed: _Placed, window: ChartRange) -> _Placed:
    """A clock can go back, so the order of rows need not be that of x."""
    shown = placed.take(window.holds(placed.x))
    is_sorted = (shown.x[1:] >= shown.x[:-1]).all()
    return shown if is_sorted else shown.take(shown.x.argsort(kind="stable"))


def _summarisable(pieces: Pieces, start: Floats, end: Floats, window: ChartRange) -> Mask:
    """The pieces, each from `start` to `end` on the axis, that a summary may stand for."""
    whole = window.holds(start) & window.holds(end)
    live, dead = whole & pieces.live, whole & pieces.dead
    for kind in (live, dead):
        kind &= pieces.size[kind].sum() > window.most_points
    if len(at := live.nonzero()[0]):
        live[[at[start[at].argmin()], at[::-1][end[at][::-1].argmax()]]] = False
    return live | dead


def _by_step(pieces: Pieces, window: ChartRange) -> tuple[Buckets, Mask]:
    """The summaries that are fine enough for the window, and the pieces to read point by point."""
    shown = (pieces.max_x >= window.start) & (pieces.min_x <= window.end)
    usable = _summarisable(pieces, pieces.first_x, pieces.last_x, window)
    # The main line ends at the latest point, whatever was superseded.
    span = min(window.end, pieces.last_x[-1]) - max(window.start, pieces.min_x.min())
    step, allowed = (pieces.last_x - pieces.first_x) / pieces.size, span / window.width
    by_coarse, coarse = _without_jumps(pieces, pieces.coarse(usable), allowed)
    tried = usable & ~coarse & (step * codec.FINE <= allowed)
    by_fine, fine = _without_jumps(pieces, pieces.fine(tried), allowed)
    return Buckets.joined([by_coarse, by_fine]), shown & ~coarse & ~fine


def _without_jumps(pieces: Pieces, buckets: Buckets, allowed: float) -> tuple[Buckets, Mask]:
    """The buckets of the pieces with no gap in steps wider than `allowed`, and those pieces."""
    piece, is_even = pieces.holding(buckets.row), np.zeros_like(pieces.live)
    before, after = np.roll(buckets.x, 1), np.roll(buckets.x, -1)
    starts, stops = runs_of(piece)
    before[starts], after[stops - 1] = pieces.first_x[piece[starts]], pieces.last_x[piece[starts]]
    is_even[piece] = True
    is_even[piece[np.maximum(buckets.x - before, after - buckets.x) > allowed]] = False
    return buckets.take(is_even[piece]), is_even


def _on_scale(pieces: Pieces, window: ChartRange, scale: Scale) -> tuple[Buckets, Mask]:
    """As `_by_step`. A summary is used only if each of its buckets is no wider than the chart's."""

    def placed(buckets: Buckets, axis: Buckets) -> tuple[Buckets, Floats, Floats, Floats]:
        """The buckets on the axis, and each piece's start, end and widest bucket, or NaN."""
        piece = pieces.holding(buckets.row)
        last_rows = np.minimum(np.append(buckets.row[1:] - 1, np.inf), pieces.last_row[piece])
        buckets = buckets.placed(last_rows, axis)
        start, end, widest = np.full((3, len(pieces.size)), np.nan)
        held, first = np.unique(piece, return_index=True)
        start[held] = np.minimum.reduceat(buckets.low_x, first)
        end[held] = np.maximum.reduceat(buckets.high_x, first)
        with np.errstate(over="ignore"):
            widest[held] = np.maximum.reduceat(buckets.high_x - buckets.low_x, first)
        return buckets, start, end, widest

    # The place of a resume is that of its own point.
    known = (pieces.live | pieces.dead) & ~pieces.starts_with_resume
    by_coarse, start, end, widest = placed(pieces.coarse(known), scale.coarse)
    hidden = (end < window.start) | (start > window.end)
    usable = _summarisable(pieces, start, end, window)
    main = pieces.live & ~hidden & ~np.isnan(start)
    first = max(window.start, float(start[main].min(initial=np.inf)))
    last = min(window.end, float(end[main].max(initial=-np.inf)))
    allowed = last / window.width - first / window.width

    coarse = usable & (widest <= allowed)
    tried = usable & ~coarse & (widest / (codec.COARSE // codec.FINE) <= allowed)
    by_fine, _, _, widest = placed(pieces.fine(tried), scale.fine(pieces.blocks(tried)))
    fine = widest <= allowed
    levels = (by_coarse, coarse), (by_fine, fine)
    buckets = Buckets.joined([each.take(used[pieces.holding(each.row)]) for each, used in levels])
    return buckets, ~hidden & ~coarse & ~fine


def _with_earlier(
    pieces: Pieces, buckets: Buckets, raw: Mask, weight: float
) -> tuple[Buckets, Mask]:
    """Add what comes before the window: as points while they still count, and else as summaries."""
    summarised = np.zeros_like(raw)
    summarised[pieces.holding(buckets.row)] = True
    shown = raw | summarised
    is_before_first = ~np.logical_or.accumulate(shown)
    is_before_last = np.logical_or.accumulate(shown[::-1])[::-1]
    sizes = np.where(is_before_first & pieces.live, pieces.size, 0)
    far = (sizes > 0) & (sizes.sum() - sizes.cumsum() >= smoothing.memory(weight))
    earlier = pieces.coarse(far)
    earlier = earlier._replace(x=np.full(len(earlier.x), np.nan))
    near = is_before_last & ~summarised & ~far & ~pieces.dead
    return Buckets.joined([earlier, buckets]), raw | near
