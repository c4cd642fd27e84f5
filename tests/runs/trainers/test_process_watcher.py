"""Real processes that start, crash, finish and are killed, as Tailboard tells of them."""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from configsync.scanning import watching
from configsync.scanning.scan import scan
from dashboard.queries.run_status import status_of
from runs import editing, folder_watcher
from runs.alerts.models import Channel, Incident, Message, Pulse
from runs.discovery import cgroups
from runs.hosts.models import Connection, Host
from runs.layouts.reading import RunLayout
from runs.models import Group, Run
from runs.remote.local import LocalFiles
from runs.spec import WatchSpec
from runs.status import activity
from runs.tailing.models import RunFolder
from runs.trainers import queries
from runs.trainers.models import Search, Trainer
from runs.vitals.gpu_watcher import GpuWatcher
from tests.stack.wait import until
from tests.support.alerting import subjects, text_of
from tests.support.entry_points import user
from tests.support.folders import print_hf, write, write_checkpoint
from tests.support.gpus import IDLE_H100, nvidia_smi  # noqa: F401
from tests.support.polling import OpenFence, exported, json_rows
from tests.support.pushing import ssh_host
from tests.support.tracking import stop, wait_for_exit

pytestmark = pytest.mark.skipif(not Path("/proc/uptime").exists(), reason="there is no /proc")

# It writes five rows and waits. At each SIGUSR1 it runs the code in the file `next`.
STEERED = """\
import json, os, signal, sys, traceback
def rows(steps, log=os.environ.get("LOG", "metrics.jsonl")):
    os.makedirs(os.path.dirname(log) or ".", exist_ok=True)
    for step in steps:
        with open(log, "a") as file:
            print(json.dumps({"step": step, "loss": 1 / step}), file=file)
        print(f"step {step} loss {1 / step:.3f}", flush=True)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
rows(range(1, 6))
os.symlink("x", os.path.join(os.environ["STARTED"], str(os.getpid())))
while signal.sigwait([signal.SIGUSR1]):
    exec(open("next").read())
    os.remove("next")
"""
OOM = 'raise RuntimeError("CUDA out of memory. hf_token=swordfish123")'


@pytest.fixture
def steer(launch):
    launch.write("train.py", STEERED)

    def run(pid, code, *, exits=True):
        path = launch.write("next", code)
        os.kill(pid, signal.SIGUSR1)
        wait_for_exit(pid) if exits else until(lambda: not path.exists())

    return run


@pytest.fixture
def start(tracking, launch, steer):
    def run(command="python train.py > out.txt 2>&1", **fields):
        pid = launch(command)
        if not Run.objects.exists():
            tracking.watch(**fields)
        tracking.until_linked()
        assert tracking.trainer().pid == pid
        return pid

    return run


def test_a_crash_is_mailed_with_its_cause_and_last_lines_masked(tracking, start, steer, sshd):
    tracking.host = ssh_host(sshd)
    pid = start()
    assert (tracking.mail(), tracking.state()) == ([], ("running", "active"))

    steer(pid, OOM)

    assert tracking.mail() == ["run: The trainer crashed: out of GPU memory"]
    assert tracking.state() == ("crashed", "stalled")
    text = text_of(Message.objects.get())
    assert "RuntimeError: CUDA out of memory." in text and "step 5 loss 0.200" in text
    assert "swordfish" not in text + repr(list(Trainer.objects.values()))
    assert not tracking.run().frozen
    assert tracking.mail(seconds=3 * 3600) == ["Still open: run: " + tracking.trainer().title]


@pytest.mark.parametrize("count", [40, 400])
def test_the_traceback_is_mailed_although_a_launcher_printed_more(tracking, start, steer, count):
    noise = f"import atexit; atexit.register(print, 'error_file: <N/A>\\n' * {count})"
    steer(start(), f"{noise}; raise ValueError('corrupt shard')")

    assert tracking.mail() == ["run: The trainer crashed: ValueError"]
    text = text_of(Message.objects.get())
    assert 'train.py", line 12' in text and "error_file" not in text


def test_a_traceback_in_a_separate_error_file_is_found(tracking, start, steer):
    steer(start("python train.py > out.txt 2> err.txt"), "{}['lr']")

    assert tracking.mail() == ["run: The trainer crashed: KeyError"]


def test_a_traceback_is_kept_although_a_restart_overwrote_it(tracking, start, steer, launch):
    steer(start(output="out.txt"), OOM)
    tracking.follower.poll()
    launch("(echo restarted; exec python train.py) > out.txt 2>&1")
    until(lambda: tracking.follower.poll() or tracking.run().output_lines.count() > 15)

    assert tracking.mail(seconds=3) == ["run: The trainer crashed: out of GPU memory"]
    assert tracking.state() == ("running", "active")


