"""Who follows a host: whoever holds its lease, by the database's clock."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta

from django import db
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from runs.hosts.models import Connection, Host

TERM = timedelta(seconds=15)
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
        # Set when this worker has more than its share, and another should have the host.
        self.is_surplus = False

    def claim(self) -> bool:
        free = unfollowed().filter(pk=self.host_id)
        until = Now() + TERM
        return bool(free.update(lease_token=self.token, lease_until=until, follower=this_worker()))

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


def this_worker() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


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
