"""What is compared for a run, and what has been seen of it.

Every `sealed_` field is encrypted. The plain ones hold key names, and values only once masked.
"""

from django.db import models
from django.utils import timezone

from runs.models import Run


class State(models.TextChoices):
    """In falling order of concern: a run with several files has the first that any of them has."""

    INVALID = "invalid"
    MISSING = "missing"
    DRIFTED = "drifted"
    UNKNOWN = "unknown"
    IN_SYNC = "in_sync"
    UNWATCHED = "unwatched"


class Condition(models.TextChoices):
    """How the reading of one side of a file went."""

    UNREAD = "unread"
    VALID = "valid"
    INVALID = "invalid"
    MISSING = "missing"
    UNREADABLE = "unreadable"


class Place(models.TextChoices):
    REPO = "repo"
    LIVE = "live"


class Repo(models.Model):
    """A git repository that an admin has named."""

    # A folder, or a URL without its credentials.
    location = models.TextField(unique=True)
    # The URL as given. Empty for a folder.
    sealed_url = models.BinaryField(default=b"")
    polled_at = models.DateTimeField(null=True)
    fetched_at = models.DateTimeField(null=True)

    @property
    def is_remote(self) -> bool:
        return bool(self.sealed_url)


class WatchQuerySet(models.QuerySet["Watch"]):
    def unfrozen(self) -> "WatchQuerySet":
        return self.filter(run__in=Run.objects.unfrozen())

    def following(self) -> "WatchQuerySet":
        """Those that a change in their repo can still affect."""
        moving = models.Q(pinned="") | models.Q(run__group__isnull=False)
        return self.unfrozen().filter(moving, repo__isnull=False)


class Watch(models.Model):
    """A run's repo, rules and verdict. Every change to them or its files locks this row."""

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

    # Empty for `tailboard.toml`, which need not exist.
    rules_path = models.TextField(blank=True)
    # The last version that parsed.
    sealed_repo_rules = models.BinaryField(default=b"")
    rules_error = models.TextField(blank=True)
    sealed_browser_rules = models.BinaryField(default=b"")
    use_repo_rules = models.BooleanField(default=True)
    # Every `secret` pattern that the rules have had, until an admin clears it.
    kept_secrets = models.JSONField(default=list)

    state = models.CharField(max_length=10, choices=State, default=State.UNKNOWN)
    drifted_keys = models.JSONField(default=list)
    judged_at = models.DateTimeField(default=timezone.now)
    # While there is something to report, when to bring its cost and evidence up to date.
    due_at = models.DateTimeField(null=True)
    # The log's step key when the run's step budget was last looked for.
    step_key = models.TextField(blank=True)

    # The latest stretch in which the host was not read, and where the logs stood before it.
    gap_start = models.DateTimeField(null=True)
    gap_end = models.DateTimeField(null=True)
    gap_position = models.JSONField(null=True)

    objects = WatchQuerySet.as_manager()


class ConfigFile(models.Model):
    """A file on the host, and its layers in the repo. Either side may be left out."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="configs")
    path = models.TextField(blank=True)
    # Lowest first.
    layers = models.JSONField(default=list)

    live_condition = models.CharField(max_length=10, choices=Condition, default=Condition.UNREAD)
    live_error = models.TextField(blank=True)
    # The last valid content. Its comments and ignored keys may be newer than any snapshot's.
    sealed_live = models.BinaryField(default=b"")
    # The `overrides.yaml` beside a Hydra dump.
    sealed_launch = models.BinaryField(default=b"")
    # A `RepoCopy`.
    sealed_repo = models.BinaryField(default=b"")

    state = models.CharField(max_length=10, choices=State, default=State.UNKNOWN)
    # As `diff --json` prints it.
    verdict = models.JSONField(default=dict)

    class Meta:
        ordering = ["id"]

    @property
    def name(self) -> str:
        return self.path or self.layers[-1]


class Snapshot(models.Model):
    """One side of a file, from the moment that its values changed."""

    config = models.ForeignKey(ConfigFile, models.CASCADE, related_name="snapshots")
    side = models.CharField(max_length=4, choices=Place)
    condition = models.CharField(max_length=10, choices=Condition, default=Condition.VALID)
    error = models.TextField(blank=True)
    # The live file's bytes, or the repo's files, packed. Empty unless valid.
    sealed = models.BinaryField(default=b"")
    changed_keys = models.JSONField(default=list)
    # What was there when watching began, and so no change.
    first = models.BooleanField(default=False)

    # The change was made by this time and position of the logs...
    taken_at = models.DateTimeField(default=timezone.now)
    position = models.JSONField()
    step = models.FloatField(null=True)
    # ...and, where Tailboard was not looking or the logs were behind, after these.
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
    REPO = "repo"
    HOST = "host"
    BOTH = "both"
    UNKNOWN = "unknown"


class Drift(models.Model):
    """A stretch in which one key differed between the sides."""

    config = models.ForeignKey(ConfigFile, models.CASCADE, related_name="drifts")
    key = models.TextField()
    opened = models.ForeignKey(Snapshot, models.CASCADE, related_name="+")
    closed = models.ForeignKey(Snapshot, models.CASCADE, null=True, related_name="+")
    # It was already there when it was first looked for.
    at_least = models.BooleanField(default=False)

    # A keyed digest of the value that both sides last had. Empty where that is not known.
    agreed = models.CharField(max_length=64, blank=True)
    mover = models.CharField(max_length=7, choices=Mover, default=Mover.UNKNOWN)
    # The commit that gave the repo its present value: id, author, subject and date.
    commit = models.JSONField(null=True)
    # The live value is that of an uncommitted edit in the repo's working tree.
    uncommitted = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]


class Override(models.Model):
    """An approved live value that is not the repo's. It ends once either value changes."""

    config = models.ForeignKey(ConfigFile, models.CASCADE, related_name="overrides")
    key = models.TextField()
    # A keyed digest of the value.
    value = models.CharField(max_length=64)
    # The same of the repo's value. Empty until the live file has the override, which then counts.
    against = models.CharField(max_length=64, blank=True)
    actor = models.CharField(max_length=150, blank=True)
    reason = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
