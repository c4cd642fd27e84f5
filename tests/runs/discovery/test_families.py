import shlex

import pytest

from runs.discovery.families import Destination, group
from runs.discovery.procfs import OpenFile, Process


def process(pid, parent, command, *, writes=(), out="/dev/pts/1", reads="", **fields):
    words = tuple(shlex.split(command))
    opened = [OpenFile(0, reads, False), OpenFile(1, out, True), OpenFile(2, out, True)]
    opened += [OpenFile(number, path, True) for number, path in enumerate(writes, 3)]
    fields = {"name": words[0].rpartition("/")[2][:15], "open_files": tuple(opened)} | fields
    return Process(pid, parent, pid, 100, words, "/work", **fields)


def pids(*processes):
    return [family.pids for family in group(processes)]


@pytest.mark.parametrize(
    "command",
    [
        "-bash",
        "/bin/bash ./train.sh --config a.yaml",
        "vim config.yaml",
        "tail -f metrics.jsonl",
        "tee train.log",
        "/opt/bin/python3.11 /opt/bin/jupyter-lab --port 8888",
        "python -m jupyterlab",
        "python /usr/bin/tensorboard --logdir runs",
        "python -P -m dashboard.local.services follow",
        "python .venv/bin/tailboard watch a --log metrics.jsonl",
        "uv run train.py",
        "python -c 'from multiprocessing.spawn import spawn_main'",
    ],
)
def test_programs_that_do_not_train_are_in_no_family(command):
    assert pids(process(2, 1, command)) == []


@pytest.mark.parametrize(
    "launcher",
    [
        "python /env/bin/torchrun --nproc_per_node 2 train.py",
        "python -um torch.distributed.run train.py",
        "python /env/bin/accelerate launch train.py",
        "mpirun -n 2 python train.py",
    ],
)
def test_a_launcher_its_ranks_and_their_loaders_are_one_family(launcher):
    (family,) = group(
        [
            process(2, 1, "uv run " + launcher),
            process(3, 2, launcher),
            process(4, 3, "python -u train.py", variables={"RANK": "1"}),
            process(5, 3, "python -u train.py", variables={"RANK": "0"}),
            process(6, 5, "python -u train.py", is_fork=True, name="pt_data_worker"),
            process(7, 4, "python -c 'from multiprocessing.spawn import spawn_main'"),
        ]
    )

    assert (family.pids, family.leader.pid, family.main.pid) == ([3, 4, 5, 6, 7], 3, 5)
    assert [each.pid for each in family.ancestors] == [2]


def test_ranks_that_lightning_starts_join_the_first():
    assert pids(
        process(2, 1, "python train.py lr=1"),
        process(3, 2, "/env/bin/python /work/train.py lr=1 hydra.run.dir=/work/out"),
    ) == [[2, 3]]


def test_ranks_that_a_shell_loop_starts_are_one_family():
    world = {"WORLD_SIZE": "2", "MASTER_PORT": "29500"}
    assert pids(
        process(2, 1, "python train.py", variables=world | {"RANK": "0"}),
        process(3, 1, "python train.py", variables=world | {"RANK": "1"}),
        process(4, 1, "python other.py --rank 0"),
        process(5, 1, "python other.py --rank 1"),
    ) == [[2, 3], [4, 5]]


def test_a_command_that_was_started_twice_is_two_families():
    assert pids(process(2, 1, "python train.py"), process(3, 1, "python train.py")) == [[2], [3]]


def test_the_trainers_of_a_sweep_stay_apart_and_a_trainers_workers_do_not():
    assert pids(
        process(2, 1, "python sweep.py"),
        process(3, 2, "python train.py --seed 1", writes=["/work/1.jsonl"]),
        process(4, 2, "python train.py --seed 2"),
        process(5, 3, "python selfplay.py --config a.yaml"),
    ) == [[2], [3, 5], [4]]


def test_a_filter_that_writes_a_file_keeps_the_output():
    (family,) = group(
        [
            process(2, 1, "python train.py", out="pipe:[7]", writes=["/dev/nvidia0"]),
            process(3, 1, "grep -v Warning", reads="pipe:[7]", out="/work/out.txt"),
        ]
    )

    assert family.stdout == Destination("file", "/work/out.txt")
    assert (family.uses_gpu, family.written_files) == (True, [])
