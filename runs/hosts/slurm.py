"""Lists, cancels and requeues an account's Slurm jobs. Clusters ask their users to poll seldom."""

import posixpath
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass

from runs.errors import TailboardError
from runs.remote.commands import REFUSED, TIMED_OUT
from runs.remote.files import CommandResult, Files
from runs.remote.read_only import ReadOnlyCommand
from runs.text import one_line

# The states are those of the section "Job state codes" in squeue's manual.
QUEUED = frozenset(
    {"PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD"}
    | {"SPECIAL_EXIT"}
)
PAUSED = frozenset({"SUSPENDED", "STOPPED"})
RUNNING = frozenset({"RUNNING", "RESIZING", "SIGNALING", "COMPLETING", "STAGE_OUT"})
FAILED = frozenset(
    {"FAILED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED"}
)
# Not one of Slurm's states: neither squeue nor sacct knows the job any more.
GONE = "GONE"
ENDED = FAILED | {"COMPLETED", "CANCELLED", "REVOKED", GONE}

_QUERIES = ("squeue ", "sacct ")
_TIMEOUT_SECONDS = 10
_NOT_FOUND = 127
_SEPARATOR = "\x1f"
_FIELDS = (
    *("JobArrayID", "JobID", "State", "StartTime", "EndTime", "UserName"),
    *("Name", "Command", "WorkDir", "StdOut", "StdErr"),
)
_JOB_ID = re.compile(r"\d+(?:[_+]\d+)?")
_PLACEHOLDER = re.compile(r"%(\d?)(.)")


class SlurmError(TailboardError):
    """Slurm gave no answer, so nothing is known about the jobs."""


class SlurmSilent(SlurmError):
    """A command timed out, so it may still have had its effect."""


class NoSlurm(SlurmError):
    """The host has no `squeue`, or runs no commands."""


@dataclass(frozen=True, slots=True)
class Job:
    # Such as 1234, or 1234_5 for a task of an array.
    id: str
    state: str
    # Unix time, by the cluster's clock. A time that has not come yet is a forecast.
    start_time: int | None = None
    end_time: int | None = None
    name: str = ""
    # The path of the batch script.
    command: str = ""
    # Slurm's WorkDir, StdOut and StdErr. Each is empty where it is not known.
    folder: str = ""
    output: str = ""
    error_output: str = ""

    def belongs_to(self, job_id: str) -> bool:
        """Whether this is that job, or one of its tasks or components."""
        return job_id in (self.id, re.split("[_+]", self.id)[0])


def own_jobs(files: Files) -> list[Job]:
    """The account's jobs, with those that ended in the last few minutes. It makes one call."""
    return _squeue(files, '--user="$(id -u)"')


def jobs(files: Files, wanted: Collection[str]) -> list[Job]:
    """The account's jobs, and also the wanted ones, whoever owns them and whenever they ended."""
    found = own_jobs(files)
    if missing := _missing(wanted, found):
        found += _squeue(files, shlex.quote(f"--jobs={','.join(missing)}"))
    if missing := _missing(wanted, found):
        found += _sacct(files, missing)
    return found + [Job(job_id, GONE) for job_id in _missing(wanted, found)]


def cancel(files: Files, job: Job) -> None:
    _control(files, "scancel", job)


def requeue(files: Files, job: Job) -> None:
    """Run a batch job's script again. Slurm first ends the job, if it is running."""
    _control(files, "scontrol requeue", job)


def summary_of(job_id: str, found: Collection[Job]) -> Job | None:
    """The job. For an array, a task that has not ended, or else one that failed."""
    tasks = [job for job in found if job.belongs_to(job_id)]
    order = (RUNNING, PAUSED, QUEUED, FAILED, {"CANCELLED"})
    return min(tasks, key=lambda job: [job.state not in states for states in order], default=None)


def describe_state(state: str) -> str:
    return "no longer known to Slurm" if state == GONE else state.lower().replace("_", " ")


def _control(files: Files, command: str, job: Job) -> None:
    result = _run(files, f"{command} {shlex.quote(job.id)}")
    # scancel can print an error and still exit with 0.
    if result.status or "error:" in result.output:
        raise _failure(command, result)


