"""On a real sshd, each fault leaves the old file or the new one, a true state, and no litter."""

import os
import shutil
import signal
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from django import db
from django.utils import timezone

from configsync import due_reviews, sources, tasks
from configsync.pushes import approvals, atomic_write, writer
from configsync.pushes.models import Push
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.remote.files import FileError
from tests.support.pushing import LIVE, PUSHED, REPO, Trainer, again, ssh_host, user, written
from tests.support.ssh_home import sftp_server

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def trainer(tmp_path, sshd):
    return Trainer(tmp_path, host=ssh_host(sshd))


class Tripwire:
    """Real files, with something happening just before one call: the nth, or the first so named."""

    def __init__(self, files, at, trip):
        self._files, self._at, self._trip = files, at, trip
        self.calls = []

    def __getattr__(self, name):
        def call(*arguments, **options):
            if self._at in (len(self.calls), name):
                self._at = None
                self._trip()
            self.calls.append(name)
            return getattr(self._files, name)(*arguments, **options)

        return call


@contextmanager
def tripping(monkeypatch, at, trip):
    """Only the first connection is affected."""
    wires = []

    @contextmanager
    def connection(host):
        with connect(host) as files:
            wires.append(Tripwire(files, None if wires else at, trip))
            yield wires[-1]

    with monkeypatch.context() as patch:
        patch.setattr(writer, "connect_to_change", connection)
        yield wires


def writers_calls(trainer, monkeypatch):
    with tripping(monkeypatch, None, None) as wires:
        trainer.push()
    trainer.edit(LIVE)
    return wires[0].calls


def recovered(push):
    Push.objects.update(busy_until=timezone.now())
    return written(push)


def assert_true_to_the_file(push, trainer):
    assert trainer.strays == []
    assert (push.state, trainer.text) in [("written", PUSHED), ("failed", LIVE)]


def test_a_link_stays_a_link_and_its_target_keeps_its_mode(trainer):
    target = trainer.folder / "real" / "settings.yaml"
    target.parent.mkdir()
    trainer.path.rename(target)
    target.chmod(0o600)
    trainer.path.symlink_to("real/settings.yaml")

    push = trainer.push()

    assert (push.state, target.read_text(), trainer.strays) == ("written", PUSHED, [])
    assert trainer.path.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_read_only_folder_fails_with_its_cause(tmp_path, make_sshd):
    server = str(sftp_server())
    if os.geteuid() == 0:
        if not (setpriv := shutil.which("setpriv")):
            pytest.skip("root writes to any folder, and setpriv is not installed")
        server = f"{setpriv} --inh-caps=-all --bounding-set=-dac_override {server}"
    trainer = Trainer(tmp_path, host=ssh_host(make_sshd(f"Subsystem sftp {server}")))
    trainer.folder.chmod(0o555)

    push = trainer.push()
    trainer.folder.chmod(0o755)

    assert (push.state, trainer.text, trainer.strays) == ("failed", LIVE, [])
    assert "denied" in push.note.lower()


def test_a_disk_that_fills_halfway_leaves_the_old_file(tmp_path, make_sshd):
    script = tmp_path / "limited.sh"
    script.write_text(f"trap '' XFSZ\nulimit -f 8\nexec {sftp_server()}\n")
    live = LIVE + "# padding\n" * 2_000
    trainer = Trainer(tmp_path, live=live, host=ssh_host(make_sshd(f"Subsystem sftp sh {script}")))

    push = trainer.push()

    assert (push.state, trainer.text, trainer.strays) == ("failed", live, [])
    assert "disk" in push.note


def test_a_server_without_atomic_rename_is_refused(tmp_path, make_sshd):
    sshd = make_sshd("Subsystem sftp internal-sftp -P posix-rename")
    trainer = Trainer(tmp_path, host=ssh_host(sshd))

    push = trainer.push()

    assert (push.state, trainer.text, trainer.strays) == ("failed", LIVE, [])
    assert "atomic rename" in push.note


def test_a_new_host_key_voids_an_approval(trainer, sshd):
    push = trainer.request("admin")
    sshd.rekey()
    Host.objects.update(key=" ".join(sshd.host_key.split()[:2]))

    assert (written(push).state, trainer.text) == ("stale", LIVE)


def test_an_approved_push_waits_for_its_host(trainer, sshd):
    sshd.stop()
    push = trainer.push()
    assert (push.state, push.note.startswith("Waiting for the host")) == ("approved", True)

    sshd.start()

    assert (written(push).state, trainer.text) == ("written", PUSHED)


