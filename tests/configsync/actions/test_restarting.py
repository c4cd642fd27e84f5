"""Restarts of real trainers."""

import os
import shlex

import pytest
from django.db.models import F

from configsync import tasks
from configsync.actions import approvals, executor, plans
from configsync.actions.models import Action
from configsync.actions.plans import Options
from configsync.code.models import Code
from configsync.comparison.gates import read_trial
from configsync.pushes.models import Push, Trial
from configsync.pushes.proposals import Intent, propose
from configsync.trials.queries import status_of
from runs.alerts.models import Incident
from runs.audit.models import AuditEvent
from runs.errors import Conflict, Forbidden, TailboardError
from runs.remote.files import DiskSpace
from runs.remote.local import LocalFiles
from runs.series.rows import Position
from tests.stack.wait import until
from tests.support.alerting import text_of
from tests.support.entry_points import run_periodic_tasks, user, watch
from tests.support.repos import GitRepo
from tests.support.restarting import again, is_alive, mail
from tests.support.tracking import stop


def test_a_restart_runs_the_same_command_with_few_variables_and_appends(steering, monkeypatch):
    monkeypatch.setenv("OF_TAILBOARD", "own")
    words = ["--name", "it's $(touch x); `y` *", "--api-key", "hunter2hunter2"]
    old = steering.start(shlex.join(words), before="CUDA_VISIBLE_DEVICES=3 HF_TOKEN=hidden")

    action = steering.restarted()

    new, env = steering.noted("starts")[1], steering.noted("starts", "env")[1]
    assert (action.state, action.resumed, action.new_trainer.pid) == ("confirmed", True, new)
    assert not is_alive(old) and os.getsid(new) == new
    assert steering.noted("starts", "argv") == [words, words]
    assert env["CUDA_VISIBLE_DEVICES"] == "3"
    assert env.keys() <= {
        "PATH",
        "CUDA_VISIBLE_DEVICES",
        "PWD",
        "HOME",
        "USER",
        "LOGNAME",
        "LC_CTYPE",
    }
    assert action.trainer.variables.keys() == {"PATH", "CUDA_VISIBLE_DEVICES", "PWD"}
    output = (steering.folder / "train.log").read_text()
    assert output.index(f"trainer {old} is up") < output.index(f"trainer {new} is up")
    assert steering.tracking.state() == ("running", "active") and not Incident.objects.exists()
    details = "".join(AuditEvent.objects.values_list("detail", flat=True))
    assert "--api-key" in details and "hunter2" not in details
    assert list(steering.folder.glob(".*")) == []


def test_a_restart_keeps_the_libraries_settings_and_names_the_variables_that_it_drops(steering):
    kept = {"OMP_NUM_THREADS": "1", "NCCL_P2P_DISABLE": "1", "HF_HOME": "/data/hf"}
    dropped = {"TORCH_HUB_TOKEN": "hidden", "MY_SWITCH": "on", "TERM": "xterm"}
    steering.start(before=" ".join(f"{name}={text}" for name, text in (kept | dropped).items()))

    action = steering.restarted()

    env = steering.noted("starts", "env")[1]
    assert {name: env[name] for name in env.keys() & (kept | dropped)} == kept
    [warning] = [each for each in action.warnings if "does not set" in each]
    assert "TORCH_HUB_TOKEN" in warning and "MY_SWITCH" in warning and "TERM" not in warning
    assert "hidden" not in str(action.trainer.variables)


def test_a_stopped_or_crashed_run_comes_back(steering):
    steering.start()
    steering.outcome(steering.request("stop"))
    steering.until(lambda: steering.run.activity == "finished")
    assert steering.restarted().state == "confirmed"
    assert steering.tracking.state() == ("running", "active")

    (steering.folder / "crash").touch()
    steering.until(lambda: steering.tracking.state() == ("crashed", "stalled"))

    assert steering.restarted().state == "confirmed"
    assert len(steering.noted("starts")) == 3 and len(steering.noted("signals")) == 1


def test_an_admin_edits_the_command_and_is_told_of_a_fresh_start(steering):
    steering.start()
    with pytest.raises(Forbidden, match="Only an admin"):
        steering.request("restart", "operator", command="python train.py --fresh")

    action = steering.restarted(command="python -S train.py --fresh", output="second.log")

    assert (action.state, action.resumed) == ("confirmed", False)
    assert mail()[-1].subject.endswith("seems to have started afresh")
    assert "is up" in (steering.folder / "second.log").read_text()


