"""The real follower, driven one poll at a time."""

import json
from contextlib import closing

from runs.hosts import leases
from runs.hosts.follower import Follower
from runs.hosts.models import Host
from runs.hosts.watchers import run_together
from runs.logs.tail import PATIENCE_POLLS
from runs.remote.local import LocalFiles
from runs.series import export
from runs.tailing.backfill import backfill
from runs.tailing.manage_logs import add_log
from tests.support.factories import make_run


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

    def check_host(self):
        """One poll, then one check by each of the host's own watchers. Their errors are raised."""
        self.poll()
        for checks in self.host_checks:
            checks.check()


class OpenFence:
    """Lets every follower write, so that only the cursor's own check keeps them apart."""

    def hold(self):
        pass


class Followed:
    def __init__(self, path, host=None, **options):
        self.path = path
        self.run = make_run(path.stem, host=host)
        self._log = add_log(self.run, str(path), **options)
        self.follower = Poller(self.run.host)

    @property
    def log(self):
        self._log.refresh_from_db()
        return self._log

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def write(self, data):
        self.path.write_bytes(data)
        return self

    def poll(self):
        self.follower.poll()
        assert self.follower._host.watcher_errors == {}
        return self

    def settle(self):
        """Poll for as long as the follower gives a doubtful file, and do any backfill."""
        for _ in range(PATIENCE_POLLS + 2):
            while self.poll().log.backfill_path:
                backfill(self.log.pk)
        return self

    def restart(self):
        self.follower.close()
        self.follower = Poller(self.run.host)
        return self

    def rows(self):
        return exported(self.run)

    def steps(self):
        return [row.get("step") for row in self.rows()]

    def segments(self):
        return list(self.log.segments.values_list("first_row", "cause"))

    def bad_lines(self):
        return [(bad.line, bad.reason) for bad in self.log.bad_lines.reverse()]


def poll_once(host):
    with closing(Poller(host)) as poller:
        poller.poll()


def json_rows(steps, **values):
    """A line for each step, whose loss is a quarter of it."""
    rows = ({"step": step, "loss": step / 4, **values} for step in steps)
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def exported(run):
    return [json.loads(line) for line in b"".join(export.json_lines(run)).splitlines()]


def poll(watcher):
    files = LocalFiles()
    handle(watcher, files.read_many(watcher.plan_reads()), files)


def handle(watcher, results, files):
    run_together([iter(watcher.handle_results(results, files) or ())])
