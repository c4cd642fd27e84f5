from django.db import models


class Log(models.Model):
    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="logs")
    path = models.TextField()
    format = models.CharField(max_length=20, blank=True)
    # Empty until detected, and where there is none: the row number is then the step.
    step_key = models.TextField(blank=True)
    time_key = models.TextField(blank=True)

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