def test_a_killed_trainer_has_ended_and_is_mailed_once(tracking, start):
    stop(start("python train.py"))

    assert tracking.mail() == ["run: The trainer has ended"]
    text = text_of(Message.objects.get())
    assert "nothing says why" in text and "tee -a train.log" in text
    assert (tracking.mail(seconds=86400), tracking.state()) == ([], ("ended", "stalled"))

    start("python train.py")
    assert tracking.mail() == ["Resolved: run: The trainer has ended"]
    assert tracking.state() == ("running", "active")


def test_the_data_loaders_that_a_killed_trainer_leaves_are_no_trainer(tracking, launch):
    launch("LOADERS=2 python train.py")
    tracking.watch()
    tracking.until_linked()

    stop(tracking.trainer().pid)
    tracking.look(times=3)

    assert tracking.mail() == ["run: The trainer has ended"]
    assert Trainer.objects.count() == 1


def test_a_process_that_was_mistaken_for_the_trainer_ends_without_an_alarm(tracking, start, launch):
    stop(start("python train.py"))
    tracking.look()
    assert subjects(seconds=6) == []

    with (launch.folder / "metrics.jsonl").open("ab") as log:
        log.write(json_rows([6]))

    assert (tracking.mail(), tracking.state()) == ([], ("unknown", "active"))


def test_an_earlier_crash_in_an_appended_file_is_not_blamed_again(tracking, start, steer):
    steer(start("python train.py >> out.txt 2>&1"), OOM)
    tracking.mail()

    stop(start("python train.py 2>> out.txt"))
    tracking.mail()

    assert tracking.state()[0] == "ended"


def test_a_survived_traceback_is_no_crash_and_success_sends_the_results(tracking, start, steer):
    pid = start("python train.py --steps 9 > out.txt 2>&1")
    steer(pid, "try: 1 / 0\nexcept Exception: traceback.print_exc()", exits=False)
    assert tracking.mail() == []

    summary = "print(json.dumps({'step': 9, 'runtime': 7}), file=open('metrics.jsonl', 'a'))"
    steer(pid, f"rows(range(6, 10)); {summary}; sys.exit()")

    assert tracking.mail() == ["run: The trainer has completed"]
    text = text_of(Message.objects.get())
    assert "budget of 9 steps" in text and "loss: 0.1111 (lowest 0.1111, highest 1)" in text
    assert "runtime: 7" in text and "lowest 7" not in text
    assert (tracking.mail(seconds=3600), tracking.state()) == ([], ("completed", "finished"))
    assert not Incident.objects.exists()

    activity.reopen(tracking.run(), tracking.admin)
    assert (tracking.mail(), tracking.run().activity) == ([], "active")


def test_a_crash_while_saving_at_the_budget_is_a_crash(tracking, start, steer):
    pid = start(step_budget=5)
    assert (tracking.mail(seconds=30), tracking.state()) == ([], ("running", "active"))

    steer(pid, 'raise OSError(28, "No space left on device")')

    assert tracking.mail() == ["run: The trainer crashed: the disk is full"]


def test_a_crash_loop_is_one_incident_until_a_trainer_lasts(tracking, start, steer):
    mailed = []
    for _ in range(3):
        pid = start()
        mailed += tracking.mail(seconds=3)
        steer(pid, OOM)
        mailed += tracking.mail(seconds=3)

    assert mailed == ["run: The trainer crashed: out of GPU memory"]
    assert "It has crashed 3 times in the last hour." in Incident.objects.get().lines

    start()
    assert tracking.mail(seconds=60) == ["Resolved: run: The trainer crashed: out of GPU memory"]


@pytest.mark.parametrize(
    "command",
    ["train.py --out exp2", "train.py"],
    ids=["other arguments", "the same command, as with Hydra's dated folders"],
)
def test_the_next_experiment_is_not_taken_for_a_crashed_run(
    tracking, start, steer, launch, command
):
    steer(start(output="out.txt"), OOM)
    tracking.mail()

    pid = launch(f"LOG=exp2/metrics.jsonl python {command} > out.txt 2>&1")

    assert tracking.mail(seconds=600) == []
    assert command == "train.py" or tracking.state() == ("crashed", "stalled")
    [found] = [t for t in scan(tracking.host, actor=tracking.admin).trainers if t.found.pid == pid]
    assert found.run is None
    watching.watch("exp2", tracking.host, WatchSpec([]), actor=tracking.admin, pid=pid)
    tracking.look(times=3)
    assert (tracking.state(), tracking.state("exp2")[0]) == (("crashed", "stalled"), "running")


