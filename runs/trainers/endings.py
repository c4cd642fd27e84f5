"""Decides how a trainer ended. An outsider sees no exit code, so this goes by the evidence."""

from dataclasses import dataclass

from runs.hosts import slurm
from runs.text import figure
from runs.trainers import last_lines
from runs.trainers.last_lines import Failure, LastLines
from runs.trainers.models import State

_SLURM_SUMMARIES = {
    "TIMEOUT": last_lines.TIME_LIMIT,
    "DEADLINE": "its Slurm job passed its deadline",
    "PREEMPTED": last_lines.PREEMPTED,
    "OUT_OF_MEMORY": last_lines.OUT_OF_MEMORY,
    "NODE_FAIL": last_lines.NODE_FAILURE,
    "BOOT_FAIL": last_lines.NODE_FAILURE,
}
# Someone asked for these, so they are no crash.
_ON_PURPOSE = (last_lines.INTERRUPTED, last_lines.CANCELLED, last_lines.REQUEUED)
# A log that is written this long after an error shows that the trainer survived the error. A
# program that is exiting can take some seconds to flush its files.
_SURVIVED_SECONDS = 2
_SURVIVED_UNCAUGHT_SECONDS = 6


@dataclass(frozen=True, slots=True)
class HostEvidence:
    """What the host showed when the trainer was found to be gone. It is stored as JSON."""

    # When the run's logs and the trainer's errors were last written, by the host's clock.
    log_time: float | None = None
    error_time: float | None = None
    has_restarted: bool = False
    # The count of out-of-memory kills in its container rose as it went. It names no victim.
    was_oom_kill: bool = False
    is_disk_full: bool = False
    slurm_state: str = ""
    # The process is still there, and has gone on to this other run of its group.
    next_run: str = ""
    # The process was a Hydra multirun, and its ending is that of the job in this folder.
    other_job: str = ""
    # Hydra named this run's job in its error, which may be long after the job was over.
    is_failed_job: bool = False


@dataclass(frozen=True, slots=True)
class Steps:
    last: float | None = None
    # The distance between the last two rows.
    stride: float = 1
    counts_from_zero: bool = False
    budget: float | None = None

    def reach(self, total: float) -> bool:
        """Whether the last row is the last one that a run of `total` steps would log."""
        if self.last is None or self.last > max(total * 1.05, total + self.stride):
            return False
        following = self.last + self.stride
        return following > total or (following == total and self.counts_from_zero)


@dataclass(frozen=True, slots=True)
class Outcome:
    state: State
    # One or two sentences, or a line of the trainer's output.
    cause: str
    # A few words for a title, with no secret in them.
    summary: str = ""


def decide(host: HostEvidence, output: LastLines, steps: Steps, finished_by: str = "") -> Outcome:
    """How a trainer ended that was seen running.

    `finished_by` names the library, if any, whose files record a good end of the run.
    """
    completed = _completion(output, steps, finished_by)
    if host.next_run or host.other_job:
        # What it printed last belongs to the other run.
        cause = f"Its process has gone on to the run {host.next_run}."
        if host.other_job:
            cause = f"Its process is gone. How it ended belongs to the job in {host.other_job}."
        return _completion(LastLines(), steps, finished_by) or Outcome(State.UNKNOWN, cause)
    if summary := _SLURM_SUMMARIES.get(host.slurm_state):
        return Outcome(State.CRASHED, _slurm_sentence(host.slurm_state), summary)
    failure = output.failure
    if failure and not _was_survived(failure, host, has_completed=completed is not None):
        return _from_failure(failure, host)
    if host.slurm_state == "FAILED":
        return Outcome(State.CRASHED, _slurm_sentence("FAILED"), "its Slurm job failed")
    return completed or _from_host(host)


def decide_unseen(output: LastLines, steps: Steps, finished_by: str = "") -> Outcome | None:
    """How a silent run's trainer ended that was never seen, or None if it may still be running."""
    if output.failure and output.failure.is_uncaught:
        return _from_failure(output.failure, HostEvidence())
    return _completion(output if output.is_from_library else LastLines(), steps, finished_by)


def at_budget(budget: float) -> Outcome:
    return Outcome(State.COMPLETED, f"It reached its budget of {figure(budget)} steps.")


def _completion(output: LastLines, steps: Steps, finished_by: str) -> Outcome | None:
    if steps.budget and steps.reach(steps.budget):
        return at_budget(steps.budget)
    if total := next(filter(steps.reach, output.full_bars), None):
        return Outcome(State.COMPLETED, f"Its progress bar reached its total of {total:,}.")
    if output.finished_line:
        return Outcome(State.COMPLETED, f"It printed: {output.finished_line}")
    if finished_by:
        return Outcome(State.COMPLETED, f"{finished_by} recorded that the run has finished.")
    return None


def _was_survived(failure: Failure, host: HostEvidence, *, has_completed: bool) -> bool:
    # Slurm warns a job some time before it kills it.
    if host.log_time is None or host.error_time is None or failure.vagueness == 0:
        return False
    may_be_exiting = failure.is_uncaught and not has_completed
    least_seconds = _SURVIVED_UNCAUGHT_SECONDS if may_be_exiting else _SURVIVED_SECONDS
    return host.log_time - host.error_time >= least_seconds


def _from_failure(failure: Failure, host: HostEvidence) -> Outcome:
    if failure.summary == last_lines.SIGNAL and (
        host.was_oom_kill or host.slurm_state == "CANCELLED"
    ):
        return _from_host(host)
    if failure.summary in _ON_PURPOSE:
        return Outcome(State.ENDED, failure.line, failure.summary)
    # A library that cannot write a checkpoint often does not say why.
    return Outcome(
        State.CRASHED, failure.line, last_lines.FULL_DISK if host.is_disk_full else failure.summary
    )


def _from_host(host: HostEvidence) -> Outcome:
    if host.slurm_state == "COMPLETED":
        return Outcome(State.COMPLETED, "Its Slurm job completed.")
    if host.slurm_state == "CANCELLED":
        return Outcome(State.ENDED, "Its Slurm job was cancelled.", last_lines.CANCELLED)
    if host.slurm_state and host.slurm_state not in slurm.ENDED:
        return Outcome(State.ENDED, "Slurm put its job back in the queue.", last_lines.REQUEUED)
    if host.has_restarted:
        cause = "The host has restarted, or its address now leads to another machine."
        return Outcome(State.ENDED, cause, "its host restarted")
    if host.was_oom_kill:
        cause = (
            "Its container or control group ran out of memory, and the kernel killed a process "
            "there just as the trainer disappeared."
        )
        return Outcome(State.CRASHED, cause, last_lines.OUT_OF_MEMORY)
    if host.is_disk_full:
        cause = "The disk that it writes to had no space left when it disappeared."
        return Outcome(State.CRASHED, cause, last_lines.FULL_DISK)
    gone = "Slurm no longer lists its job" if host.slurm_state else "Its process is gone"
    return Outcome(State.ENDED, f"{gone}, and nothing says why.")


def _slurm_sentence(state: str) -> str:
    return f"Slurm gives its job's state as {state}."
