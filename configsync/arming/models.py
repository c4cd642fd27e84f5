"""Approvals in advance. An arming's timeline is its audit events."""

from django.db import models
from django.utils import timezone

from runs.text import duration, figure


class ArmingState(models.TextChoices):
    PENDING = "pending", "Awaits a second admin"
    ARMED = "armed"
    ENDED = "ended"


OPEN = (ArmingState.PENDING, ArmingState.ARMED)


class ArmingQuerySet(models.QuerySet["Arming"]):
    def open(self) -> "ArmingQuerySet":
        """Those that are armed, or that await a second admin."""
        return self.filter(state__in=OPEN, expires_at__gt=timezone.now())


class Arming(models.Model):
    """An admin's approval in advance for one gate or action of one run."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="armings")
    # What is armed: "gate" with the gate's name, or an action's own word with no name.
    kind = models.CharField(max_length=30)
    name = models.TextField(blank=True)
    # It fits into "Armed …", as in "the gate “phase 2”".
    title = models.TextField()
    # What a firing would do, in sentences.
    description = models.JSONField(default=list)
    # A keyed digest of everything that a firing would do, and of the host that it would do it on.
    digest = models.CharField(max_length=64)
    # The config files that a firing writes. Another run's second-person rule may cover them.
    paths = models.JSONField(default=list)

    # By key: the lowest and the highest value that a firing may give it.
    bounds = models.JSONField(default=dict)
    cooldown = models.DurationField()
    max_firings = models.IntegerField()
    expires_at = models.DateTimeField()

    state = models.CharField(max_length=7, choices=ArmingState, db_index=True)
    armed_by = models.ForeignKey("accounts.User", models.SET_NULL, "+", null=True)
    # The same admin, unless the run requires a second person. Null while it awaits one.
    approved_by = models.ForeignKey("accounts.User", models.SET_NULL, "+", null=True)
    armed_at = models.DateTimeField(auto_now_add=True)
    firings = models.IntegerField(default=0)
    fired_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    # Why it ended.
    note = models.TextField(blank=True)
    # A person disarmed it, so a firing that has not been carried out yet must not be.
    withdrawn = models.BooleanField(default=False)

    objects = ArmingQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["run", "kind", "name"],
                condition=models.Q(state__in=OPEN),
                name="one_open_arming",
            )
        ]

    @property
    def subject(self) -> str:
        """Its name in the audit log."""
        return f"arming {self.pk}"

    @property
    def credit(self) -> str:
        """Such as "armed by ann, and confirmed by bo"."""
        first, second = (
            user.name if user else "a former user" for user in (self.armed_by, self.approved_by)
        )
        alone = self.approved_by_id in (None, self.armed_by_id)
        return f"armed by {first}" + ("" if alone else f", and confirmed by {second}")

    @property
    def limits(self) -> str:
        """Its limits, in sentences."""
        times = "once" if self.max_firings == 1 else f"{self.max_firings} times"
        if self.cooldown and self.max_firings > 1:
            times += f", at least {duration(self.cooldown.total_seconds())} apart"
        bounds = (
            f" {key} must stay from {figure(low)} to {figure(high)}."
            for key, (low, high) in self.bounds.items()
        )
        return f"It may act {times}, until {self.expires_at:%Y-%m-%d %H:%M} UTC.{''.join(bounds)}"
