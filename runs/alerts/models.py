"""Incidents, the messages about them, and who gets those messages.

A change to an `Incident` waits as a `Notice`, which becomes a `Message` for each recipient.
"""

import uuid
from dataclasses import dataclass, field

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from runs import records
from runs.models import Run


class Kind(models.TextChoices):
    DRIFT = "drift", "Drift"
    INVALID_CONFIG = "invalid_config", "Invalid config"
    EVIDENCE = "evidence", "Contradicting evidence"
    RULE = "rule", "Alert rule"
    PROCESS = "process", "Wrong or second trainer"
    PUSH = "push", "Push without effect"
    UNREACHABLE = "unreachable", "Unreachable host"
    NEW_KEY = "new_key", "New host key"
    STALLED = "stalled", "Stalled run"
    NON_FINITE = "non_finite", "NaN or infinity"
    DISK = "disk", "Nearly full disk"
    CRASHED = "crashed", "Crashed trainer"
    ENDED = "ended", "Trainer ended"
    IDLE_HOST = "idle_host", "Idle GPUs"
    STOPPED = "stopped", "Stopped machine"


class Incident(models.Model):
    """A problem with a run or a host, from when it is found until it is resolved.

    Code that changes an incident or its notice must hold the incident's row lock.
    """

    kind = models.CharField(max_length=20, choices=Kind)
    run = models.ForeignKey("runs.Run", models.CASCADE, null=True, related_name="incidents")
    host = models.ForeignKey("hosts.Host", models.CASCADE, null=True, related_name="incidents")
    key = models.TextField(blank=True)
    # A digest of the four fields above, which a recurrence shares.
    cause = models.CharField(max_length=64, db_index=True)

    title = models.TextField()
    lines = models.JSONField(default=list)
    link = models.TextField(blank=True)
    since = models.DateTimeField()
    since_step = models.FloatField(null=True)

    opened_at = models.DateTimeField(default=timezone.now)
    # How many times in close succession the same thing happened before.
    repeats = models.IntegerField(default=0)
    # The titles that have been sent. It is empty until the first message about the incident.
    told_titles = models.JSONField(default=list)
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.CharField(max_length=150, blank=True)
    silenced_until = models.DateTimeField(null=True)
    resolved_at = models.DateTimeField(null=True)
    note = models.TextField(blank=True)
    # It ended because it stopped mattering, and not because the problem was fixed.
    is_unfixed = models.BooleanField(default=False, db_default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cause"], condition=Q(resolved_at=None), name="one_open_incident_a_cause"
            )
        ]

    def get_absolute_url(self) -> str:
        return reverse("incident", args=[self.pk])

    @property
    def place(self) -> str:
        """The name of its run or host."""
        where = self.run or self.host
        return where.name if where else "Tailboard"

    @property
    def state(self) -> str:
        if self.resolved_at:
            return "resolved"
        if self.acknowledged_at:
            return "acknowledged"
        if self.silenced_until and self.silenced_until > timezone.now():
            return "silenced"
        return "open"

    @property
    def shown_state(self) -> str:
        return "closed" if self.is_unfixed else self.state


class Event(models.TextChoices):
    OPENED = "opened"
    CHANGED = "changed"
    REMINDER = "reminder"
    RESOLVED = "resolved"


class Notice(models.Model):
    """The next event to send about an incident, stored in the transaction that caused it."""

    incident = models.OneToOneField(Incident, models.CASCADE, primary_key=True)
    event = models.CharField(max_length=10, choices=Event)
    due_at = models.DateTimeField(db_index=True)
    # A held notice is delayed on purpose, and is never sent if the incident ends first.
    held = models.BooleanField(default=False)


class Channel(models.Model):
    """A place other than email that gets alerts, through Apprise."""

    name = models.CharField(max_length=100, unique=True)
    # Without a project, it gets the alerts of all.
    project = models.ForeignKey("runs.Project", models.CASCADE, null=True, related_name="channels")
    sealed_url = models.BinaryField()
    masked_url = models.TextField()
    muted_kinds = models.JSONField(default=list)
    sent_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    error_at = models.DateTimeField(null=True)


def _new_message_id() -> str:
    return f"<{uuid.uuid4().hex}@tailboard.invalid>"


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    lines: list[str] = field(default_factory=list)
    # A path or a whole URL.
    link: str = ""
    # The incident's own page, where it is acknowledged or silenced.
    incident_link: str = ""
    resolved: bool = False


