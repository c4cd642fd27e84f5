from datetime import timedelta
from enum import StrEnum

from django.db import models
from django.urls import reverse
from django.utils import timezone

from runs.remote import hostkeys

LOCAL = "local"
# How much later than its interval a poll may come before that counts as a gap.
LATENESS = timedelta(seconds=15)


class Connection(models.TextChoices):
    CONNECTING = "connecting"
    CONNECTED = "connected"
    UNREACHABLE = "unreachable"
    NEW_KEY = "new_key"
    PAUSED = "paused"


DOWN = (Connection.UNREACHABLE, Connection.NEW_KEY)


class MachineState(StrEnum):
    """What a provider, such as RunPod, reports of a rented machine."""

    RUNNING = "running"
    STARTING = "starting"
    STOPPED = "stopped"
    FAILED = "failed"
    UNLISTED = "unlisted"
    UNKNOWN = "unknown"


_PROVIDER_REPORTS: dict[str, str] = {
    MachineState.STARTING: "Its provider reports that this machine is starting.",
    MachineState.STOPPED: (
        "Its provider reports that this machine is stopped. Once it is started there, Tailboard "
        "finds its new address."
    ),
    MachineState.FAILED: "Its provider reports that this machine has failed or is offline.",
    MachineState.UNLISTED: "Its provider no longer lists this machine, so it may be deleted.",
}


class HostManager(models.Manager["Host"]):
    def local(self) -> "Host":
        """The machine that Tailboard runs on."""
        return self.get_or_create(name=LOCAL)[0]

    def listed(self) -> models.QuerySet["Host"]:
        self.local()
        return self.order_by("name")


