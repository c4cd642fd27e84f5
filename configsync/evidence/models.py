"""What the trainer's own output and process say about its config. No field holds a secret."""

from django.db import models


class Review(models.Model):
    """The latest judgement of a run. Whoever judges the run locks this row."""

    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="review")
    # Names all that the judgement was made from. The run is due when that differs.
    basis = models.TextField(blank=True)
    # The same for its logs' rows. Null where no further row could change the judgement.
    rows = models.BigIntegerField(null=True)
    reviewed_at = models.DateTimeField(null=True)
    # How far the alert rules, if any, have read the logs, and how far the output has been read.
    position = models.JSONField(null=True)
    output_line = models.BigIntegerField(default=0)
    # The latest trouble in that output: the helper's own, or a `reload_line` that is too slow.
    output_error = models.TextField(blank=True)

    # `Finding`s, `Streak`s and `Effect`s by key, as dictionaries.
    findings = models.JSONField(default=list)
    streaks = models.JSONField(default=list)
    effects = models.JSONField(default=dict)
    # The kind and key of each incident that the judgement holds open.
    incidents = models.JSONField(default=list)


class Report(models.Model):
    """The trainer's latest word on one key: a reload line or an acknowledgement."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="reports")
    key = models.TextField()
    # As printed. Null for a secret, and where the line gives none.
    value = models.TextField(null=True)  # noqa: DJ001
    # From an acknowledgement. Unlike a reload line, one is written at every start too.
    acknowledged = models.BooleanField(default=False)
    # The trainer saw the key change, and said that it did not apply it.
    pending = models.BooleanField(default=False)
    # The trainer has, at some time, taken a new value without a restart.
    reloaded = models.BooleanField(default=False)
    # Null for a line that was already there when watching began.
    at = models.DateTimeField(null=True)
    position = models.JSONField()
    step = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_report_a_key")]


class ProcessWatch(models.Model):
    """How to find a run's trainer in `/proc`, and what was last found."""

    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="process_watch")
    pattern = models.TextField()
    # `Trainer`s as dictionaries. Null until the first look.
    trainers = models.JSONField(null=True)
    error = models.TextField(blank=True)


class Start(models.Model):
    """A start of the trainer, seen in `/proc` or recorded by hand."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="starts")
    at = models.DateTimeField()
    # Where the logs stood when Tailboard learnt of it.
    position = models.JSONField()
    # Tells one process from any other. Empty when recorded by hand.
    process = models.CharField(max_length=60, blank=True)
    recorded_by = models.CharField(max_length=150, blank=True)
