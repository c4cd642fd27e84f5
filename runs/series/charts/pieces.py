"""A metric's stored pieces, each of which can be read as points or through a summary."""

from itertools import compress

import numpy as np

from runs.series.catalog import Source
from runs.series.storage import codec
from runs.series.storage.buckets import Buckets
from runs.series.storage.columns import Floats, Integers, Mask, Points
from runs.series.storage.step_axis import ceilings, goes_back, superseded

_FIELDS = "first_row, last_row, size, first_x, last_x, max_x, resumed_to, coarse"


class Pieces:
    """A column's chunks, and then its hot points if it has any. Arrays have an entry for each."""

    def __init__(self, source: Source) -> None:
        self._reader, self._column = reader, column = source.reader, source.column
        self._chunks, self._hot = chunks, hot = reader.chunks(_FIELDS, column), reader.hot(column)
        found = [(*chunk[:-1], bool(chunk[-1])) for chunk in chunks]
        if len(x := hot.x):
            back_to = x[goes_back(x)].min(initial=np.inf)
            found.append((hot.rows[0], hot.rows[-1], len(x), x[0], x[-1], x.max(), back_to, False))
        fields = list(map(np.array, zip(*found, strict=True)))
        self.first_row, self.last_row, self.size, self.first_x, self.last_x = fields[:5]
        self.max_x, resumed_to, summarised = fields[5:]
        self.min_x = np.minimum(self.first_x, resumed_to)
        self.starts_with_resume = self.first_x < np.append(-np.inf, self.last_x[:-1])
        self._ceiling = ceilings(np.where(self.starts_with_resume, self.min_x, resumed_to))
        # The pieces that have summaries, and are wholly on the main line or wholly superseded.
        self.live = summarised & (self.last_x < self._ceiling)
        self.dead = summarised & (self.first_x >= self._ceiling)

    def holding(self, rows: Floats) -> Integers:
        """The piece that holds each of these rows."""
        return self.first_row.searchsorted(rows, "right") - 1

    def blocks(self, which: Mask) -> list[int]:
        return self.first_row[: len(self._chunks)][which[: len(self._chunks)]].tolist()

    def coarse(self, which: Mask) -> Buckets:
        return codec.unpack_coarse(chunk[-1] for chunk in compress(self._chunks, which))

    def fine(self, which: Mask) -> Buckets:
        return codec.unpack_fine(self._read("fine", which))

    def points(self, which: Mask) -> tuple[Points, Mask, Points]:
        """These pieces' points, which of them are superseded, and the resumes.

        The resumes are those among these points, and those with which any other piece starts.
        """
        parts = [codec.unpack_points(data) for data in self._read("points", which)]
        points = Points.joined([*parts, self._hot] if len(self._hot.x) and which[-1] else parts)
        sizes = self.size[which]
        resumed = goes_back(points.x)
        resumed[sizes.cumsum() - sizes] = self.starts_with_resume[which]
        starts = Points(self.first_row, self.first_x, self.first_x)
        resumes = Points.joined(
            [starts.take(self.starts_with_resume & ~which), points.take(resumed)]
        )
        dead = superseded(points.x, self._ceiling[which].repeat(sizes))
        return points, dead, resumes.take(resumes.rows.argsort())

    def _read(self, field: str, which: Mask) -> list[bytes]:
        return [data for (data,) in self._reader.chunks(field, self._column, self.blocks(which))]
