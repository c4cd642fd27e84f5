from django.db import models
from django.urls import reverse


class Activity(models.TextChoices):
    WAITING = "waiting"
    ACTIVE = "active"
    STALLED = "stalled"
    FINISHED = "finished"


class Group(models.Model):
    """The runs that one log pattern matches, now or later."""

    name = models.CharField(max_length=200, unique=True)
    host = models.ForeignKey("hosts.Host", models.PROTECT, related_name="groups")
    owner = models.ForeignKey("accounts.User", models.SET_NULL, null=True, related_name="+")
    # The `WatchSpec` that each new run is made from.
    spec = models.JSONField()
    # Every log that has been made a run, so that a deleted run does not come back.
    matched = models.JSONField(default=list)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)


class Run(models.Model):
    name = models.CharField(max_length=200, unique=True)
    host = models.ForeignKey("hosts.Host", models.PROTECT, related_name="runs")
    group = models.ForeignKey(Group, models.SET_NULL, null=True, related_name="runs")
    owner = models.ForeignKey("accounts.User", models.SET_NULL, null=True, related_name="runs")
    created_at = models.DateTimeField(auto_now_add=True)

    output_path = models.TextField(blank=True)
    heartbeat_path = models.TextField(blank=True)
    slurm_job = models.CharField(max_length=40, blank=True)

    activity = models.CharField(max_length=10, choices=Activity, default=Activity.WAITING)
    activity_reason = models.TextField(blank=True)
    finished_at = models.DateTimeField(null=True)
    step_budget = models.FloatField(null=True)

    archived = models.BooleanField(default=False)
    tags = models.JSONField(default=list)
    notes = models.TextField(blank=True)
    main_metric = models.TextField(blank=True)
    pinned_metrics = models.JSONField(default=list)

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.name])

    @property
    def frozen(self) -> bool:
        """Its verdict no longer changes: no incidents, and no pushes."""
        return self.archived or self.activity == Activity.FINISHED
