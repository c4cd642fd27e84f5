from django.db import models


class Log(models.Model):
    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="logs")
    path = models.TextField()
    # A closed log keeps its rows and is no longer read: another run has its file now.
    closed = models.BooleanField(default=False)

    # Each is detected, and empty until then, unless someone chose it.
    format = models.CharField(max_length=20, blank=True)
    format_chosen = models.BooleanField(default=False)
    line_pattern = models.TextField(blank=True)
    # Without a step key, the row number is the step.
    step_key = models.TextField(blank=True)
    step_chosen = models.BooleanField(default=False)
    epoch_key = models.TextField(blank=True)
    time_key = models.TextField(blank=True)
    # The time column times this is epoch seconds.
    time_scale = models.FloatField(default=1.0)

    # Where reading goes on. Whoever changes it names the `version` that they read, and raises it.
    cursor = models.JSONField(default=dict)
    version = models.BigIntegerField(default=0)
    # The file that is left to a backfill: the log's path, or what it was renamed to.
    backfill_path = models.TextField(blank=True)
    # A backfill task is at work until then, by the database's clock.
    backfill_until = models.DateTimeField(null=True)

    rows = models.BigIntegerField(default=0)
    bad_rows = models.BigIntegerField(default=0)
    bad_values = models.BigIntegerField(default=0)
    size_bytes = models.BigIntegerField(default=0)
    read_bytes = models.BigIntegerField(default=0)
    # Whether the latest poll reached the file's end.
    caught_up = models.BooleanField(default=False)
    # The file's own time, by the host's clock; empty while it does not exist.
    modified_at = models.DateTimeField(null=True)
    # When rows last arrived, live or backfilled, by Tailboard's clock.
    last_row_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    @property
    def progress(self) -> float | None:
        """The share of the file read so far, while a backfill is under way."""
        if self.caught_up or not self.size_bytes:
            return None
        return min(1.0, self.read_bytes / self.size_bytes)


class Segment(models.Model):
    """The rows that came from one file at the log's path."""

    log = models.ForeignKey(Log, models.CASCADE, related_name="segments")
    first_row = models.BigIntegerField()
    # What became of the file before: rotated, truncated or replaced. Empty for the first.
    cause = models.CharField(max_length=10, blank=True)
    started_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]


class BadLine(models.Model):
    """Why a line or a value was skipped. The text is not kept, since it could hold a secret."""

    log = models.ForeignKey(Log, models.CASCADE, related_name="bad_lines")
    line = models.BigIntegerField()
    # The number of the row that it belongs to or comes before.
    row = models.BigIntegerField()
    reason = models.TextField()
    # Zero where the whole line was skipped.
    values = models.BigIntegerField(default=0)
    seen_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]
