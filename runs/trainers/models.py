"""The processes and Slurm jobs that train each run, and how each of them ended."""

import json
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property

from django.db import models

from runs import crypto


class State(models.TextChoices):
    RUNNING = "running"
    COMPLETED = "completed"
    CRASHED = "crashed"
    ENDED = "ended"
    UNKNOWN = "unknown"


class Link(models.TextChoices):
    """What ties a trainer to its run. Each label finishes the sentence "It is linked because"."""

    CHOSEN = "chosen", "the run was added for this trainer"
    PATTERN = "pattern", "it matches the run's process pattern"
    OPEN_LOG = "open_log", "it has the run's log open for writing"
    OUTPUT = "output", "it prints to the run's output file"
    COMMAND = "command", "its command line names the run's files"
    FOLDER = "folder", "it works in the folder that holds the run's log"
    UNSEEN = "unseen", "the run's own files show its ending, although it was never seen running"


class StopPurpose(models.TextChoices):
    """Why Tailboard told a trainer to stop. Each label is the summary of its ending."""

    STOP = "stop", "it was stopped on request"
    RESTART = "restart", "it was stopped for a restart"


class TrainerQuerySet(models.QuerySet["Trainer"]):
    def living(self) -> "TrainerQuerySet":
        """Those that were running at the latest look, oldest first."""
        return self.filter(ended_at=None).order_by("started_at", "pk")


class Trainer(models.Model):
    """One life of a run's trainer. A launcher with its ranks and data loaders is one trainer.

    Arguments, causes and output can hold secrets. They are stored encrypted, and must be masked
    before they are shown.
    """

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="trainers")
    link = models.CharField(max_length=10, choices=Link)

    # The topmost process. It is null for a Slurm job, and for a trainer that was never seen.
    pid = models.IntegerField(null=True)
    # Its start by the host's own count: in clock ticks since boot, or for a job in Unix time.
    start_ticks = models.BigIntegerField(null=True)
    # All its processes at the latest search, with its ranks and data loaders.
    pids = models.JSONField(default=list)
    # This changes when the host or its container restarts, after which pids are used again.
    boot = models.CharField(max_length=80, blank=True)
    slurm_job = models.CharField(max_length=40, blank=True)

    started_at = models.DateTimeField()
    # Where the logs stood when Tailboard first saw it, as a `Position`.
    position = models.JSONField(default=dict)
    # The id of the run's newest output line at that time.
    output_line = models.BigIntegerField(default=0)
    # The topmost process's command line, and that of the process that runs the training script.
    sealed_arguments = models.BinaryField(null=True)
    sealed_script_arguments = models.BinaryField(null=True)
    folder = models.TextField(blank=True)
    # `NAME=value` for each variable that a restart sets, and for `PWD`, `WORLD_SIZE` and
    # `SLURM_JOB_ID`, which show how it was started. Other variables have their names alone.
    sealed_variables = models.BinaryField(null=True)
    # The files that its standard output and standard error go to, if they go to files.
    output_path = models.TextField(blank=True)
    error_path = models.TextField(blank=True)
    # The config files on its command line, if none of them is a watched one.
    other_configs = models.JSONField(default=list)

    # It has been stopped by a signal such as Ctrl-Z, or Slurm has suspended it.
    is_stopped = models.BooleanField(default=False)
    # Both are set just before Tailboard tells it to stop. Its ending is then no incident, and has
    # this sentence as its cause.
    stop_purpose = models.CharField(max_length=7, choices=StopPurpose, blank=True)
    stop_cause = models.TextField(blank=True)

    # It stays `running` for a few seconds after `ended_at`, while its last output is read.
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    # When it was last seen running. While it runs, this is written about once a minute.
    seen_at = models.DateTimeField(null=True)
    # When Tailboard found that it was gone.
    ended_at = models.DateTimeField(null=True)
    # What the host showed at that moment, as an `endings.HostEvidence`.
    host_evidence = models.JSONField(default=dict)
    last_step = models.FloatField(null=True)
    # The cause in a few words, with no secret in them.
    summary = models.TextField(blank=True)
    sealed_cause = models.BinaryField(null=True)
    sealed_last_lines = models.BinaryField(null=True)
    # When the message about its completion was written, or found to be unnecessary.
    announced_at = models.DateTimeField(null=True)
    # When Tailboard found rows from after its end. Its state is then no longer the run's.
    superseded_at = models.DateTimeField(null=True)

    objects = TrainerQuerySet.as_manager()

    @cached_property
    def arguments(self) -> list[str]:
        return _unseal(self.sealed_arguments)

    @cached_property
    def script_arguments(self) -> list[str]:
        return _unseal(self.sealed_script_arguments)

    @property
    def variables(self) -> dict[str, str]:
        return dict(each.split("=", 1) for each in _unseal(self.sealed_variables) if "=" in each)

    @property
    def other_variables(self) -> list[str]:
        return [each for each in _unseal(self.sealed_variables) if "=" not in each]

    @property
    def cause(self) -> str:
        return "".join(_unseal(self.sealed_cause))

    @property
    def last_lines(self) -> list[str]:
        return _unseal(self.sealed_last_lines)

    @property
    def is_over(self) -> bool:
        """Whether it has ended, and nothing has written to the run since."""
        return self.state != State.RUNNING and self.superseded_at is None

    @property
    def life(self) -> timedelta:
        """How long it is known to have run."""
        return self.seen_at - self.started_at if self.seen_at else timedelta()

    @property
    def title(self) -> str:
        """Such as "The trainer crashed: out of GPU memory"."""
        verb = "crashed" if self.state == State.CRASHED else f"has {self.state}"
        return f"The trainer {verb}: {self.summary}" if self.summary else f"The trainer {verb}"

    @property
    def label(self) -> str:
        if self.pid:
            return f"Process {self.pid}"
        return f"Slurm job {self.slurm_job}" if self.slurm_job else "The trainer"


class Search(models.Model):
    """The outcome of the latest search for a run's trainer. It exists once there has been one."""

    run = models.OneToOneField("runs.Run", models.CASCADE, primary_key=True)
    # Why the host's processes could not be searched.
    error = models.TextField(blank=True)
    # The labels of the processes and jobs that fit the run equally well, so that none was linked.
    tied_processes = models.JSONField(default=list)
    tied_jobs = models.JSONField(default=list)
    # The run's rows and output lines when its files were last checked for an unseen ending.
    checked = models.TextField(blank=True)

    @property
    def tied(self) -> list[str]:
        return [*self.tied_processes, *self.tied_jobs]


def seal(texts: Sequence[str]) -> bytes:
    return crypto.encrypt(json.dumps(list(texts)).encode())


def _unseal(sealed: bytes | memoryview | None) -> list[str]:
    return json.loads(crypto.decrypt(sealed)) if sealed else []
