"""The poll loop. A host's follower is the worker thread that holds the host's lease.

It keeps one connection, and reads the files of all the host's runs about once a second.
"""

import json
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from typing import Any, cast

from celery import current_app
from django import db
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from runs.errors import TailboardError
from runs.hosts import backoff, connection_state, leases, pacing, restrictions
from runs.hosts.connections import open_files, release_database
from runs.hosts.leases import Lease, LeaseLost, renewer
from runs.hosts.models import Connection, Host
from runs.hosts.sharing import SharedConnection
from runs.hosts.watchers import HostChecks, RunWatchers, run_together, running
from runs.remote.faults import Cause, ConnectError
from runs.remote.files import Contents, FileError, Files, HostError
from runs.remote.restricted import read_within

logger = logging.getLogger(__name__)

# With nothing to read, the host is still pinged this often, to notice a lost connection.
_PING_SECONDS = 5
_HANDOVER_RETRIES = 10
_REVISE = """
    UPDATE hosts_host
    SET revision = revision + 1, revised_runs = jsonb_insert(revised_runs - 199, '{0}', %s::jsonb)
    WHERE id = %s
"""
# By host id, the runs that `refreshing_together` has collected, in order.
_postponed: ContextVar[dict[int, dict[int | None, None]] | None] = ContextVar(
    "postponed", default=None
)


def refresh(host_id: int, run_id: int | None = None) -> None:
    """Once this transaction commits, the follower reloads one run's watchers, or all runs'."""
    if (postponed := _postponed.get()) is not None:
        postponed.setdefault(host_id, {})[run_id] = None
    else:
        _revise(host_id, [run_id])


@contextmanager
def refreshing_together() -> Iterator[None]:
    """Inside a transaction: tell each follower once, at the end, of all the runs that changed."""
    postponed: dict[int, dict[int | None, None]] = {}
    token = _postponed.set(postponed)
    try:
        yield
    finally:
        _postponed.reset(token)
    for host_id, run_ids in postponed.items():
        _revise(host_id, run_ids)


def _revise(host_id: int, run_ids: Iterable[int | None]) -> None:
    with db.connection.cursor() as cursor:
        cursor.executemany(_REVISE, [(json.dumps(run_id), host_id) for run_id in run_ids])

    def start_if_unfollowed() -> None:
        if leases.unfollowed().filter(pk=host_id).exists():
            start(host_id)

    transaction.on_commit(start_if_unfollowed, robust=True)


def refresh_host(host_id: int) -> None:
    """As `refresh`, for the host's own watchers alone."""
    # No run has this id.
    refresh(host_id, 0)


def start(host_id: int, exclude_worker: str = "", retries: int = 0) -> None:
    current_app.send_task(
        "runs.hosts.tasks.follow", [host_id, exclude_worker, retries], retry=False
    )


def follow(host_id: int, exclude_worker: str = "", retries: int = 0) -> None:
    """Follow the host until its lease is lost or the worker stops. Returns at once if held.

    `exclude_worker` is the worker that handed the host over. It passes the request on, a few times.
    """
    if retries and exclude_worker == leases.this_worker():
        start(host_id, exclude_worker, retries - 1)
        return
    lease = Lease(host_id)
    with pacing.within(pacing.POLL_CONNECTIONS):
        if renewer.stopping or not lease.claim():
            return
        follower = Follower(Host.objects.get(pk=host_id), lease)
        host_watchers = running(follower.host_checks)
        with renewer.renewing(lease), closing(follower), host_watchers, suppress(LeaseLost):
            follower.run()
    if lease.is_surplus:
        start(host_id, leases.this_worker(), _HANDOVER_RETRIES)


