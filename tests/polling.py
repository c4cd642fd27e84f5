"""The real follower, driven one poll at a time."""

from contextlib import closing

from runs.hosts import leases
from runs.hosts.following import Follower
from runs.hosts.models import Host


class Poller(Follower):
    """Takes the host's lease, whoever holds it."""

    def __init__(self, host):
        leases.revoke(Host.objects.filter(pk=host.pk))
        super().__init__(host, leases.Lease(host.pk))
        self._lease.claim()

    def poll(self):
        """One poll of every run, with its times written before it returns."""
        leases.renew([self._lease])
        self.step(everything=True)
        leases.renew([self._lease])


def poll_once(host):
    with closing(Poller(host)) as poller:
        poller.poll()
