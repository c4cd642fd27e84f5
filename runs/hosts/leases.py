"""Who follows a host: whoever holds its lease, by the database's clock."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from django import db
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from runs.hosts.connections import release_database
from runs.hosts.models import Connection, Host

logger = logging.getLogger(__name__)

TERM = timedelta(seconds=15)
_RENEW_SECONDS = 1
# Far longer than any deadline. A follower this late is stuck, and another should take over.
STUCK_SECONDS = 300
# A row that another transaction is changing is skipped, so that it holds up no other host.
_RENEW = """
    WITH held AS (
        SELECT * FROM unnest(%s::uuid[], %s::timestamptz[], %s::timestamptz[])
            AS held (lease_token, polled_at, attempted_at)
    ), renewed AS (
        UPDATE hosts_host AS host
        SET lease_until = statement_timestamp() + make_interval(secs => %s),
            polled_at = greatest(host.polled_at, held.polled_at),
            attempted_at = greatest(host.attempted_at, held.attempted_at)
        FROM held
        WHERE host.lease_token = held.lease_token AND host.id IN (
            SELECT id FROM hosts_host WHERE lease_token IN (SELECT lease_token FROM held)
            FOR NO KEY UPDATE SKIP LOCKED
        )
    )
    SELECT lease_token, revision FROM hosts_host JOIN held USING (lease_token)
"""


class LeaseLost(Exception):
    """Another follower has the host now, or it was paused or deleted."""


class Lease:
    def __init__(self, host_id: int) -> None:
        self.host_id = host_id
        self.token = uuid.uuid4()
        # The follower sets these, and each renewal writes them.
        self.polled_at: datetime | None = None
        self.attempted_at: datetime | None = None
        # By `time.monotonic`: when the follower should next come round.
        self.expected_at = time.monotonic()
        # Each renewal sets these, and `news` when one has changed.
        self.revision = -1
        self.lost = False
        self.news = threading.Event()

    def claim(self, *, by_force: bool = False) -> bool:
        hosts = Host.objects.exclude(connection=Connection.PAUSED) if by_force else unfollowed()
        return bool(
            hosts.filter(pk=self.host_id).update(
                lease_token=self.token,
                lease_until=Now() + TERM,
                follower=f"{socket.gethostname()}:{os.getpid()}",
            )
        )

    def hold(self) -> None:
        """Inside a transaction: raise unless this is still the host's lease, and keep it so.

        The lock holds off a change of the token until the commit, but no other update.
        """
        with db.connection.cursor() as cursor:
            cursor.execute(
                "SELECT FROM hosts_host WHERE lease_token = %s FOR KEY SHARE", [self.token]
            )
            if not cursor.rowcount:
                raise LeaseLost

    def write(self, **fields: object) -> None:
        if not Host.objects.filter(lease_token=self.token).update(**fields):
            raise LeaseLost

    def release(self) -> None:
        renew([self])
        revoke(Host.objects.filter(lease_token=self.token))


def unfollowed() -> QuerySet[Host]:
    free = Q(lease_token=None) | Q(lease_until__lt=Now())
    return Host.objects.filter(free).exclude(connection=Connection.PAUSED)


def revoke(hosts: QuerySet[Host]) -> None:
    hosts.update(lease_token=None, lease_until=Now(), follower="")


def renew(leases: Sequence[Lease]) -> None:
    """One statement for all: it also carries the polls' times out, and the revisions back."""
    tokens = [lease.token for lease in leases]
    polls = [lease.polled_at for lease in leases]
    attempts = [lease.attempted_at for lease in leases]
    with db.connection.cursor() as cursor:
        cursor.execute(_RENEW, [tokens, polls, attempts, TERM.seconds])
        revisions = dict(cursor.fetchall())
    for lease in leases:
        if (revision := revisions.get(lease.token)) != lease.revision:
            lease.lost = revision is None
            lease.revision = lease.revision if revision is None else revision
            lease.news.set()


class _Keeper:
    """Renews this process's leases, even while their followers wait on frozen hosts."""

    def __init__(self) -> None:
        self.stopping = False
        self._leases: set[Lease] = set()
        self._lock = threading.Lock()
        self._running = False

    @contextmanager
    def keeping(self, lease: Lease) -> Iterator[None]:
        with self._lock:
            self._leases.add(lease)
            if not self._running:
                self._running = True
                threading.Thread(target=self._keep, name="leases", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._leases.discard(lease)

    def stop(self) -> None:
        """Tell every follower in this process to end. Safe in a signal handler."""
        self.stopping = True

    def _keep(self) -> None:
        failing = False
        while leases := self._current():
            try:
                renew(leases)
                failing = False
            except db.Error as error:
                if not failing:
                    logger.warning("Cannot renew the hosts' leases: %s", error)
                failing = True
            finally:
                release_database()
            if self.stopping:
                for lease in leases:
                    lease.news.set()
            time.sleep(_RENEW_SECONDS)

    def _current(self) -> list[Lease]:
        with self._lock:
            late = time.monotonic() - STUCK_SECONDS
            for lease in [lease for lease in self._leases if lease.expected_at < late]:
                logger.error("The follower of host %d is stuck, and is replaced.", lease.host_id)
                lease.lost = True
                self._leases.remove(lease)
            self._running = bool(self._leases)
            return list(self._leases)


keeper = _Keeper()
