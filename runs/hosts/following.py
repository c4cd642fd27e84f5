"""Following a host: one connection, and all its runs' files about once a second."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from copy import copy
from typing import Any, cast

from celery import current_app
from django import db
from django.db import transaction
from django.utils import timezone

from runs.errors import TailboardError
from runs.hosts import attendance, leases, pace
from runs.hosts.connections import open_files, release_database
from runs.hosts.crew import Crew
from runs.hosts.keeping import keeper
from runs.hosts.leases import Lease, LeaseLost
from runs.hosts.models import Connection, Host
from runs.remote.faults import Cause, ConnectError
from runs.remote.files import Contents, FileError, Files

logger = logging.getLogger(__name__)

# With nothing to read, the host is still asked this often whether it is there.
_PING_SECONDS = 5
_PASSES = 10
_REVISE = """
    UPDATE hosts_host
    SET revision = revision + 1, revised_runs = jsonb_insert(revised_runs - 199, '{0}', %s::jsonb)
    WHERE id = %s
"""


def refresh(host_id: int, run_id: int | None = None) -> None:
    """Once this transaction commits, the follower makes a run's watchers again, or all runs'."""
    with db.connection.cursor() as cursor:
        cursor.execute(_REVISE, [json.dumps(run_id), host_id])

    def start_if_unfollowed() -> None:
        if leases.unfollowed().filter(pk=host_id).exists():
            start(host_id)

    transaction.on_commit(start_if_unfollowed, robust=True)


def start(host_id: int, shunned: str = "", passes: int = 0) -> None:
    current_app.send_task("runs.hosts.tasks.follow", [host_id, shunned, passes], retry=False)


def follow(host_id: int, shunned: str = "", passes: int = 0) -> None:
    """Follow the host until its lease is lost or the worker stops. Returns at once if held.

    `shunned` is the worker that handed the host over. It passes the request on, a few times.
    """
    if passes and shunned == leases.this_worker():
        start(host_id, shunned, passes - 1)
        return
    lease = Lease(host_id)
    if keeper.stopping or not lease.claim():
        return
    follower = Follower(Host.objects.get(pk=host_id), lease)
    with keeper.keeping(lease), closing(follower), suppress(LeaseLost):
        follower.run()
    if lease.is_surplus:
        start(host_id, leases.this_worker(), _PASSES)


class Follower:
    def __init__(self, host: Host, lease: Lease) -> None:
        self._host = copy(host)
        self._lease = lease
        self._revision: int | None = None
        self._files: Files | None = None
        self._crews: dict[int, Crew] = {}
        self._asked_at = 0.0
        self._failures = 0
        self._pause_seconds = host.interval_seconds

    def run(self) -> None:
        out_of_turn = True
        while not (keeper.stopping or self._lease.is_surplus):
            started = time.monotonic()
            self._lease.news.clear()
            try:
                self.step()
            except (db.OperationalError, db.InterfaceError) as error:
                if self._revision is not None:
                    logger.warning("Following %s waits for Postgres: %s", self._host.name, error)
                # A commit's outcome may be unknown, so all is read from the database again.
                self._revision = None
            release_database()
            busy_seconds = 0 if self._failures else time.monotonic() - started
            self._lease.expected_at = time.monotonic() + self._pause_seconds
            rest_seconds = pace.rest_seconds(
                self._pause_seconds, busy_seconds, scatter=out_of_turn and not self._failures
            )
            out_of_turn = self._lease.news.wait(rest_seconds) or busy_seconds > self._pause_seconds

    def close(self) -> None:
        self._disconnect()
        # Failing that, it runs out by itself.
        with suppress(db.Error):
            self._lease.release()

    def step(self, *, everything: bool = False) -> None:
        """One poll, of the runs that are due one or of all."""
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
            # In place, since the runs that keep their watchers refer to it.
            host.refresh_from_db(from_queryset=Host.objects.filter(lease_token=self._lease.token))
        except Host.DoesNotExist:
            raise LeaseLost from None
        host.attempted_at = self._lease.attempted_at or host.attempted_at
        host.polled_at = self._lease.polled_at or host.polled_at
        revised = None if since is None else host.runs_revised_since(since)
        runs = host.runs.filter(archived=False).order_by("pk")
        before, now = self._crews, time.monotonic()
        if revised is None:
            crews = {}
        else:
            crews = {pk: crew for pk, crew in before.items() if pk not in revised}
            runs = runs.filter(pk__in=revised)
        for run in runs:
            changed_at = before[run.pk].changed_at if run.pk in before else now
            crews[run.pk] = Crew(run, self._lease, changed_at)
        self._crews, self._revision = crews, host.revision

    def _poll(self, everything: bool) -> None:
        files = self._files = self._files or open_files(self._host)
        was_current = self._host.is_current
        due, results = self._read(files, everything)
        self._failures = 0
        if self._note(Connection.CONNECTED, "") and self._lease.polled_at:
            # Watchers take what they remember to be one poll old, so new ones start after a gap.
            self._load(since=None)
            due, results = self._read(files, everything=True)
        self._pause_seconds = self._host.interval_seconds
        self._host.polled_at = timezone.now()
        for crew in due:
            crew.take(results, cast(Files, _Patient(files)))
        self._record_errors()
        self._lease.polled_at = timezone.now()
        if not was_current:
            # The next renewal would write it, but until then the runs would look unknown.
            self._lease.write(polled_at=self._lease.polled_at)

    def _read(
        self, files: Files, everything: bool
    ) -> tuple[list[Crew], Iterator[Contents | FileError]]:
        now = time.monotonic()
        due = [crew for crew in self._crews.values() if everything or crew.is_due(now)]
        reads = [read for crew in due for read in crew.wants(now)]
        release_database()
        if reads or everything or now - self._asked_at >= _PING_SECONDS:
            self._asked_at = now
            if not reads:
                files.resolve("/")
        return due, iter(files.read_many(reads))

    def _fail(self, error: TailboardError) -> None:
        self._disconnect()
        cause = error.cause if isinstance(error, ConnectError) else None
        state = Connection.NEW_KEY if cause == Cause.NEW_KEY else Connection.UNREACHABLE
        if state != self._host.connection:
            logger.warning("Cannot follow %s: %s", self._host.name, error)
        self._note(state, str(error))
        self._failures += 1
        self._pause_seconds = pace.backoff_seconds(self._failures, cause)

    def _note(self, state: str, error: str) -> bool:
        return attendance.note(
            self._host, self._lease, state, error, waited_seconds=self._pause_seconds
        )

    def _record_errors(self) -> None:
        errors = {
            str(crew.run.pk): f"{'; '.join(crew.errors.values())}: see the worker's log."
            for crew in self._crews.values()
            if crew.errors
        }
        if errors != self._host.watcher_errors:
            self._lease.write(watcher_errors=errors)
            self._host.watcher_errors = errors

    def _disconnect(self) -> None:
        if self._files:
            self._files.close()
            self._files = None


class _Patient:
    """Files that give the database connection back before each call."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def __getattr__(self, name: str) -> Any:
        release_database()
        return getattr(self._files, name)
