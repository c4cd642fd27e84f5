"""The stored rows of each series. A series belongs to a log, or to a timeline.

`log_id` is the id of the series in all three tables. That of a timeline is negative.

New rows go into the hot table, and are later compacted into chunks. `Head.sealed_rows` is the
number of rows that have been compacted. It has nothing to do with encryption.
"""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Coalesce


class Timeline(models.Model):
    """The owner of readings by time: those of a host, or of one run's trainer on it."""

    host = models.ForeignKey("hosts.Host", models.CASCADE, related_name="+", db_index=False)
    run = models.ForeignKey("runs.Run", models.CASCADE, null=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint("host", Coalesce("run", 0), name="one_timeline_for_each")
        ]

    @property
    def series_id(self) -> int:
        return -self.pk


class Head(models.Model):
    """What is known of a series' stored rows. Every writer locks it first.

    Postgres deletes its chunks and hot rows with it.
    """

    log = models.OneToOneField(
        "tailing.Log", models.CASCADE, primary_key=True, related_name="head", db_constraint=False
    )
    timeline = models.OneToOneField(Timeline, models.CASCADE, null=True, related_name="head")
    # In the order of their columns.
    names = ArrayField(models.TextField(), default=list)
    rows = models.BigIntegerField(default=0)
    sealed_rows = models.BigIntegerField(default=0)
    hot_bytes = models.BigIntegerField(default=0)
    appended_at = models.DateTimeField(null=True)
    # Increased whenever chunks or hot rows are deleted, so that a reader knows to start again.
    revision = models.BigIntegerField(default=0)

    # The fields of `storage.step_axis.Axis`.
    x = models.FloatField(default=0)
    step = models.FloatField(null=True)
    epoch = models.FloatField(null=True)
    offsets = models.BinaryField(default=b"")
    last_x = models.BinaryField(default=b"")
    first_x = models.FloatField(null=True)
    resumes = models.BigIntegerField(default=0)
    # The latest row at which the log resumed from its first step.
    restart_row = models.BigIntegerField(null=True)

    # Records of `storage.stats`. The figures leave out the hot rows.
    figures = models.BinaryField(default=b"")
    health = models.BinaryField(default=b"")
    turned_non_finite = models.BooleanField(default=False)

    # These are for the overview: see `storage.sparklines`.
    wanted_metric = models.TextField(blank=True)
    spark_metric = models.TextField(blank=True)
    spark = models.BinaryField(default=b"")
    pace_marks = models.BinaryField(default=b"")
    budget_marks = models.BinaryField(default=b"")


class Chunk(models.Model):
    """One column's points in one block of rows. It is never changed, only replaced.

    The columns of a series share their blocks, and column `columns.X` has a point for every row.
    """

    pk = models.CompositePrimaryKey("log", "column", "first_row")
    log = models.ForeignKey(
        "tailing.Log", models.CASCADE, related_name="+", db_index=False, db_constraint=False
    )
    # The block's first row, and the row of the chunk's last point.
    first_row = models.BigIntegerField()
    last_row = models.BigIntegerField()
    first_x = models.FloatField()
    last_x = models.FloatField()
    max_x = models.FloatField()
    # The lowest x that a point goes back to from another in this chunk; else infinity.
    resumed_to = models.FloatField()
    column = models.IntegerField()
    size = models.IntegerField()
    # Summaries: empty for a small chunk, and one with a resume or a non-finite value.
    coarse = models.BinaryField()
    fine = models.BinaryField()
    points = models.BinaryField()


class HotRows(models.Model):
    """The rows of one append, packed: for a live log, usually one."""

    pk = models.CompositePrimaryKey("log", "last_row")
    log = models.ForeignKey(
        "tailing.Log", models.CASCADE, related_name="+", db_index=False, db_constraint=False
    )
    last_row = models.BigIntegerField()
    points = models.BinaryField()
