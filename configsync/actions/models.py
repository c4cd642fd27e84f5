"""Stops and restarts of trainers. An action's timeline is its audit events."""

from functools import cached_property

from django.db import models
from django.urls import reverse

from configsync.actions.launch import Launch


class ActionKind(models.TextChoices):
    STOP = "stop"
    RESTART = "restart"


class ActionState(models.TextChoices):
    REQUESTED = "requested"
    APPROVED = "approved"
    STOPPING = "stopping"
    STOPPED = "stopped"
    STARTING = "starting"
    STARTED = "started"
    CONFIRMED = "confirmed"
    UNCONFIRMED = "unconfirmed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    STALE = "stale", "Out of date"
    FAILED = "failed"


BEFORE_ACTING = (ActionState.REQUESTED, ActionState.APPROVED)
ACTING = (ActionState.STOPPING, ActionState.STARTING, ActionState.STARTED)
UNDER_WAY = (*BEFORE_ACTING, *ACTING)
CANCELLABLE = (*BEFORE_ACTING, ActionState.STOPPING)


class Signalled(models.IntegerChoices):
    """How far a stop has come. A step is recorded before it is taken, and is never repeated."""

    NOTHING = 0
    # SIGTERM, or Slurm's command, may have been sent.
    MAYBE = 1
    TRAINER = 2
    # SIGTERM to the ranks and data loaders that outlived the trainer.
    LEFTOVERS = 3
    KILLED = 4


class Action(models.Model):
    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="actions")
    kind = models.CharField(max_length=7, choices=ActionKind)
    state = models.CharField(
        max_length=11, choices=ActionState, default=ActionState.REQUESTED, db_index=True
    )
    # Why the action is in its state, or what it is waiting for.
    note = models.TextField(blank=True)

    # What was asked for and shown. None of these changes after the request.
    trainer = models.ForeignKey("trainers.Trainer", models.SET_NULL, "+", null=True)
    slurm_job = models.CharField(max_length=40, blank=True)
    host_digest = models.CharField(max_length=64)
    # How long the trainer has to exit after SIGTERM, and whether it then gets SIGKILL.
    wait_seconds = models.IntegerField()
    kill = models.BooleanField()
    # A `Launch`. It is null for a stop, and for a Slurm job.
    sealed_launch = models.BinaryField(null=True)
    # For "Push and restart": the push to request once this is approved.
    config = models.ForeignKey("configsync.ConfigFile", models.SET_NULL, "+", null=True)
    sealed_intent = models.BinaryField(null=True)
    push_digest = models.CharField(max_length=64, blank=True)
    steps = models.JSONField()
    warnings = models.JSONField()
    digest = models.CharField(max_length=64)

    reason = models.TextField(blank=True)
    requested_by = models.ForeignKey("accounts.User", models.SET_NULL, "+", null=True)
    requested_at = models.DateTimeField(auto_now_add=True)
    approved_by = models.ForeignKey("accounts.User", models.SET_NULL, "+", null=True)
    approved_at = models.DateTimeField(null=True)
    # The approval in advance that it was fired under.
    arming = models.ForeignKey("arming.Arming", models.SET_NULL, "actions", null=True)
    # Tailboard requested it because of a NaN or a crash, for the admin who armed that.
    is_automatic = models.BooleanField(default=False)
    push = models.ForeignKey("pushes.Push", models.SET_NULL, "actions", null=True)

    # A worker is busy with it until then.
    busy_until = models.DateTimeField(null=True)
    # The trainer's processes, each as its pid, its start time, and whether it is signalled first.
    processes = models.JSONField(default=list)
    signalled = models.IntegerField(choices=Signalled, default=Signalled.NOTHING)
    # When that step was taken.
    signalled_at = models.DateTimeField(null=True)
    # An empty file on the host. Only a command that manages to delete it starts the trainer.
    ticket = models.TextField(blank=True)
    started_at = models.DateTimeField(null=True)
    # Where the logs stood at the start, as a `Position`. Empty if they were not read to their end.
    position = models.JSONField(default=dict)
    # The process that was started, unless a cut connection lost the answer.
    started_pid = models.IntegerField(null=True)
    started_ticks = models.BigIntegerField(null=True)
    new_trainer = models.ForeignKey("trainers.Trainer", models.SET_NULL, "+", null=True)
    # Whether the new trainer's first row went on from an earlier step. Null if that is not known.
    resumed = models.BooleanField(null=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["trainer"],
                condition=models.Q(state__in=ACTING),
                name="one_action_a_trainer",
            ),
            models.UniqueConstraint(
                fields=["trainer", "kind"],
                condition=models.Q(is_automatic=True),
                name="one_automatic_action_a_trainer",
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("action", args=[self.pk])

    @property
    def subject(self) -> str:
        """Its name in the audit log."""
        return f"{self.kind} {self.pk}"

    @property
    def title(self) -> str:
        return self.subject.capitalize()

    @property
    def requester(self) -> str:
        if self.is_automatic:
            return "Tailboard"
        return self.requested_by.name if self.requested_by else "A former user"

    @property
    def is_restart(self) -> bool:
        return self.kind == ActionKind.RESTART

    @property
    def is_under_way(self) -> bool:
        return self.state in UNDER_WAY

    @cached_property
    def launch(self) -> Launch | None:
        return Launch.unseal(self.sealed_launch) if self.sealed_launch else None


class TriggerKind(models.TextChoices):
    """An `Arming.kind`."""

    NAN = "stop_on_nan", "“stop on NaN”"
    CRASH = "restart_after_crash", "“restart after a crash”"


class Trigger(models.Model):
    """The settings of an armed action, which its arming's digest covers."""

    arming = models.OneToOneField("arming.Arming", models.CASCADE, primary_key=True)
    # For "stop on NaN": the metric, and for how many rows in a row it must be NaN or infinite.
    metric = models.TextField(blank=True)
    rows = models.IntegerField(default=0)
    kill = models.BooleanField(default=False)
    # For "restart after a crash": the restart that was seen to resume, and is repeated.
    restart = models.ForeignKey(Action, models.CASCADE, "+", null=True)
