"""The values of a run's live config, and the history of its configs."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from configsync.reporting import live_values
from configsync.snapshots import history
from dashboard.access import get_run

router = Router(tags=["drift"])


class SnapshotOut(Schema):
    id: int
    config_id: int
    side: str
    condition: str
    error: str
    first: bool
    changed_keys: list[str]
    taken_at: datetime
    step: float | None
    earliest_at: datetime | None
    earliest_step: float | None
    placed: bool
    commit: str
    author: str
    subject: str
    committed_at: datetime | None


class ValueChangeOut(Schema):
    key: str
    old: str | None = Field(alias="repo")
    new: str | None = Field(alias="live")


class LineOut(Schema):
    kind: str
    old_number: int | None = None
    new_number: int | None = None
    text: str


class FileDiffOut(Schema):
    name: str
    lines: list[LineOut]


class DifferenceOut(Schema):
    old: SnapshotOut
    new: SnapshotOut
    changes: list[ValueChangeOut]
    files: list[FileDiffOut]


@router.get("/runs/{name}/config", response=live_values.LiveValues)
def get_config_values(request: HttpRequest, name: str, path: str = "") -> live_values.LiveValues:
    """The live config's values: nested, typed, and with secrets masked.

    `path` chooses among several configs. JSON cannot hold NaN, infinities or integers beyond 64
    bits, so those are given as text, and `numbers_as_text` lists their places.
    """
    return live_values.of_run(get_run(name), path)


@router.get("/runs/{name}/snapshots", response=list[SnapshotOut])
@paginate
def snapshots(request: HttpRequest, name: str) -> Any:
    """The stored versions of the run's configs, newest first.

    If a change was not seen as it happened, it was made between `earliest_step` and `step`.
    """
    return history.snapshots_of(get_run(name)).defer("sealed")


@router.get("/snapshots/{old}/diff/{new}", response=DifferenceOut)
def diff_snapshots(request: HttpRequest, old: int, new: int) -> history.Difference:
    """Compare two snapshots. Each may be of the repo or of the host, and of any run."""
    return history.difference(history.get_snapshot(old), history.get_snapshot(new))


@router.get("/runs/{name}/diff/{other}", response=DifferenceOut)
def diff_runs(request: HttpRequest, name: str, other: str) -> history.Difference:
    """Compare this run's first config with the other run's, as each was last seen."""
    old, new = (history.latest_of(get_run(each)) for each in (name, other))
    return history.difference(old, new)
