"""Real processes, started in the ways that people start them."""

import os
import pty
import time

import pytest

from runs.discovery.procfs import ProcessTable
from runs.discovery.trainers import find_trainers
from runs.hosts.slurm import Job
from runs.remote.local import LocalFiles
from tests.support.folders import write_events
from tests.support.launching import TRAINER

ROWS = '{"step": 1, "loss": 0.5}\n{"step": 2, "loss": 0.4}\n'


@pytest.fixture
def scan(tmp_path):
    def own_trainers(files=None, jobs=()):
        files = files or LocalFiles()
        processes = ProcessTable().read(files)
        own = [
            each for each in processes if (each.folder or str(tmp_path)).startswith(str(tmp_path))
        ]
        return find_trainers(files, own, jobs)

    return own_trainers


def old(path):
    os.utime(path, (time.time() - 3600,) * 2)


def relative(launch, *paths):
    return [os.path.relpath(path, launch.folder) for path in paths]


def test_a_trainer_under_nohup_is_found_with_all_its_files(files, launch, scan):
    launch.write("configs/small.yaml", "lr: 0.1\n")
    old(launch.write("runs/before/metrics.jsonl", ROWS))
    pid = launch(
        "LOG=runs/first/metrics.jsonl LOADERS=2 "
        "nohup python -u train.py --config configs/small.yaml --append > nohup.out 2>&1 &"
    )

    (found,) = scan(files)

    assert (found.pid, found.folder, found.name) == (pid, str(launch.folder), "first")
    assert relative(launch, *found.logs, found.output, found.config.path) == [
        "runs/first/metrics.jsonl",
        "nohup.out",
        "configs/small.yaml",
    ]


@pytest.mark.parametrize(
    "command",
    [
        "python train.py --config=a.yaml",
        "python train.py -c ./a.yaml --data data.yaml --deepspeed ds_config.json",
        "python train.py a.yaml",
        "python train.py @ a.yaml",
        "python train.py --config a",
        "python train.py config=a.yaml",
        "CONFIG=a.yaml python train.py",
        "python -m train --config data.yaml --config a.yaml",
        "timeout 600 bash start.sh",
        "python by_default.py",
    ],
)
def test_the_config_is_found_however_it_is_given(launch, scan, command):
    for name in ("a.yaml", "data.yaml", "ds_config.json", "config.yaml"):
        launch.write(name, "{}")
    launch.write("start.sh", "python train.py --cfg $PWD/a.yaml\necho done")
    launch.write("by_default.py", f'open("a.yaml").close()\n{TRAINER}')
    pid = launch(command)

    (found,) = scan()

    assert found.pid == pid
    assert relative(launch, found.config.path, *found.logs) == ["a.yaml", "metrics.jsonl"]


def test_a_deleted_config_is_not_replaced_by_the_scripts_default(launch, scan):
    launch.write("config.yaml", "lr: 1")
    launch.write("train.py", f'DEFAULT = "config.yaml"\n{TRAINER}')
    launch("python train.py --config gone.yaml")

    assert scan()[0].config is None


@pytest.fixture
def secretive(launch):
    """A trainer that only appends, to a log that only its code knows of."""
    launch.write("train.py", TRAINER.replace('"LOG"', '"Y"').replace('"--append" in sys.argv', "1"))
    return launch


def test_a_log_far_from_the_trainer_is_found_through_its_config(secretive, scan, tmp_path):
    secretive.write("a.yaml", f"paths:\n  output_dir: {tmp_path}/volume  # survives\n")
    log = tmp_path / "volume" / "2026-01-02" / "10-11-12" / "losses.jsonl"
    secretive(f"Y={log} python train.py -c a.yaml")

    assert [each.logs for each in scan()] == [(str(log),)]


def test_a_log_is_found_through_a_linked_folder(files, secretive, scan, tmp_path):
    (tmp_path / "scratch").mkdir()
    (secretive.folder / "out").symlink_to(tmp_path / "scratch")
    secretive("Y=out/a/m.jsonl python train.py")

    assert [each.logs for each in scan(files)] == [(f"{tmp_path}/scratch/a/m.jsonl",)]