def test_rows_that_were_unread_at_the_start_show_no_resume(steering, monkeypatch):
    monkeypatch.setattr(executor, "wait_for_rows", lambda run, files: False)
    steering.start()

    action = steering.restarted()

    assert (action.state, action.resumed) == ("confirmed", None)


def test_a_script_that_starts_the_trainer_as_its_child_is_confirmed_by_that_child(steering, launch):
    steering.start()
    launch.write("run.sh", "export HF_TOKEN=from-script\npython -S train.py\necho done\n")

    action = steering.restarted(command="sh run.sh")

    assert (action.state, action.new_trainer.pid) == ("confirmed", steering.noted("starts")[1])
    assert steering.noted("starts", "env")[1]["HF_TOKEN"] == "from-script"
    assert steering.run.trainers.living().count() == 1


def test_a_command_that_cannot_start_is_refused_before_anything_is_stopped(steering):
    pid = steering.start()
    for edits, cause in [
        ({"command": "pyhton train.py"}, "pyhton was not found"),
        ({"command": "python trian.py"}, "trian.py is not in"),
        ({"folder": "/no/such"}, "cannot be entered"),
        ({"output": "/no/such/out.log"}, "cannot be appended"),
    ]:
        with pytest.raises(TailboardError, match=cause):
            steering.request("restart", **edits)
    approved = steering.request("restart")
    (steering.folder / "train.py").unlink()

    assert steering.outcome(approved).state == "failed"
    assert is_alive(pid) and steering.noted("signals") == []


def test_a_new_trainer_that_dies_at_once_is_a_crash_with_its_cause(steering):
    steering.start()

    action = steering.restarted(command="python -S train.py --broken")

    assert action.state == "failed" and "ValueError: no such option" in action.note
    assert [each.kind for each in steering.tracking.incidents()] == ["crashed"]


def test_a_restart_that_stops_the_trainer_and_starts_none_is_an_incident(steering):
    steering.start()
    action = steering.request("restart")
    tasks.advance_action(action.pk)
    until(lambda: steering.tracking.look() or steering.tracking.state() == ("ended", "waiting"))
    assert not Incident.objects.exists()

    approvals.cancel(again(action), actor=user("admin"))
    steering.work()

    assert [each.kind for each in steering.tracking.incidents()] == ["ended"]
    assert steering.tracking.state() == ("ended", "stalled") and len(steering.noted("starts")) == 1


def test_no_second_trainer_is_started_beside_one_that_a_watchdog_started(steering):
    stop(steering.start())
    steering.until(lambda: steering.tracking.trainer().is_over)
    action = steering.request("restart")
    by_watchdog = steering.start(watch=False)

    tasks.advance_action(action.pk)

    assert f"Process {by_watchdog} already runs" in again(action).note
    assert len(steering.noted("starts")) == 2


def test_neither_a_left_over_loader_nor_the_same_command_of_another_run_is_in_the_way(
    steering, launch
):
    script = (steering.folder / "train.py").read_text()
    launch.write("train.py", script.replace('"metrics.jsonl"', 'os.getenv("LOG", "metrics.jsonl")'))
    other = launch("LOG=other.jsonl python -S train.py")
    pid = steering.start(before="LOADERS=1")
    steering.until(lambda: steering.run.logs.get().rows > 10)
    stop(pid)
    steering.until(lambda: steering.run.trainers.get(pid=pid).state == "ended")

    action = steering.restarted()

    assert action.state == "confirmed" and is_alive(other)


def test_a_trainer_that_left_its_folder_is_started_where_it_began(steering, launch):
    script = (steering.folder / "train.py").read_text()
    launch.write("train.py", f"import os; os.chdir('outputs')\n{script}")
    launch.write("outputs/metrics.jsonl", "")
    launch("python -S train.py")
    steering.tracking.watch(log="outputs/metrics.jsonl")
    steering.tracking.until_linked()

    launched = plans.plan(steering.run, "restart", Options()).launch

    assert (launched.folder, launched.output) == (
        str(steering.folder),
        f"{steering.folder}/tailboard-output.log",
    )