@pytest.mark.parametrize(
    ("arguments", "is_resumed"),
    [("b.yaml", False), ("b.yaml --output_dir out/a --logging_dir out/tb", True)],
)
def test_a_run_stops_reading_an_output_that_another_folders_trainer_prints_to(
    tracking, launch, steer, arguments, is_resumed
):
    (out := launch.folder / "out" / "a").mkdir(parents=True)
    launch.write("b.yaml", "output_dir: out/b\n")
    pid = launch("LOG=/dev/null python train.py --output_dir out/a > /dev/null 2>> hf.log")
    [run] = watching.watch("run", tracking.host, WatchSpec([]), actor=tracking.admin, pid=pid).runs
    write_checkpoint(out, 30)
    folder_watcher.scan(run.pk, LocalFiles(), OpenFence())
    tracking.look(times=2)
    steer(pid, OOM)
    tracking.mail()

    pid = launch(f"LOG=/dev/null python train.py {arguments} > /dev/null 2>> hf.log")
    tracking.look()
    print_hf(launch.folder / "hf.log", [10, 20, 30, 40, 50])
    tracking.look(times=3)

    assert (50 in [row["step"] for row in exported(run)]) == is_resumed
    assert tracking.state()[0] == ("running" if is_resumed else "crashed")
    [found] = [t for t in scan(tracking.host, actor=tracking.admin).trainers if t.found.pid == pid]
    assert found.run == (run if is_resumed else None)


def test_a_silent_run_shows_no_speed_and_a_dead_one_no_budget_below_its_step(
    tracking, start, steer
):
    pid = start()
    steer(pid, "rows([6])", exits=False)
    tracking.look()
    Pulse.objects.update(pauses=5, longest_pause_seconds=1)
    assert status_of(tracking.run()).is_moving

    tracking.mail(seconds=25)
    assert (tracking.state()[1], status_of(tracking.run()).is_moving) == ("active", False)

    steer(pid, OOM)
    tracking.mail()
    Run.objects.update(step_budget=2)
    assert status_of(tracking.run()).budget is None


def test_a_quick_restart_by_hand_sends_nothing(tracking, start, launch):
    stop(start())
    launch("python train.py > out.txt 2>&1")

    assert (tracking.mail(), tracking.state()) == ([], ("running", "active"))


def test_a_stall_says_what_the_process_is_doing_and_gives_way_to_its_ending(tracking, start):
    pid = start()
    os.kill(pid, signal.SIGSTOP)
    until(lambda: tracking.look() or tracking.trainer().is_stopped)

    assert tracking.mail(seconds=1900) == ["run: The run has stalled"]
    assert f"Process {pid} has been suspended" in " ".join(Incident.objects.get().lines)

    stop(pid)
    assert tracking.mail() == ["run: The trainer has ended"]
    assert [each.kind for each in tracking.incidents()] == ["ended"]


def test_a_hang_says_how_busy_the_gpu_is(tracking, start, nvidia_smi):  # noqa: F811
    nvidia_smi.prints(IDLE_H100)
    pid = start()
    tracking.mail()
    gpus = GpuWatcher(OpenFence())
    gpus.load(tracking.host)
    gpus.check(LocalFiles())

    assert tracking.mail(seconds=1900) == ["run: The run has stalled"]
    text = text_of(Message.objects.get())
    assert f"Process {pid} is still running" in text and "The host's GPU is 0% busy." in text


def test_a_trainer_is_unknown_while_its_host_is_away_and_a_restart_is_named(tracking, start):
    start()
    Host.objects.update(connection=Connection.UNREACHABLE)
    assert tracking.state()[0] == "unknown"

    Host.objects.update(connection=Connection.CONNECTED)
    Trainer.objects.update(boot="another boot")
    tracking.look()
    Trainer.objects.living().delete()
    subjects()

    assert [each.title for each in tracking.incidents()] == [
        "The trainer has ended: its host restarted"
    ]


def test_a_kill_as_the_container_counts_one_is_out_of_memory(tracking, start, monkeypatch):
    kills = [3]
    monkeypatch.setattr(cgroups, "read", lambda *_: cgroups.Resources(oom_kills=kills[0]))
    pid = start()

    kills[0] += 1
    stop(pid)

    assert tracking.mail() == ["run: The trainer crashed: out of memory"]


