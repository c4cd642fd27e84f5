"""Reports a host that costs money while its GPUs are idle and nothing trains on it."""

from datetime import datetime, timedelta

from django.utils import timezone

from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Kind
from runs.discovery.procfs import NoProcessTable, ProcessTable
from runs.discovery.trainers import find_trainers
from runs.hosts.models import Host
from runs.remote.files import Files
from runs.tailing.models import Log
from runs.text import dollars, duration
from runs.trainers.models import Trainer
from runs.vitals import nvidia, prices
from runs.vitals.models import GpuStatus

IDLE_FOR = timedelta(minutes=30)
# A desktop or a monitor keeps a GPU slightly busy.
_IDLE_PERCENT = 3
_SEARCH_EVERY = timedelta(minutes=1)


class IdleDetector:
    def __init__(self) -> None:
        self._processes = ProcessTable()
        # Whether the latest search found no trainer, watched or not.
        self._has_none: bool | None = None
        self._searched_at: datetime | None = None

    def load(self, host: Host) -> None:
        self._host = host
        self._price = prices.current(host)

    def is_idle(self, files: Files, answer: nvidia.Answer) -> bool | None:
        """None if that cannot be told, or does not matter since the host has no price."""
        if not self._price:
            return None
        use = [gpu.figures["utilization_percent"] for gpu in answer.gpus]
        if any(percent and percent > _IDLE_PERCENT for percent in use):
            return False
        if Trainer.objects.filter(run__host=self._host, run__archived=False).living().exists():
            return False
        if not use or None in use or answer.problem:
            return None
        if not self._searched_at or timezone.now() - self._searched_at >= _SEARCH_EVERY:
            try:
                self._has_none = not find_trainers(files, self._processes.read(files))
            except NoProcessTable:
                self._has_none = None
            self._searched_at = timezone.now()
        return self._has_none

    def update(self, status: GpuStatus, is_idle: bool | None, now: datetime) -> None:
        """Set `status.idle_since`, and open or end the incident. `status` is the last reading's."""
        host = self._host
        if not self._price or (not is_idle and not status.idle_since):
            status.idle_since = None
            return
        is_open = incidents.open_of(Kind.IDLE_HOST, host).exists()
        if is_idle is None and is_open:
            return
        # Rows also come from trainers that Tailboard cannot see, such as another account's.
        logs = Log.objects.filter(run__host=host, last_row_at__gt=status.idle_since or now)
        if not is_idle or logs.exists():
            status.idle_since = None
            incidents.sync(Kind.IDLE_HOST, host, [], Ending("The host is in use again."))
        elif not status.idle_since or not (status.is_recent or is_open):
            # It may have been busy while Tailboard was not watching.
            status.idle_since = now
        elif now - status.idle_since >= IDLE_FOR:
            incidents.sync(Kind.IDLE_HOST, host, [self._problem(status.idle_since, self._price)])

    def _problem(self, since: datetime, price: float) -> Problem:
        lines = [
            f"Its GPUs have been idle for over {duration(IDLE_FOR.total_seconds())}, and "
            "Tailboard sees no trainer on it.",
            f"It costs {dollars(price)} an hour, or {dollars(price * 24)} a day. If you are done "
            "with it, save your files and stop it at your provider.",
        ]
        return Problem("The host is idle", lines, self._host.get_absolute_url(), since=since)