class Follower:
    def __init__(self, host: Host, lease: Lease) -> None:
        self._host = copy(host)
        self._lease = lease
        self._revision: int | None = None
        self._files: Files | None = None
        self._pollers: dict[int, RunWatchers] = {}
        self._asked_at = 0.0
        self._failures = 0
        self._pause_seconds = host.interval_seconds
        self._turns = pacing.Turns()
        self.shared = SharedConnection(self._connected_files)
        self.host_checks = [HostChecks(name, lease, self.shared) for name in settings.HOST_WATCHERS]

    def run(self) -> None:
        while not (renewer.stopping or self._lease.is_surplus):
            with self._turns.next():
                started = time.monotonic()
                self._lease.changed.clear()
                self._guarded_step()
            busy_seconds = 0 if self._failures else time.monotonic() - started
            self._lease.expected_at = time.monotonic() + self._pause_seconds
            self._lease.changed.wait(backoff.rest_seconds(self._pause_seconds, busy_seconds))

    def _guarded_step(self) -> None:
        try:
            with self.shared.for_poll():
                self.step()
        except (db.OperationalError, db.InterfaceError) as error:
            if self._revision is not None:
                logger.warning(
                    "Polling of the host %s waits for Postgres: %s", self._host.name, error
                )
            # A commit's outcome may be unknown, so all is read from the database again.
            self._revision = None
        release_database()

    def close(self) -> None:
        self._disconnect()
        # If the lease cannot be released, it expires by itself.
        with suppress(db.Error):
            self._lease.release()

    def step(self, *, everything: bool = False) -> None:
        """Poll once: the runs that are due, or with `everything` all runs."""
        if self._lease.lost:
            raise LeaseLost
        if self._revision is None or self._revision < self._lease.revision:
            self._load(since=self._revision)
        try:
            self._poll(everything)
        except TailboardError as error:
            self._fail(error)

    def _load(self, since: int | None) -> None:
        """Make new watchers for the runs that were revised after `since`, or for all."""
        host = self._host
        try:
            # The host is updated in place, since the runs that keep their watchers refer to it.
            host.refresh_from_db(from_queryset=Host.objects.filter(lease_token=self._lease.token))
        except Host.DoesNotExist:
            raise LeaseLost from None
        host.attempted_at = self._lease.attempted_at or host.attempted_at
        host.polled_at = self._lease.polled_at or host.polled_at
        revised = None if since is None else host.runs_revised_since(since)
        runs = host.runs.filter(archived=False).order_by("pk")
        before, now = self._pollers, time.monotonic()
        if revised is None:
            pollers = {}
        else:
            pollers = {pk: poller for pk, poller in before.items() if pk not in revised}
            runs = runs.filter(pk__in=revised)
        for run in runs:
            changed_at = before[run.pk].changed_at if run.pk in before else now
            pollers[run.pk] = RunWatchers(run, self._lease, changed_at)
        self._pollers, self._revision = pollers, host.revision

    def _poll(self, everything: bool) -> None:
        files = self._files = self._files or open_files(self._host)
        was_current = self._host.is_current
        due, results = self._read(files, everything)
        self._failures = 0
        if self._record_attempt(Connection.CONNECTED, "") and self._lease.polled_at:
            # A watcher assumes that its state is one poll old, so all are replaced after a gap.
            self._load(since=None)
            due, results = self._read(files, everything=True)
        self._pause_seconds = self._host.interval_seconds
        self._host.polled_at = timezone.now()
        releasing = cast(Files, _DbReleasingFiles(files))
        handlers = [
            poller.handle_results(results, restrictions.restricted(releasing, poller.run))
            for poller in due
        ]
        with pacing.schedule.handling():
            run_together(handlers)
        self._record_errors()
        self._lease.polled_at = timezone.now()
        if not was_current:
            # The next renewal would write it, but until then the runs would look unknown.
            self._lease.write(polled_at=self._lease.polled_at)

    def _read(
        self, files: Files, everything: bool
    ) -> tuple[list[RunWatchers], Iterator[Contents | FileError]]:
        now = time.monotonic()
        due = [poller for poller in self._pollers.values() if everything or poller.is_due(now)]
        reads = [
            (read, restrictions.folders_for(poller.run, read.path))
            for poller in due
            for read in poller.plan_reads(now)
        ]
        release_database()
        if reads or everything or now - self._asked_at >= _PING_SECONDS:
            self._asked_at = now
            if not reads:
                files.resolve("/")
        return due, iter(read_within(files, reads))

    def _fail(self, error: TailboardError) -> None:
        self._disconnect()
        cause = error.cause if isinstance(error, ConnectError) else None
        state = Connection.NEW_KEY if cause == Cause.NEW_KEY else Connection.UNREACHABLE
        if state != self._host.connection:
            logger.warning("Cannot read the files of the host %s: %s", self._host.name, error)
        self._record_attempt(state, str(error))
        self._failures += 1
        self._pause_seconds = backoff.backoff_seconds(self._failures, cause)

    def _record_attempt(self, state: str, error: str) -> bool:
        # A busy worker's polls are late, but that is no gap: loading all again would add to it.
        waited_seconds = self._pause_seconds + self._turns.take_waited_seconds()
        return connection_state.record_attempt(
            self._host, self._lease, state, error, waited_seconds=waited_seconds
        )

    def _record_errors(self) -> None:
        errors = {
            str(poller.run.pk): " ".join(dict.fromkeys(poller.errors.values()))
            for poller in self._pollers.values()
            if poller.errors
        }
        if errors != self._host.watcher_errors:
            self._lease.write(watcher_errors=errors)
            self._host.watcher_errors = errors

    def _connected_files(self) -> Files:
        if self._files is None:
            raise HostError(self._host.error or f"{self._host.name} is not connected yet.")
        return self._files

    def _disconnect(self) -> None:
        if self._files:
            self._files.close()
            self._files = None


class _DbReleasingFiles:
    """Files that give the database connection back before each call."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def __getattr__(self, name: str) -> Any:
        release_database()
        return getattr(self._files, name)
