"""Whether a run is waiting, active, stalled or finished, from its trainer and its rows."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from runs.hosts import slurm
from runs.models import Activity
from runs.text import duration, figure
from runs.trainers.models import State, StopPurpose

LEAST_SILENCE = timedelta(minutes=5)
SILENCE_AT_UNKNOWN_PACE = timedelta(minutes=30)
# The reason of an active run whose activity is shown as unknown.
MAY_HAVE_STOPPED = "It has written nothing lately and no trainer is known, so it may have stopped."

_LEAST_BUFFERED_SILENCE = timedelta(hours=6)
_LEAST_DOUBTFUL_SILENCE = timedelta(minutes=1)
_OLD_LOG = timedelta(days=1)
_SLURM_LAG = timedelta(seconds=90)
_LEAST_SILENCE_AT_BUDGET = timedelta(seconds=10)
_PAUSE_HALF_LIFE_SECONDS = 6 * 3600


@dataclass(frozen=True, slots=True)
class Pace:
    """How long a run usually pauses between rows or heartbeats."""

    pauses: int = 0
    # This decays slowly, so an evaluation every few hours is remembered and a one-off is not.
    longest_pause_seconds: float = 0
    # Its rows reach the disk only when a block is full, as in W&B's file.
    is_buffered: bool = False

    @property
    def patience(self) -> timedelta:
        """The silence after which the run has stalled."""
        # The first pause began before Tailboard was watching, so it says little.
        least = LEAST_SILENCE if self.pauses >= 2 else SILENCE_AT_UNKNOWN_PACE
        least = _LEAST_BUFFERED_SILENCE if self.is_buffered else least
        return max(least, timedelta(seconds=3 * self.longest_pause_seconds))

    @property
    def quiet(self) -> timedelta:
        """The silence after which a run that gives another sign of its end is over."""
        return max(_LEAST_SILENCE_AT_BUDGET, timedelta(seconds=2 * self.longest_pause_seconds))

    def after(self, pause: timedelta) -> "Pace":
        # The pause is capped, so that a real stall does not make hours of silence look normal.
        seconds = min(pause, self.patience).total_seconds()
        faded = self.longest_pause_seconds * 0.5 ** (seconds / _PAUSE_HALF_LIFE_SECONDS)
        return Pace(self.pauses + 1, max(seconds, faded), self.is_buffered)


@dataclass(frozen=True, slots=True)
class LivenessInputs:
    activity: str
    attached_at: datetime
    # The latest row or heartbeat.
    alive_at: datetime | None = None
    pace: Pace = field(default_factory=Pace)
    # Since when Tailboard has polled without a gap. It is None while the host is unreachable, or
    # while a log's history is still being read.
    watched_since: datetime | None = None
    logs_modified_at: datetime | None = None
    has_heartbeat: bool = False
    step: float | None = None
    step_budget: float | None = None
    # None without a job, and empty until the scheduler has answered.
    slurm_state: str | None = None
    slurm_changed_at: datetime | None = None
    reopened_at: datetime | None = None
    has_lines_but_no_rows: bool = False
    # None if no trainer is known. One that is over has a sentence about how it ended.
    trainer_state: State | None = None
    trainer_started_at: datetime | None = None
    trainer_ending: str = ""
    # Empty unless Tailboard told the trainer to stop.
    stop_purpose: str = ""
    trainer_ended_at: datetime | None = None
    # Unix time, by the rows themselves. A copy of an old log has a new modification time.
    last_row_time: float | None = None


@dataclass(frozen=True, slots=True)
class ActivityState:
    activity: str
    reason: str = ""


def decide_activity(inputs: LivenessInputs, now: datetime) -> ActivityState | None:
    """The state of a run that is not finished, or None if its state does not change."""
    if inputs.slurm_state in slurm.QUEUED | slurm.PAUSED and not _has_just_started(inputs, now):
        state = slurm.describe_state(inputs.slurm_state)
        return ActivityState(Activity.WAITING, f"Its Slurm job is {state}.")
    if inputs.trainer_ending:
        return ActivityState(_activity_after_ending(inputs), inputs.trainer_ending)
    if _was_old_at_attach(inputs, now):
        return ActivityState(
            Activity.FINISHED, "Its log was more than a day old when the run was added."
        )
    if inputs.alive_at is None and inputs.has_lines_but_no_rows:
        return ActivityState(
            Activity.WAITING,
            "Its log file has lines, but none was read as metrics. That is normal before the "
            "first row. If it lasts, check the file's format on the Logs tab.",
        )
    if inputs.alive_at is None:
        return ActivityState(Activity.WAITING, "Its log had no rows at the last check.")
    silence = silence_of(inputs, now)
    if has_used_its_budget(inputs, silence):
        budget = figure(inputs.step_budget or 0)
        return ActivityState(Activity.FINISHED, f"It reached its budget of {budget} steps.")
    is_restarted = inputs.trainer_started_at and inputs.trainer_started_at > inputs.alive_at
    if is_restarted and now - (inputs.trainer_started_at or now) < inputs.pace.patience:
        return ActivityState(Activity.ACTIVE, "Its trainer has been started again.")
    if inputs.activity == Activity.STALLED:
        return None if now - inputs.alive_at >= LEAST_SILENCE else ActivityState(Activity.ACTIVE)
    if silence >= inputs.pace.patience:
        sign = "row or heartbeat" if inputs.has_heartbeat else "row"
        length = duration(inputs.pace.patience.total_seconds())
        return ActivityState(Activity.STALLED, f"It has written no {sign} for over {length}.")
    return ActivityState(Activity.ACTIVE, MAY_HAVE_STOPPED if _is_in_doubt(inputs, now) else "")


def _is_in_doubt(inputs: LivenessInputs, now: datetime) -> bool:
    """Whether nothing shows that it is alive, though it is too early to say that it has stalled."""
    pace = inputs.pace
    has_known_pace = pace.pauses >= 2 and not pace.is_buffered
    if has_known_pace or _is_seen_running(inputs):
        return False
    # While a history is being read, the files' times may be those from when the run was added.
    known_until = now if inputs.watched_since else inputs.attached_at
    # Rows that were there before the run was watched have arrived now, but may be old.
    arrived_at = inputs.alive_at if pace.pauses or inputs.has_heartbeat else None
    written_at = max(filter(None, [inputs.logs_modified_at, arrived_at]), default=now)
    return known_until - written_at > max(_LEAST_DOUBTFUL_SILENCE, pace.quiet)


def _is_seen_running(inputs: LivenessInputs) -> bool:
    return inputs.trainer_state == State.RUNNING or inputs.slurm_state in slurm.RUNNING


def _activity_after_ending(inputs: LivenessInputs) -> Activity:
    if not inputs.stop_purpose:
        has_failed = inputs.trainer_state in (State.CRASHED, State.ENDED)
        return Activity.STALLED if has_failed else Activity.FINISHED
    reopened_at, ended_at = inputs.reopened_at, inputs.trainer_ended_at
    is_reopened = reopened_at and ended_at and reopened_at > ended_at
    awaits_trainer = is_reopened or inputs.stop_purpose == StopPurpose.RESTART
    return Activity.WAITING if awaits_trainer else Activity.FINISHED


def silence_of(inputs: LivenessInputs, now: datetime) -> timedelta:
    """Silence counts only while Tailboard was watching, and the trainer was free to run."""
    starts = (
        *(inputs.alive_at, inputs.watched_since, inputs.reopened_at),
        *(inputs.slurm_changed_at, inputs.trainer_started_at),
    )
    return now - max(filter(None, starts)) if inputs.watched_since else timedelta()


def _has_just_started(inputs: LivenessInputs, now: datetime) -> bool:
    """A job can write its first rows before Tailboard next asks Slurm about it."""
    if inputs.alive_at is None or inputs.slurm_changed_at is None:
        return False
    return inputs.alive_at > max(inputs.slurm_changed_at, now - _SLURM_LAG)


def _was_old_at_attach(inputs: LivenessInputs, now: datetime) -> bool:
    may_be_running = _is_seen_running(inputs) or inputs.has_heartbeat or inputs.slurm_state == ""
    if may_be_running or inputs.reopened_at or inputs.logs_modified_at is None:
        return False
    if has_old_files(inputs):
        return True
    long_ago = inputs.attached_at - _OLD_LOG
    # A live trainer can log old dates too, such as those of its data, so it gets time to write.
    is_unwritten = inputs.logs_modified_at <= inputs.attached_at
    has_old_rows = inputs.last_row_time is not None and inputs.last_row_time < long_ago.timestamp()
    return has_old_rows and is_unwritten and silence_of(inputs, now) >= inputs.pace.quiet


def has_old_files(inputs: LivenessInputs) -> bool:
    modified_at = inputs.logs_modified_at
    return modified_at is not None and inputs.attached_at - modified_at > _OLD_LOG


def has_used_its_budget(inputs: LivenessInputs, silence: timedelta) -> bool:
    if not inputs.step_budget or inputs.step is None or inputs.alive_at is None:
        return False
    if inputs.reopened_at and inputs.reopened_at > inputs.alive_at:
        return False
    # A run far past the number was never bound by it, and finishing would mute its alerts.
    if not inputs.step_budget * 0.99 - 1 <= inputs.step <= inputs.step_budget * 1.05:
        return False
    # Steps may count from zero, and a trainer that is alive may still be saving its model.
    if inputs.step < inputs.step_budget or inputs.trainer_state == State.RUNNING:
        return silence >= inputs.pace.patience
    return silence >= inputs.pace.quiet
