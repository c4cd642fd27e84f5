"""The repos and config files that runs watch, with their snapshots, drift and overrides.

Every `sealed_` field is encrypted. Other fields hold key names, and values only once masked.
"""

from typing import Any, NotRequired

from django.db import InterfaceError, OperationalError, models
from django.utils import timezone
from typing_extensions import TypedDict

from runs import records
from runs.models import Run

# A loop over runs outlives a fault in one of them, but not these: every other run would fail too.
LOST_DATABASE = (OperationalError, InterfaceError)


class State(models.TextChoices):
    """A drift status, from worst to best. A run with several files has the worst of theirs."""

    INVALID = "invalid"
    MISSING = "missing"
    DRIFTED = "drifted"
    UNKNOWN = "unknown"
    IN_SYNC = "in_sync"
    UNWATCHED = "unwatched"


class Condition(models.TextChoices):
    """Whether one side of a config could be read and parsed."""

    UNREAD = "unread"
    VALID = "valid"
    INVALID = "invalid"
    MISSING = "missing"
    UNREADABLE = "unreadable"


class SideName(models.TextChoices):
    REPO = "repo"
    LIVE = "live"


class Repo(models.Model):
    """A git repository that an admin has added, or a clone on a run's host."""

    # A folder, a URL without its credentials, or words that name a host's clone.
    location = models.TextField(unique=True)
    # The URL as given. Empty for a folder.
    sealed_url = models.BinaryField(default=b"")
    polled_at = models.DateTimeField(null=True)
    fetched_at = models.DateTimeField(null=True)

    # For a clone on a host: its top folder, and the grants of the operators who have watched it.
    host = models.ForeignKey("hosts.Host", models.CASCADE, null=True, related_name="+")
    folder = models.TextField(blank=True)
    granted_folders = models.JSONField(default=list)

    @property
    def is_remote(self) -> bool:
        return bool(self.sealed_url)

    @property
    def is_local(self) -> bool:
        """Whether it is a folder on this machine, which is quick to read."""
        return not (self.is_remote or self.host_id)


class WatchQuerySet(models.QuerySet["Watch"]):
    def unfrozen(self) -> "WatchQuerySet":
        return self.filter(run__in=Run.objects.unfrozen())

    def following(self) -> "WatchQuerySet":
        """The watches that a change in their repo can still affect."""
        moving = models.Q(pinned="") | models.Q(run__group__isnull=False)
        return self.unfrozen().filter(moving, repo__isnull=False)


class Watch(models.Model):
    """A run's repo, rules and drift status. Changing them or a config locks this row."""

    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="watch")

    repo = models.ForeignKey(Repo, models.PROTECT, null=True, related_name="watches")
    ref = models.TextField(default="HEAD")
    worktree = models.BooleanField(default=False)
    # A commit that takes the place of the ref or the working tree.
    pinned = models.CharField(max_length=64, blank=True)
    # The commit last read.
    commit = models.CharField(max_length=64, blank=True)
    repo_error = models.TextField(blank=True)
    # The repo is read again when its stamp, which covers the ref and these paths, changes.
    paths = models.JSONField(default=list)
    stamp = models.CharField(max_length=64, blank=True)

    # Empty means `tailboard.toml`, which need not exist.
    rules_path = models.TextField(blank=True)
    # The last version of the repo's rules file that was valid.
    sealed_repo_rules = models.BinaryField(default=b"")
    rules_error = models.TextField(blank=True)
    sealed_browser_rules = models.BinaryField(default=b"")
    use_repo_rules = models.BooleanField(default=True)
    # Every `secret` pattern that the rules have had, until an admin clears it.
    kept_secrets = models.JSONField(default=list)
    # For each alert that an operator added: a keyed digest of that user and the alert as it stands.
    operator_alerts = models.JSONField(default=list, db_default=[])

    state = models.CharField(max_length=10, choices=State, default=State.UNKNOWN)
    drifted_keys = models.JSONField(default=list)
    judged_at = models.DateTimeField(default=timezone.now)
    # When to update the run's drift incidents next. Null while there is nothing to report.
    due_at = models.DateTimeField(null=True)
    # The log's step key when the run's step budget was last looked for.
    step_key = models.TextField(blank=True)

    # The latest interval in which the host was not polled, and the logs' position before it.
    gap_start = models.DateTimeField(null=True)
    gap_end = models.DateTimeField(null=True)
    gap_position = models.JSONField(null=True)

    objects = WatchQuerySet.as_manager()


