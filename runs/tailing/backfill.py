"""Reading a log that is far behind, in bounded slices, on a connection of its own.

The follower hands a log over by setting its `backfill_path`, and takes it back once that is
empty again. It alone decides what a changed file means: a backfill just stops.
"""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from typing import TypeVar

from celery import current_app
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from runs.hosts.connections import connect
from runs.logs import limits
from runs.logs.limits import Unreadable
from runs.logs.window import Window, windows
from runs.remote.files import FileError, Files, HostError
from runs.tailing import progress
from runs.tailing.models import Log

SLICE_BYTES = 8 * limits.MIB
# After this long, the other logs in the queue get their turn.
TURN_SECONDS = 30

_LEASE = timedelta(seconds=10)
_EXPIRES_SECONDS = 120

Item = TypeVar("Item")


def request(log_id: int) -> None:
    """Queue a task, unless one is at work. The follower asks again if this one is lost."""

    def send() -> None:
        current_app.send_task(
            "runs.tailing.tasks.backfill_log", [log_id], expires=_EXPIRES_SECONDS, retry=False
        )

    if _unclaimed(log_id).exists():
        transaction.on_commit(send, robust=True)


def backfill(log_id: int) -> None:
    """One turn. The lease only saves work: the cursor's version is what keeps rows single."""
    if not _unclaimed(log_id).update(backfill_until=Now() + _LEASE):
        return
    logs = Log.objects.select_related("run__host").exclude(backfill_path="")
    if (log := logs.filter(pk=log_id).first()) is None:
        return
    try:
        with connect(log.run.host) as files, suppress(progress.Overtaken):
            if _read(log, files).backfill_path:
                request(log_id)
    except HostError as error:
        # The follower asks again, and the next slice that is stored clears this.
        logs.filter(pk=log_id).update(
            error=f"The backfill is held up: {error}", backfill_until=None
        )


def _unclaimed(log_id: int) -> QuerySet[Log]:
    free = Q(backfill_until=None) | Q(backfill_until__lt=Now())
    return Log.objects.filter(free, pk=log_id, closed=False).exclude(backfill_path="")


def _read(log: Log, files: Files) -> Log:
    reader = progress.reader_of(log, progress.names_of(log.run_id))
    cursor, path = progress.cursor_of(log), log.backfill_path
    turn_ends = time.monotonic() + TURN_SECONDS
    at_end = False
    # The follower meets the same refusal, and shows it.
    with suppress(FileError, Unreadable):
        # Nothing can be parsed until the first slice is in, so it is a small one.
        first = Window.read(files, path, cursor.offset, SLICE_BYTES // 4)
        # One slice is fetched while the one before is parsed, and the one before that stored.
        with (
            closing(_ahead(windows(files, path, first, SLICE_BYTES))) as slices,
            closing(_ahead(reader.read_on(cursor, slices))) as advances,
        ):
            for advance in advances:
                log = progress.commit(log, advance, live=False)
                Log.objects.filter(pk=log.pk).update(backfill_until=Now() + _LEASE)
                at_end = path == log.path and log.read_bytes == advance.rest.size
                if time.monotonic() > turn_ends and not at_end:
                    return progress.change(log, backfill_until=None)
    return progress.change(log, backfill_until=None, backfill_path="", caught_up=at_end)


def _ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Make each item in another thread, while the caller works on the one before."""
    with ThreadPoolExecutor(1, "read-ahead") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
