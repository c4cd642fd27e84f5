"""Stand-ins for Slurm's commands, which print jobs in the formats of their manuals."""

import json
import os
import sys

import pytest

_PROGRAM = """\
import json, pathlib, sys
folder, program = pathlib.Path(sys.argv[0]).parent, pathlib.Path(sys.argv[0]).name
options = dict(word.partition("=")[::2] for word in sys.argv[1:])
with open(folder / "calls", "a") as calls:
    print(program, file=calls)
print("Welcome to the cluster")
if (folder / "down").exists():
    sys.exit("slurm_load_jobs error: Unable to contact slurm controller (connect failure)")
if program in ("scancel", "scontrol"):
    with open(folder / "orders", "a") as orders:
        print(program, *sys.argv[1:], file=orders)
    sys.exit()
jobs = json.loads((folder / "jobs.json").read_text()).values()
jobs = [job for job in jobs if job.get("is_own", True) or "--user" not in options]
if "--jobs" in options:
    wanted = options["--jobs"].split(",")
    jobs = [job for job in jobs if {job["JobArrayID"], job["JobArrayID"].split("_")[0]} & {*wanted}]
if program == "sacct":
    for job in jobs:
        state = job["State"].replace("CANCELLED", "CANCELLED by 1000")
        print(job["JobArrayID"], state, job["StartTime"], job["EndTime"], sep="|")
    sys.exit()
jobs = [job for job in jobs if not job["forgotten"]]
if "--jobs" in options and not jobs:
    sys.exit("slurm_load_jobs error: Invalid job id specified")
columns = [column.split(":0") for column in options["--Format"].split(",")]
for job in jobs:
    if options.get("--states") == "all" or job["State"] in ("PENDING", "RUNNING", "COMPLETING"):
        print("".join(f"{job.get(name, '(null)')}{suffix}" for name, suffix in columns))
"""


class Cluster:
    def __init__(self, folder):
        self._folder, self._jobs = folder, {}
        folder.mkdir()
        (folder / "jobs.json").write_text("{}")
        (folder / "calls").touch()
        (folder / "orders").touch()
        for name in ("squeue", "sacct", "scancel", "scontrol"):
            (folder / name).write_text(f"#!{sys.executable} -S\n{_PROGRAM}")
            (folder / name).chmod(0o755)

    def set(self, job_id, state, **fields):
        """With `forgotten=True`, only `sacct` knows the job."""
        new = {"JobID": job_id, "StartTime": "N/A", "EndTime": "N/A", "forgotten": False}
        before = self._jobs.get(job_id, new)
        self._jobs[job_id] = before | {"JobArrayID": job_id, "State": state} | fields
        (self._folder / "jobs.json").write_text(json.dumps(self._jobs))

    def go_down(self):
        (self._folder / "down").touch()

    @property
    def orders(self):
        """The command lines of `scancel` and `scontrol`, which change no job by themselves."""
        return (self._folder / "orders").read_text().splitlines()

    @property
    def calls(self):
        return (self._folder / "calls").read_text().split()


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'slurm'}:{os.environ['PATH']}")
    return Cluster(tmp_path / "slurm")
