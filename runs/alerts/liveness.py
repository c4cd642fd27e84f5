"""Whether a run is waiting, active, stalled or finished, from its signs of life."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from runs.models import Activity
from runs.text import duration, figure

LEAST_SILENCE = timedelta(minutes=5)
SILENCE_AT_UNKNOWN_PACE = timedelta(minutes=30)
QUEUED_STATES = frozenset({"PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "SUSPENDED"})

_OLD_LOG = timedelta(days=1)
_SLURM_LAG = timedelta(seconds=90)
_SETTLE = timedelta(seconds=10)
_PAUSE_HALF_LIFE_SECONDS = 6 * 3600


@dataclass(frozen=True, slots=True)
class Pace:
    pauses: int = 0
    # It fades slowly, so an evaluation every few hours is remembered and a one-off is not.
    longest_pause_seconds: float = 0

    @property
    def patience(self) -> timedelta:
        """The silence after which the run has stalled."""
        # The first pause began before the watch did, and says little.
        least = LEAST_SILENCE if self.pauses >= 2 else SILENCE_AT_UNKNOWN_PACE
        return max(least, timedelta(seconds=3 * self.longest_pause_seconds))

    def after(self, pause: timedelta) -> "Pace":
        # A real stall must not teach that hours of silence are normal.
        seconds = min(pause, self.patience).total_seconds()
        faded = self.longest_pause_seconds * 0.5 ** (seconds / _PAUSE_HALF_LIFE_SECONDS)
        return Pace(self.pauses + 1, max(seconds, faded))


@dataclass(frozen=True, slots=True)
class Signs:
    activity: str
    attached_at: datetime
    # The latest row or heartbeat.
    alive_at: datetime | None = None
    pace: Pace = field(default_factory=Pace)
    # When the present unbroken watch began. None while the host is away or a log is behind.
    watched_since: datetime | None = None
    logs_modified_at: datetime | None = None
    has_heartbeat: bool = False
    step: float | None = None
    step_budget: float | None = None
    # None without a job, and empty until the scheduler has answered.
    slurm_state: str | None = None
    slurm_changed_at: datetime | None = None
    reopened_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Verdict:
    activity: str
    reason: str = ""


def judge(signs: Signs, now: datetime) -> Verdict | None:
    """The state of a run that is not finished, or None where the present one stands."""
    if signs.slurm_state in QUEUED_STATES and not _has_just_started(signs, now):
        return Verdict(Activity.WAITING, f"Its Slurm job is {signs.slurm_state.lower()}.")
    if _was_old_at_attach(signs):
        return Verdict(Activity.FINISHED, "Its log was more than a day old when it was attached.")
    if signs.alive_at is None:
        return Verdict(Activity.WAITING, "It has written no rows yet.")
    # Silence counts only while Tailboard was listening, and the job was free to run.
    starts = (signs.alive_at, signs.watched_since, signs.slurm_changed_at, signs.reopened_at)
    silence = now - max(filter(None, starts)) if signs.watched_since else timedelta()
    if _used_its_budget(signs, silence):
        budget = figure(signs.step_budget or 0)
        return Verdict(Activity.FINISHED, f"It reached its budget of {budget} steps.")
    if signs.activity == Activity.STALLED:
        return None if now - signs.alive_at >= LEAST_SILENCE else Verdict(Activity.ACTIVE)
    if silence >= signs.pace.patience:
        sign = "row or heartbeat" if signs.has_heartbeat else "row"
        length = duration(signs.pace.patience.total_seconds())
        return Verdict(Activity.STALLED, f"It has written no {sign} for over {length}.")
    return Verdict(Activity.ACTIVE)


def _has_just_started(signs: Signs, now: datetime) -> bool:
    """A job's first rows come before the scheduler is next asked."""
    if signs.alive_at is None or signs.slurm_changed_at is None:
        return False
    return signs.alive_at > max(signs.slurm_changed_at, now - _SLURM_LAG)


def _was_old_at_attach(signs: Signs) -> bool:
    may_be_running = signs.has_heartbeat or signs.slurm_state in ("", "RUNNING")
    if may_be_running or signs.reopened_at or signs.logs_modified_at is None:
        return False
    return signs.attached_at - signs.logs_modified_at > _OLD_LOG


def _used_its_budget(signs: Signs, silence: timedelta) -> bool:
    if not signs.step_budget or signs.step is None or signs.alive_at is None:
        return False
    if signs.reopened_at and signs.reopened_at > signs.alive_at:
        return False
    # A run far past the number was never bound by it, and finishing would mute its alerts.
    if not signs.step_budget * 0.99 - 1 <= signs.step <= signs.step_budget * 1.05:
        return False
    if signs.step < signs.step_budget:
        # Steps count from zero, or the last few are not logged: only silence can tell.
        return silence >= signs.pace.patience
    return silence >= max(_SETTLE, timedelta(seconds=2 * signs.pace.longest_pause_seconds))