def _missing(wanted: Collection[str], found: list[Job]) -> list[str]:
    return sorted(each for each in set(wanted) if not any(job.belongs_to(each) for job in found))


def _squeue(files: Files, selection: str) -> list[Job]:
    columns = shlex.quote("--Format=" + ",".join(f"{field}:0{_SEPARATOR}" for field in _FIELDS))
    result = _run(files, f"squeue --noheader --array --states=all {selection} {columns}")
    if result.status in (_NOT_FOUND, REFUSED):
        raise NoSlurm("The host cannot run squeue.")
    # This is squeue's answer when it is asked for a single job that it has forgotten.
    if result.status and "Invalid job id" not in result.output:
        raise _failure("squeue", result)
    rows = (line.split(_SEPARATOR)[:-1] for line in result.output.split("\n"))
    named = (dict(zip(_FIELDS, row, strict=True)) for row in rows if len(row) == len(_FIELDS))
    return [_job(row) for row in named if _JOB_ID.fullmatch(row["JobArrayID"])]


def _job(row: dict[str, str]) -> Job:
    row = {field: "" if text in ("(null)", "N/A") else text for field, text in row.items()}
    # For an array's task with no --output, squeue names a file that is not the one that Slurm uses.
    if "_" in row["JobArrayID"] and row["StdOut"] == f"{row['WorkDir']}/slurm-{row['JobID']}.out":
        row["StdOut"] = "slurm-%A_%a.out"
    output = _expanded(row["StdOut"], row)
    return Job(
        id=row["JobArrayID"],
        state=row["State"],
        start_time=_time(row["StartTime"]),
        end_time=_time(row["EndTime"]),
        name=row["Name"],
        command=row["Command"],
        folder=row["WorkDir"],
        output=output,
        error_output=_expanded(row["StdErr"], row) or output,
    )


def _expanded(pattern: str, row: dict[str, str]) -> str:
    """The path that one of sbatch's filename patterns gives, or nothing if that is not known."""
    array, _, task = row["JobArrayID"].partition("_")
    numbers = {"j": row["JobID"], "J": row["JobID"], "A": array, "a": task, "n": "0", "t": "0"}
    texts = {"x": row["Name"], "u": row["UserName"], "s": "batch", "%": "%"}
    if not pattern or not all((numbers | texts).get(m[2]) for m in _PLACEHOLDER.finditer(pattern)):
        return ""
    path = _PLACEHOLDER.sub(
        lambda m: texts.get(m[2]) or numbers[m[2]].zfill(int(m[1] or 0)), pattern
    )
    return "" if path == "/dev/null" else posixpath.normpath(posixpath.join(row["WorkDir"], path))


def _sacct(files: Files, job_ids: list[str]) -> list[Job]:
    selection = shlex.quote(f"--jobs={','.join(job_ids)}")
    options = "--noheader --allocations --parsable2 --format=JobID,State,Start,End"
    result = _run(files, f"sacct {options} {selection}")
    # Many clusters keep no accounts of past jobs.
    if result.status == _NOT_FOUND or "accounting storage is disabled" in result.output:
        return []
    if result.status:
        raise _failure("sacct", result)
    rows = (line.split("|") for line in result.output.splitlines())
    return [
        # A cancelled job's state is "CANCELLED by 1000".
        Job(row[0], row[1].partition(" ")[0], _time(row[2]), _time(row[3]))
        for row in rows
        if len(row) == 4 and _JOB_ID.fullmatch(row[0])
    ]


def _time(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,10}", text) else None


def _run(files: Files, command: str) -> CommandResult:
    # The inner limit keeps a slow scheduler from costing the host its connection.
    limited = f"SLURM_TIME_FORMAT=%s timeout {_TIMEOUT_SECONDS} {command}"
    return files.run(ReadOnlyCommand(limited) if command.startswith(_QUERIES) else limited)


def _failure(program: str, result: CommandResult) -> SlurmError:
    if result.status == TIMED_OUT:
        return SlurmSilent(f"{program} did not answer within {_TIMEOUT_SECONDS} s.")
    return SlurmError(f"{program} failed: {one_line(result.output, 200) or 'it printed nothing'}")
