"""How runs stand at a glance: what the overview, a run's header and `status` all show."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import F, Max, Q, QuerySet, prefetch_related_objects

from configsync import verdicts
from runs.alerts import incidents
from runs.hosts.models import DOWN
from runs.models import Activity, Run
from runs.series.summary import Summary, summaries
from runs.tailing import splitting
from runs.text import storable

SORTS = {
    "attention": "Needs attention",
    "name": "Name",
    "newest": "Newest",
    "rows": "Latest rows",
}
_DRIFT_TROUBLE = ("drifted", "invalid", "missing")
_BY_ACTIVITY = [Activity.STALLED, Activity.ACTIVE, Activity.WAITING, Activity.FINISHED]


@dataclass(slots=True)
class Standing:
    run: Run
    drift: str
    drifted_keys: Sequence[str]
    open_incidents: int
    # Costlier than the rest, so it is filled only for the runs that are shown.
    summary: Summary | None = None

    @property
    def connection(self) -> str:
        return self.run.host.state

    @property
    def activity(self) -> str:
        if self.run.archived:
            return "archived"
        return self.run.activity if self.run.frozen or self.run.host.is_current else "unknown"

    @property
    def needs_attention(self) -> bool:
        return not self.run.frozen and bool(
            self.open_incidents
            or self.drift in _DRIFT_TROUBLE
            or self.run.activity == Activity.STALLED
            or self.connection in DOWN
        )

    @property
    def trouble(self) -> str:
        """Why what is shown of the run may be out of date."""
        host = self.run.host
        return "" if self.run.frozen else host.trouble or host.watcher_error(self.run.pk)

    @property
    def may_split(self) -> bool:
        return not self.run.frozen and splitting.is_offered(self.run)

    @property
    def budget(self) -> float | None:
        return self.run.step_budget or (self.summary.step_budget if self.summary else None)

    @property
    def progress(self) -> float | None:
        if not self.budget or not self.summary or self.summary.step is None:
            return None
        return min(max(self.summary.step / self.budget, 0), 1)

    @property
    def steps_per_second(self) -> float | None:
        active = self.activity == Activity.ACTIVE
        return self.summary.steps_per_second if self.summary and active else None

    @property
    def seconds_left(self) -> float | None:
        if self.progress is None or not self.budget or not self.steps_per_second:
            return None
        return (1 - self.progress) * self.budget / self.steps_per_second

    @property
    def backfill(self) -> float | None:
        """How much of the logs' history has been read, while some of it has not."""
        behind = [log.progress for log in self.run.logs.all() if log.progress is not None]
        return min(behind, default=None)


def _search(*, text: str, tag: str, group: str, archived: bool) -> QuerySet[Run]:
    runs = Run.objects.select_related("host", "group", "owner").filter(archived=archived)
    for word in storable(text).split():
        fields = ("name", "notes", "tags", "host__name", "group__name")
        runs = runs.filter(Q(*((f"{field}__icontains", word) for field in fields), _connector=Q.OR))
    if tag:
        runs = runs.filter(tags__contains=[storable(tag)])
    return runs.filter(group__name=storable(group)) if group else runs


def standings(runs: Sequence[Run]) -> list[Standing]:
    drift, counts = verdicts.states(runs), incidents.open_counts(runs)
    return [Standing(run, *drift[run.pk], counts.get(run.pk, 0)) for run in runs]


def find(
    *, text: str = "", tag: str = "", group: str = "", archived: bool = False, sort: str = ""
) -> list[Standing]:
    runs = _search(text=text, tag=tag, group=group, archived=archived)
    if sort == "name":
        return standings(list(runs.order_by("name")))
    if sort == "rows":
        latest = F("latest").desc(nulls_last=True)
        return standings(list(runs.alias(latest=Max("logs__last_row_at")).order_by(latest, "-id")))
    found = standings(list(runs.order_by("-id")))
    if sort != "newest":
        found.sort(
            key=lambda s: (not s.needs_attention, _BY_ACTIVITY.index(Activity(s.run.activity)))
        )
    return found


def with_summaries(shown: Sequence[Standing]) -> Sequence[Standing]:
    runs = [standing.run for standing in shown]
    prefetch_related_objects(runs, "logs")
    found = summaries(runs)
    for standing in shown:
        standing.summary = found[standing.run.pk]
    return shown


def standing_of(run: Run) -> Standing:
    return with_summaries(standings([run]))[0]
