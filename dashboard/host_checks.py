"""The connection test of a host that has been added, with the files of its runs."""

from collections.abc import Sequence

from configsync.models import ConfigFile
from runs.hosts import checkup
from runs.hosts.models import Host
from runs.tailing.models import Log


def check_host(
    host: Host, read: Sequence[str] = (), write: Sequence[str] = ()
) -> list[checkup.Check]:
    """Given no paths, it tries those of the runs that are still going."""
    if not read and not write:
        runs = host.runs.unfrozen()
        configs = ConfigFile.objects.filter(run__in=runs).exclude(path="")
        write = list(configs.values_list("path", flat=True))
        read = list(Log.objects.filter(run__in=runs).values_list("path", flat=True))
        for paths in runs.values_list("output_path", "heartbeat_path"):
            read += filter(None, paths)
    return checkup.of_host(host, read=read, write=write)
