"""Reading pushes, for pages, charts and the API."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from configsync.models import ConfigFile
from configsync.pushes.models import Push
from configsync.pushes.states import LANDED, UNDER_WAY, State
from runs.accounts.models import User
from runs.audit.models import AuditEvent
from runs.errors import NotFound, TailboardError
from runs.models import Run
from runs.series.rows import Position
from runs.text import storable


@dataclass(frozen=True, slots=True)
class Marker:
    push_id: int
    state: str
    position: Position
    step: float | None
    at: datetime
    snapshot_id: int
    # Each has `key`, `old` and `new`.
    changes: list[dict[str, Any]]
    url: str


def detailed() -> QuerySet[Push]:
    return Push.objects.select_related("run", "host", "requested_by", "approved_by")


def listed(*, run: str = "", state: str = "") -> QuerySet[Push]:
    """Newest first."""
    wanted = {"run__name": run, "state": state}
    given = {name: storable(text) for name, text in wanted.items() if text}
    return detailed().filter(**given).defer("lines", "reload_output", "sealed_intent")


def push_numbered(number: int) -> Push:
    if (push := detailed().filter(pk=number).first()) is None:
        raise NotFound(f"There is no push {number}.")
    return push


def waiting_count() -> int:
    return Push.objects.filter(state=State.REQUESTED).count()


def under_way(config: ConfigFile, digest: str, requested_by: User) -> Push | None:
    """The same request by the same person, as a second tap on the button would make it."""
    same = detailed().filter(config=config, digest=storable(digest), requested_by=requested_by)
    return same.filter(state__in=UNDER_WAY).first()


def timeline(push: Push) -> list[AuditEvent]:
    own = AuditEvent.objects.filter(subject=push.subject, action__startswith="push.")
    events = list(own.order_by("id"))
    for event in events if push.withheld else ():
        event.detail = ""
    return events


def markers(run: Run) -> list[Marker]:
    landed = run.pushes.filter(state__in=LANDED).select_related("snapshot").order_by("id")
    return [
        Marker(
            push.pk,
            push.state,
            Position.from_json(snapshot.position),
            snapshot.step,
            push.written_at or snapshot.taken_at,
            snapshot.pk,
            push.changes,
            push.get_absolute_url(),
        )
        for push in landed.defer("lines", "snapshot__sealed")
        if (snapshot := push.snapshot)
    ]


def config_of(run: Run, wanted: str = "") -> ConfigFile:
    """The config that a push is for: named by its id or live path, or the only one it can be."""
    configs = [config for config in run.configs.all() if config.path]
    if not configs:
        raise TailboardError(
            f"{run.name} watches no config on its host, so there is none to write."
        )
    if wanted:
        candidates = [config for config in configs if wanted in (str(config.pk), config.path)]
    else:
        candidates = [config for config in configs if config.state != "in_sync"] or configs[:1]
    if len(candidates) != 1:
        paths = ", ".join(config.path for config in configs)
        raise TailboardError(f"Name one of the configs that {run.name} watches: {paths}.")
    return candidates[0]
