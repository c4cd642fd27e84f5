"""What watching a run costs its host: the CPU time of sshd and of all that it starts.

    python -m benchmarks.host_load [--processes 200] [--seconds 120] [--terminal]

The figure covers the polls of the run's log, output and config, the tracking of its trainer and of
its git clone, and the vitals.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click
import psutil

from benchmarks.workspace import workspace
from tests.stack.instance import Instance
from tests.stack.sshd import Sshd
from tests.stack.wait import until
from tests.support.shell_hosts import start_server

_TARGET_PERCENT = 2
_GPUS = 8
_SOURCE_FILES = 500
_TRAINER = """\
import json, os, time
for _ in range(8):
    if os.fork() == 0:
        time.sleep(86400)
with open("metrics.jsonl", "a") as log:
    for step in range(86400):
        print(json.dumps({"step": step, "loss": 1 / (step + 1)}), file=log, flush=True)
        print(f"step {step}", flush=True)
        time.sleep(1)
"""
_NVIDIA_SMI = """\
#!{python} -S
import time
while time.process_time() < {cpu_seconds}:
    pass
for index in range({gpus}):
    print(f"{{index}}, GPU-{{index}}, NVIDIA H100 80GB HBM3, 97, 61000, 81559, 61, 512.30")
"""


@click.command(help=__doc__)
@click.option("--processes", default=200, help="Other processes of the same account.")
@click.option("--seconds", default=120, help="How long to measure.")
@click.option("--nvidia-smi-seconds", default=0.05, help="The stand-in's CPU time for each call.")
@click.option("--terminal", is_flag=True, help="The host offers only a terminal, and no SFTP.")
def main(processes: int, seconds: int, nvidia_smi_seconds: float, terminal: bool) -> None:
    with workspace() as (children, root), ExitStack() as stack:
        project = _committed_project(root / "project")
        stand_in = _NVIDIA_SMI.format(
            python=sys.executable, cpu_seconds=nvidia_smi_seconds, gpus=_GPUS
        )
        (root / "nvidia-smi").write_text(stand_in)
        (root / "nvidia-smi").chmod(0o755)
        command = f"exec {sys.executable} train.py --config config.yaml > train.log 2>&1"
        trainer_pid = stack.enter_context(_running(command, project))
        sleepers = f"for _ in $(seq {processes}); do sleep 86400 & done; wait"
        stack.enter_context(_running(sleepers, root))

        path = f"{root}:{os.defpath}"
        if terminal:
            sshd = start_server(children, root / "sshd", "terminal", path)
        else:
            sshd = Sshd(children, root / "sshd", f"SetEnv PATH={path}")
        instance = Instance(children, root).start()
        stack.callback(instance.stop)
        instance.cli("host", "add", "pod", sshd.line)
        instance.cli("host", "price", "pod", 20)
        instance.cli("watch", "run", "--host", "pod", "--pid", trainer_pid)

        def is_measured() -> bool:
            vitals = instance.api.get("/hosts/pod/vitals").json()
            has_cpu = any(each["cpu_cores"] is not None for each in vitals["trainers"])
            return has_cpu and len(vitals["gpus"]) == _GPUS and bool(vitals["disks"])

        until(is_measured, 180)
        listener = sshd.processes()[0]
        before = _cpu_seconds(listener)
        time.sleep(seconds)
        percent = (_cpu_seconds(listener) - before) / seconds * 100
        click.echo(
            f"With {len(psutil.pids()):,} processes on the host: {percent:.2f}% of one core "
            f"(target: under {_TARGET_PERCENT}%)"
        )
    sys.exit(percent >= _TARGET_PERCENT)


def _committed_project(folder: Path) -> Path:
    folder.mkdir()
    (folder / "train.py").write_text(_TRAINER)
    (folder / "config.yaml").write_text("lr: 0.01\n")
    for number in range(_SOURCE_FILES):
        (folder / f"module_{number}.py").write_text(f"NUMBER = {number}\n")
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.test"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add the trainer"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    return folder


@contextmanager
def _running(command: str, folder: Path) -> Iterator[int]:
    with subprocess.Popen(["sh", "-c", command], cwd=folder, start_new_session=True) as process:
        try:
            yield process.pid
        finally:
            os.killpg(process.pid, 9)


def _cpu_seconds(listener: psutil.Process) -> float:
    """A process that has ended counts in its parent's time."""
    total = 0.0
    for process in (listener, *listener.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


if __name__ == "__main__":
    main()