class Host(models.Model):
    """A name for a machine. Its line and keys may change; its runs and history stay."""

    name = models.CharField(max_length=100, unique=True)
    # Empty for `local`.
    line = models.TextField(blank=True)
    # `user@address:port`, as the line resolved when it was added. For a container, its line.
    destination = models.TextField(blank=True)
    key = models.TextField(blank=True)
    # False while the host is read under a key that it got in a restart, and that no admin has
    # confirmed. Nothing on the host may be changed then.
    is_key_confirmed = models.BooleanField(default=True, db_default=True)
    # Of the other key that a provider's machine shows, while `connection` is `new_key`.
    new_fingerprint = models.TextField(blank=True, default="", db_default="")
    jump_keys = models.JSONField(default=dict)
    # By name in known_hosts: the certificate authority that vouched for the key of the host, or of
    # a jump host, when it was added. Other keys that this authority signs are accepted too.
    authorities = models.JSONField(default=dict, db_default={})
    # A container has no key. This is the name of the one that was last reached, and after a space
    # what tells it from a restart or a replacement with that name.
    container = models.TextField(blank=True, default="", db_default="")
    sealed_passphrase = models.BinaryField(blank=True, default=b"")
    system_ssh = models.BooleanField(default=False)
    interval_seconds = models.FloatField(default=1)

    connection = models.CharField(max_length=12, choices=Connection, default=Connection.CONNECTING)
    connection_since = models.DateTimeField(default=timezone.now)
    error = models.TextField(blank=True)
    # A `MachineState`. It is empty unless a provider's account lists the host.
    provider_state = models.CharField(max_length=10, blank=True, default="", db_default="")
    # The end of the follower's latest whole poll.
    polled_at = models.DateTimeField(null=True)
    # The follower's latest try, whether or not the host answered.
    attempted_at = models.DateTimeField(null=True)
    # Since when the host has been polled without a gap.
    watched_since = models.DateTimeField(null=True)
    # By run id: the error that stops one of that run's watchers.
    watcher_errors = models.JSONField(default=dict)
    # Raised when anything that the follower holds in memory changes.
    revision = models.IntegerField(default=0)
    # The id of the run behind each of the last revisions, newest first; null for all runs.
    revised_runs = models.JSONField(default=list)

    # Unique so that Postgres treats it as a key: see `Lease.hold`.
    lease_token = models.UUIDField(null=True, unique=True)
    lease_until = models.DateTimeField(default=timezone.now)
    # The worker that holds the lease, as `machine:pid`.
    follower = models.TextField(blank=True)

    objects = HostManager()

    def get_absolute_url(self) -> str:
        return reverse("host", args=[self.name])

    @property
    def is_local(self) -> bool:
        return self.name == LOCAL

    @property
    def kind(self) -> str:
        """How its files are reached: a key of `connections.TRANSPORTS`."""
        if self.is_local:
            return "local"
        return "container" if self.is_container else "ssh"

    @property
    def is_container(self) -> bool:
        return self.line.startswith(("kubectl ", "docker "))

    @property
    def container_name(self) -> str:
        return self.container.partition(" ")[0]

    @property
    def is_paused(self) -> bool:
        return self.connection == Connection.PAUSED

    @property
    def is_out_of_reach(self) -> bool:
        return self.is_paused or self.connection in DOWN

    @property
    def is_stopped(self) -> bool:
        return self.connection in DOWN and self.provider_state == MachineState.STOPPED

    @property
    def provider_report(self) -> str:
        """Why the host is down, where its provider tells. Its old address then means nothing."""
        return _PROVIDER_REPORTS.get(self.provider_state, "") if self.connection in DOWN else ""

    @property
    def waits_for_new_key(self) -> bool:
        """Whether a confirmation of `new_fingerprint` is all that it needs to be read again."""
        shows_new_key = self.connection == Connection.NEW_KEY and not self.provider_report
        return shows_new_key and bool(self.new_fingerprint)

    @property
    def fingerprint_to_confirm(self) -> str:
        if self.waits_for_new_key:
            return self.new_fingerprint
        return "" if self.is_key_confirmed or self.is_out_of_reach else self.fingerprint

    @property
    def why_read_only(self) -> str:
        if self.is_key_confirmed:
            return ""
        return (
            f"{self.name} has restarted with a host key that no admin has confirmed. Until one "
            "does, Tailboard only reads it: pushes, gates, trials and actions wait."
        )

    @property
    def fingerprint(self) -> str:
        return self.key and hostkeys.fingerprint(self.key)

    @property
    def authority_fingerprints(self) -> dict[str, str]:
        return {name: hostkeys.fingerprint(key) for name, key in self.authorities.items()}

    @property
    def identity(self) -> str:
        """Changes whenever the name may have come to mean another machine or account."""
        return LOCAL if self.is_local else f"{self.destination} {self.key or self.container}"

    @property
    def is_current(self) -> bool:
        """Whether the host was polled recently. If not, the state of its runs is unknown."""
        if self.connection != Connection.CONNECTED or self.polled_at is None:
            return False
        return timezone.now() - self.polled_at < timedelta(seconds=self.interval_seconds) + LATENESS

    @property
    def state(self) -> str:
        """The state to show. The stored `connection` goes out of date if no worker polls."""
        if self.provider_report:
            return "stopped" if self.is_stopped else Connection.UNREACHABLE
        if self.is_out_of_reach or self.is_current:
            return self.connection
        return "unknown" if self.trouble else Connection.CONNECTING

    @property
    def trouble(self) -> str:
        """Why the host is not being polled, or not trusted. Empty while polling is starting."""
        if self.is_current:
            return self.why_read_only
        if self.is_paused:
            return ""
        if timezone.now() - self.lease_until > LATENESS:
            return (
                "Tailboard is not reading this host's files, because its background worker is "
                "not running, or is busy with other hosts. An admin can check the System page, "
                "and then restart Tailboard, start another worker or pause some hosts."
            )
        is_new = timezone.now() - self.connection_since < LATENESS
        if self.connection == Connection.CONNECTED and not is_new:
            return (
                "Tailboard is late in reading this host's files, so what it shows may be out of "
                "date. If this lasts, an admin can check the System page."
            )
        return self.why_down

    @property
    def why_down(self) -> str:
        if self.waits_for_new_key:
            return (
                f"{self.destination} has the new host key {self.new_fingerprint}. Tailboard goes "
                "on once an admin confirms it."
            )
        return self.provider_report or self.error

    def runs_revised_since(self, revision: int) -> set[int] | None:
        """The ids of the runs that changed after that revision, or None if any may have."""
        run_ids = self.revised_runs[: self.revision - revision]
        return None if len(run_ids) < self.revision - revision or None in run_ids else set(run_ids)

    def watcher_error(self, run_id: int) -> str:
        return self.watcher_errors.get(str(run_id), "")


class GapCause(models.TextChoices):
    TAILBOARD = "tailboard", "Tailboard was asleep or stopped"
    HOST = "host", "The host was unreachable"
    PAUSED = "paused", "The host was paused"
    STOPPED = "stopped", "The machine was stopped"
    NEW_KEY = "new_key", "The host showed a new key"


class Gap(models.Model):
    """A past interval in which a host was not polled."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="gaps")
    start = models.DateTimeField()
    end = models.DateTimeField(db_index=True)
    cause = models.CharField(max_length=10, choices=GapCause)

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()
