"""Looks for the trainer in `/proc`. Rows and output are judged by the sweep, not the follower."""

import time
from collections.abc import Sequence

from django.db import transaction

from configsync.evidence import proc, processes
from configsync.evidence.models import ProcessWatch
from runs.errors import TailboardError
from runs.models import Run
from runs.remote.files import Contents, FileError, Files, HostError, Read
from runs.watchers import Fence

LOOK_SECONDS = 10
# On a login node with thousands of processes, a look must not take up the follower's time.
_REST_PER_BUSY_SECOND = 30


class EvidenceWatcher:
    def __init__(self, run: Run, fence: Fence) -> None:
        self._run = run
        self._fence = fence
        self._watch = None if run.frozen else ProcessWatch.objects.filter(run=run).first()
        self._next_look = 0.0
        self._seen: tuple[list[list[str]], str] | None = None

    def wants(self) -> Sequence[Read]:
        return []

    def take(self, results: Sequence[Contents | FileError], files: Files) -> None:
        started = time.monotonic()
        if self._watch is None or started < self._next_look:
            return
        families, error = [], ""
        try:
            families = proc.families(proc.scan(files, self._watch.pattern))
        except HostError:
            raise
        except TailboardError as refusal:
            error = f"The host's processes cannot be read. {refusal}"
        rest_seconds = (time.monotonic() - started) * _REST_PER_BUSY_SECOND
        self._next_look = started + max(LOOK_SECONDS, rest_seconds)

        # Workers come and go, and are news only if their command line is.
        seen = ([[family[0].identity, *family[-1].arguments] for family in families], error)
        if seen != self._seen:
            trainers = processes.describe(self._run, families, files)
            with transaction.atomic():
                self._fence.hold()
                processes.store(self._watch, trainers, [family[0] for family in families], error)
            self._seen = seen
