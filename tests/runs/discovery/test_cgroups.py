import os

import pytest

from runs.discovery import cgroups
from runs.discovery.cgroups import Resources
from runs.remote.files import Contents, FileMissing
from runs.remote.local import LocalFiles

GIB = 2**30
TOP = "/sys/fs/cgroup"
MEMINFO = f"MemTotal:  {512 << 20} kB\nMemFree:  1 kB\nMemAvailable:  {500 << 20} kB\n"
V2 = f"35 24 0:30 / {TOP} rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
UNIFIED = f"26 25 0:23 / {TOP}/unified rw shared:10 - cgroup2 cgroup2 rw\n"
NO_LIMIT = "9223372036854771712\n"


def v1(root):
    return (
        f"30 25 0:27 {root} {TOP}/cpuset ro master:13 - cgroup cgroup rw,cpuset\n"
        f"31 25 0:28 {root} {TOP}/cpu,cpuacct ro master:14 - cgroup cgroup rw,cpu,cpuacct\n"
        f"32 25 0:29 {root} {TOP}/memory ro master:15 - cgroup cgroup rw,memory\n"
    )


class Host:
    def __init__(self, membership, mounts, below_top):
        self.texts = {f"{TOP}/{path}": str(text) for path, text in below_top.items()}
        self.texts |= {"/proc/7/cgroup": membership, "/proc/self/mountinfo": mounts}
        self.texts["/proc/meminfo"] = MEMINFO

    def read_many(self, reads):
        return [
            Contents(0, 0, (self.texts[read.path].encode(),))
            if read.path in self.texts
            else FileMissing(read.path)
            for read in reads
        ]

    def resources(self):
        return cgroups.read(self, cgroups.find(self, 7))


def test_a_container_on_version_2():
    files = {
        "memory.max": f"{64 * GIB}\n",
        "memory.current": f"{60 * GIB}\n",
        "memory.stat": f"anon 1\nactive_file 5\ninactive_file {20 * GIB}\n",
        "memory.events": "low 0\nmax 9\noom 3\noom_kill 2\noom_group_kill 0\n",
        "cpu.max": "850000 100000\n",
    }

    assert Host("0::/\n", V2, files).resources() == Resources(40 * GIB, 64 * GIB, True, 8.5, 2)


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_container_on_version_1_has_only_its_own_part_mounted(hybrid):
    membership = "5:memory:/docker/ab\n4:cpu,cpuacct:/docker/ab\n3:cpuset:/docker/ab\n"
    files = {
        "memory/memory.limit_in_bytes": 64 * GIB,
        "memory/memory.usage_in_bytes": 60 * GIB,
        "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {20 * GIB}\n",
        "memory/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n",
        "cpu,cpuacct/cpu.cfs_quota_us": "400000\n",
        "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    }
    host = Host(membership + "0::/docker/ab\n" * hybrid, UNIFIED * hybrid + v1("/docker/ab"), files)

    assert host.resources() == Resources(40 * GIB, 64 * GIB, True, 4, 1)


def test_a_slurm_task_is_limited_by_its_job_whose_counter_outlives_it():
    files = {
        "job/memory.max": 32 * GIB,
        "job/memory.current": 30 * GIB,
        "job/memory.events": "oom_kill 0\n",
        "job/cpu.max": "max 100000\n",
        "job/task/memory.max": "max\n",
        "job/task/memory.current": GIB,
        "job/task/memory.events": "oom_kill 0\n",
    }
    host = Host("0::/job/task\n", V2, files)
    cgroup = cgroups.find(host, 7)
    assert cgroups.read(host, cgroup) == Resources(30 * GIB, 32 * GIB, True, None, 0)

    host.texts = {path: text for path, text in host.texts.items() if "/task/" not in path}
    host.texts[f"{TOP}/job/memory.events"] = "oom_kill 1\n"
    assert cgroups.read(host, cgroup).oom_kills == 1


@pytest.mark.parametrize(
    "host",
    [
        Host("5:memory:/\n", v1("/"), {"memory/memory.limit_in_bytes": NO_LIMIT}),
        Host("0::/\n", V2, {"memory.max": 1024 * GIB}),
        Host("0::/../elsewhere\n", V2, {"memory.max": GIB}),
        Host("nonsense", "also - nonsense", {}),
    ],
    ids=["no limit", "a limit above the host's memory", "another container", "unreadable"],
)
def test_with_no_limit_that_applies_the_host_s_memory_counts(host):
    assert host.resources() == Resources(12 * GIB, 512 * GIB, False, None, None)


def test_a_host_without_proc_reports_nothing():
    host = Host("", "", {})
    host.texts = {}

    assert host.resources() == Resources()


@pytest.mark.skipif(not os.access("/proc/meminfo", os.R_OK), reason="needs /proc")
def test_this_machine_s_memory_is_within_its_limit():
    found = cgroups.read(LocalFiles(), cgroups.find(LocalFiles(), os.getpid()))

    assert 0 < found.used_bytes <= found.limit_bytes
