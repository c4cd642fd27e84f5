"""The status of runs, as the overview, a run's header and `tailboard status` all show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import F, Max, QuerySet, prefetch_related_objects
from django.utils import timezone

from configsync.evidence import queries as evidence
from configsync.models import ConfigFile
from configsync.reporting import drift_status
from dashboard.queries.selection import Selection
from runs import editing
from runs.alerts import incidents
from runs.alerts.models import pulse_of
from runs.hosts.models import DOWN
from runs.models import Activity, Run
from runs.series.summary import Summary, summaries
from runs.status.liveness import LEAST_SILENCE, MAY_HAVE_STOPPED
from runs.tailing.commit import file_time
from runs.tailing.models import Log
from runs.trainers import queries as trainers
from runs.trainers.models import State, Trainer
from runs.trainers.queries import MaskedTrainer

SORTS = {
    "attention": "Problems first",
    "name": "By name",
    "newest": "Newest run first",
    "rows": "Most recently logged first",
}
_DRIFT_TROUBLE = ("drifted", "invalid", "missing")
_LEAST_PAUSE = timedelta(minutes=1)
_BY_ACTIVITY = [Activity.STALLED, Activity.ACTIVE, Activity.WAITING, Activity.FINISHED]


@dataclass(slots=True)
class RunStatus:
    run: Run
    drift: str
    drifted_keys: Sequence[str]
    # Newest first.
    incident_titles: Sequence[str] = ()
    log_errors: Sequence[str] = ()
    log_warnings: Sequence[str] = ()
    # Whether any log that is still followed has rows and can be read.
    has_readable_log: bool = False
    has_live_config: bool = False
    trainer: Trainer | None = None
    # The keys that changed under the trainer: those that it has not taken up, and those of which
    # nothing is known.
    unused_keys: Sequence[str] = ()
    unconfirmed_keys: Sequence[str] = ()
    # The config differs from the repo's only by deliberate overrides, such as a gate's.
    is_overridden: bool = False
    # This costs more than the other fields, so it is filled only for the runs that are shown.
    summary: Summary | None = None

    @property
    def open_incidents(self) -> int:
        return len(self.incident_titles)

    @property
    def lacks_repo(self) -> bool:
        """Whether the missing repo is the only reason that drift is not checked."""
        return self.drift == "unwatched" and self.has_live_config

    @property
    def uses_other_config(self) -> bool:
        return bool(self.trainer and self.trainer.other_configs and not self.trainer.superseded_at)

    @property
    def config_is_in_doubt(self) -> bool:
        """Whether the trainer may not be using the live config, however well the files agree."""
        return bool(self.uses_other_config or self.unused_keys or self.unconfirmed_keys)

    @property
    def keys_in_question(self) -> Sequence[str]:
        return self.drifted_keys or [*self.unused_keys, *self.unconfirmed_keys]

    @property
    def has_config_trouble(self) -> bool:
        return (self.drift in _DRIFT_TROUBLE and not self.is_overridden) or self.config_is_in_doubt

    @property
    def is_unread(self) -> bool:
        """Whether an error keeps Tailboard from seeing the run's new rows."""
        return not self.run.frozen and bool(
            self.run.host.watcher_error(self.run.pk)
            or (self.log_errors and not self.has_readable_log)
        )

    @property
    def may_have_stopped(self) -> bool:
        return self.run.activity_reason == MAY_HAVE_STOPPED

    @property
    def last_row_at(self) -> datetime | None:
        return max(filter(None, (log.last_row_at for log in self.run.logs.all())), default=None)

    @property
    def connection(self) -> str:
        return self.run.host.state

    @property
    def activity(self) -> str:
        if self.run.archived:
            return "archived"
        if self.run.activity == Activity.ACTIVE and (self.is_unread or self.may_have_stopped):
            return "unknown"
        return self.run.activity if self.run.frozen or self.run.host.is_current else "unknown"

    @property
    def trainer_state(self) -> str:
        return trainers.state_of(self.run, self.trainer).value

    @property
    def shown_activity(self) -> str:
        """Pages use the trainer's own word once it is over."""
        state, activity = self.trainer_state, self.activity
        has_failed = state in (State.CRASHED, State.ENDED) and activity == Activity.STALLED
        has_completed = state == State.COMPLETED and activity == Activity.FINISHED
        return state if has_failed or has_completed else activity

    @property
    def ending(self) -> MaskedTrainer | None:
        """The trainer, if it is known how it ended."""
        if self.trainer is None or self.trainer_state in (State.RUNNING, State.UNKNOWN):
            return None
        return trainers.masked(self.run, [self.trainer])[0]

    @property
    def why_trainer_is_unknown(self) -> str:
        return trainers.why_unknown(self.run, self.trainer)

    @property
    def needs_attention(self) -> bool:
        return not self.run.frozen and bool(
            self.open_incidents
            or self.log_errors
            or self.has_config_trouble
            or self.run.activity == Activity.STALLED
            or self.run.host.connection in DOWN
        )

    @property
    def trouble(self) -> str:
        """Why what is shown of the run may be out of date."""
        host = self.run.host
        return "" if self.run.frozen else host.trouble or host.watcher_error(self.run.pk)

    @property
    def may_split(self) -> bool:
        return not self.run.frozen and editing.can_split(self.run)

    @property
    def budget(self) -> float | None:
        budget = self.summary.step_budget if self.summary else None
        trainer = self.trainer if self.trainer_state in (State.CRASHED, State.ENDED) else None
        # Its config has since been edited for a shorter experiment.
        return None if budget and trainer and (trainer.last_step or 0) > budget else budget

    @property
    def progress(self) -> float | None:
        if not self.budget or not self.summary or self.summary.step is None:
            return None
        return min(max(self.summary.step / self.budget, 0), 1)

    @property
    def steps_per_second(self) -> float | None:
        # The speed may come from any log with rows, and stops being true once that log is unread.
        if not self.summary or any(log.error and log.rows for log in self.run.logs.all()):
            return None
        return self.summary.steps_per_second if self.is_moving else None

    @property
    def is_moving(self) -> bool:
        """A run stays active through a long silence, but its last speed does not stay true."""
        if self.activity != Activity.ACTIVE or (self.trainer and self.trainer.is_stopped):
            return False
        # The latest rows that are stored may be from any time in the past.
        if self.backfill is not None:
            return False
        written = [log.modified_at for log in self.run.logs.all() if log.modified_at]
        pulse = pulse_of(self.run)
        if not written or (self.trainer_state == State.RUNNING and not pulse.pauses):
            return True
        # Rows that were there before the run was watched have arrived now, but may be old.
        last = max(filter(None, [*written, self.last_row_at if pulse.pauses else None]))
        if not pulse.pauses and self.summary and (logged := self.summary.last_row_time):
            # A copy of an old log has a new modification time.
            last = min(last, file_time(logged))
        usual = timedelta(seconds=3 * pulse.longest_pause_seconds)
        return timezone.now() - last < max(_LEAST_PAUSE if pulse.pauses else LEAST_SILENCE, usual)

    @property
    def seconds_left(self) -> float | None:
        for log in self.run.logs.all() if self.is_moving else ():
            if log.printed_seconds_left and log.printed_budget == self.budget and not log.error:
                return log.printed_seconds_left
        if self.progress is None or not self.budget or not self.steps_per_second:
            return None
        return (1 - self.progress) * self.budget / self.steps_per_second

    @property
    def backfill(self) -> float | None:
        """How much of the logs' history has been read, while some of it has not."""
        behind = [log.progress for log in self.run.logs.all() if log.progress is not None]
        return min(behind, default=None)