def test_an_operators_run_shows_no_output_from_outside_the_grant(tracking, start, steer, launch):
    granted = {str(launch.folder): [str(launch.folder)]}
    steer(start("python train.py > ../private.txt 2>&1", granted_folders=granted), OOM)
    tracking.mail()

    assert (tracking.trainer().state, tracking.trainer().last_lines) == ("ended", [])


def test_an_operators_run_shows_no_command_of_a_process_outside_the_grant(tracking, launch):
    pid = launch("LOG=out/m.jsonl python train.py --private")
    out = str(launch.folder / "out")
    tracking.watch(log="out/m.jsonl", granted_folders={out: [out]})
    tracking.until_linked()

    trainer = tracking.trainer()
    assert (trainer.pid, trainer.arguments, trainer.folder) == (pid, [], "")


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_librarys_record_of_a_good_end_means_completed(tracking, launch, steer, is_seen):
    pid = launch("python train.py")
    run = tracking.watch()
    if is_seen:
        tracking.until_linked()
    steer(pid, "sys.exit()")
    layout = RunLayout(str(launch.folder), finished_by="MLflow")
    RunFolder.objects.create(run=run, path=launch.folder, layout=layout)

    assert tracking.mail(seconds=12) == ["run: The trainer has completed"]
    assert "MLflow recorded that the run has finished." in text_of(Message.objects.get())


@pytest.mark.parametrize("command", ["python train.py", "python train.py --append"])
def test_a_trainer_that_is_started_twice_opens_an_incident(tracking, launch, command):
    launch(f"LOADERS=2 {command}")
    tracking.watch()
    tracking.until_linked()
    assert tracking.mail() == []

    second = launch(command)
    tracking.until_linked(count=2)
    assert tracking.mail(seconds=6) == ["run: Two trainers are running at once"]

    stop(second)
    assert tracking.mail() == ["Resolved: run: Two trainers are running at once"]


def test_the_runs_of_a_sweep_each_get_their_own_trainer(tracking, launch):
    pids = {}
    for lr in ("0.1", "0.2"):
        pids[lr] = launch(f"LOG=out/lr{lr}/m.jsonl python train.py --append --lr {lr}")
        tracking.watch(lr, f"out/lr{lr}/m.jsonl")
    for lr in pids:
        tracking.until_linked(lr)

    assert {lr: tracking.trainer(lr).pid for lr in pids} == pids
    assert tracking.mail(seconds=20) == []


def test_processes_that_fit_equally_are_named_and_none_is_linked(tracking, launch):
    pids = [launch(f"LOG=out/{name}/m.jsonl python train.py --append") for name in "ab"]
    for name in "ab":
        tracking.watch(name, f"out/{name}/m.jsonl")

    assert tracking.mail(seconds=20) == [] and not Trainer.objects.exists()
    assert f"process {pids[0]}, process {pids[1]}" in queries.why_unknown(tracking.run("a"), None)


def test_short_runs_of_a_sweep_that_were_never_seen_raise_no_alarm(tracking, launch, steer):
    group = Group.objects.create(name="sweep", host=tracking.host, spec={})
    for name, budget in (("a", 5), ("b", 5), ("c", None)):
        steer(launch(f"LOG={name}.jsonl python train.py"), "sys.exit()")
        tracking.watch(name, f"{name}.jsonl", group=group, step_budget=budget)
    project = editing.move([tracking.run("b")], "only b", actor=user("admin"))
    Channel.objects.create(name="chat", project=project)

    to_user, to_channel = tracking.mail(seconds=20)
    assert (to_user, to_channel[:3]) == ("sweep: 2 runs have completed", "b: ")
    assert "a: loss 0.2 at step 5" in text_of(Message.objects.get(channel=None))
    assert tracking.mail(seconds=3600) == []
    assert [tracking.state(name) for name in "ac"] == [
        ("completed", "finished"),
        ("unknown", "finished"),
    ]


def test_a_run_at_its_budget_has_completed_even_if_the_first_search_is_late(
    tracking, launch, steer
):
    steer(launch("python train.py"), "sys.exit()")
    tracking.watch(step_budget=5)
    tracking.look()
    Search.objects.all().delete()

    subjects(seconds=120)
    tracking.mail()

    assert tracking.state() == ("completed", "finished")


def test_a_run_that_died_unseen_is_not_shown_as_active(tracking, launch, steer):
    stop(launch("python train.py"))
    log = launch.folder / "metrics.jsonl"
    os.utime(log, (0, log.stat().st_mtime - 120))
    tracking.watch()

    assert tracking.mail() == []
    assert status_of(tracking.run()).shown_activity == "unknown"

    write(log, '{"step": 6, "loss": 0.1}\n', append=True)
    tracking.look()
    assert status_of(tracking.run()).shown_activity == "active"