class CheckResult(TypedDict):
    """Whether the live config passes one of the checks in the rules."""

    name: str
    state: str
    detail: str


class DriftResult(TypedDict):
    """The latest comparison of a config's two sides. It is empty before the first one."""

    state: str
    notes: list[str]
    # Each is what `Change.to_json` returns, as `tailboard diff --json` prints it.
    changes: list[dict[str, Any]]
    # The numbers of keys that were compared, and that the rules ignore.
    compared: int
    skipped: int
    checks: list[CheckResult]
    # Suggested aliases, from a key's old name to its new one. Absent if a side is unreadable.
    aliases: NotRequired[dict[str, str]]


class WatchedConfigs(models.Manager["ConfigFile"]):
    """Leaves out retired configs. So does `run.configs`, which is built on this manager."""

    def get_queryset(self) -> models.QuerySet["ConfigFile"]:
        return super().get_queryset().filter(retired_at=None)


class ConfigFile(models.Model):
    """A file on the host, and its layers in the repo. Either side may be left out."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="configs")
    path = models.TextField(blank=True)
    # Paths in the repo. Later files override earlier ones.
    layers = models.JSONField(default=list)

    live_condition = models.CharField(max_length=10, choices=Condition, default=Condition.UNREAD)
    live_error = models.TextField(blank=True)
    # The last valid content. Its comments and ignored keys may be newer than any snapshot's.
    sealed_live = models.BinaryField(default=b"")
    # The `overrides.yaml` beside a Hydra dump.
    sealed_launch = models.BinaryField(default=b"")
    # An encrypted `RepoCopy`.
    sealed_repo = models.BinaryField(default=b"")

    state = models.CharField(max_length=10, choices=State, default=State.UNKNOWN)
    verdict = records.field(DriftResult, default=dict)

    # When Tailboard corrected the run's path to another file. The row is kept for its history.
    retired_at = models.DateTimeField(null=True)
    # The file was found in an output folder, where the trainer recorded its settings.
    is_dump = models.BooleanField(default=False, db_default=False)
    # The repo's file had comments or trailing commas when it was last valid, so a live `.json` may.
    allows_comments = models.BooleanField(default=False, db_default=False)

    objects = WatchedConfigs()

    class Meta:
        ordering = ["id"]

    @property
    def name(self) -> str:
        return self.path or self.layers[-1]


class PendingRead(models.Model):
    """A read of a live config that is too slow to parse while polling, and waits for a task."""

    config = models.ForeignKey(ConfigFile, models.CASCADE, related_name="pending_reads")
    # This says only whether the file could be read, since it has not been parsed yet.
    condition = models.CharField(max_length=10, choices=Condition)
    error = models.TextField(blank=True)
    sealed = models.BinaryField()
    sealed_launch = models.BinaryField()
    # False for a file that changed at every read. It is then stored only if it is valid.
    confirmed = models.BooleanField()

    # When the change was first read, as on a snapshot.
    seen_at = models.DateTimeField()
    position = models.JSONField()
    earliest_at = models.DateTimeField(null=True)
    earliest_position = models.JSONField(null=True)
    placed = models.BooleanField()

    # A worker is parsing it until then, by the database's clock.
    busy_until = models.DateTimeField(null=True)


class Snapshot(models.Model):
    """One side of a config, as it was just after its values changed."""

    config = models.ForeignKey(ConfigFile, models.CASCADE, related_name="snapshots")
    side = models.CharField(max_length=4, choices=SideName)
    condition = models.CharField(max_length=10, choices=Condition, default=Condition.VALID)
    error = models.TextField(blank=True)
    # The live file's bytes, or the repo's files, packed. Empty unless valid.
    sealed = models.BinaryField(default=b"")
    changed_keys = models.JSONField(default=list)
    # True for the content that was there when watching began, which is not a change.
    first = models.BooleanField(default=False)
    # How many snapshots a retention setting has deleted between the previous valid one and this.
    deleted_before = models.IntegerField(default=0, db_default=0)

    # The change was made by this time and position of the logs...
    taken_at = models.DateTimeField(default=timezone.now)
    position = models.JSONField()
    step = models.FloatField(null=True)
    # ...and after these, which are set if the host was not polled or the logs were behind.
    earliest_at = models.DateTimeField(null=True)
    earliest_position = models.JSONField(null=True)
    earliest_step = models.FloatField(null=True)
    # False until the logs have caught up: `position` and `step` are too low until then.
    placed = models.BooleanField(default=True)

    # The latest commit to touch the repo's files. Empty for uncommitted edits.
    commit = models.CharField(max_length=64, blank=True)
    author = models.TextField(blank=True)
    subject = models.TextField(blank=True)
    committed_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["config"], condition=models.Q(placed=False), name="unplaced")
        ]


class Mover(models.TextChoices):
    """Which side changed, and so caused a key to drift."""

    REPO = "repo"
    HOST = "host"
    BOTH = "both"
    UNKNOWN = "unknown"


class Drift(models.Model):
    """An interval in which one key differed between the repo and the host."""

    config = models.ForeignKey(ConfigFile, models.CASCADE, related_name="drifts")
    key = models.TextField()
    opened = models.ForeignKey(Snapshot, models.CASCADE, related_name="+")
    closed = models.ForeignKey(Snapshot, models.CASCADE, null=True, related_name="+")
    # True if the key already differed in the oldest snapshots, so that the start is not known.
    at_least = models.BooleanField(default=False)

    # A keyed digest of the value that both sides last had. Empty where that is not known.
    agreed = models.CharField(max_length=64, blank=True)
    mover = models.CharField(max_length=7, choices=Mover, default=Mover.UNKNOWN)
    # The commit that gave the repo its present value: id, author, subject and date.
    commit = models.JSONField(null=True)
    # The live value is that of an uncommitted edit in the repo's working tree.
    uncommitted = models.BooleanField(default=False)
    # The key of the drift incident that last listed it. Null while none has.
    incident_key = models.TextField(null=True)  # noqa: DJ001

    class Meta:
        ordering = ["id"]


class Override(models.Model):
    """An approved live value that is not the repo's. It ends once either value changes."""

    config = models.ForeignKey(ConfigFile, models.CASCADE, related_name="overrides")
    key = models.TextField()
    # A keyed digest of the value.
    value = models.CharField(max_length=64)
    # A digest of the repo's value. It is empty, and the override inactive, until it is written.
    against = models.CharField(max_length=64, blank=True)
    # Empty where the repo's value was reverted after a failed trial.
    actor = models.CharField(max_length=150, blank=True)
    reason = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)


class KeptOverride(TypedDict):
    """What a push keeps of an `Override` that it ended."""

    key: str
    value: str
    against: str
    actor: str
    reason: str


class CachedValues(models.Model):
    """A run's config values in effect, kept so that a table of many runs parses no file."""

    run = models.OneToOneField("runs.Run", models.CASCADE, primary_key=True, related_name="+")
    # A digest of all that the values were worked out from. They are used only while it matches.
    basis = models.CharField(max_length=64)
    # A `RunConfig`, as JSON.
    sealed = models.BinaryField()


def lock_watch(run_id: int) -> Watch | None:
    """Lock the run's watch until the caller's transaction ends, and return it."""
    watches = Watch.objects.select_for_update(of=["self"]).select_related("run__host")
    return watches.filter(run_id=run_id).first()