@pytest.mark.parametrize("keys", [(["supply"], ["max_turns"]), (None, None)])
def test_two_pushes_at_once_take_turns(trainer, keys):
    pushes = [trainer.request("admin", keys=each) for each in keys]
    ready = threading.Barrier(2)

    def write(push):
        ready.wait()
        tasks.write_push(push.pk)
        db.connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, pushes))
    states = sorted(written(push).state for push in pushes)

    assert (trainer.text, trainer.strays) == (PUSHED, [])
    assert states == (["written", "written"] if keys[0] else ["stale", "written"])


def test_a_push_waits_while_another_holds_the_file(trainer, monkeypatch):
    first, second = (trainer.request("admin", keys=[key]) for key in ("supply", "max_turns"))
    meanwhile = []

    with tripping(monkeypatch, "replace", lambda: meanwhile.append(written(second).state)):
        written(first)

    assert (meanwhile, written(second).state, trainer.text) == (["approved"], "written", PUSHED)


def test_the_connection_is_cut_at_each_step(trainer, sshd, monkeypatch):
    calls, endings = writers_calls(trainer, monkeypatch), []
    for step in range(len(calls)):
        push = trainer.request("admin")
        with tripping(monkeypatch, step, sshd.drop_connections):
            written(push)
        push = recovered(push)

        assert_true_to_the_file(push, trainer)
        endings.append(push.state)
        trainer.edit(LIVE)

    renamed = calls.index("replace")
    # Before the claim, the push simply waits and is tried again.
    assert endings == ["written", *["failed"] * renamed, *["written"] * (len(calls) - renamed - 1)]


def test_the_outcome_is_unknown_until_the_host_is_back(trainer, sshd, monkeypatch):
    with tripping(monkeypatch, "remove", sshd.stop):
        push = trainer.push()
    assert (recovered(push).state, trainer.text) == ("writing", PUSHED)
    assert "was written is unknown" in push.note

    sshd.start()
    trainer.path.write_text(PUSHED.replace("saved_at: 1", "saved_at: 2"))

    assert recovered(push).state == "written"


def test_the_worker_is_killed_at_each_step(trainer, monkeypatch):
    calls, littered = writers_calls(trainer, monkeypatch), 0
    for step in range(len(calls)):
        push = trainer.request("admin")
        db.connection.close()
        db.connection.close_pool()
        if (worker := os.fork()) == 0:
            try:
                with tripping(monkeypatch, step, lambda: os.kill(os.getpid(), signal.SIGKILL)):
                    tasks.write_push(push.pk)
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]) == -signal.SIGKILL
        assert trainer.text in (LIVE, PUSHED)
        littered += len(trainer.strays)

        assert_true_to_the_file(recovered(push), trainer)
        trainer.edit(LIVE)

    assert littered


def test_a_writer_that_was_only_slow_cannot_land_after_its_recovery(trainer, monkeypatch):
    calls = writers_calls(trainer, monkeypatch)
    for step in range(1, len(calls)):
        push = trainer.request("admin")
        with tripping(monkeypatch, step, lambda push=push: recovered(push)):
            written(push)

        assert_true_to_the_file(again(push), trainer)
        assert again(push).has_landed == (step > calls.index("replace"))
        trainer.edit(LIVE)


def test_rows_logged_before_the_write_count_as_before_it(trainer, monkeypatch):
    push = trainer.request("admin")
    trainer.log.write_text("".join(f'{{"step": {step}, "avg_turns": 54}}\n' for step in range(50)))
    monkeypatch.setattr(
        writer, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: trainer.look())
    )

    push = written(push)
    trainer.look()

    assert (push.snapshot.step, again(push).state) == (49, "written")


def test_a_run_is_not_judged_between_a_rename_and_its_snapshot(trainer, monkeypatch):
    trainer.train(avg_turns=54)
    trainer.run.review.delete()
    due = []

    with tripping(monkeypatch, "remove", lambda: due.append(due_reviews.due_run_ids())):
        trainer.push()

    assert due == [[]]


def test_an_edit_during_the_write_is_kept(trainer, monkeypatch):
    churned = LIVE.replace("saved_at: 1", "saved_at: 2")
    with tripping(monkeypatch, "create", lambda: trainer.path.write_text(churned)):
        assert trainer.push().state == "written"
    assert trainer.text == PUSHED.replace("saved_at: 1", "saved_at: 2")

    trainer.edit(LIVE)
    with tripping(monkeypatch, "create", lambda: trainer.path.write_text("max_turns: 50\n")):
        assert trainer.push().state == "stale"
    assert (trainer.text, trainer.strays) == ("max_turns: 50\n", [])


