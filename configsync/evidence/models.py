"""What the trainer's own output and process say about its config. No field holds a secret."""

from django.db import models

from configsync.evidence.results import Effect, Finding, Streak
from runs import records


class Review(models.Model):
    """The latest review of a run's evidence. A worker locks this row while it reviews."""

    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="review")
    # Identifies the review's inputs. The run is due for another review once they differ.
    basis = models.TextField(blank=True)
    # How many rows the logs had. It is null if no further row could change the result.
    rows = models.BigIntegerField(null=True)
    # Further rows can open or end no incident, so they are reviewed only when somebody asks.
    on_request = models.BooleanField(default=False)
    reviewed_at = models.DateTimeField(null=True)
    # Why the latest attempt failed, if it did. The conclusions below are then out of date.
    error = models.TextField(blank=True)
    # How far the alert rules, if any, have read the logs, and how far the output has been read.
    position = models.JSONField(null=True)
    output_line = models.BigIntegerField(default=0)
    # The latest error from that output: one that the trainer reported, or a slow `reload_line`.
    output_error = models.TextField(blank=True)

    findings = records.field(list[Finding], default=list)
    streaks = records.field(list[Streak], default=list)
    effects = records.field(dict[str, Effect], default=dict)
    # Unused. Release 0.1.0 listed the review's open incidents here.
    incidents = models.JSONField(default=list)

    @property
    def maybe_unread(self) -> list[str]:
        """The keys that changed on the host under a running trainer, and may not have been read."""
        return [key for key, effect in self.effects.items() if effect.may_be_unread]


class Report(models.Model):
    """The trainer's latest report of one key: a reload line or an acknowledgement."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="reports")
    key = models.TextField()
    # As printed. Null for a secret, and where the line gives none.
    value = models.TextField(null=True)  # noqa: DJ001
    # From an acknowledgement. Unlike a reload line, one is written at every start too.
    acknowledged = models.BooleanField(default=False)
    # The trainer saw the key change, and said that it did not apply it.
    pending = models.BooleanField(default=False)
    # The trainer has, at some time, applied a new value without a restart.
    reloaded = models.BooleanField(default=False)
    # Null for a line that was already there when watching began.
    at = models.DateTimeField(null=True)
    position = models.JSONField()
    step = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_report_a_key")]


class ProcessWatch(models.Model):
    """A pattern that picks a run's trainer in `/proc`, in place of Tailboard's own choice."""

    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="process_watch")
    pattern = models.TextField()
    # Only release 0.1.0 wrote these two. `runs.trainers` now keeps what is found.
    trainers = models.JSONField(null=True)
    error = models.TextField(blank=True)


class Start(models.Model):
    """A start of the trainer that was recorded by hand, or that release 0.1.0 saw in `/proc`."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="starts")
    at = models.DateTimeField()
    # Where the logs stood when Tailboard learnt of it.
    position = models.JSONField()
    # Tells one process from any other. Empty when recorded by hand.
    process = models.CharField(max_length=60, blank=True)
    recorded_by = models.CharField(max_length=150, blank=True)
