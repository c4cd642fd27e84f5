import subprocess
import sys

import pytest
from django.utils import timezone

from configsync import tasks
from configsync.evidence import processes
from configsync.pushes import policies, queries, reloading
from configsync.pushes.models import Push
from runs.alerts.models import Message
from runs.errors import Forbidden, TailboardError
from runs.secrets import MASK
from tests.support.pushing import PUSHED, Trainer, again, ssh_host, user, written

pytestmark = pytest.mark.django_db

LISTENER = """
import signal, sys
signal.signal(signal.SIGUSR1, lambda *_: print("reloaded", flush=True))
print("ready", flush=True)
sys.stdin.read()
"""


def set_step(trainer, role="admin", **fields):
    defaults = {"second_person": False, "pid_file": "", "signal": "USR1", "command": ""}
    policies.set_policy(trainer.run, **(defaults | fields), actor=user(role))


@pytest.fixture
def listener():
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-Sc", LISTENER], stdin=pipe, stdout=pipe) as process:
        process.stdout.readline()
        yield process


def test_a_command_runs_once_after_the_write_and_its_output_is_kept(tmp_path, sshd):
    trainer = Trainer(tmp_path, host=ssh_host(sshd))
    set_step(trainer, command=f"cd {trainer.folder}; echo ran >>runs; grep max config.yaml >&2")

    push = written(trainer.push())

    assert (push.reload, push.reload_output.strip()) == ("done", "max_turns: 30")
    assert (trainer.folder / "runs").read_text() == "ran\n"


def test_a_failed_command_is_told_and_leaves_the_push_written(tmp_path):
    trainer = Trainer(tmp_path)
    set_step(trainer, command="exit 3")

    push = trainer.push()

    assert (push.state, push.reload, trainer.text) == ("written", "failed", PUSHED)
    assert "status 3" in queries.timeline(push)[-1].detail
    assert Message.objects.filter(subject__contains="reload step failed").count() == 1


def test_a_signal_reaches_the_process_in_the_pid_file(tmp_path, sshd, listener):
    trainer = Trainer(tmp_path, host=ssh_host(sshd))
    (tmp_path / "pid").write_text(f"{listener.pid}\n")
    set_step(trainer, pid_file=str(tmp_path / "pid"))

    assert trainer.push().reload == "done"
    assert listener.stdout.readline() == b"reloaded\n"


def test_no_signal_goes_to_a_process_that_is_not_the_trainer(tmp_path, listener):
    trainer = Trainer(tmp_path)
    (tmp_path / "pid").write_text(str(listener.pid))
    set_step(trainer, pid_file=str(tmp_path / "pid"))
    processes.set_pattern(trainer.run, "no-such-trainer-[0-9]", actor=user("admin"))

    push = trainer.push()

    assert "is not the trainer" in queries.timeline(push)[-1].detail
    assert listener.communicate()[0] == b""


@pytest.mark.parametrize("text", [b"", b"0", b"1", b"-1", b"12 13", b"12; true", b"9" * 30])
def test_only_one_ordinary_process_number_is_accepted(text):
    assert reloading.pid_in(text) is None


def test_a_step_whose_worker_died_is_not_run_again(tmp_path):
    trainer = Trainer(tmp_path)
    set_step(trainer, command=f"echo ran >>{tmp_path}/runs")
    push = trainer.push()
    Push.objects.update(reload="running", busy_until=timezone.now())

    tasks.check_pushes()
    written(push)

    assert (again(push).reload, (tmp_path / "runs").read_text()) == ("failed", "ran\n")
    assert "may or may not have run" in queries.timeline(push)[-1].detail


def test_only_an_admin_sets_one_sound_step(tmp_path):
    trainer = Trainer(tmp_path)
    with pytest.raises(Forbidden):
        set_step(trainer, "operator", command="true")
    for fields in ({"pid_file": "a", "command": "b"}, {"signal": "KILL"}, {"command": "a\0"}):
        with pytest.raises(TailboardError):
            set_step(trainer, **fields)


def test_a_commands_output_is_masked_also_where_it_was_stored_unmasked(tmp_path, client):
    trainer = Trainer(tmp_path)
    (trainer.folder / "env").write_text("HF_TOKEN=dummy-one max_tokens=512\n")
    set_step(trainer, command=f"cat {trainer.folder}/env")

    push = written(trainer.push())
    assert push.reload_output.strip() == f"HF_TOKEN={MASK} max_tokens=512"

    Push.objects.update(reload_output="HF_TOKEN=dummy-one max_tokens=512")
    client.force_login(user("viewer"))
    for url in (push.get_absolute_url(), f"/api/v1/pushes/{push.pk}"):
        text = client.get(url).text
        assert "max_tokens=512" in text and "dummy-one" not in text
