"""The logs that a folder's layout names, each of which may be made of several files."""

import math

from django.utils import timezone

from runs.logs.log_file import LogFile, main_path
from runs.logs.merging import Merger, MergeState
from runs.logs.names import Names
from runs.logs.repeats import Stored
from runs.series import catalog
from runs.tailing import commit
from runs.tailing.models import Log


def merger_of(log: Log, names: Names) -> Merger:
    state = MergeState.from_json(log.merge_state)
    # A split moves rows to another run.
    state.rows = log.rows
    return Merger(
        log.files,
        commit.reader_of(log, names),
        state,
        step_key=log.step_key if log.step_chosen else None,
        other_metrics=lambda: _other_metrics(log),
        trainer_seconds=lambda: _trainer_seconds(log),
    )


def set_files(log: Log, files: list[LogFile]) -> None:
    """The caller holds the log's lock. The new version stops any reader of the old files."""
    changes = {"files": files, "path": main_path(files), "version": log.version + 1}
    Log.objects.filter(pk=log.pk).update(**changes, backfill_until=None)


def _trainer_seconds(log: Log) -> float:
    oldest = log.run.trainers.living().first()
    return (timezone.now() - oldest.started_at).total_seconds() if oldest else math.inf


def _other_metrics(log: Log) -> list[Stored]:
    others = Log.objects.filter(run=log.run_id, closed=False, rows__gt=0).exclude(pk=log.pk)
    if not (formats := dict(others.values_list("pk", "format"))):
        return []
    return [
        Stored(metric.name, formats[metric.log_id], metric.first)
        for metric in catalog.metrics(log.run)
        if metric.log_id in formats
    ]
