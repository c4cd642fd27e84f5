"""A log's rows below `Head.sealed_rows` are in chunks, and the rest are in the hot table."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class Head(models.Model):
    """What is known of a log's stored rows. Every writer locks it first."""

    log = models.OneToOneField("tailing.Log", models.CASCADE, primary_key=True, related_name="head")
    # In the order of their columns.
    names = ArrayField(models.TextField(), default=list)
    rows = models.BigIntegerField(default=0)
    sealed_rows = models.BigIntegerField(default=0)
    hot_bytes = models.BigIntegerField(default=0)
    appended_at = models.DateTimeField(null=True)
    # Raised whenever chunks or hot rows are deleted, which tells a reader to start again.
    revision = models.BigIntegerField(default=0)

    # The fields of `axis.Axis`.
    x = models.FloatField(default=0)
    step = models.FloatField(null=True)
    epoch = models.FloatField(null=True)
    offsets = models.BinaryField(default=b"")
    last_x = models.BinaryField(default=b"")
    first_x = models.FloatField(null=True)
    resumes = models.BigIntegerField(default=0)
    # The latest row at which the log resumed from its first step.
    restart_row = models.BigIntegerField(null=True)

    # Records of `tally`; the figures leave out the hot rows.
    figures = models.BinaryField(default=b"")
    health = models.BinaryField(default=b"")
    turned_non_finite = models.BooleanField(default=False)

    # For the overview: see `glance`.
    wanted_metric = models.TextField(blank=True)
    spark_metric = models.TextField(blank=True)
    spark = models.BinaryField(default=b"")
    pace_marks = models.BinaryField(default=b"")
    budget_marks = models.BinaryField(default=b"")


class Chunk(models.Model):
    """One column's points in one block of rows. It is never changed, only replaced.

    A log's columns share their blocks, and column `table.X` has a point for every row.
    """

    pk = models.CompositePrimaryKey("log", "column", "first_row")
    log = models.ForeignKey("tailing.Log", models.CASCADE, related_name="+", db_index=False)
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
    log = models.ForeignKey("tailing.Log", models.CASCADE, related_name="+", db_index=False)
    last_row = models.BigIntegerField()
    points = models.BinaryField()
