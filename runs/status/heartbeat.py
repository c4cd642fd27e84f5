"""Reads a run's heartbeat file."""

import hashlib
import time
from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from runs.alerts.models import Pulse
from runs.hosts.watchers import Fence
from runs.models import Run
from runs.remote.files import Contents, FileError, FileMissing, Files, Read, Span
from runs.text import sanitize

_HEARTBEAT_BYTES = 4096
_READ_EVERY_SECONDS = 5
_FRESH_HEARTBEAT_SECONDS = 300


class HeartbeatWatcher:
    def __init__(self, run: Run, fence: Fence) -> None:
        self._run = run
        self._fence = fence
        self._pulse = Pulse.objects.filter(run=run).first() or Pulse(run=run)
        self._due_at = 0.0

    def plan_reads(self) -> Sequence[Read]:
        if self._run.heartbeat_path and not self._run.frozen and time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + _READ_EVERY_SECONDS
            return [Read(self._run.heartbeat_path, (Span(-_HEARTBEAT_BYTES, _HEARTBEAT_BYTES),))]
        return []

    def handle_results(self, results: Sequence[Contents | FileError], files: Files) -> None:
        if self._run.frozen:
            return
        if results:
            self._record_heartbeat_error(results[0])
        if results and isinstance(results[0], Contents):
            self._record_heartbeat(results[0])

    def _record_heartbeat_error(self, result: Contents | FileError) -> None:
        error = "" if isinstance(result, Contents | FileMissing) else sanitize(str(result))
        if error != self._run.heartbeat_error:
            with transaction.atomic():
                self._fence.hold()
                same = Run.objects.filter(pk=self._run.pk, heartbeat_path=self._run.heartbeat_path)
                same.update(heartbeat_error=error)
            self._run.heartbeat_error = error

    def _record_heartbeat(self, contents: Contents) -> None:
        digest = hashlib.sha256(f"{contents.mtime} ".encode() + contents.parts[0]).hexdigest()
        if digest == self._pulse.heartbeat_digest:
            return
        # A changed file is a heartbeat, whatever the host's clock says. At the first read there is
        # nothing to compare with, so the file's age decides.
        if self._pulse.heartbeat_digest or time.time() - contents.mtime < _FRESH_HEARTBEAT_SECONDS:
            self._save(heartbeat_digest=digest, heartbeat_at=timezone.now())
        else:
            self._save(heartbeat_digest=digest)

    def _save(self, **fields: object) -> None:
        with transaction.atomic():
            self._fence.hold()
            self._pulse, _ = Pulse.objects.update_or_create(run=self._run, defaults=fields)
