"""Reads a run's heartbeat file, its disk and its Slurm job, each at its own slow pace."""

import hashlib
import shlex
import time
from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from runs.alerts import disks
from runs.alerts.models import Pulse
from runs.models import Run
from runs.remote.files import Contents, FileError, Files, Read, Span
from runs.watchers import Fence

_HEARTBEAT_BYTES = 4096
_FRESH_HEARTBEAT_SECONDS = 300
_SQUEUE_TIMEOUT_SECONDS = 10


class _Every:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next = 0.0

    def due(self) -> bool:
        if (now := time.monotonic()) < self._next:
            return False
        self._next = now + self._seconds
        return True


class PulseWatcher:
    def __init__(self, run: Run, fence: Fence) -> None:
        self._run = run
        self._fence = fence
        self._pulse = Pulse.objects.filter(run=run).first() or Pulse(run=run)
        self._disks = disks.Disks(run, fence)
        self._heartbeat_turn = _Every(5)
        self._disk_turn = _Every(30)
        # Clusters ask their users not to poll the scheduler often.
        self._slurm_turn = _Every(60)

    def wants(self) -> Sequence[Read]:
        if self._run.heartbeat_path and not self._run.frozen and self._heartbeat_turn.due():
            return [Read(self._run.heartbeat_path, (Span(-_HEARTBEAT_BYTES, _HEARTBEAT_BYTES),))]
        return []

    def take(self, results: Sequence[Contents | FileError], files: Files) -> None:
        if self._run.frozen:
            return
        if results and isinstance(results[0], Contents):
            self._take_heartbeat(results[0])
        if self._disk_turn.due():
            self._disks.check(files)
        if self._run.slurm_job and self._slurm_turn.due():
            self._ask_slurm(files)

    def _take_heartbeat(self, contents: Contents) -> None:
        digest = hashlib.sha256(f"{contents.mtime} ".encode() + contents.parts[0]).hexdigest()
        if digest == self._pulse.heartbeat_digest:
            return
        # A change is a beat whatever the host's clock says. At first sight only its age can tell.
        if self._pulse.heartbeat_digest or time.time() - contents.mtime < _FRESH_HEARTBEAT_SECONDS:
            self._save(heartbeat_digest=digest, heartbeat_at=timezone.now())
        else:
            self._save(heartbeat_digest=digest)

    def _ask_slurm(self, files: Files) -> None:
        jobs = shlex.quote(f"--jobs={self._run.slurm_job}")
        # The inner limit keeps a slow scheduler from costing the host its connection.
        result = files.run(
            f"timeout {_SQUEUE_TIMEOUT_SECONDS} squeue --noheader --format=state=%T {jobs}"
        )
        if result.status != 0 and "Invalid job id" not in result.output:
            return
        lines = result.output.split()
        states = [line.removeprefix("state=") for line in lines if line.startswith("state=")]
        # An array job has a line for each task.
        state = "RUNNING" if "RUNNING" in states else next(iter(states), "GONE")
        if state.isidentifier() and state[:40] != self._pulse.slurm_state:
            self._save(slurm_state=state[:40], slurm_changed_at=timezone.now())

    def _save(self, **fields: object) -> None:
        with transaction.atomic():
            self._fence.hold()
            self._pulse, _ = Pulse.objects.update_or_create(run=self._run, defaults=fields)
