"""Follows real trainers with the real watchers and the periodic check, one look at a time."""

import os
import signal

import psutil
import pytest

from runs import tasks
from runs.alerts.models import Incident
from runs.hosts import follower
from runs.hosts.models import Host
from runs.models import Run
from runs.trainers import queries
from tests.stack.wait import until
from tests.support.alerting import subjects
from tests.support.factories import make_run, make_user
from tests.support.polling import Poller


class Tracking:
    def __init__(self, folder):
        self.folder = folder
        self.admin = make_user("admin")
        self.host = Host.objects.local()
        self.follower = None

    def watch(self, name="run", log="metrics.jsonl", output="", **fields):
        output_path = output and str(self.folder / output)
        run = make_run(name, [self.folder / log], self.host, output_path=output_path, **fields)
        follower.refresh(self.host.pk, run.pk)
        return run

    def look(self, times=1):
        """Poll the files, search the processes, and check for alerts."""
        self.follower = self.follower or Poller(self.host)
        for _ in range(times):
            follower.refresh_host(self.host.pk)
            self.follower.check_host()
        tasks.detect_and_enqueue()

    def mail(self, seconds=5):
        """Look, let time pass, and return the subjects of the new messages."""
        self.look()
        return [subject for _ in range(3) for subject in subjects(seconds=seconds)]

    def until_linked(self, name="run", count=1):
        until(lambda: self.look() or self.run(name).trainers.living().count() == count)

    def run(self, name="run"):
        return Run.objects.get(name=name)

    def trainer(self, name="run"):
        return queries.latest(self.run(name))

    def state(self, name="run"):
        return queries.state_of(self.run(name), self.trainer(name)), self.run(name).activity

    def incidents(self):
        return list(Incident.objects.filter(resolved_at=None).order_by("pk"))


def stop(pid, number=signal.SIGKILL):
    os.kill(pid, number)
    wait_for_exit(pid)


def wait_for_exit(pid):
    def is_gone():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(is_gone)


@pytest.fixture
def tracking(db, launch, settings, caplog):
    settings.HOST_WATCHERS = [name for name in settings.HOST_WATCHERS if ".trainers." in name]
    made = Tracking(launch.folder)
    yield made
    if made.follower:
        made.follower.close()
    # The follower and the periodic check log a fault and go on.
    assert not [each.message for each in caplog.get_records("call") if each.levelname == "ERROR"]
