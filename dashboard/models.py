from django.db import models
from django.db.models.functions import Coalesce
from django.urls import reverse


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


class SavedView(models.Model):
    """The options of an overview, under a name."""

    # Null for the overview of all runs.
    project = models.ForeignKey("runs.Project", models.CASCADE, null=True, related_name="+")
    name = models.TextField()
    # As in the overview's address.
    query = models.TextField()
    owner = models.ForeignKey("accounts.User", models.SET_NULL, null=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(Coalesce("project", 0), "name", name="one_view_a_name")
        ]

    def get_absolute_url(self) -> str:
        if self.project:
            return f"{self.project.get_absolute_url()}&{self.query}"
        return f"{reverse('overview')}?{self.query}"
