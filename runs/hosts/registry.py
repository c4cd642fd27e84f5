"""Adding, changing and removing hosts."""

import re
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, count

from django.db import transaction

from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Conflict, NotFound, TailboardError
from runs.hosts import connection_state, diagnostics, follower
from runs.hosts.connections import open_files
from runs.hosts.key_confirmation import HostKeyStatus, examine
from runs.hosts.models import LOCAL, Connection, Host

MAX_INTERVAL_SECONDS = 600
_NAME = re.compile(r"\w[\w.@+=,-]{0,99}")
_ROUTE_FIELDS = (
    "line",
    "destination",
    "key",
    "is_key_confirmed",
    "new_fingerprint",
    "jump_keys",
    "authorities",
    "container",
    "sealed_passphrase",
    "system_ssh",
)


@dataclass(frozen=True, slots=True)
class Added:
    host: Host
    created: bool
    # The key that was pinned, in words.
    pinned: str
    warnings: list[str]


def named(name: str) -> Host:
    if name == LOCAL:
        return Host.objects.local()
    if not _NAME.fullmatch(name) or (host := Host.objects.filter(name=name).first()) is None:
        raise NotFound(f"There is no host named {name!r}.")
    return host


def unused_name() -> str:
    taken = set(Host.objects.values_list("name", flat=True))
    return next(
        name for name in chain(["pod"], map("pod-{}".format, count(2))) if name not in taken
    )


def check_name(name: str) -> None:
    if name == LOCAL:
        raise TailboardError("The name local stands for Tailboard's own machine: choose another.")
    if not _NAME.fullmatch(name):
        raise TailboardError(
            f"{name[:120]!r} cannot name a host: use up to 100 letters, digits and . _ - @ + = ,"
        )


def add(
    name: str,
    line: str,
    *,
    actor: User | None,
    trust: str = "",
    passphrase: str = "",
    system_ssh: bool = False,
    interval_seconds: float | None = None,
) -> Added:
    """Add a host, or give one a new line. Nothing is saved unless its files can be reached.

    A key seen for the first time is pinned. One that has changed needs its fingerprint in `trust`.
    """
    check_name(name)
    if interval_seconds is not None:
        _check_interval(interval_seconds)
    offer = examine(name, line, passphrase=passphrase, system_ssh=system_ssh, expected=trust)
    if offer.standing == HostKeyStatus.CHANGED and not trust:
        raise Conflict(f"{offer.text}: if you expect that, add --trust {offer.fingerprint}.")
    with closing(open_files(offer.host)) as files:
        checks = diagnostics.of_session(files)

    fields = {field: getattr(offer.host, field) for field in _ROUTE_FIELDS}
    if interval_seconds is not None:
        fields["interval_seconds"] = interval_seconds
    with transaction.atomic():
        host, created = Host.objects.update_or_create(name=name, defaults=fields)
        connection_state.interrupt(host, Connection.CONNECTING)
        follower.refresh(host.pk)
        detail = f"{host.line} with the key {offer.fingerprint}" if host.key else host.line
        _record("host.added" if created else "host.changed", host, actor, detail)
    warnings = [check.text for check in checks if check.result != diagnostics.Result.OK]
    return Added(host, created, f"{offer.text}.", warnings)


@transaction.atomic
def pause(host: Host, *, actor: User | None) -> None:
    """Make no connection to it at all, until it is resumed."""
    _lock(host)
    if not host.is_paused:
        connection_state.interrupt(host, Connection.PAUSED)
        _record("host.paused", host, actor)


@transaction.atomic
def resume(host: Host, *, actor: User | None) -> None:
    _lock(host)
    if host.is_paused:
        connection_state.interrupt(host, Connection.CONNECTING)
        follower.refresh(host.pk)
        _record("host.resumed", host, actor)


@transaction.atomic
def set_interval(host: Host, seconds: float, *, actor: User | None) -> None:
    _check_interval(seconds)
    host.interval_seconds = seconds
    host.save(update_fields=["interval_seconds"])
    follower.refresh(host.pk)
    _record("host.changed", host, actor, f"polled every {seconds:g} s")


@transaction.atomic
def remove(host: Host, *, actor: User | None) -> None:
    _lock(host)
    if host.is_local:
        raise TailboardError("The host local always exists, but it can be paused.")
    if host.runs.exists() or host.groups.exists():
        raise Conflict(
            f"{host.name} still has runs or groups. Delete each run on its Settings tab and each "
            "group on its page, or pause the host instead."
        )
    _record("host.removed", host, actor, host.line)
    host.delete()


def _check_interval(seconds: float) -> None:
    if not 1 <= seconds <= MAX_INTERVAL_SECONDS:
        raise TailboardError(
            f"The polling interval must be from 1 to {MAX_INTERVAL_SECONDS} seconds."
        )


def _lock(host: Host) -> None:
    try:
        host.refresh_from_db(from_queryset=Host.objects.select_for_update())
    except Host.DoesNotExist:
        raise NotFound(f"The host {host.name} has been removed.") from None


def _record(action: str, host: Host, actor: User | None, detail: str = "") -> None:
    record(action, actor=actor, subject=f"host {host.name}", detail=detail)
