from django.db import models


class AuditEvent(models.Model):
    """Names are copied in, so that an event outlives its user and run.

    A trigger refuses updates, and deletes other than those of a retention setting.
    """

    at = models.DateTimeField(auto_now_add=True, db_index=True)
    action = models.CharField(max_length=60, db_index=True)
    actor = models.CharField(max_length=150, blank=True)
    run = models.CharField(max_length=200, blank=True, db_index=True)
    subject = models.CharField(max_length=200, blank=True, db_index=True)
    detail = models.TextField(blank=True)


class MaskedDetail(models.Model):
    """What is shown for an event's detail, where it holds a secret of a run that was deleted."""

    event = models.OneToOneField(AuditEvent, models.CASCADE, primary_key=True)
    detail = models.TextField()
