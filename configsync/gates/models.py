"""How far each gate of a run has come. The gates themselves are in the run's rules."""

from django.db import models

from configsync.gates.streaks import RowReadings
from runs import records

# The basis of a gate that is done or paused. No row can change that, so it is not checked again.
SETTLED = "settled"


class GateState(models.Model):
    """A worker holds the run's watch while it changes this."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="gates")
    name = models.TextField()
    # A keyed digest of the gate's rule. A changed rule starts afresh, with a new row.
    digest = models.CharField(max_length=64)
    # Identifies what was known at the latest check. Another is due once that differs.
    basis = models.TextField(blank=True)

    # Only rows after this `Position` count. It covers the changes up to this snapshot.
    counts_from = models.JSONField(null=True)
    change_id = models.BigIntegerField(default=0)
    # The number of rows in a row on which the gate holds, up to the number that it needs.
    streak = models.IntegerField(default=0)
    latest = records.field(RowReadings, null=True)
    last_failure = records.field(RowReadings, null=True)
    # Why it is not counting, or why it has asked for nothing although it holds.
    note = models.TextField(blank=True)
    # Why its push was refused, as the admins were last told.
    refusal = models.TextField(blank=True)
    # Its latest request, until someone resets the gate.
    push = models.ForeignKey("pushes.Push", models.SET_NULL, "+", null=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="one_state_a_gate")]