def statuses(runs: Sequence[Run], query: QuerySet[Run] | None = None) -> list[RunStatus]:
    """The number of queries does not depend on the number of runs.

    `query` is the one that found the runs. As a subquery, it is quicker than thousands of ids.
    """
    among = runs if query is None else query
    drift, titles = drift_status.states(runs), incidents.open_titles(among)
    overridden = drift_status.only_overridden(drift)
    unused, unconfirmed = evidence.keys_in_doubt(run.pk for run in runs if not run.frozen)
    live_configs = ConfigFile.objects.filter(run__in=among).exclude(path="")
    with_live_config = set(live_configs.values_list("run", flat=True))
    latest_trainers = trainers.latest_by_run(among)
    errors, warnings, with_readable_log = defaultdict(list), defaultdict(list), set()
    logs = Log.objects.filter(run__in=among, run__archived=False)
    found = logs.values_list("run", "error", "warning", "rows", "closed")
    for run_id, error, warning, rows, closed in found:
        if warning and not closed:
            warnings[run_id].append(warning)
        if error:
            errors[run_id].append(error)
        elif rows and not closed:
            with_readable_log.add(run_id)
    return [
        RunStatus(
            run,
            *drift[run.pk],
            incident_titles=titles.get(run.pk, ()),
            log_errors=errors[run.pk],
            log_warnings=warnings[run.pk],
            has_readable_log=run.pk in with_readable_log,
            has_live_config=run.pk in with_live_config,
            trainer=latest_trainers.get(run.pk),
            unused_keys=unused.get(run.pk, ()),
            unconfirmed_keys=unconfirmed.get(run.pk, ()),
            is_overridden=run.pk in overridden,
        )
        for run in runs
    ]


def find(
    *,
    text: str = "",
    tag: str = "",
    group: str = "",
    project: str = "",
    archived: bool = False,
    sort: str = "",
) -> list[RunStatus]:
    selection = Selection(tag=tag, group=group, project=project, archived=archived)
    return in_order(selection.runs(text.split()), sort)


def in_order(runs: QuerySet[Run], sort: str) -> list[RunStatus]:
    ordered = runs.order_by("name" if sort == "name" else "-id")
    if sort == "rows":
        latest = F("latest").desc(nulls_last=True)
        ordered = runs.alias(latest=Max("logs__last_row_at")).order_by(latest, "-id")
    found = statuses(_with_shared_relations(list(ordered)), runs)
    if sort not in ("name", "rows", "newest"):
        found.sort(
            key=lambda s: (not s.needs_attention, _BY_ACTIVITY.index(Activity(s.run.activity)))
        )
    return found


def _with_shared_relations(runs: list[Run]) -> list[Run]:
    """Many runs share each host, group and project. This is far quicker than joining them."""
    for field in (Run.host.field, Run.group.field, Run.project.field):
        ids = [getattr(run, field.attname) for run in runs]
        related = field.related_model._default_manager.in_bulk(set(ids))
        for run, pk in zip(runs, ids, strict=True):
            field.set_cached_value(run, related.get(pk))
    return runs


def with_summaries(shown: Sequence[RunStatus]) -> Sequence[RunStatus]:
    runs = [status.run for status in shown]
    prefetch_related_objects(runs, "logs", "pulse", "owner")
    found = summaries(runs)
    for status in shown:
        status.summary = found[status.run.pk]
    return shown


def status_of(run: Run) -> RunStatus:
    return with_summaries(statuses([run]))[0]
