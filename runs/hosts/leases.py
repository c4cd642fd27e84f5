"""Leases, which make sure that only one worker polls each host. They use the database's clock.

One thread in each worker renews its leases, and hands hosts over to less busy workers.
"""

import logging
import os
import socket
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from django import db
from django.db.models import Q, QuerySet

from runs.hosts import balancing
from runs.hosts.connections import release_database
from runs.hosts.models import Connection, Host
from runs.locks import Deadline
from runs.models import Run

TERM = timedelta(seconds=15)
_LEASED = Deadline("lease_until")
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

logger = logging.getLogger(__name__)

_RENEW_SECONDS = 1
# Far longer than any deadline. A follower this late is stuck, and another should take over.
STUCK_SECONDS = 300


class LeaseLost(Exception):
    """Another follower has the host now, or it was paused or deleted."""


class Lease:
    def __init__(self, host_id: int) -> None:
        self.host_id = host_id
        self.token = uuid.uuid4()
        # The follower sets these, and each renewal writes them.
        self.polled_at: datetime | None = None
        self.attempted_at: datetime | None = None
        # By `time.monotonic`: when the follower should next poll.
        self.expected_at = time.monotonic()
        # Each renewal sets these, and `changed` when one has changed.
        self.revision = -1
        self.lost = False
        self.changed = threading.Event()
        # The host's own watchers wait on this, which is notified at each new revision.
        self.revised = threading.Condition()
        # Set when this worker has more than its share, and another should have the host.
        self.is_surplus = False

    def claim(self) -> bool:
        free = unfollowed().filter(pk=self.host_id)
        return _LEASED.extend(free, TERM, lease_token=self.token, follower=this_worker())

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


class LeaseRenewer:
    """Renews this process's leases, even while their followers wait on hosts that hang."""

    def __init__(self) -> None:
        self.stopping = False
        self._leases: set[Lease] = set()
        self._lock = threading.Lock()
        self._running = False
        self._workers = 1

    @contextmanager
    def renewing(self, lease: Lease) -> Iterator[None]:
        with self._lock:
            self._leases.add(lease)
            if not self._running:
                self._running = True
                threading.Thread(target=self._renew_in_loop, name="leases", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._leases.discard(lease)

    @property
    def hosts(self) -> int:
        """How many hosts this process follows."""
        return len(self._leases)

    def stop(self) -> None:
        """Tell every follower in this process to end. Safe in a signal handler."""
        self.stopping = True

    def share_among(self, workers: int) -> None:
        """At the next renewal, hand over hosts if this worker has more than its share."""
        self._workers = workers

    def _renew_in_loop(self) -> None:
        failing = False
        while leases := self._current():
            try:
                renew(leases)
                self._mark_surplus(leases)
                failing = False
            except db.Error as error:
                if not failing:
                    logger.warning("Cannot renew the hosts' leases: %s", error)
                failing = True
            finally:
                release_database()
            if self.stopping:
                for lease in leases:
                    lease.changed.set()
            time.sleep(_RENEW_SECONDS)

    def _mark_surplus(self, leases: list[Lease]) -> None:
        # The count is used once, since a worker may be gone by the next renewal.
        workers, self._workers = self._workers, 1
        if workers < 2:
            return
        staying = {lease.host_id: lease for lease in leases if not lease.is_surplus}
        # While a host is on its way to a worker, that worker's load is not known.
        if len(staying) < len(leases) or unfollowed().exists():
            return
        own, others = {}, Counter[str]()
        hosts = Host.objects.exclude(connection=Connection.PAUSED)
        runs = Counter(Run.objects.unfrozen().values_list("host", flat=True))
        for host_id, worker in hosts.values_list("pk", "follower"):
            load = balancing.HOST_LOAD + runs[host_id]
            if host_id in staying:
                own[host_id] = load
            elif worker != this_worker():
                others[worker] += load
        idle = [0] * (workers - 1 - len(others))
        for host_id in balancing.surplus(own, [*others.values(), *idle]):
            staying[host_id].is_surplus = True
            staying[host_id].changed.set()

    def _current(self) -> list[Lease]:
        with self._lock:
            late = time.monotonic() - STUCK_SECONDS
            for lease in [lease for lease in self._leases if lease.expected_at < late]:
                logger.error(
                    "The thread that polls host %d is stuck, and is replaced.", lease.host_id
                )
                lease.lost = True
                self._leases.remove(lease)
            self._running = bool(self._leases)
            return list(self._leases)


def this_worker() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def unfollowed() -> QuerySet[Host]:
    free = Q(lease_token=None) | _LEASED.is_free
    return Host.objects.filter(free).exclude(connection=Connection.PAUSED)


def revoke(hosts: QuerySet[Host]) -> None:
    _LEASED.release(hosts, lease_token=None, follower="")


def renew(leases: Sequence[Lease]) -> None:
    """Renew all in one statement, which also writes the poll times and reads the revisions."""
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
            lease.changed.set()
            with lease.revised:
                lease.revised.notify_all()


renewer = LeaseRenewer()
