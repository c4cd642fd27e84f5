"""The commands that signal and start a trainer, on hosts that have little more than a shell."""

import sys
from dataclasses import replace

import pytest

from configsync.actions import processes
from configsync.actions.launch import Launch
from runs.discovery import procfs
from tests.stack.wait import until
from tests.support.restarting import TRAINER, end_started, is_alive, noted
from tests.support.shell_hosts import needs_busybox, shell_hosts, shell_servers  # noqa: F401
from tests.support.ssh_home import home  # noqa: F401


@pytest.mark.parametrize("kind", [pytest.param("busybox-terminal", marks=needs_busybox), "kubectl"])
def test_a_trainer_starts_once_outlives_the_connection_and_is_signalled_by_its_start_time(
    shell_hosts,  # noqa: F811
    kind,
    tmp_path,
    request,
):
    folder, words = tmp_path / "it's here", ["a b", "$(touch x)", "line\nbreak", "", "é"]
    folder.mkdir()
    request.addfinalizer(lambda: end_started(folder))
    (folder / "train.py").write_text(TRAINER)
    (ticket := folder / "ticket").touch()
    output, variables = str(folder / "train.log"), {"CUDA_VISIBLE_DEVICES": "0,1"}
    command = [sys.executable, "-S", "train.py", *words]
    launch, files = Launch(command, str(folder), variables, output, output), shell_hosts.open(kind)

    processes.check_startable(files, launch)
    pid, second = (processes.start(files, launch, str(ticket), is_local=False) for _ in range(2))
    files.close()
    (start,) = until(lambda: noted(folder, "starts"))
    assert (start["pid"], start["argv"], second) == (pid, words, None)
    assert start["env"]["CUDA_VISIBLE_DEVICES"] == "0,1"

    files = shell_hosts.open(kind)
    process = procfs.read_states(files, [pid], 0)[pid]
    processes.send(files, "KILL", [replace(process, start_ticks=process.start_ticks + 1)])
    processes.send(files, "TERM", [process])

    until(lambda: not is_alive(pid))
    assert noted(folder, "signals") == [{"pid": pid}]
