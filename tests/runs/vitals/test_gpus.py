import os
import shutil
import signal
import threading
from contextlib import closing, suppress

import psutil
import pytest

from runs.hosts import registry
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.remote.files import CommandResult
from runs.remote.local import LocalFiles
from runs.series.charts.query import ChartRange
from runs.vitals import history, nvidia, queries
from runs.vitals.gpu_watcher import GpuWatcher
from tests.stack.wait import until
from tests.support.factories import make_run
from tests.support.gpus import GB10, H100, LOST, MIG
from tests.support.polling import Followed, OpenFence, json_rows
from tests.support.ssh_home import needs_ssh

pytestmark = pytest.mark.django_db
no_real_gpu = pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="has nvidia-smi")
each_connection = pytest.mark.parametrize(
    ("system_ssh", "sessions"), [(False, 10), (False, 1), pytest.param(True, 1, marks=needs_ssh)]
)


def watcher_of(host):
    watcher = GpuWatcher(OpenFence())
    watcher.load(host)
    return watcher


def read(host=None, files=None):
    """Reads with a new watcher, as after a restart. Returns the GPUs' figures and any problem."""
    host = host or Host.objects.local()
    watcher_of(host).read(files or LocalFiles())
    found = queries.latest(host)
    figures = [[getattr(gpu, name) for name in nvidia.FIGURES] for gpu in found.gpus]
    return figures, found.gpu_status.problem


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def make_pod(home, make_sshd, nvidia_smi, monkeypatch):
    monkeypatch.setattr(nvidia, "LIMIT_SECONDS", 2)
    monkeypatch.setattr(nvidia, "GRACE_SECONDS", 1)

    def make(system_ssh=False, sessions=10, more=""):
        sshd = make_sshd(f"MaxSessions {sessions}\nSetEnv PATH={nvidia_smi.path}\n{more}")
        return registry.add("pod", sshd.line, actor=None, system_ssh=system_ssh).host

    return make


@pytest.mark.parametrize(
    ("lines", "figures"),
    [
        ([H100, MIG], [[97, 61000, 81559, 61, 512.3], [None, None, None, 47, 87.02]]),
        ([GB10], [[96, None, None, 45, 31.77]]),
        (["0, GPU-1, A name, with a comma, 0, 0, 8, nan, N/A\r", ""], [[0, 0, 8, None, None]]),
    ],
)
def test_a_figure_that_a_gpu_does_not_report_is_unknown_and_never_zero(nvidia_smi, lines, figures):
    nvidia_smi.prints(*lines)

    assert read() == (figures, "")


def test_a_lost_gpu_loses_its_figures_and_the_others_keep_theirs(nvidia_smi):
    nvidia_smi.prints(H100, MIG)
    read()
    nvidia_smi.prints(LOST, H100, status=15)

    assert read() == ([[97, 61000, 81559, 61, 512.3], [None] * 5], f"`nvidia-smi` said: {LOST}")


def test_a_gpu_that_the_host_no_longer_has_is_dropped_and_its_history_stays(nvidia_smi):
    nvidia_smi.prints(H100, MIG)
    read()
    nvidia_smi.prints(H100)

    assert len(read()[0]) == 1
    chart = history.chart_lines(Host.objects.local(), None, "GPU temperature (°C)", ChartRange())
    assert {line["name"]: list(line["y"]) for line in chart["lines"]} == {
        "GPU 0": [61, 61],
        "GPU 1": [47],
    }


def test_a_login_node_s_gpus_are_not_taken_for_those_of_a_slurm_job(nvidia_smi):
    nvidia_smi.prints(H100)
    read()

    assert queries.current_use(make_run()) == "The host's GPU is 97% busy."
    assert queries.current_use(make_run("job", slurm_job="7")) == ""


@no_real_gpu
def test_a_host_without_nvidia_smi_says_so():
    assert read() == ([], "The host has no `nvidia-smi`.")


def test_a_host_without_a_shell_says_so_and_its_files_are_still_read(make_pod):
    pod = make_pod(more="ForceCommand internal-sftp")
    with connect(pod) as files:
        assert watcher_of(pod).check(files) > 500
        assert "does not let Tailboard run commands" in queries.latest(pod).gpu_status.problem
        assert files.stat("/").is_dir


def test_a_costly_nvidia_smi_is_run_less_often():
    class Costly(LocalFiles):
        def run(self, command, timeout_seconds):
            times = "0m0.010s 0m0,010s\n0m0.180000s 0m0.800000s\n"
            return CommandResult(0, f"tailboard: started \n{H100}\ntailboard: ended 0\n{times}")

    assert watcher_of(Host.objects.local()).check(Costly()) == pytest.approx(125, abs=10)


def test_a_change_to_the_host_brings_no_reading_forward(nvidia_smi):
    nvidia_smi.prints(H100)
    watcher = watcher_of(Host.objects.local())
    for _ in range(3):
        watcher.check(LocalFiles())
        watcher.load(Host.objects.local())

    assert len(nvidia_smi.started()) == 1


@each_connection
def test_a_hung_nvidia_smi_is_ended_on_the_host(make_pod, nvidia_smi, system_ssh, sessions):
    pod, child = make_pod(system_ssh, sessions), nvidia_smi.folder / "child"
    with connect(pod) as files:
        nvidia_smi.prints(H100)
        assert read(pod, files)[1] == ""

        nvidia_smi.does(f"trap '' TERM; sleep 60 & echo $! > {child}; wait")
        figures, problem = read(pod, files)
        assert (figures, "did not answer in 2 s" in problem) == ([[None] * 5], True)
        until(lambda: not any(map(is_alive, [*nvidia_smi.started(), int(child.read_text())])))

        nvidia_smi.prints(H100)
        assert read(pod, files)[1] == ""


@each_connection
def test_one_that_cannot_be_ended_delays_no_row_and_gets_no_company(
    make_pod, nvidia_smi, tmp_path, system_ssh, sessions
):
    pod = make_pod(system_ssh, sessions)
    # With no working `timeout`, nothing on the host ends it, as if it waited in the driver.
    nvidia_smi.install("timeout", "exit 1")
    nvidia_smi.does("trap '' HUP PIPE; exec sleep 60")
    followed = Followed(tmp_path / "log.jsonl", pod).write(json_rows([1])).poll()
    shared, seen = followed.follower.shared, []

    def poll_meanwhile():
        until(nvidia_smi.started)
        with shared.for_poll():
            seen.append(shared.current().read(str(followed.path), 99))
        seen.append(shared.borrow().run("echo other").output)
        seen.append(is_alive(nvidia_smi.started()[0]))

    with closing(followed.follower):
        (poller := threading.Thread(target=poll_meanwhile)).start()
        try:
            assert "did not answer" in read(pod, shared.borrow())[1]
            poller.join()
            problems = {read(pod, shared.borrow())[1] for _ in range(3)}
            (pid,) = nvidia_smi.started()
        finally:
            for each in nvidia_smi.started():
                os.kill(each, signal.SIGKILL)

        assert seen == [json_rows([1]), "other\n", True]
        assert f"as process {pid}" in problems.pop()
        assert followed.append(json_rows([2])).poll().steps() == [1, 2]
        until(lambda: not is_alive(pid))
        nvidia_smi.prints(H100)
        assert read(pod, shared.borrow())[1] == ""
