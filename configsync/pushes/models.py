"""Pushes, their trials, and the settings that an admin has chosen for a run's pushes.

`sealed_` fields are encrypted, and the plain ones hold values only once masked. A push's
timeline is its audit events.
"""

from dataclasses import dataclass
from typing import NotRequired

from django.db import models
from django.urls import reverse
from typing_extensions import TypedDict

from configsync.comparison.gates import TrialPlan
from configsync.evidence.results import EvidenceStatus
from configsync.models import KeptOverride
from configsync.pushes.states import BEFORE_WRITING, LANDED, UNDER_WAY, PushState
from runs import records
from runs.locks import Deadline

BUSY = Deadline("busy_until")


class PushKind(models.TextChoices):
    REPO = "repo", "The repo's values"
    FILE = "file", "The whole repo file"
    RESTORE = "restore", "Restore from the last snapshot"
    OVERRIDE = "override", "A deliberate override"
    ROLLBACK = "rollback", "Rollback"


class Signal(models.TextChoices):
    HUP = "HUP", "SIGHUP"
    USR1 = "USR1", "SIGUSR1"
    USR2 = "USR2", "SIGUSR2"


class Reload(models.TextChoices):
    """How far a push's reload step has come. It is started at most once."""

    NONE = "none"
    DUE = "due"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class PushChange(TypedDict):
    """One key in `Push.changes`. A value is masked text, or None where the key is absent."""

    key: str
    kind: str
    reload: str
    old: str | None
    new: str | None
    # As in `diff --json`. Here `live` repeats `old`, and `repo` repeats `new`.
    live: str | None
    repo: str | None
    # The repo's own value. Pushes that release 0.1.0 stored lack it.
    repo_value: NotRequired[str | None]
    moved: NotRequired[str]
    encoding_only: NotRequired[bool]


class PushLine(TypedDict):
    """A `DiffLine` of the file. A gap that stands for lines left out has no numbers."""

    kind: str
    text: str
    old_number: NotRequired[int | None]
    new_number: NotRequired[int | None]


@dataclass(frozen=True, slots=True)
class KeyVerdict:
    """What the evidence shows of one pushed key."""

    state: str = EvidenceStatus.UNKNOWN
    sentence: str = ""
    step: float | None = None
    decided: bool = True
    overdue: bool = False
    # No later evidence is about this push: the key was confirmed, or has changed again.
    final: bool = False


class Policy(models.Model):
    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="push_policy")
    second_person = models.BooleanField(default=False)
    # The reload step: a signal or a command, never both.
    pid_file = models.TextField(blank=True)
    signal = models.CharField(max_length=4, choices=Signal, default=Signal.HUP)
    sealed_command = models.BinaryField(default=b"")