def test_a_looping_reader_sees_only_whole_files_through_200_writes(trainer):
    versions = [(text + "# padding\n" * 5000).encode() for text in (LIVE, PUSHED)]
    trainer.path.write_bytes(versions[0])
    target, seen, done = str(trainer.path), set(), threading.Event()

    def read():
        while not done.wait(0.0002):
            seen.add(trainer.path.read_bytes())

    with ThreadPoolExecutor(1) as pool, connect(trainer.run.host) as files:
        reader = pool.submit(read)
        try:
            for turn in range(200):
                old, new = versions[turn % 2], versions[1 - turn % 2]
                temporary = atomic_write.temporary_beside(target)
                atomic_write.replace(files, target, temporary, old=old, new=new, fence=lambda: None)
        finally:
            done.set()
        reader.result()

    assert (seen, trainer.strays) == (set(versions), [])


def test_a_temporary_file_that_cannot_be_removed_is_not_taken_for_gone(trainer):
    (trainer.folder / "stuck").mkdir()

    with connect(trainer.run.host) as files, pytest.raises(FileError):
        atomic_write.discard(files, str(trainer.folder / "stuck"))


@pytest.fixture
def on_fetch(trainer, settings, tmp_path, monkeypatch):
    """The run follows its repo by URL. The functions in the list are called during each fetch."""
    settings.DATA_DIR = tmp_path / "data"
    sources.follow(trainer.run, repo=trainer.repo.url, actor=user("admin"))
    callbacks, start = [], subprocess.Popen.__init__

    def observed_start(process, command, *arguments, **options):
        for callback in callbacks if "fetch" in command else ():
            callback()
        start(process, command, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", observed_start)
    return callbacks


@pytest.mark.parametrize(
    "intent", [{}, {"kind": "file"}, {"kind": "override", "values": {"max_turns": "45"}}]
)
def test_no_fetch_happens_while_a_push_holds_its_claim(trainer, on_fetch, intent):
    push, states = trainer.request("admin", **intent), []
    on_fetch.append(lambda: states.append(again(push).state))

    assert (written(push).state, states) == ("written", ["approved"])


def test_a_push_still_sees_a_commit_that_only_a_fetch_brings(trainer, on_fetch):
    push = trainer.request("admin")
    trainer.repo.commit({"config.yaml": REPO.replace("30", "5")})

    assert (written(push).state, trainer.text) == ("stale", LIVE)


def test_a_rollback_does_not_wait_for_a_fetch(trainer, on_fetch):
    fetches = []
    on_fetch.append(lambda: fetches.append("fetch"))
    rollback = approvals.roll_back(trainer.push(), actor=user("admin"))
    assert len(fetches) == 1

    assert (written(rollback).has_landed, trainer.text, len(fetches)) == (True, LIVE, 1)


def test_a_push_is_not_queued_again_during_its_fetch(trainer, on_fetch, monkeypatch):
    push, queued = trainer.request("admin"), []
    Push.objects.update(busy_until=timezone.now())
    monkeypatch.setattr(tasks.write_push, "apply_async", lambda *given, **_: queued.append(given))
    on_fetch.extend([tasks.check_pushes, lambda: queued.append("swept")])

    assert (written(push).state, queued) == ("written", ["swept"])


def test_a_write_that_was_cut_off_is_found_after_its_config_is_removed(trainer, sshd, monkeypatch):
    with tripping(monkeypatch, "remove", sshd.stop):
        push = trainer.push()
    sources.remove_config(trainer.config, actor=user("admin"))
    sshd.start()

    push = recovered(push)

    assert (push.state, trainer.text) == ("unconfirmed", PUSHED)
    assert "no longer watches" in push.note


def test_a_config_that_is_removed_at_each_step_leaves_a_true_state(trainer, monkeypatch):
    calls, admin = writers_calls(trainer, monkeypatch), user("admin")
    for step in range(len(calls)):
        push = trainer.request("admin")
        with tripping(
            monkeypatch, step, lambda: sources.remove_config(trainer.config, actor=admin)
        ):
            push = written(push)

        assert (push.state, trainer.text) in [("unconfirmed", PUSHED), ("stale", LIVE)]
        assert trainer.strays == []
        sources.add_config(trainer.run, path=push.path, layers=["config.yaml"], actor=admin)
        trainer.edit(LIVE)
