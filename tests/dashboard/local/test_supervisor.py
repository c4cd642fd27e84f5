import signal
import subprocess
import sys

import psutil
import pytest

from dashboard.local import reaper
from dashboard.local.supervisor import Children, Program
from runs.errors import TailboardError
from tests.stack.wait import until

PARENT = """
import sys
from pathlib import Path
from dashboard.local.supervisor import Children, Program

children = Children(Path(sys.argv[1]), throwaway=[Path(sys.argv[2])])
print(children.start(Program("sleeper", ["sleep", "600"])).process.pid, flush=True)
sys.stdin.read()
"""


def test_a_killed_parent_leaves_no_child_and_no_throwaway_folder(tmp_path):
    (tmp_path / "scratch").mkdir()
    command = [sys.executable, "-c", PARENT, tmp_path / "records", tmp_path / "scratch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        assert reaper.is_alive(child)

        parent.kill()

    until(lambda: not reaper.is_alive(child))
    until(lambda: not (tmp_path / "scratch").exists())


def test_a_stranger_with_a_recorded_id_is_left_alone(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        (tmp_path / f"{stranger.pid}_0.5_{signal.SIGTERM:d}").touch()

        reaper.end_recorded(tmp_path)

        assert stranger.poll() is None


def test_a_server_that_ends_at_its_start_is_quoted(tmp_path):
    command = ["sh", "-c", "echo 'FATAL: no room'; echo shutting down"]
    failing = Program("Server", command, log=tmp_path / "log", is_ready=lambda: False)

    with Children(tmp_path) as children, pytest.raises(TailboardError, match="FATAL: no room"):
        children.start(failing).wait_until_ready()
