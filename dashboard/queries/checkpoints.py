"""A run's checkpoints, with the best one and the last one before each change marked."""

from collections import defaultdict
from dataclasses import dataclass

from configsync.checkpoints import service
from configsync.reporting.chart_markers import Marker, markers_with_snapshots
from runs.checkpoints import ranking
from runs.checkpoints.ranking import Checkpoint
from runs.models import Run
from runs.series.direction import Direction, better_direction


@dataclass(frozen=True, slots=True)
class MarkedCheckpoint:
    checkpoint: Checkpoint
    is_best: bool
    # The changes of the config before which this is the last checkpoint.
    last_before: list[Marker]


@dataclass(frozen=True, slots=True)
class RunCheckpoints:
    items: list[MarkedCheckpoint]
    metric: str
    # None where neither the request nor the metric's name says, so that none is the best.
    direction: Direction | None
    chosen_folder: str
    searched: list[str]
    warnings: list[str]


def checkpoints_of(
    run: Run, metric: str = "", direction: Direction | None = None
) -> RunCheckpoints:
    found = service.of_run(run, metric)
    direction = direction or better_direction(found.metric)
    best = ranking.best(found.checkpoints, direction) if direction else None
    changes: defaultdict[str, list[Marker]] = defaultdict(list)
    for marker, snapshot in markers_with_snapshots(run) if found.checkpoints else ():
        if last := found.last_before(snapshot):
            changes[last.path].append(marker)
    return RunCheckpoints(
        items=[MarkedCheckpoint(c, c is best, changes[c.path]) for c in found.checkpoints],
        metric=found.metric,
        direction=direction,
        chosen_folder=service.chosen_folder(run),
        searched=found.searched,
        warnings=found.warnings,
    )