def test_the_trainers_of_a_sweep_each_get_the_log_that_is_named_after_them(secretive, scan):
    secretive.write("sweep.py", "import os\nos.system('bash sweep.sh')  # trainer.fit()")
    secretive.write(
        "sweep.sh", "for s in 1 2 3; do Y=out/s$s/m.jsonl python train.py --seed $s & done; wait"
    )
    secretive("python sweep.py", trainers=3)

    found = {each.command[-1]: relative(secretive, *each.logs) for each in scan()}

    assert found == {seed: [f"out/s{seed}/m.jsonl"] for seed in "123"}


def test_logs_in_dated_folders_go_to_the_trainers_that_started_then(secretive, scan):
    command = "Y=out/$(TZ=Asia/Kolkata date +%F/%H-%M-%S)/m.jsonl python train.py"
    first = secretive(command)
    time.sleep(3)
    second = secretive(command)

    logs = sorted(str(path) for path in secretive.folder.glob("out/*/*/m.jsonl"))
    assert [(each.pid, *each.logs) for each in scan()] == [(first, logs[0]), (second, logs[1])]


def test_no_log_is_guessed_where_nothing_tells_two_trainers_apart(secretive, scan):
    secretive("for x in q w; do Y=$x/m.jsonl python train.py & done; wait", trainers=2)

    first, second = scan()

    assert first.logs == second.logs == ()
    assert "nothing shows which" in first.notes[0]


def test_a_trainer_that_was_started_twice_is_listed_twice_with_its_log(secretive, scan):
    secretive("python train.py & python train.py & wait", trainers=2)

    first, second = scan()

    assert first.logs == second.logs == (f"{secretive.folder}/metrics.jsonl",)
    assert "equally well" in first.notes[0]


def test_a_trainer_that_holds_its_own_log_does_not_get_the_scripts_default_too(launch, scan):
    launch("python train.py --append")
    launch("LOG=second/scores.jsonl python train.py")

    logs = [relative(launch, *each.logs) for each in scan()]

    assert logs == [["metrics.jsonl"], ["second/scores.jsonl"]]


def test_an_event_file_goes_to_the_trainer_whose_pid_it_has(launch, scan):
    pids = [launch(f"LOG=/dev/null python train.py {flag}") for flag in ("--tag version", "")]
    written = write_events(launch.folder / "lightning_logs" / "version_0", [1, 2])
    events = written.rename(
        written.with_name(f"events.out.tfevents.{time.time():.0f}.pod.{pids[1]}.0")
    )
    # An earlier trainer's file, which has changed since these two started.
    write_events(launch.folder / "lightning_logs" / "version_1", [1, 2], started=-(10**8))

    found = [(each.logs, each.output_folder) for each in scan()]

    assert found == [((), ""), ((str(events),), str(events.parent))]


def test_a_long_command_line_is_read_whole(files, launch, scan):
    launch(f"python train.py --notes {'x' * 100_000} --last")

    (found,) = scan(files)

    assert (len(found.command[-2]), found.command[-1]) == (100_000, "--last")


def test_programs_that_only_read_a_trainers_files_are_not_listed(secretive, scan):
    secretive.write("config.yaml", "lr: 1")
    for name in ("plot.py", "idle.py"):
        secretive.write(name, "import time\ntime.sleep(600)")
    secretive(
        "python plot.py metrics.jsonl --config config.yaml & python idle.py metrics.jsonl & "
        "python -c 'import time; time.sleep(600)' & tail -F metrics.jsonl & wait",
        trainers=0,
    )
    pid = secretive("python train.py")

    assert [each.pid for each in scan()] == [pid]


def test_a_program_that_prints_to_a_file_above_a_log_is_not_listed(launch, scan, tmp_path):
    (tmp_path / "other").mkdir()
    idle = launch.write("../other/idle.py", "import time\ntime.sleep(600)")
    launch(f"cd {idle.parent}; python idle.py > {launch.folder}/idle.out", trainers=0)
    pid = launch("python train.py")
    launch.write("copied/metrics.jsonl", ROWS)

    assert [each.pid for each in scan()] == [pid]