@pytest.fixture
def drifted(steering, settings):
    """A trainer in a git clone, whose repo has a new value for a key that needs a restart."""
    settings.HOST_WATCHERS += ["configsync.clone_watcher.CloneWatcher"]
    origin, folder = GitRepo(steering.folder.parent / "origin"), steering.folder
    files = {"train.py": (folder / "train.py").read_text(), "config.yaml": "width: 64\n"}
    origin.commit(files | {"tailboard.toml": 'restart = ["width"]\n'})
    (folder / "train.py").unlink()
    origin.git("clone", "--quiet", origin.url, str(folder))
    origin.commit({"config.yaml": "width: 128\n"})
    steering.start(watch=False)
    paths = {"config": str(folder / "config.yaml"), "output": str(folder / "train.log")}
    repo = {"repo": str(origin.folder), "repo_configs": ["config.yaml"]}
    watch("run", folder / "metrics.jsonl", **paths, **repo)
    steering.until(lambda: run_periodic_tasks() or steering.run.watch.state == "drifted")
    steering.until(lambda: hasattr(steering.tracking.trainer(), "code"))
    return steering


def push_and_restart(steering, role):
    options = Options(push=propose(steering.run.configs.get(), Intent()))
    return approvals.request(steering.run, "restart", options, actor=user(role))


def test_a_restart_warns_of_drift_of_code_edited_after_a_crash_and_of_a_full_disk(
    drifted, monkeypatch
):
    (drifted.folder / "crash").touch()
    drifted.until(lambda: drifted.tracking.trainer().is_over)
    before = " ".join(plans.plan(drifted.run, "restart", Options()).warnings)
    with (drifted.folder / "train.py").open("a") as script:
        script.write("# mended\n")
    # An edit within a second of the start counts as made before it.
    Code.objects.update(started_second=F("started_second") - 10)
    (drifted.folder / "step_5.pt").touch()
    monkeypatch.setattr(LocalFiles, "disk", lambda self, path: DiskSpace(2**36, 2**20))

    after = " ".join(plans.plan(drifted.run, "restart", Options()).warnings)

    assert "cannot know whether this command resumes" in before
    assert "differs from the repo's in `width`" in before
    for warning in ("since the trainer started: train.py", "nearly full", "step_5.pt, is empty"):
        assert warning in after and warning not in before


def test_push_and_restart_is_one_approval_and_leaves_nothing_awaiting_a_restart(drifted):
    action = push_and_restart(drifted, "operator")
    asks = [each for each in mail() if "awaits your approval" in each.subject]
    assert len(asks) == 1 and "width: 64 → 128 (needs a restart)" in text_of(asks[0])
    assert not Push.objects.exists()

    approvals.approve(action, digest=action.digest, actor=user("admin"))
    drifted.work()
    assert again(action).state == "approved" and drifted.noted("signals") == []
    tasks.write_push(action.push_id)
    assert drifted.outcome(action).state == "confirmed"
    drifted.until(lambda: run_periodic_tasks() or Push.objects.get().state != "awaiting_restart")

    push = Push.objects.get()
    assert (drifted.folder / "config.yaml").read_text() == "width: 128\n" and push.has_landed
    assert (push.requested_by.name, push.approved_by.name) == ("operator", "admin")


def test_a_trial_that_goes_with_a_restart_judges_only_the_new_trainers_rows(drifted):
    def tick():
        drifted.tracking.look()
        run_periodic_tasks()
        return Trial.objects.get()

    # No rule says that this key needs a restart, so the evidence holds nothing up.
    intent = Intent("override", values={"depth": "3"}, trial=read_trial({"rows": 2}))
    options = Options(push=propose(drifted.run.configs.get(), intent))
    action = approvals.request(drifted.run, "restart", options, actor=user("admin"))
    tasks.write_push(action.push_id)
    until(lambda: tick().push.state == "unconfirmed")
    assert (tick().state, tick().note) == ("waiting", "Waiting for the trainer's restart.")

    done = drifted.outcome(action)
    until(lambda: not tick().is_open)

    assert status_of(Push.objects.get()).first_step > Position.from_json(done.position).step


def test_a_push_that_is_not_written_leaves_the_trainer_alone(drifted):
    waiting, approved = push_and_restart(drifted, "operator"), push_and_restart(drifted, "admin")
    (drifted.folder / "config.yaml").write_text("width: 96\n")

    tasks.write_push(approved.push_id)

    assert drifted.outcome(approved).state == "stale" and drifted.noted("signals") == []
    drifted.work(), drifted.work()
    with pytest.raises(Conflict, match="changed after the request"):
        approvals.approve(again(waiting), digest=waiting.digest, actor=user("admin"))
    assert Action.objects.get(pk=waiting.pk).state == "requested"
