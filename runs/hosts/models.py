from django.db import models


class Connection(models.TextChoices):
    CONNECTING = "connecting"
    CONNECTED = "connected"
    UNREACHABLE = "unreachable"
    NEW_KEY = "new_key"
    PAUSED = "paused"


class Host(models.Model):
    name = models.CharField(max_length=100, unique=True)
    connection = models.CharField(max_length=12, choices=Connection, default=Connection.CONNECTING)
    error = models.TextField(blank=True)
    # The end of the follower's latest whole poll.
    polled_at = models.DateTimeField(null=True)
    # The start of the present unbroken stretch of polls.
    watched_since = models.DateTimeField(null=True)
    # Raised when anything that the follower holds in memory changes.
    revision = models.IntegerField(default=0)
