"""One worker's leases: keeping them, and giving up those beyond its share."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django import db

from runs.hosts.connections import release_database
from runs.hosts.leases import Lease, renew
from runs.hosts.models import Connection, Host

logger = logging.getLogger(__name__)

_RENEW_SECONDS = 1
# Far longer than any deadline. A follower this late is stuck, and another should take over.
STUCK_SECONDS = 300


class _Keeper:
    """Renews this process's leases, even while their followers wait on frozen hosts."""

    def __init__(self) -> None:
        self.stopping = False
        self._leases: set[Lease] = set()
        self._lock = threading.Lock()
        self._running = False
        self._workers = 1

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

    def share_among(self, workers: int) -> None:
        """At the next renewal, hand over the hosts beyond an equal share."""
        self._workers = workers

    def _keep(self) -> None:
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
                    lease.news.set()
            time.sleep(_RENEW_SECONDS)

    def _mark_surplus(self, leases: list[Lease]) -> None:
        # The count is used once, since a worker may be gone by the next renewal.
        workers, self._workers = self._workers, 1
        if workers < 2:
            return
        share = math.ceil(Host.objects.exclude(connection=Connection.PAUSED).count() / workers)
        staying = [lease for lease in leases if not lease.is_surplus]
        # One host over is not worth a new connection.
        for lease in staying[share:] if len(staying) > share + 1 else ():
            lease.is_surplus = True
            lease.news.set()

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
