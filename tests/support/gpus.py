"""A stand-in for `nvidia-smi`, whose rows are in its CSV format."""

import os

import pytest

H100 = "0, GPU-3444a1f0, NVIDIA H100 80GB HBM3, 97, 61000, 81559, 61, 512.30"
IDLE_H100 = "0, GPU-3444a1f0, NVIDIA H100 80GB HBM3, 0, 0, 81559, 29, 69.84"
# A GPU that is split with MIG, as a container sees it.
MIG = (
    "1, GPU-df6e7a7c, NVIDIA A100-SXM4-80GB, [N/A], [Insufficient Permissions], "
    "[Insufficient Permissions], 47, 87.02"
)
# It shares the computer's memory.
GB10 = "0, GPU-5f0e11aa, NVIDIA GB10, 96, [N/A], [N/A], 45, 31.77"
LOST = "Unable to determine the device handle for GPU1: 0000:0B:00.0: Unknown Error"


class NvidiaSmi:
    def __init__(self, folder):
        self.folder = folder
        self._starts = folder / "starts"
        folder.mkdir()
        self._starts.touch()
        self.path = f"{folder}:{os.environ['PATH']}"

    def install(self, name, script):
        draft = self.folder / "draft"
        draft.write_text(f"#!/bin/sh\n{script}\n")
        draft.chmod(0o755)
        draft.replace(self.folder / name)

    def prints(self, *lines, status=0):
        self.does("".join(f"echo '{line}'\n" for line in lines) + f"exit {status}")

    def does(self, script):
        self.install("nvidia-smi", f"echo $$ >> {self._starts}\n{script}")

    def started(self):
        """The pid of each start."""
        return [int(line) for line in self._starts.read_text().split()]


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """It is on the path of the host `local`. An SSH server needs `SetEnv PATH=` with its `path`."""
    made = NvidiaSmi(tmp_path / "bin")
    monkeypatch.setenv("PATH", made.path)
    return made
