"""Reads a host's GPUs. It never has more than one `nvidia-smi` on the host."""

import time

from django.db import transaction
from django.utils import timezone

from runs.discovery.cgroups import read_texts
from runs.hosts.models import Host
from runs.hosts.watchers import Fence
from runs.remote.files import Files
from runs.remote.read_only import ReadOnlyCommand
from runs.vitals import history, nvidia
from runs.vitals.idle import IdleDetector
from runs.vitals.models import Gpu, GpuStatus

_SECONDS = 15
# With the system's `ssh`, each command may be a new sign-in.
_SYSTEM_SSH_SECONDS = 30
_NO_GPU_SECONDS = 60
_MAX_SECONDS = 600
# This keeps the command under 0.8% of a core, whatever the driver and the login shell cost.
_REST_PER_CPU_SECOND = 125
_STILL_HUNG = (
    "`nvidia-smi` is stuck on the host, as process {}, so the GPU driver may be stuck too. "
    "Tailboard starts no other until it ends."
)


class GpuWatcher:
    can_wait = True

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._idle = IdleDetector()
        self._due_at = 0.0
        self._hangs = 0

    def load(self, host: Host) -> None:
        self._host = host
        self._status = GpuStatus.objects.filter(host=host).first() or GpuStatus(host=host)
        self._idle.load(host)

    def check(self, files: Files) -> float:
        if time.monotonic() >= self._due_at:
            self.read(files)
        return self._due_at - time.monotonic()

    def read(self, files: Files) -> None:
        # This raises while the host is not connected, so that the first reading is not put off.
        files.resolve("/")
        # A command that fails may have cost a sign-in, so it is not tried again at once.
        self._due_at = time.monotonic() + _NO_GPU_SECONDS
        answer = self._ask(files)
        is_idle = self._idle.is_idle(files, answer)
        self._store(answer, is_idle)
        self._hangs = self._hangs + 1 if answer.is_hung else 0
        self._due_at = time.monotonic() + self._rest_seconds(answer)

    def _ask(self, files: Files) -> nvidia.Answer:
        # A process that waits in the driver cannot be killed.
        if hung := self._status.hung_process:
            pid = hung.partition("@")[0]
            if nvidia.identity(*read_texts(files, [f"/proc/{pid}/stat"])) == hung:
                return nvidia.Answer(problem=_STILL_HUNG.format(pid), is_hung=True, process=hung)
        timeout_seconds = nvidia.LIMIT_SECONDS + 2 * nvidia.GRACE_SECONDS
        command = ReadOnlyCommand(nvidia.command())
        return nvidia.understand(files.run(command, timeout_seconds=timeout_seconds))

    def _rest_seconds(self, answer: nvidia.Answer) -> float:
        seconds = _SYSTEM_SSH_SECONDS if self._host.system_ssh else _SECONDS
        if not answer.has_shell or (self._host.system_ssh and not answer.is_installed):
            seconds = _MAX_SECONDS
        elif answer.is_hung:
            seconds <<= min(self._hangs, 6)
        elif not answer.gpus:
            seconds = _NO_GPU_SECONDS
        affordable = answer.cpu_seconds * _REST_PER_CPU_SECOND
        return min(max(seconds, affordable, self._host.interval_seconds), _MAX_SECONDS)

    @transaction.atomic
    def _store(self, answer: nvidia.Answer, is_idle: bool | None) -> None:
        self._fence.hold()
        host, status, now = self._host, self._status, timezone.now()
        self._idle.update(status, is_idle, now)
        status.read_at, status.problem, status.hung_process = now, answer.problem, answer.process
        status.save()

        unlisted = Gpu.objects.filter(host=host).exclude(index__in=[g.index for g in answer.gpus])
        if answer.problem and answer.is_installed:
            unlisted.update(**dict.fromkeys(nvidia.FIGURES))
        else:
            unlisted.delete()
        Gpu.objects.bulk_create(
            [Gpu(host=host, index=gpu.index, name=gpu.name, **gpu.figures) for gpu in answer.gpus],
            update_conflicts=True,
            unique_fields=["host", "index"],
            update_fields=["name", *nvidia.FIGURES],
        )
        history.add_gpus(host, now, answer.gpus)
