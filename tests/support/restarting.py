"""A real trainer that resumes, crashes and ignores SIGTERM on demand, and a worker to act on it."""

import contextlib
import json
from datetime import timedelta

import psutil
import pytest

from configsync import tasks
from configsync.actions import approvals, executor, queries, triggers
from configsync.actions.launch import LaunchText
from configsync.actions.models import Action
from configsync.actions.plans import Options
from runs.alerts.models import Message
from runs.status import trainer_endings
from tests.stack.wait import until
from tests.support.entry_points import user

# It goes on from its log's last step. A file named `nan` or `crash` in its folder makes it do that.
TRAINER = """\
import json, os, signal, sys, time
def note(name, **fields):
    with open(name, "a") as file:
        print(json.dumps(fields), file=file)
def on_sigterm(*_):
    note("signals.txt", pid=os.getpid())
    if "--stubborn" not in sys.argv and os.environ.get("RANK") != "1":
        raise RuntimeError("told to stop")
signal.signal(signal.SIGTERM, on_sigterm)
note("starts.txt", pid=os.getpid(), argv=sys.argv[1:], env=dict(os.environ), cwd=os.getcwd())
if "--broken" in sys.argv:
    raise ValueError("no such option")
log = open("metrics.jsonl", "a+", buffering=1)
log.seek(0)
steps = [0] if "--fresh" in sys.argv else [0, *(json.loads(line)["step"] for line in log)]
for _ in range(int(os.environ.get("LOADERS", 0))):
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        note("loaders.txt", pid=os.getpid())
        time.sleep(300)
        os._exit(0)
print("trainer", os.getpid(), "is up", flush=True)
for count in range(1, 3000):
    loss = float("nan") if os.path.exists("nan") else 1 / count
    print(json.dumps({"step": steps[-1] + count, "loss": loss}), file=log)
    if os.path.exists("crash"):
        os.remove("crash")
        raise MemoryError(f"in process {os.getpid()}")
    if count == 5 and "STARTED" in os.environ:
        os.symlink(str(os.getpid()), os.path.join(os.environ["STARTED"], str(os.getpid())))
    time.sleep(0.01 if count < 5 else 0.1)
"""
COMMAND = "python -S train.py {} >> train.log 2>&1"


def noted(folder, name):
    path = folder / f"{name}.txt"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def end_started(folder):
    """End the trainers that a test had Tailboard start, which are detached from its shells."""
    for start in noted(folder, "starts"):
        with contextlib.suppress(psutil.Error):
            if (process := psutil.Process(start["pid"])).cwd() == str(folder):
                process.kill()


class Steering:
    def __init__(self, tracking, launch):
        self.tracking, self.folder, self._launch = tracking, launch.folder, launch
        launch.write("train.py", TRAINER)

    def start(self, flags="", before="", watch=True):
        pid = self._launch(f"{before} {COMMAND.format(flags)}")
        if watch:
            self.tracking.watch(output="train.log")
            self.tracking.until_linked()
        return pid

    @property
    def run(self):
        return self.tracking.run()

    def noted(self, name, field="pid"):
        return [each[field] for each in noted(self.folder, name)]

    def request(self, kind, role="admin", reason="", wait_seconds=60, kill=False, **edits):
        options = Options(wait_seconds, kill, LaunchText(**edits))
        return approvals.request(self.run, kind, options, actor=user(role), reason=reason)

    def work(self):
        """One round of the follower, of the periodic task, and of the tasks that it queues."""
        self.tracking.look()
        executor.check_all()
        for arming_id in triggers.due():
            tasks.fire_armed_action(arming_id)
        for action_id in Action.objects.values_list("pk", flat=True):
            tasks.advance_action(action_id)

    def until(self, condition):
        return until(lambda: self.work() or condition())

    def outcome(self, action):
        self.until(lambda: not again(action).is_under_way)
        return again(action)

    def restarted(self, **options):
        return self.outcome(self.request("restart", **options))


def again(action):
    return queries.get_action(action.pk)


def age(action, **length):
    """Make the action's own moments that much older."""
    action = again(action)
    for name in ("requested_at", "approved_at", "signalled_at", "started_at", "busy_until"):
        if moment := getattr(action, name):
            setattr(action, name, moment - timedelta(**length))
    action.save()


def mail(to="admin"):
    return list(Message.objects.filter(user__name=to).order_by("pk"))


@pytest.fixture
def steering(tracking, launch, monkeypatch):
    monkeypatch.setattr(executor, "_LINGER_SECONDS", 0)
    monkeypatch.setattr(executor, "_SLURM_PAUSE", timedelta())
    monkeypatch.setattr(trainer_endings, "_GRACE", timedelta())
    # No follower runs beside the worker here, so it would wait in vain.
    monkeypatch.setattr(executor, "wait_for_rows", lambda run, files: True)
    yield Steering(tracking, launch)
    end_started(launch.folder)
