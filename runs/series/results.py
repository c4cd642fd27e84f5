"""Each metric's last, lowest and highest value on its main line, for many runs at once.

A process keeps a run's results until the run's rows change, so a table of finished runs costs one
small query.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from cachetools import LRUCache

from runs.models import Run
from runs.series import catalog
from runs.series.charts import query
from runs.series.charts.query import ChartRange
from runs.series.models import Head
from runs.series.rows import whole
from runs.series.storage import sql, stats
from runs.series.storage.codec import unpack_records
from runs.series.storage.columns import Floats
from runs.series.storage.reader import (
    READER_FIELDS,
    Moved,
    SeriesReader,
    consistent,
    leading,
    readers,
)
from runs.series.summary import current_step

# The columns of `RunResults.figures`.
_LAST, _MIN, _MAX, _LAST_STEP = range(4)
_CACHED_METRICS = 400_000
_FIELDS = (*READER_FIELDS, "figures", "health", "resumes", "x", "last_x", "restart_row")
_VERSIONS = """
    SELECT run_id,
        string_agg((log_id, revision, head.rows, appended_at, path)::text, '' ORDER BY log_id)
    FROM series_head head JOIN tailing_log log ON log.id = log_id
    WHERE run_id = ANY(%s::bigint[]) AND head.rows > 0 GROUP BY run_id"""


@dataclass(slots=True)
class RunResults:
    run_id: int = 0
    version: str = ""
    step: float | None = None
    # By metric, its row in `figures`.
    places: dict[str, int] = field(default_factory=dict)
    figures: Floats = field(default_factory=lambda: np.empty((0, 4)))
    # The metrics whose figures may still include points that a resume superseded.
    unchecked: set[str] = field(default_factory=set)

    def last(self, metric: str) -> float | None:
        """It may be NaN or infinite."""
        place = self.places.get(metric)
        return None if place is None else self.figures.item(place, _LAST)

    def last_step(self, metric: str) -> float | None:
        place = self.places.get(metric)
        return None if place is None else whole(self.figures.item(place, _LAST_STEP))

    def extreme(self, metric: str, *, highest: bool) -> float | None:
        """Of the finite values. It is NaN if there are none."""
        if (place := self.places.get(metric)) is None:
            return None
        if metric in self.unchecked:
            self.figures[place, [_MIN, _MAX]] = _main_line_extremes(self.run_id, metric)
            self.unchecked.discard(metric)
        return self.figures.item(place, _MAX if highest else _MIN)


_cache: LRUCache[int, RunResults] = LRUCache(_CACHED_METRICS, lambda each: len(each.places) + 1)
_lock = threading.Lock()


def of_runs(runs: Sequence[Run]) -> list[RunResults]:
    """In the order of the runs."""
    versions = dict(sql.fetch(_VERSIONS, [[run.pk for run in runs]]))
    with _lock:
        kept = ((run_id, _cache.get(run_id)) for run_id in versions)
        found = {pk: each for pk, each in kept if each and each.version == versions[pk]}
    heads = defaultdict(list)
    if outdated := versions.keys() - found.keys():
        for head in sql.heads_of(outdated, _FIELDS):
            heads[head.log.run_id].append(head)
    for run_id, own in heads.items():
        try:
            found[run_id] = _results(run_id, versions[run_id], own)
        except Moved:
            found[run_id] = _read_again(run_id, versions[run_id])
        with _lock:
            _cache[run_id] = found[run_id]
    return [found.get(run.pk) or RunResults() for run in runs]


@consistent
def _read_again(run_id: int, version: str) -> RunResults:
    return _results(run_id, version, sql.heads_of([run_id], _FIELDS))


def _results(run_id: int, version: str, heads: list[Head]) -> RunResults:
    found = [SeriesReader(head) for head in heads]
    of_reader = {reader: _figures(reader) for reader in found}
    sources = catalog.sources(found)
    first = leading(found)
    return RunResults(
        run_id,
        version,
        step=whole(current_step(first.head)) if first else None,
        places={name: place for place, name in enumerate(sources)},
        figures=np.array([of_reader[each.reader][each.column] for each in sources.values()]),
        unchecked={name for name, each in sources.items() if each.reader.head.resumes},
    )


def _figures(reader: SeriesReader) -> Floats:
    """A row of `RunResults.figures` for each of the log's columns."""
    figures = catalog.figures_of(reader)
    health = unpack_records(reader.head.health, stats.HEALTH)
    is_bad, has_finite = health["is_non_finite"], figures["count"] > 0
    return np.column_stack(
        [
            np.where(is_bad, health["non_finite_value"], figures["last"]),
            np.where(has_finite, figures["min"], np.nan),
            np.where(has_finite, figures["max"], np.nan),
            np.where(is_bad, health["non_finite_x"], figures["last_x"]),
        ]
    )


@consistent
def _main_line_extremes(run_id: int, metric: str) -> tuple[float, float]:
    source = catalog.find(readers(Run(pk=run_id)), metric)
    main = query.line(source, ChartRange(width=1)).main if source else None
    if main is None or not len(main.x):
        return math.nan, math.nan
    return main.low.min(), main.high.max()
