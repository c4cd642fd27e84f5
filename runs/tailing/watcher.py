"""Reads a run's logs at each of its host's polls."""

import math
import time
from collections.abc import Sequence
from typing import Any

from django.db import transaction

from runs.logs.limits import TooSlow, Unreadable
from runs.logs.names import Names
from runs.logs.tail import Tail
from runs.models import Run
from runs.remote.files import Contents, FileError, Files, Read
from runs.tailing import backfill, progress
from runs.tailing.live import Committer
from runs.tailing.models import Log
from runs.watchers import Fence

_ASK_AGAIN_SECONDS = 5


class LogWatcher:
    def __init__(self, run: Run, fence: Fence) -> None:
        names = progress.names_of(run.pk)
        logs = Log.objects.filter(run=run, closed=False)
        self._logs = [_Watched(log, run, names, fence) for log in logs]

    def wants(self) -> Sequence[Read]:
        return [watched.tail.wants() for watched in self._logs]

    def take(self, results: Sequence[Contents | FileError], files: Files) -> None:
        for watched, result in zip(self._logs, results, strict=True):
            watched.take(result, files)
        self._logs = [watched for watched in self._logs if not watched.log.closed]


class _Watched:
    def __init__(self, log: Log, run: Run, names: Names, fence: Fence) -> None:
        self._host, self._fence = run.host, fence
        self._start(log, names)
        # Unknown until the first poll has shown whether there was a gap before it.
        self._at_end: bool | None = None

    def _start(self, log: Log, names: Names) -> None:
        self.log = log
        self.tail = Tail(progress.reader_of(log, names), progress.cursor_of(log))
        self._committer = Committer()
        self._asked_at = -math.inf
        self._refusal: tuple[Contents | FileError, str] | None = None
        # Trying a slow pattern at every poll would hold up the host's other runs.
        self._stopped = False

    def take(self, result: Contents | FileError, files: Files) -> None:
        if self.log.backfill_path:
            self._await_backfill()
            return
        if self._stopped:
            return
        try:
            self._read(result, files)
        except progress.Overtaken:
            self._reload()
        if self.log.backfill_path:
            self._ask_for_backfill()

    def _read(self, result: Contents | FileError, files: Files) -> None:
        log, error = self.log, ""
        try:
            for advance in self.tail.poll(result, files, time.time()):
                backlog = self.tail.backlog
                self.log = self._committer.commit(
                    self.log,
                    advance,
                    live=self._is_live() and not backlog,
                    backfill_path=backlog,
                    caught_up=advance.rest.at_end and not backlog,
                )
        except (Unreadable, FileError) as refusal:
            error, self._stopped = str(refusal), isinstance(refusal, TooSlow)
            self._refusal = (result, error) if isinstance(refusal, Unreadable) else None
        # The tail does not try the same bytes again at every poll.
        if self._refusal and self._refusal[0] == result:
            error = self._refusal[1]
        self._at_end = not self.log.backfill_path
        status: dict[str, Any] = {"caught_up": self._at_end, "error": error}
        if self.log is log:
            there = result if isinstance(result, Contents) else None
            status["size_bytes"] = there.size if there else 0
            status["modified_at"] = progress.file_time(there.mtime) if there else None
        self._note(status)

    def _is_live(self) -> bool:
        """Whether the rows were written since the poll before, so that now is their time."""
        if self._at_end is not None:
            return self._at_end
        since, last = self._host.watched_since, self.log.last_row_at
        return bool(self.log.caught_up and since and last and since < last)

    def _note(self, status: dict[str, Any]) -> None:
        if any(getattr(self.log, name) != value for name, value in status.items()):
            with transaction.atomic():
                self.log = progress.change(self.log, **status)
                # Second, since everyone else locks the log before its host.
                self._fence.hold()

    def _await_backfill(self) -> None:
        if not Log.objects.filter(pk=self.log.pk, closed=False).exclude(backfill_path="").exists():
            self._reload()
        else:
            self._ask_for_backfill()

    def _ask_for_backfill(self) -> None:
        """Again and again, since the request or its worker may be lost."""
        if time.monotonic() - self._asked_at >= _ASK_AGAIN_SECONDS:
            self._asked_at = time.monotonic()
            backfill.request(self.log.pk)

    def _reload(self) -> None:
        self._at_end = False
        if log := Log.objects.filter(pk=self.log.pk).first():
            self._start(log, progress.names_of(log.run_id))
        else:
            self.log.closed = True
