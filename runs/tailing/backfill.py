"""Reading a log that is far behind, in bounded slices, on a connection of its own.

The log watcher hands a log over by setting its `backfill_path`, and resumes once that is empty
again. Only the watcher decides what a changed file means. A backfill just stops.
"""

import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from typing import TypeVar

from celery import current_app
from django.db import transaction
from django.db.models import QuerySet

from runs.hosts.connections import connect
from runs.hosts.restrictions import restricted
from runs.locks import Deadline
from runs.logs import limits
from runs.logs.cursor import Cursor
from runs.logs.limits import Unreadable
from runs.logs.merged_tail import read_history
from runs.logs.parsing_process import ParsingProcess
from runs.logs.reader import Advance, Reader
from runs.logs.window import Window, windows
from runs.remote.files import FileError, Files, HostError
from runs.tailing import commit, merged_logs
from runs.tailing.models import Log

SLICE_BYTES = 8 * limits.MIB
_ROWS_OF_A_SLICE = 512
_LARGEST_SLICE_BYTES = 16 * limits.MIB
# After this long, the other logs in the queue get their turn.
TURN_SECONDS = 30
# From this much on, parsing in a second process saves more time than starting it takes.
OWN_PROCESS_BYTES = 128 * limits.MIB

_LEASE = timedelta(seconds=10)
_BUSY = Deadline("backfill_until")
_EXPIRES_SECONDS = 120

Item = TypeVar("Item")
_ReadOn = Callable[[Reader, Cursor, Iterator[Window]], Generator[Advance, None, None]]


def request(log_id: int) -> None:
    """Queue a task, unless one is running. The log watcher asks again if this one is lost."""

    def send() -> None:
        current_app.send_task(
            "runs.tailing.tasks.backfill_log", [log_id], expires=_EXPIRES_SECONDS, retry=False
        )

    if _behind(log_id).filter(_BUSY.is_free).exists():
        transaction.on_commit(send, robust=True)


def backfill(log_id: int) -> None:
    """Read for one turn. The lease only saves work: the log's version prevents duplicate rows."""
    if not _BUSY.claim(_behind(log_id), _LEASE):
        return
    logs = Log.objects.select_related("run__host").exclude(backfill_path="")
    if (log := logs.filter(pk=log_id).first()) is None:
        return
    try:
        with (
            _parser_for(log) as read_on,
            connect(log.run.host) as files,
            suppress(commit.CursorConflict),
        ):
            files = restricted(files, log.run)
            if (_read_files(log, files) if log.files else _read(log, files, read_on)).backfill_path:
                request(log_id)
    except HostError as error:
        # The log watcher asks again, and the next slice that is stored clears this.
        logs.filter(pk=log_id).update(
            error=f"Reading the log's history is paused, and will be retried. {error}",
            backfill_until=None,
        )


def _behind(log_id: int) -> QuerySet[Log]:
    return Log.objects.filter(pk=log_id, closed=False).exclude(backfill_path="")


@contextmanager
def _parser_for(log: Log) -> Iterator[_ReadOn]:
    if log.files or log.size_bytes - log.read_bytes < OWN_PROCESS_BYTES:
        yield Reader.read_on
    else:
        with closing(ParsingProcess()) as process:
            yield process.read_on


def _read(log: Log, files: Files, read_on: _ReadOn) -> Log:
    reader = commit.reader_of(log, commit.names_of(log.run_id))
    cursor, path = commit.cursor_of(log), log.backfill_path
    turn_ends = time.monotonic() + TURN_SECONDS
    at_end = False
    # The log watcher will get the same error, and it shows the error to the user.
    with suppress(FileError, Unreadable):
        # Nothing can be parsed until the first slice is in, so it is a small one.
        first = Window.read(files, path, cursor.offset, SLICE_BYTES // 4)
        length = _slice_bytes(cursor)
        # One slice is fetched while the one before is parsed, and the one before that stored.
        with (
            closing(_ahead(windows(files, path, first, length))) as slices,
            closing(read_on(reader, cursor, slices)) as parsed,
            closing(_ahead(parsed)) as advances,
        ):
            for advance in advances:
                log = commit.commit_rows(log, advance, live=False)
                _BUSY.extend(Log.objects.filter(pk=log.pk), _LEASE)
                at_end = path == log.path and log.read_bytes == advance.rest.size
                if time.monotonic() > turn_ends and not at_end:
                    return commit.change(log, backfill_until=None)
    return commit.change(log, backfill_until=None, backfill_path="", caught_up=at_end)


def _slice_bytes(cursor: Cursor) -> int:
    """Each slice costs some time for each metric, so a log of long rows gets larger slices."""
    wanted = _ROWS_OF_A_SLICE * cursor.offset // max(cursor.rows, 1)
    return min(max(wanted, SLICE_BYTES), _LARGEST_SLICE_BYTES) if cursor.rows else SLICE_BYTES


def _read_files(log: Log, files: Files) -> Log:
    merger = merged_logs.merger_of(log, commit.names_of(log.run_id))
    turn_ends = time.monotonic() + TURN_SECONDS
    # The log watcher will get the same errors, and it shows them to the user.
    for advance in read_history(merger, files, SLICE_BYTES, errors=[]):
        log = commit.commit_rows(log, advance, live=False, merge_state=merger.state.to_json())
        _BUSY.extend(Log.objects.filter(pk=log.pk), _LEASE)
        if time.monotonic() > turn_ends:
            return commit.change(log, backfill_until=None)
    at_end = log.read_bytes == merger.size_bytes
    return commit.change(log, backfill_until=None, backfill_path="", caught_up=at_end)


def _ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Make each item in another thread, while the caller works on the one before."""
    with ThreadPoolExecutor(1, "read-ahead") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
