"""Real processes, found through `/proc` over SSH."""

import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from configsync.evidence import processes
from dashboard.queries import evidence
from runs.errors import Forbidden, TailboardError
from runs.trainers import problems, queries
from tests.support.polling import Poller
from tests.support.pushing import PUSHED, Trainer, ssh_host, user

pytestmark = [
    pytest.mark.django_db,
    pytest.mark.skipif(not Path("/proc/uptime").exists(), reason="this system has no /proc"),
]

# It forks a worker, as a data loader does. Both end when their input closes.
PROGRAM = "import os, sys; os.fork() or print(flush=True); sys.stdin.read()"
HOLDS_LOG = f"log = open('log.jsonl', 'a'); {PROGRAM}"


def look(trainer):
    with closing(Poller(trainer.run.host)) as follower:
        follower.check_host()
    problems.check_runs([trainer.run])
    trainer.look()


@pytest.fixture
def trainer(tmp_path, sshd, settings):
    settings.HOST_WATCHERS = ["runs.trainers.process_watcher.ProcessWatcher"]
    return Trainer(tmp_path, live=PUSHED, rows=[{"avg_turns": 9}], host=ssh_host(sshd))


@pytest.fixture(params=["by pattern", "by itself"])
def launch(trainer, request):
    script, started = f"train_{uuid.uuid4().hex}.py", []
    (trainer.folder / script).write_text(PROGRAM if request.param == "by pattern" else HOLDS_LOG)
    if request.param == "by pattern":
        processes.set_pattern(trainer.run, f"python.* {script}", actor=user("admin"))

    def start(*arguments):
        command = [sys.executable, "-S", script, *arguments]
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, cwd=trainer.folder, stdin=pipe, stdout=pipe))
        started[-1].stdout.readline()
        look(trainer)
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            process.communicate()


def test_a_trainer_and_its_workers_are_one_and_its_secrets_are_hidden(trainer, launch):
    (trainer.folder / "link.yml").symlink_to(trainer.path)
    process = launch("--config=link.yml", "--hf-token", "one", "api_key=two", "https://me:three@x")

    [found] = queries.masked(trainer.run, trainer.run.trainers.living())
    assert (found.trainer.pid, found.trainer.folder) == (process.pid, str(trainer.folder))
    assert not any(secret in found.command.split(".py")[1] for secret in ("one", "two", "three"))
    assert trainer.incidents() == []


def test_a_trainer_on_another_config_opens_an_incident(trainer, launch):
    process = launch("--config", "old/config.yaml")

    [incident] = trainer.incidents()
    assert f"It was given {trainer.folder}/old/config.yaml." in incident.lines
    assert "started on another config file" in evidence.of_run(trainer.run).problems()[0]

    process.communicate()
    look(trainer)
    assert trainer.incidents() == []


def test_two_trainers_at_once_open_an_incident(trainer, launch):
    launch()
    second = launch("config.yaml")
    assert [incident.title for incident in trainer.incidents()] == [
        "Two trainers are running at once"
    ]
    assert "Two trainers" in evidence.of_run(trainer.run).problems()[0]

    second.communicate()
    look(trainer)
    assert trainer.incidents() == []


def test_a_restart_counts_once_the_old_trainer_is_gone(trainer, launch):
    old = launch()
    trainer.edit(PUSHED.replace("64", "128"))
    assert trainer.effect("width").state == "awaiting_restart"

    launch()
    assert trainer.effect("width").state == "awaiting_restart"

    old.communicate()
    look(trainer)
    assert (trainer.effect("width").state, evidence.of_run(trainer.run).problems()) == (
        "consistent",
        [],
    )


@pytest.mark.parametrize("pattern", ["train(", ".*", "a\0b", "x" * 1001])
def test_a_pattern_that_cannot_work_is_refused(tmp_path, pattern):
    with pytest.raises(TailboardError, match="process pattern"):
        processes.set_pattern(Trainer(tmp_path).run, pattern, actor=user("admin"))


def test_only_an_admin_sets_a_pattern(tmp_path):
    with pytest.raises(Forbidden):
        processes.set_pattern(Trainer(tmp_path).run, "train", actor=user("operator"))


def test_a_config_that_the_trainer_wrote_itself_is_not_expected_among_its_arguments(
    trainer, launch
):
    trainer.run.configs.update(is_dump=True)

    launch("--config", "experiment.yaml")

    assert trainer.run.trainers.living().exists() and trainer.incidents() == []
