import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.alerts.models import Incident
from runs.hosts.models import Host
from runs.models import Run
from runs.remote.files import DiskSpace
from runs.vitals import queries
from runs.vitals.disk_watcher import DiskWatcher
from tests.support.alerting import subjects
from tests.support.factories import make_run
from tests.support.polling import OpenFence

GIB = 2**30
FILLING = "local: A disk will be full within 12 hours"


class Pod:
    """It has a disk of 1,000 GiB, and a far larger one at /big."""

    def __init__(self, clock, *paths):
        self.free_gib, self.deleted, self.asked, self._clock = 500, set(), [], clock
        for number, path in enumerate(paths):
            make_run(f"run-{number}", logs=[path])
        self.watcher = DiskWatcher(OpenFence())
        self.load()

    def load(self):
        self.watcher.load(Host.objects.local())

    def disk(self, path):
        self.asked.append(path)
        if path.startswith("/big"):
            return DiskSpace(100_000 * GIB, 900 * GIB)
        return None if path in self.deleted else DiskSpace(1000 * GIB, int(self.free_gib * GIB))

    def passes(self, *free_gib):
        """One reading every three minutes. Returns the subjects of the messages."""
        for self.free_gib in free_gib:
            self._clock.shift(180)
            self.watcher.read(self)
        return subjects() + subjects(seconds=30)


@pytest.fixture
def pod(admin, clock):
    return Pod(clock, "/work/a/log", "/work/b/log", "/big/c/log")


def test_a_full_disk_is_one_incident_for_all_its_runs_and_does_not_flutter(pod):
    assert pod.passes(500) == []
    assert pod.passes(9) == ["local: A disk is nearly full"]
    assert Incident.objects.get().lines == [
        "9.0 GiB of 1,000.0 GiB is free in /work/a, where run-0 writes."
    ]
    assert pod.passes(12) == pod.passes(9) == []
    assert pod.passes(20) == ["Resolved: local: A disk is nearly full"]

    assert pod.passes(4) == ["local: A disk is nearly full"]
    Run.objects.filter(name__in=["run-0", "run-1"]).update(archived=True)
    pod.load()
    assert pod.passes(4) == []
    assert not Incident.objects.filter(resolved_at=None).exists()


def test_a_disk_that_fills_is_reported_twelve_hours_ahead_and_recovers_at_a_clean_up(pod):
    assert pod.passes(*range(280, 245, -1)) == []
    assert queries.latest(Host.objects.local()).disks[1].days_left == pytest.approx(0.51, abs=0.03)

    assert pod.passes(*range(245, 230, -1)) == [FILLING]
    assert "an hour. At that rate it is full in about 11 h" in Incident.objects.get().lines[1]
    assert pod.passes(900) == [f"Resolved: {FILLING}"]


def test_growth_that_stops_resolves_the_incident_and_a_pause_does_not(pod):
    assert pod.passes(*range(200, 185, -1)) == [FILLING]

    assert pod.passes(*[186] * 10) == []
    assert pod.passes(*[186] * 30) == [f"Resolved: {FILLING}"]


def test_checkpoints_that_are_written_and_deleted_raise_nothing(pod):
    assert pod.passes(*[150, 150, 150, 150, 110, 70, 30] * 8) == []


def test_a_disk_keeps_its_incident_when_its_first_run_is_deleted_with_its_folder(pod):
    pod.passes(9)
    pod.deleted.add("/work/a")
    Run.objects.filter(name="run-0").delete()
    pod.load()

    assert pod.passes(9) == []
    assert "in /work/b, where run-1" in Incident.objects.get(resolved_at=None).lines[0]


def test_the_cost_of_a_reading_does_not_grow_with_the_runs(admin, clock):
    pod = Pod(clock, *(f"/work/{number}/log" for number in range(30)))
    pod.passes(500, 500)
    pod.asked.clear()

    with CaptureQueriesContext(connection) as made:
        pod.watcher.read(pod)

    assert (pod.asked, len(made) < 12) == (["/work/0"], True)
