"""Reads a run's logs at each of its host's polls."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from django.db import transaction

from runs.hosts.watchers import Fence
from runs.logs import readability
from runs.logs.limits import MIB, TooSlow, Unreadable
from runs.logs.merged_tail import MergedTail
from runs.logs.names import Names
from runs.logs.tail import Tail
from runs.models import Run
from runs.remote.files import Contents, FileError, Files, Read
from runs.tailing import backfill, commit, merged_logs
from runs.tailing.appends import Append
from runs.tailing.commit import Committer
from runs.tailing.models import Log

_ASK_AGAIN_SECONDS = 5


class LogWatcher:
    def __init__(self, run: Run, fence: Fence) -> None:
        names = commit.names_of(run.pk)
        logs = Log.objects.filter(run=run, closed=False)
        self._logs = [
            (_WatchedFiles if log.files else _WatchedLog)(log, run, names, fence) for log in logs
        ]
        self._planned: list[Sequence[Read]] = []

    def plan_reads(self) -> Sequence[Read]:
        self._planned = [watched.plan_reads() for watched in self._logs]
        return [read for reads in self._planned for read in reads]

    def handle_results(
        self, results: Sequence[Contents | FileError], files: Files
    ) -> Iterator[Append]:
        remaining, is_behind = iter(results), False
        for watched, reads in zip(self._logs, self._planned, strict=True):
            own = list(islice(remaining, len(reads)))
            # A second logger waits for the first one's history, to see which metrics it repeats.
            if not (is_behind and watched.log.files) or watched.log.backfill_path:
                yield from watched.handle_results(own, files)
            is_behind |= bool(watched.log.files and watched.log.backfill_path)
        self._logs = [watched for watched in self._logs if not watched.log.closed]


class _WatchedLog:
    def __init__(self, log: Log, run: Run, names: Names, fence: Fence) -> None:
        self._host, self._fence = run.host, fence
        self._start(log, names)
        # Unknown until the first poll has shown whether there was a gap before it.
        self._at_end: bool | None = None

    def _start(self, log: Log, names: Names) -> None:
        self.log = log
        self._reader = commit.reader_of(log, names)
        self.tail = Tail(self._reader, commit.cursor_of(log))
        self._committer = Committer()
        self._asked_at = -math.inf
        self._unreadable: tuple[Contents | FileError, str] | None = None
        # For a file that has given no rows: its first bytes and size, and why it gave none.
        self._no_rows: tuple[object, str] = (None, "")
        # Trying a slow pattern at every poll would hold up the host's other runs.
        self._stopped = False

    def plan_reads(self) -> Sequence[Read]:
        return [self.tail.wants()]

    def handle_results(
        self, results: Sequence[Contents | FileError], files: Files
    ) -> Iterator[Append]:
        if self.log.backfill_path:
            self._await_backfill()
            return
        if self._stopped:
            return
        try:
            yield from self._read(results, files)
        except commit.CursorConflict:
            self._reload()
        if self.log.backfill_path:
            self._ask_for_backfill()

    def _read(self, results: Sequence[Contents | FileError], files: Files) -> Iterator[Append]:
        log, error, (result,) = self.log, "", results
        try:
            for advance in self.tail.poll(result, files, time.time()):
                backlog = self.tail.backlog
                self.log = yield from self._committer.commit(
                    self.log,
                    advance,
                    live=self._is_live() and not backlog,
                    backfill_path=backlog,
                    caught_up=advance.rest.at_end and not backlog,
                )
            error = self._why_no_rows(result, files)
        except (Unreadable, FileError) as refusal:
            error, self._stopped = str(refusal), isinstance(refusal, TooSlow)
            self._unreadable = (result, error) if isinstance(refusal, Unreadable) else None
        # The tail does not try the same bytes again at every poll.
        if self._unreadable and self._unreadable[0] == result:
            error = self._unreadable[1]
        self._at_end = not self.log.backfill_path
        status: dict[str, Any] = {"caught_up": self._at_end, "error": error}
        if self.log is log:
            there = result if isinstance(result, Contents) else None
            status["size_bytes"] = there.size if there else 0
            status["modified_at"] = commit.file_time(there.mtime) if there else None
        self._save_status(status)

    def _why_no_rows(self, result: Contents | FileError, files: Files) -> str:
        if self.log.rows or self.log.backfill_path or not isinstance(result, Contents):
            return ""
        start = result.parts[0], min(result.size, MIB)
        if start != self._no_rows[0]:
            self._no_rows = start, readability.check(self._reader, files) if result.size else ""
        return self._no_rows[1]

    def _is_live(self) -> bool:
        """Whether the rows were written since the poll before, so that now is their time."""
        if self._at_end is not None:
            return self._at_end
        since, last = self._host.watched_since, self.log.last_row_at
        return bool(self.log.caught_up and since and last and since < last)

    def _save_status(self, status: dict[str, Any]) -> None:
        if any(getattr(self.log, name) != value for name, value in status.items()):
            with transaction.atomic():
                self.log = commit.change(self.log, **status)
                # This comes second, since all other code locks the log before its host.
                self._fence.hold()

    def _await_backfill(self) -> None:
        if not Log.objects.filter(pk=self.log.pk, closed=False).exclude(backfill_path="").exists():
            self._reload()
        else:
            self._ask_for_backfill()

    def _ask_for_backfill(self) -> None:
        """The request is repeated, since it or its worker may be lost."""
        if time.monotonic() - self._asked_at >= _ASK_AGAIN_SECONDS:
            self._asked_at = time.monotonic()
            backfill.request(self.log.pk)

    def _reload(self) -> None:
        self._at_end = False
        if log := Log.objects.filter(pk=self.log.pk).first():
            self._start(log, commit.names_of(log.run_id))
        else:
            self.log.closed = True


class _WatchedFiles(_WatchedLog):
    """A log that a folder's layout names."""

    def _start(self, log: Log, names: Names) -> None:
        super()._start(log, names)
        self._merged = MergedTail(merged_logs.merger_of(log, names))

    def plan_reads(self) -> Sequence[Read]:
        return [] if self.log.backfill_path else self._merged.wants()

    def _read(self, results: Sequence[Contents | FileError], files: Files) -> Iterator[Append]:
        tail, merger = self._merged, self._merged.merger
        try:
            for advance in tail.poll(results, files, time.time()):
                self.log = yield from self._committer.commit(
                    self.log,
                    advance,
                    live=self._is_live() and not tail.backlog,
                    backfill_path=tail.backlog,
                    caught_up=not tail.backlog,
                    merge_state=merger.state.to_json(),
                )
            error = tail.error
        except TooSlow as refusal:
            error, self._stopped = str(refusal), True
        if len(self.log.files) == 1 and results and not self.log.repeated_metrics:
            error = error or self._why_no_rows(results[0], files)
        self._at_end = not tail.backlog
        self._save_status(
            {
                "caught_up": self._at_end,
                "error": error,
                "backfill_path": tail.backlog,
                "size_bytes": merger.size_bytes,
                "modified_at": None if merger.mtime is None else commit.file_time(merger.mtime),
            }
        )