class Message(models.Model):
    """One message to one user or channel. It is tried until it is sent."""

    user = models.ForeignKey("accounts.User", models.CASCADE, null=True, related_name="messages")
    channel = models.ForeignKey(Channel, models.CASCADE, null=True, related_name="+")
    incidents = models.ManyToManyField(Incident, related_name="messages")

    subject = models.TextField()
    sections = records.field(list[Section])
    # The link of an invitation or a reset, which no page may show.
    sealed_link = models.BinaryField(null=True)
    # Fixed at the start, so that mail servers can tell a repeat from a new message.
    message_id = models.CharField(max_length=100, default=_new_message_id)
    references = models.JSONField(default=list)
    # A recipient's messages of one thread are sent in order.
    thread = models.TextField(blank=True)

    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    # A sender moves this forward to claim the message, so a killed sender's claim runs out.
    try_at = models.DateTimeField(default=timezone.now)
    attempts = models.IntegerField(default=0)
    error = models.TextField(blank=True)
    sent_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["try_at"], condition=Q(sent_at=None), name="unsent")]


class Scope(models.TextChoices):
    ALL = "all", "All runs"
    OWN = "own", "My runs, and those I follow"
    NONE = "none", "Only the runs I follow"


class Preference(models.Model):
    """Which alerts a user gets. Without one, admins get all, and others those of their runs."""

    user = models.OneToOneField("accounts.User", models.CASCADE, primary_key=True)
    scope = models.CharField(max_length=4, choices=Scope)
    muted_kinds = models.JSONField(default=list)


class RunChoice(models.Model):
    """A user follows or mutes one run, whatever their scope says."""

    user = models.ForeignKey("accounts.User", models.CASCADE, related_name="run_choices")
    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="+")
    follow = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint("user", "run", name="one_choice_a_run")]


class Silence(models.Model):
    """Nobody is notified of this run's incidents for a time."""

    run = models.OneToOneField("runs.Run", models.CASCADE, primary_key=True)
    until = models.DateTimeField()


class Setup(models.Model):
    """The instance's alert settings (mail server, reminders), and a record of its own downtime.

    The table has one row.
    """

    sealed_email_url = models.BinaryField(null=True)
    mail_sent_at = models.DateTimeField(null=True)
    mail_error = models.TextField(blank=True)
    # Zero for no reminders.
    reminder_hours = models.FloatField(default=4)

    # When Tailboard was last known to be running.
    awake_at = models.DateTimeField(null=True)
    # The latest downtime. Its start is cleared once the message that reports it is written.
    away_from = models.DateTimeField(null=True)
    away_until = models.DateTimeField(null=True)

    @classmethod
    def load(cls) -> "Setup":
        return cls.objects.filter(pk=1).first() or cls(pk=1)

    @classmethod
    def change(cls, **fields: object) -> None:
        cls.objects.update_or_create(pk=1, defaults=fields)


class Pulse(models.Model):
    """A run's liveness: when it last wrote a row or a heartbeat, and how long it usually pauses.

    `runs.status` decides from this whether the run is active, stalled or finished.
    """

    run = models.OneToOneField("runs.Run", models.CASCADE, primary_key=True)

    # Written by the follower.
    heartbeat_digest = models.CharField(max_length=64, blank=True)
    heartbeat_at = models.DateTimeField(null=True)
    slurm_state = models.CharField(max_length=40, blank=True)
    slurm_changed_at = models.DateTimeField(null=True)

    # Written by the periodic check of alerts.
    rows = models.BigIntegerField(default=0)
    alive_at = models.DateTimeField(null=True)
    pauses = models.IntegerField(default=0)
    longest_pause_seconds = models.FloatField(default=0)
    # The logs' size and time when the run finished, to tell new rows from a late backfill.
    finished_files = models.TextField(blank=True)
    reopened_at = models.DateTimeField(null=True)
    # The NaN and infinite values that have been checked, so that none is reported twice.
    non_finite = models.JSONField(default=dict)


def pulse_of(run: Run) -> Pulse:
    if not hasattr(run, "pulse"):
        run.pulse = Pulse(run=run)
    return run.pulse
