"""The connection test of a host that has been added, with the files of its runs."""

from collections.abc import Sequence

from django.db.models import QuerySet

from configsync.models import ConfigFile
from runs.hosts import diagnostics
from runs.hosts.models import Host
from runs.models import Activity, Run
from runs.tailing.models import Log


def check_host(
    host: Host, read: Sequence[str] = (), write: Sequence[str] = ()
) -> list[diagnostics.Check]:
    """Without paths, this checks the files of the runs that are neither finished nor archived."""
    if read or write:
        return diagnostics.of_host(host, read=read, write=write)
    runs = host.runs.unfrozen()
    waiting = runs.filter(activity=Activity.WAITING)
    awaited = [*_read_by(waiting), *_configs_of(waiting)]
    return diagnostics.of_host(host, read=_read_by(runs), write=_configs_of(runs), awaited=awaited)


def _read_by(runs: QuerySet[Run]) -> list[str]:
    logs = Log.objects.filter(run__in=runs, closed=False).values_list("path", flat=True)
    others = runs.values_list("output_path", "heartbeat_path")
    return [*logs, *(path for paths in others for path in paths if path)]


def _configs_of(runs: QuerySet[Run]) -> list[str]:
    configs = ConfigFile.objects.filter(run__in=runs).exclude(path="")
    return list(configs.values_list("path", flat=True))