def test_twins_keep_their_named_log_beside_one_that_only_the_older_could_have_written(launch, scan):
    launch.write("train.py", f'out_dir = "out/loop"\n{TRAINER}')
    launch("LOG=out/loop/m.jsonl exec python train.py --append")
    launch.write("elsewhere/metrics.csv", "step,loss\n1,0.5\n2,0.4\n")
    time.sleep(2.5)
    launch("LOG=out/loop/m.jsonl exec python train.py --append")

    assert [relative(launch, *each.logs) for each in scan()] == [["out/loop/m.jsonl"]] * 2


def test_a_trainer_is_named_for_its_script_before_the_folder_that_others_share(launch, scan):
    launch.write("lit.py", TRAINER)
    launch("python lit.py")

    assert [each.name for each in scan()] == ["lit"]


def test_printed_metrics_are_the_log_where_there_is_no_other(launch, scan):
    printing = 'print(f"step {step}: loss={1 / (step + 1):.3f} lr=0.1", flush=True)'
    launch.write("main.py", TRAINER.replace('print("working", flush=True)', printing))
    launch("LOG=/dev/null python main.py 2>&1 | tee out.txt")

    (found,) = scan()

    assert relative(launch, *found.logs, found.output) == ["out.txt", "out.txt"]
    assert "Without `-u`" in " ".join(found.notes)


def test_a_trainer_that_prints_only_to_a_terminal_is_told_how_to_keep_its_output(launch, scan):
    outer, inner = pty.openpty()
    launch("LOG=/dev/null TMUX=1 python train.py", stdout=inner, stderr=inner)

    (found,) = scan()

    assert (found.logs, found.output) == ((), "")
    assert "only to a terminal" in found.notes[1]
    assert "| tee" in found.notes[1]
    assert "pipe-pane" in found.notes[2]
    os.close(outer)
    os.close(inner)


def test_a_hydra_trainer_that_moved_into_its_output_folder(launch, scan):
    out = "outputs/2026-01-02/10-11-12"
    launch.write(f"{out}/.hydra/config.yaml", "lr: 1")
    launch.write(
        f"{out}/.hydra/hydra.yaml",
        "hydra:\n  job: {config_name: main}\n  runtime:\n    config_sources:\n"
        "    - {path: hydra.conf, schema: pkg, provider: hydra}\n"
        f"    - {{path: {launch.folder}/conf, schema: file, provider: main}}\n",
    )
    launch.write("train.py", f"import os\nos.chdir({out!r})\n{TRAINER}")
    launch("python train.py lr=1 --append")

    (found,) = scan()

    assert (found.folder, found.config.is_dump) == (str(launch.folder), True)
    assert relative(launch, *found.logs, found.config.path, found.config.source) == [
        f"{out}/metrics.jsonl",
        f"{out}/.hydra/config.yaml",
        "conf/main.yaml",
    ]


def test_slurm_jobs_are_found_through_their_batch_scripts(launch, scan):
    script = launch.write(
        "job.sh",
        "#!/bin/bash\n#SBATCH --array=1-3\nmodule load python\ncd $SLURM_SUBMIT_DIR\n"
        'NAME="task-$SLURM_ARRAY_TASK_ID"\nsrun python -u train.py \\\n'
        '  --config configs/${NAME}.yaml --out "runs/$NAME" > /dev/null\n',
    )
    jobs = []
    for task, state in enumerate(["RUNNING", "RUNNING", "PENDING", "COMPLETED"], 1):
        launch.write(f"configs/task-{task}.yaml", "lr: 1")
        if state != "PENDING":
            launch.write(f"runs/task-{task}/log.jsonl", ROWS)
        output, start = f"{launch.folder}/slurm-7_{task}.out", int(time.time()) - 60
        paths = {"command": str(script), "folder": str(launch.folder), "output": output}
        jobs.append(Job(f"7_{task}", state, start, name="ft", **paths))

    found = scan(jobs=jobs)

    assert [(each.pid, each.name) for each in found] == [(None, f"ft-7_{n}") for n in "123"]
    assert [relative(launch, each.config.path, each.output, *each.logs) for each in found] == [
        ["configs/task-1.yaml", "slurm-7_1.out", "runs/task-1/log.jsonl"],
        ["configs/task-2.yaml", "slurm-7_2.out", "runs/task-2/log.jsonl"],
        ["configs/task-3.yaml", "slurm-7_3.out"],
    ]
    assert relative(launch, found[2].output_folder) == ["runs/task-3"]
