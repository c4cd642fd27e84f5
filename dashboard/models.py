from django.db import models


class Installation(models.Model):
    """The one row that says which secret and which format this database was written with."""

    fingerprint = models.CharField(max_length=64)
    format_version = models.PositiveIntegerField()


class DailySummary(models.Model):
    """A user's wish to get the summary by email each day."""

    user = models.OneToOneField("accounts.User", models.CASCADE, primary_key=True, related_name="+")
    at = models.TimeField()
    time_zone = models.CharField(max_length=100)
    # Null for all projects.
    project = models.ForeignKey("runs.Project", models.CASCADE, null=True, related_name="+")
    due_at = models.DateTimeField()
    # The end of the period that the last summary covered.
    covered_until = models.DateTimeField(null=True)


class Retention(models.Model):
    """How long one kind of data is kept. A kind with no row is kept for ever."""

    kind = models.CharField(max_length=30, primary_key=True)
    days = models.PositiveIntegerField()