class Push(models.Model):
    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="pushes")
    config = models.ForeignKey("configsync.ConfigFile", models.SET_NULL, null=True)
    host = models.ForeignKey("hosts.Host", models.CASCADE, related_name="+")
    path = models.TextField()
    kind = models.CharField(max_length=10, choices=PushKind)
    state = models.CharField(
        max_length=16, choices=PushState, default=PushState.REQUESTED, db_index=True
    )
    # Why the push is in its state, or what it is waiting for.
    note = models.TextField(blank=True)

    # What was asked for and shown. Nothing but masking changes these after the request.
    sealed_intent = models.BinaryField()
    terms = models.JSONField()
    digest = models.CharField(max_length=64)
    changes = records.field(list[PushChange])
    lines = records.field(list[PushLine])
    warnings = models.JSONField()
    # The keys that were secret when the fields above were last masked.
    masked_keys = models.JSONField(default=list)
    # One of its own keys became secret later, so its timeline shows no details.
    withheld = models.BooleanField(default=False)
    reload_step = models.TextField(blank=True)
    # The live snapshot that holds the old values.
    based_on = models.ForeignKey("configsync.Snapshot", models.SET_NULL, "+", null=True)
    rolls_back = models.ForeignKey("self", models.SET_NULL, "rollbacks", null=True)

    reason = models.TextField(blank=True)
    requested_by = models.ForeignKey("accounts.User", models.SET_NULL, "+", null=True)
    requested_at = models.DateTimeField(auto_now_add=True)
    approved_by = models.ForeignKey("accounts.User", models.SET_NULL, "+", null=True)
    approved_at = models.DateTimeField(null=True)
    # A run that requires a second person, and whose config the writer found to be this same file.
    second_person_run = models.ForeignKey("runs.Run", models.SET_NULL, "+", null=True)
    # The name of the gate that asked for it, and the approval in advance that covered it.
    gate = models.TextField(blank=True, db_default="")
    arming = models.ForeignKey("arming.Arming", models.SET_NULL, "pushes", null=True)

    # The file that the writer has claimed, with its links resolved, and its temporary file.
    target = models.TextField(blank=True)
    temporary = models.TextField(blank=True)
    # A keyed digest of the pushed keys' new values. Empty until the write could have happened.
    outcome = models.CharField(max_length=64, blank=True)
    # The overrides that the write ended, for a rollback to bring back.
    replaced_overrides = records.field(list[KeptOverride], default=list)
    # The writer has lost its claim, and must not rename.
    recovering = models.BooleanField(default=False)
    # A worker is busy with the write, its recovery or the reload step until then.
    busy_until = models.DateTimeField(null=True)

    written_at = models.DateTimeField(null=True)
    # The live snapshot that holds the new values, which also gives the push's position in the logs.
    snapshot = models.ForeignKey("configsync.Snapshot", models.SET_NULL, "+", null=True)
    reload = models.CharField(max_length=7, choices=Reload, default=Reload.NONE, db_index=True)
    reload_output = models.TextField(blank=True)
    # By key. Once the push is closed, they no longer change.
    verdicts = records.field(dict[str, KeyVerdict], default=dict)
    closed = models.BooleanField(default=False)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["host", "target"],
                condition=models.Q(state=PushState.WRITING),
                name="one_writer_a_file",
            )
        ]

    def get_absolute_url(self) -> str:
        return reverse("push", args=[self.pk])

    @property
    def subject(self) -> str:
        """Its name in the audit log."""
        return f"push {self.pk}"

    @property
    def requester(self) -> str:
        """Who asked for it, as it stands within a sentence."""
        if self.gate:
            return f"the gate “{self.gate}”"
        if self.rolls_back_id and hasattr(self, "reverted_trial"):
            return f"the trial of push {self.rolls_back_id}"
        return self.requested_by.name if self.requested_by else "a former user"

    @property
    def is_unclaimed(self) -> bool:
        """Whether a gate asked for it, and no person has put their name to the request."""
        return bool(self.gate) and self.requested_by_id is None

    @property
    def keys(self) -> list[str]:
        return [change["key"] for change in self.changes]

    @property
    def can_be_stopped(self) -> bool:
        return self.state in BEFORE_WRITING

    @property
    def is_under_way(self) -> bool:
        return self.state in UNDER_WAY

    @property
    def has_landed(self) -> bool:
        return self.state in LANDED


class TrialState(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"


OPEN_TRIAL = (TrialState.WAITING, TrialState.RUNNING)


class Trial(models.Model):
    """The judging of one push by the rows that follow it. A worker holds the run's watch for it."""

    push = models.OneToOneField(Push, models.CASCADE, related_name="trial")
    plan = records.field(TrialPlan)
    state = models.CharField(
        max_length=12, choices=TrialState, default=TrialState.WAITING, db_index=True
    )
    # The reason for the verdict, or what the trial is waiting for.
    note = models.TextField(blank=True)
    # Identifies what was known at the latest check. Another is due once that differs.
    basis = models.TextField(blank=True)
    # A `trials.judging.Progress`, and the `Position` at which it began and up to which it has read.
    # They are null until it starts.
    progress = models.JSONField(null=True)
    start = models.JSONField(null=True)
    position = models.JSONField(null=True)
    # The evidence showed that the trainer took up the change.
    is_proven = models.BooleanField(default=False)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    # The rollback that Tailboard made under the push's own approval, or why it made none.
    revert = models.OneToOneField(Push, models.SET_NULL, related_name="reverted_trial", null=True)
    revert_note = models.TextField(blank=True)
    # An admin has disarmed everything since the push was approved.
    revert_withdrawn = models.BooleanField(default=False)
    # The sentence that names the last checkpoint before the change.
    checkpoint = models.TextField(blank=True)
    # The verdict has yet to be sent to anyone.
    is_unannounced = models.BooleanField(default=False, db_index=True)
    # Who decided to keep the change, although the trial did not pass.
    kept_by = models.CharField(max_length=150, blank=True)

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_TRIAL
