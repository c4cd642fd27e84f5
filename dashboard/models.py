from django.db import models


class Installation(models.Model):
    """The one row that says which secret and which format this database was written with."""

    fingerprint = models.CharField(max_length=64)
    format_version = models.PositiveIntegerField()
