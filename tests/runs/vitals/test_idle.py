import pytest
from django.utils import timezone

from runs.alerts.models import Incident
from runs.discovery.procfs import ProcessTable
from runs.hosts.models import Connection, Host
from runs.remote.files import FileMissing
from runs.remote.local import LocalFiles
from runs.trainers.models import Trainer
from runs.vitals import prices
from runs.vitals.gpu_watcher import GpuWatcher
from tests.support.alerting import subjects
from tests.support.factories import make_run
from tests.support.gpus import H100, IDLE_H100, LOST, MIG
from tests.support.polling import OpenFence

IDLE = "local: The host is idle"


class Pod:
    def __init__(self, admin, clock):
        self.host, self.files, self._admin, self._clock = (
            Host.objects.local(),
            LocalFiles(),
            admin,
            clock,
        )
        self.watcher = GpuWatcher(OpenFence())
        self.costs(2.5)

    def costs(self, dollars):
        prices.set_price(self.host, dollars, actor=self._admin)
        self.watcher.load(self.host)

    def passes(self, minutes, every=8):
        for _ in range(0, minutes, every):
            self._clock.shift(every * 60)
            self.watcher.read(self.files)
        return subjects() + subjects(seconds=30)


@pytest.fixture
def pod(admin, clock, nvidia_smi, tmp_path, monkeypatch):
    # The trainers of other tests are not on this pod.
    read = ProcessTable.read
    monkeypatch.setattr(
        ProcessTable,
        "read",
        lambda *given: [each for each in read(*given) if each.folder.startswith(str(tmp_path))],
    )
    nvidia_smi.prints(IDLE_H100)
    return Pod(admin, clock)


def test_half_an_hour_of_idle_gpus_is_reported_until_they_are_used(pod, nvidia_smi):
    assert pod.passes(32) == []
    assert pod.passes(8) == [IDLE]
    assert "$2.50 an hour, or $60.00 a day" in Incident.objects.get().lines[1]

    nvidia_smi.prints(LOST, status=15)
    assert pod.passes(8) == []
    nvidia_smi.prints(H100)
    assert pod.passes(8) == [f"Resolved: {IDLE}"]


def test_any_use_starts_the_half_hour_again(pod, nvidia_smi):
    for lines in (IDLE_H100, H100, IDLE_H100):
        nvidia_smi.prints(lines)
        assert pod.passes(24) == []


@pytest.mark.parametrize("lines", [[IDLE_H100, MIG], [IDLE_H100, LOST], []])
def test_gpus_whose_use_is_unknown_are_not_called_idle(pod, nvidia_smi, lines):
    nvidia_smi.prints(*lines)

    assert pod.passes(48) == []


def test_time_in_which_tailboard_slept_is_not_counted(pod):
    assert pod.passes(120, every=60) == []


def test_a_trainer_that_is_not_watched_keeps_the_host_in_use(pod, launch):
    launch("python train.py")
    assert pod.passes(48) == []

    launch.stop()
    assert pod.passes(40) == [IDLE]


def test_a_linked_trainer_keeps_the_host_in_use(pod):
    Trainer.objects.create(run=make_run(), started_at=timezone.now(), slurm_job="7")

    pod.passes(48)

    assert not Incident.objects.filter(kind="idle_host").exists()


def test_a_host_whose_processes_cannot_be_seen_is_not_called_idle(pod):
    class NoProc(LocalFiles):
        def read_many(self, reads):
            return [FileMissing(read.path) for read in reads]

    pod.files = NoProc()

    assert pod.passes(48) == []


@pytest.mark.parametrize("why", ["the price is removed", "the host is stopped"])
def test_the_incident_closes_without_a_message(pod, why):
    assert pod.passes(40) == [IDLE]

    if why == "the price is removed":
        pod.costs(None)
        assert pod.passes(48) == []
    else:
        Host.objects.update(connection=Connection.UNREACHABLE, connection_since=timezone.now())
        assert subjects(minutes=6) == []
    assert not Incident.objects.filter(resolved_at=None).exists()
