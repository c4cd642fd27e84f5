"""A push changes nobody's access to the file."""

import errno
import os
import shutil
import subprocess

import pytest

from configsync.pushes import atomic_write
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.remote import acls
from runs.remote.files import Entry, FileError
from runs.remote.local import LocalFiles
from tests.support.pushing import LIVE, PUSHED, Trainer, ssh_host
from tests.support.ssh_home import (
    home,  # noqa: F401
    sshd_after,  # noqa: F401
)

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(
        not shutil.which("setfacl") and not os.environ.get("CI"), reason="setfacl is not installed."
    ),
]

BASICS = ["sh", "cut", "grep"]
TOOLS = {
    "GNU tools and getfacl": [*BASICS, "ls", "cp", "getfacl", "setfacl"],
    "no getfacl": [*BASICS, "ls", "cp"],
    "getfacl alone": [*BASICS, "getfacl", "setfacl"],
}


def setfacl(*arguments):
    subprocess.run(["setfacl", *arguments], check=True)


def access_to(path):
    return subprocess.check_output(["getfacl", "-cnp", path], text=True), path.stat().st_mode


@pytest.fixture
def host_with(sshd_after, tmp_path):  # noqa: F811
    def make(tools):
        (tmp_path / "bin").mkdir()
        for tool in tools:
            (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
        return ssh_host(sshd_after(f"PATH={tmp_path}/bin"))

    return make


@pytest.fixture(params=["local", *TOOLS])
def host(request, host_with):
    return Host.objects.local() if request.param == "local" else host_with(TOOLS[request.param])


def replace(files, path):
    temporary = atomic_write.temporary_beside(str(path))
    atomic_write.replace(files, str(path), temporary, old=b"old", new=b"new", fence=lambda: None)


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "it's a $folder" / "-config.yaml"
    path.parent.mkdir()
    path.write_text("old")
    path.chmod(0o640)
    return path


@pytest.mark.parametrize(
    ("on_file", "on_folder"),
    [("u:1234:rw", ""), ("", "d:g:5678:rwx"), ("u:1234:rw,g:99:r,m::r", "d:g:5678:rwx")],
    ids=["the file's", "the folder's default", "both"],
)
def test_the_new_file_has_the_old_ones_acl_and_no_other(host, config, on_file, on_folder):
    for entries, path in ((on_file, config), (on_folder, config.parent)):
        if entries:
            setfacl("-m", entries, path)
    before = access_to(config)

    with connect(host) as files:
        replace(files, config)

    assert (config.read_text(), access_to(config)) == ("new", before)


def test_a_push_keeps_the_acl(tmp_path, sshd):
    trainer = Trainer(tmp_path, host=ssh_host(sshd))
    setfacl("-m", "u:1234:rw,g::r", trainer.path)
    before = access_to(trainer.path)

    trainer.push()

    assert (trainer.text, access_to(trainer.path)) == (PUSHED, before)


def test_a_push_fails_and_says_why_where_an_acl_is_seen_but_cannot_be_copied(host_with, tmp_path):
    trainer = Trainer(tmp_path, host=host_with([*BASICS, "ls"]))
    setfacl("-m", "u:1234:rw", trainer.path)
    before = access_to(trainer.path)

    push = trainer.push()

    assert push.state == "failed"
    assert "access control list" in push.note
    assert "Install getfacl" in push.note
    assert (trainer.text, access_to(trainer.path), trainer.strays) == (LIVE, before, [])


def test_a_local_disk_that_refuses_the_acl_keeps_the_old_file(config, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    setfacl("-m", "u:1234:rw", config)
    monkeypatch.setattr(os, "setxattr", refuse)

    with pytest.raises(FileError, match=r"access control list.*no space left"):
        replace(LocalFiles(), config)

    assert [path.read_text() for path in config.parent.iterdir()] == ["old"]


def test_a_shell_that_does_not_answer_is_not_taken_to_show_no_acl(sshd_after, config, monkeypatch):  # noqa: F811
    host = ssh_host(sshd_after("case $SSH_ORIGINAL_COMMAND in *getfacl*) exec sleep 5;; esac"))
    monkeypatch.setattr(acls, "_TIMEOUT_SECONDS", 0.2)

    with connect(host) as files, pytest.raises(FileError, match="Cannot tell whether"):
        replace(files, config)

    assert [path.read_text() for path in config.parent.iterdir()] == ["old"]


def test_a_host_that_runs_no_commands_still_takes_pushes(make_sshd, config):
    with connect(ssh_host(make_sshd("ForceCommand internal-sftp"))) as files:
        replace(files, config)

    assert (config.read_text(), config.stat().st_mode) == ("new", 0o100640)


def test_files_of_a_users_own_making_need_know_nothing_of_acls(config):
    class OwnFiles(LocalFiles):
        def stat(self, path):
            return Entry("config", False, False, 3, 0.0, 0o640, os.getuid(), os.getgid())

        def run(self, command, *, timeout_seconds=30):
            raise NotImplementedError

    replace(OwnFiles(), config)

    assert (config.read_text(), config.stat().st_mode) == ("new", 0o100640)
