"""A run's logs, the files that each one has been, and the lines that were skipped."""

from django.db import models

from runs import records
from runs.layouts.reading import RunLayout
from runs.logs.detect import RECORDS
from runs.logs.log_file import LogFile
from runs.spec import WatchSpec


class Log(models.Model):
    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="logs")
    path = models.TextField()
    # A closed log keeps its rows and is no longer read: another run has its file now.
    closed = models.BooleanField(default=False)
    # These are set for a log that a folder's layout names. `path` is then the main one of its
    # files, and the state holds a cursor for each.
    layout_key = models.TextField(blank=True)
    files = records.field(list[LogFile], default=list)
    merge_state = models.JSONField(default=dict)

    # Each of these is empty until it is detected, unless a user chose it.
    format = models.CharField(max_length=20, blank=True)
    format_chosen = models.BooleanField(default=False)
    line_pattern = models.TextField(blank=True)
    # Without a step key, the row number is the step.
    step_key = models.TextField(blank=True)
    step_chosen = models.BooleanField(default=False)
    epoch_key = models.TextField(blank=True)
    time_key = models.TextField(blank=True)
    # Multiplying the time column by this gives Unix time in seconds.
    time_scale = models.FloatField(default=1.0)

    # Where reading continues. Each change must match the `version` that was read, and increases it.
    cursor = models.JSONField(default=dict)
    version = models.BigIntegerField(default=0)
    # The file that is left to a backfill: the log's path, or what it was renamed to.
    backfill_path = models.TextField(blank=True)
    # A backfill task holds the log until then, by the database's clock.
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
    # Why a log that gives rows looks only partly understood.
    warning = models.TextField(blank=True)
    # What a progress bar or a counter such as `10/480` says of the whole run.
    printed_budget = models.FloatField(null=True)
    printed_seconds_left = models.FloatField(null=True)

    class Meta:
        ordering = ["id"]

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files] or [self.path]

    @property
    def repeated_metrics(self) -> list[str]:
        """Those that are not stored from this log, because another log of the run has them."""
        return list(self.merge_state.get("repeated", []))

    @property
    def progress(self) -> float | None:
        """The share of the file read so far, while a backfill is under way."""
        if self.caught_up or not self.size_bytes:
            return None
        return min(1.0, self.read_bytes / self.size_bytes)

    @property
    def has_lines_but_no_rows(self) -> bool:
        """Whether the file was read to its end and holds only text such as a banner or a header."""
        is_readable_text = self.caught_up and not self.error and self.format not in RECORDS
        has_rows = self.rows or self.repeated_metrics
        return is_readable_text and self.size_bytes > 0 and not has_rows


class StepKeyChange(models.Model):
    """A step key that a user has chosen, until the log's rows have been placed by it."""

    log = models.ForeignKey(Log, models.CASCADE, related_name="step_key_changes")
    # Empty for the row number, and null to detect it.
    step_key = models.TextField(null=True)  # noqa: DJ001
    actor = models.ForeignKey("accounts.User", models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering = ["id"]


class RunFolder(models.Model):
    """The folder that a run was watched by, which is listed again for the files that appear."""

    run = models.OneToOneField("runs.Run", models.CASCADE, primary_key=True, related_name="folder")
    path = models.TextField()
    layout = records.field(RunLayout)
    # These are kept from all earlier layouts too, so that a log that was removed stays removed.
    parts = models.JSONField(default=list)
    log_keys = models.JSONField(default=list)
    # How a user chose to read its logs: the options of `manage_logs.add_log`.
    log_options = models.JSONField(default=dict)
    # What a group is made from, should the folder come to hold more runs.
    group_spec = records.field(WatchSpec, null=True)
    # What tells it from its group's other runs, and the name that Tailboard made from that.
    label = models.TextField(blank=True)
    given_name = models.TextField(blank=True)
    error = models.TextField(blank=True)


class Segment(models.Model):
    """The rows that came from one file at the log's path."""

    log = models.ForeignKey(Log, models.CASCADE, related_name="segments")
    first_row = models.BigIntegerField()
    # What happened to the previous file: rotated, truncated or replaced. Empty for the first.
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
