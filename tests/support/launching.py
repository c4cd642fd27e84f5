"""Starts small real trainers the way people do, from a shell."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stack.wait import until

# It holds its log open, unless it is given `--append`. It says when it runs by writing its pid.
TRAINER = """\
import json, os, sys, time
log = os.environ.get("LOG", "metrics.jsonl")
os.makedirs(os.path.dirname(log) or ".", exist_ok=True)
held = None if "--append" in sys.argv else open(log, "a")
for _ in range(int(os.environ.get("LOADERS", 0))):
    if os.fork() == 0:
        time.sleep(600)
        os._exit(0)
for step in range(3000):
    with open(log, "a") as file:
        print(json.dumps({"step": step, "loss": 1 / (step + 1)}), file=file)
    print("working", flush=True)
    if step == 2:
        os.symlink(str(os.getpid()), os.path.join(os.environ["STARTED"], str(os.getpid())))
    time.sleep(0.02 if step < 2 else 0.2)
"""


class Launcher:
    def __init__(self, root):
        self.folder = root / "project"
        self._started = root / "started"
        self._shells = []
        self._started.mkdir()
        self.write("train.py", TRAINER)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def __call__(self, command, *, trainers=1, **options):
        """Run a shell command in the folder. Returns the lowest pid of its trainers."""
        before = set(self._started.iterdir())
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self._shells.append(
            subprocess.Popen(
                ["bash", "-c", command],
                cwd=self.folder,
                env={"PATH": path, "STARTED": str(self._started)},
                start_new_session=True,
                **streams | options,
            )
        )
        until(lambda: len(set(self._started.iterdir()) - before) >= trainers)
        return min((int(each.name) for each in set(self._started.iterdir()) - before), default=0)

    def stop(self):
        for shell in self._shells:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
        self._shells.clear()


@pytest.fixture
def launch(tmp_path):
    launcher = Launcher(tmp_path)
    yield launcher
    launcher.stop()
