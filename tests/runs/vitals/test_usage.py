import os
import time

import psutil
import pytest

from runs.remote.files import Contents, FileMissing
from runs.remote.local import LocalFiles
from runs.vitals import history, queries
from runs.vitals.usage_watcher import UsageWatcher
from tests.support.factories import make_run
from tests.support.polling import OpenFence
from tests.support.tracking import stop, tracking  # noqa: F401

pytestmark = pytest.mark.django_db


class Proc:
    def at(self, uptime, *processes):
        """Each process is its pid, its parent, its start, and its own and its children's ticks."""
        self.texts = {"/proc/uptime": f"{uptime} 0"}
        for pid, parent, start, own, waited in processes:
            times = f"{own} 0 {waited} 0"
            self.texts[f"/proc/{pid}/stat"] = (
                f"{pid} (a) b) S {parent} {'0 ' * 9}{times} 0 0 0 0 {start * 100} 0 0"
            )
            self.texts[f"/proc/{pid}/status"] = "VmRSS:\t 1024 kB\n"
        return [process[0] for process in processes]

    def read_many(self, reads):
        return [
            Contents(0, 0, (self.texts[read.path].encode(),))
            if read.path in self.texts
            else FileMissing(read.path)
            for read in reads
        ]


@pytest.fixture
def run():
    return make_run()


@pytest.fixture
def watcher(run):
    made = UsageWatcher(OpenFence())
    made.load(run.host)
    return made


@pytest.fixture
def measure(run, watcher):
    proc = Proc()

    def measure(uptime, *processes):
        pids = proc.at(uptime, *processes)
        watcher.read(proc, {run.pk: pids} if pids else {})
        return [(u.cpu_cores, u.memory_bytes >> 20) for u in queries.latest(run.host).trainers]

    return measure


def test_cpu_time_is_counted_once_as_data_loaders_come_and_go(measure, run):
    assert measure(100, (5, 1, 10, 9000, 0), (6, 5, 20, 4000, 0)) == [(None, 2)]
    assert measure(110, (5, 1, 10, 10000, 0), (6, 5, 20, 4500, 0)) == [(1.5, 2)]
    assert measure(120, (5, 1, 10, 11000, 4700), (7, 5, 114, 300, 0)) == [(1.5, 2)]
    assert queries.current_use(run) == "The trainer uses 1.5 CPU cores."


def test_a_restarted_trainer_is_not_compared_with_the_one_before(measure):
    measure(100, (5, 1, 10, 9000, 0))

    assert measure(110, (5, 1, 105, 20000, 0)) == [(None, 1)]


def test_a_trainer_that_has_ended_has_no_reading_and_keeps_its_charts(measure, run):
    measure(100, (5, 1, 10, 9000, 0))

    assert measure(110) == []
    assert queries.current_use(run) == ""
    assert history.chart_titles(run.host, run) == ["Trainer memory (GiB)"]


def test_a_real_process_s_figures_agree_with_its_own(run, watcher):
    pids = {run.pk: [os.getpid()]}
    watcher.read(LocalFiles(), pids)
    began, cpu_before = time.monotonic(), time.process_time()
    while time.monotonic() - began < 1.5:
        pass
    cores = (time.process_time() - cpu_before) / (time.monotonic() - began)
    watcher.read(LocalFiles(), pids)

    (usage,) = queries.latest(run.host).trainers
    assert usage.cpu_cores == pytest.approx(cores, abs=0.3)
    assert 2**24 < usage.memory_bytes < usage.container_limit_bytes


def test_a_linked_trainer_is_measured_with_its_data_loaders(tracking, launch):  # noqa: F811
    main = psutil.Process(launch("LOADERS=3 python train.py"))
    run = tracking.watch()
    tracking.until_linked()

    def check():
        watcher = UsageWatcher(OpenFence())
        watcher.load(run.host)
        watcher.check(LocalFiles())
        return queries.latest(run.host).trainers

    processes = [*main.children(), main]
    total = sum(each.memory_info().rss for each in processes)
    assert check()[0].memory_bytes == pytest.approx(total, rel=0.1)
    for each in processes:
        stop(each.pid)
    tracking.look()
    assert check() == []


def test_a_host_without_proc_has_no_reading(run, watcher):
    proc = Proc()
    proc.texts = {}

    watcher.read(proc, {run.pk: [5]})

    assert queries.latest(run.host).trainers == []