def test_a_run_that_is_added_after_its_crash_says_so(tracking, launch, steer):
    steer(launch("python train.py > out.txt 2>&1"), OOM)
    tracking.watch(output="out.txt")

    assert tracking.mail(seconds=12) == ["run: The trainer crashed: out of GPU memory"]
    assert "Tailboard never saw it running." in text_of(Message.objects.get())


def test_one_process_that_trains_a_sweeps_runs_in_turn_leaves_none_stalled(tracking, launch, steer):
    group = Group.objects.create(name="sweep", host=tracking.host, spec={})
    pid = launch("LOG=a.jsonl python train.py > out.txt")
    tracking.watch("a", "a.jsonl", group=group)
    tracking.look()
    steer(pid, "rows([6]); os.utime('a.jsonl', (0, os.stat('a.jsonl').st_mtime - 60))", exits=False)
    tracking.until_linked("a")

    steer(pid, "held = open('b.jsonl', 'a'); rows([1, 2, 3], 'b.jsonl')", exits=False)
    tracking.watch("b", "b.jsonl", group=group)
    tracking.until_linked("b")

    assert tracking.mail() == []
    assert [tracking.state(name) for name in "ab"] == [
        ("unknown", "finished"),
        ("running", "active"),
    ]


class Multirun:
    """One process that runs Hydra's jobs in turn. Its first job is watched and linked."""

    def __init__(self, tracking, launch, steer):
        self.tracking, self.folder = tracking, launch.folder / "sweep"
        self.group = Group.objects.create(
            name="sweep", host=tracking.host, spec={}, scan_after=timezone.now() + timedelta(days=1)
        )
        self.begin("0")
        self.pid = launch("LOG=sweep/0/m.jsonl python train.py -m lr=0,1,2 > out.txt 2>&1")
        steer(self.pid, "held = open(os.environ['LOG'], 'a')", exits=False)
        self.watch("0")
        tracking.until_linked("0")

    def begin(self, job):
        write(self.folder / job / ".hydra/overrides.yaml", f"- lr={job}\n- +note='a b'\n")

    def watch(self, job):
        run = self.tracking.watch(job, f"sweep/{job}/m.jsonl", group=self.group)
        path = str(self.folder / job)
        RunFolder.objects.create(run=run, path=path, layout=RunLayout(path))

    def crashed(self):
        self.tracking.mail()
        return [(each.run.name, each.title) for each in self.tracking.incidents()]


@pytest.fixture
def multirun(tracking, launch, steer):
    return Multirun(tracking, launch, steer)


def test_a_multiruns_crash_waits_for_its_last_job_to_become_a_run(tracking, steer, multirun):
    multirun.begin("1")
    steer(multirun.pid, OOM)
    assert multirun.crashed() == []

    multirun.watch("1")

    assert multirun.crashed() == [("1", "The trainer crashed: out of GPU memory")]
    assert [tracking.state(job) for job in "01"] == [
        ("unknown", "finished"),
        ("crashed", "stalled"),
    ]


def test_the_crash_of_a_job_that_nobody_watches_is_not_the_watched_jobs(tracking, steer, multirun):
    Group.objects.update(scan_after=None)
    multirun.begin("1")
    steer(multirun.pid, OOM)

    assert multirun.crashed() == []
    assert tracking.trainer("0").cause.endswith(f"in {multirun.folder}/1.")


def test_a_job_that_ran_beside_the_last_one_has_crashed_too(tracking, steer, multirun):
    launcher = "hydra:\n  launcher:\n    _target_: hydra_plugins.joblib.JoblibLauncher\n"
    write(multirun.folder / "0/.hydra/hydra.yaml", launcher)
    multirun.begin("1")
    os.utime(multirun.folder / "1/.hydra/overrides.yaml", (time.time() - 60,) * 2)
    os.utime(multirun.folder / "0/.hydra/overrides.yaml", (time.time() - 61,) * 2)

    steer(multirun.pid, OOM)

    assert multirun.crashed() == [("0", "The trainer crashed: out of GPU memory")]


def test_the_error_that_hydra_reports_after_its_last_job_goes_to_the_job_that_it_names(
    tracking, steer, multirun
):
    for job in "12":
        multirun.begin(job)
        multirun.watch(job)
    activity.finish(tracking.run("1"), tracking.admin)
    named = "Error executing job with overrides: " + repr(["lr=1", "+note='a b'"])

    steer(multirun.pid, f"print({named!r}, flush=True); {OOM}")

    assert multirun.crashed() == [("1", "The trainer crashed: out of GPU memory")]
