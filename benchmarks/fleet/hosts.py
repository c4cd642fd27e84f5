"""A host that, like a container, shows only its own processes."""

import os
import shlex
import shutil
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.fleet.trainers import Trainer
from dashboard.local.supervisor import Children, Program
from tests.stack.sshd import Sshd


class SeparateHost(Sshd):
    """An sshd in its own process namespace. For each run, a process there holds the log open."""

    def __init__(self, children: Children, folder: Path, trainers: Sequence[Trainer]) -> None:
        self._trainers = trainers
        super().__init__(children, folder)

    def program(self) -> Program:
        sshd = super().program()
        # Under its own name, `sleep` would be known not to train.
        train = shutil.copy(shutil.which("sleep") or "sleep", self.folder / "train")
        starts = "".join(
            f"cd {shlex.quote(str(each.folder))}; {shlex.quote(str(train))} 1d 3>>{each.log.name} &"
            for each in self._trainers
        )
        unshare = ["unshare", "--pid", "--mount-proc", "--kill-child"]
        unshare += ["--map-current-user"] if os.geteuid() else []
        command = [*unshare, "sh", "-c", f'{starts} cd /; exec "$@"', "sh", *sshd.command]
        # `unshare` ignores SIGTERM.
        return replace(sshd, command=command, stop_signal=signal.SIGKILL)
