"""Fetching from git's own HTTP backend and from an sshd, and what each failure says."""

import os
import re
import shutil
from contextlib import suppress
from urllib.parse import quote

import psutil
import pytest

from configsync.models import Repo
from configsync.repos import cache, git
from configsync.repos.cache import open_repo
from configsync.repos.failures import explain
from configsync.repos.git import RepoError
from configsync.repos.locations import locate
from dashboard.local import ports
from runs import crypto
from tests.stack.git_server import GitServer
from tests.support import scenes
from tests.support.repos import GitRepo

scene = scenes.scene

TOKEN = "hunter2-$(x) %s'\"\\é"


@pytest.fixture
def origin(tmp_path, settings, monkeypatch):
    settings.DATA_DIR = tmp_path / "data"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    repo = GitRepo(tmp_path / "origin")
    repo.commit({"a.yaml": "x: 1\n"})
    return repo


@pytest.fixture
def make_server(origin):
    made = []

    def make(credentials):
        made.append(GitServer(origin.folder.parent, credentials))
        return made[-1]

    yield make
    for server in made:
        server.stop()


@pytest.fixture
def ssh_url(origin, sshd, tmp_path, monkeypatch):
    """The server's key is in the file `known`, and the client's is `key`."""
    if not shutil.which("ssh"):
        pytest.skip("There is no ssh on the PATH.")
    (tmp_path / "known").write_text(f"[127.0.0.1]:{sshd.port} {sshd.host_key}\n")
    shutil.copy(sshd.key, tmp_path / "key")
    options = f"-o UserKnownHostsFile={tmp_path}/known -o IdentitiesOnly=yes"
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -F none -i {tmp_path}/key {options}")
    return f"ssh://{sshd.user}@127.0.0.1:{sshd.port}{origin.folder}"


def opened(url):
    return open_repo(Repo(location=locate(url).shown, sealed_url=crypto.encrypt(url.encode())))


def refusal(url):
    with pytest.raises(RepoError) as raised:
        opened(url)
    assert not re.search(r"\s--?[a-z]|hunter", str(raised.value))
    return str(raised.value)


def store_passwords(home, lines=""):
    (home / "store").write_text(lines)
    (home / ".gitconfig").write_text(f"[credential]\nhelper = store --file {home}/store\n")


@pytest.mark.parametrize("user", ["me:", ""], ids=["as the password", "as the user"])
def test_a_token_is_on_no_command_line_and_in_no_file(origin, make_server, tmp_path, user):
    server, command_lines = make_server(f"me:{TOKEN}" if user else f"{TOKEN}:"), []
    store_passwords(tmp_path)

    def note_command_lines():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                command_lines.append(" ".join(process.cmdline()))

    server.on_request = note_command_lines
    reader = opened(f"http://{user}{quote(TOKEN, safe='')}@{server.address}/origin?t=hunter2")

    assert reader.commit("HEAD") == origin.git("rev-parse", "HEAD")
    assert any("remote-http" in line for line in command_lines)
    assert not [line for line in command_lines if "hunter2" in line]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]


def test_a_url_with_only_a_users_name_takes_the_password_from_the_accounts_helper(
    origin, make_server, tmp_path
):
    server = make_server("me:hunter2")
    lines = [f"http://{each}@{server.address}\n" for each in ("other:wrong", "me:hunter2")]
    store_passwords(tmp_path, "".join(lines))

    assert opened(f"http://me@{server.address}/origin").commit("HEAD")


def test_a_token_is_not_sent_to_another_server_after_a_redirect(make_server):
    server, other = make_server("me:hunter2"), make_server("me:hunter2")
    server.redirect = f"http://{other.address}"

    refusal(f"http://me:hunter2@{server.address}/origin")

    assert other.received == []


def test_a_token_that_the_server_repeats_is_not_shown(make_server):
    server = make_server("me:hunter2")
    server.refusal = "The token hunter2 broke the server."

    assert "The token … broke the server" in refusal(f"http://me:hunter2@{server.address}/origin")


@pytest.mark.parametrize("credentials", ["", "me:wrong-hunter@", "hunter-token@"])
def test_a_private_repo_asks_for_a_token(make_server, credentials):
    said = refusal(f"http://{credentials}{make_server('me:hunter2').address}/origin")

    assert "it is private, or its URL is mistyped" in said and "access token" in said


def test_a_mistyped_http_url_is_named(make_server):
    address = make_server("me:hunter2").address

    assert "no repo at that address" in refusal(f"http://me:hunter2@{address}/orign")
    assert "does not answer" in refusal(f"http://127.0.0.1:{ports.free_port()}/origin")


def test_each_ssh_failure_is_named_with_a_next_step(ssh_url, sshd, make_sshd, tmp_path):
    assert "no repo at that address" in refusal(f"{ssh_url}-mistyped")

    other = make_sshd()
    shutil.copy(other.key, tmp_path / "key")
    assert "accepted no SSH key" in refusal(ssh_url)

    (tmp_path / "known").write_text(f"[127.0.0.1]:{sshd.port} {other.host_key}\n")
    assert "host key has changed. Confirm the new key" in refusal(ssh_url)

    (tmp_path / "known").write_text("")
    assert "connect to the server once with ssh and accept its key" in refusal(ssh_url)

    sshd.stop()
    assert "does not answer" in refusal(ssh_url)


@pytest.mark.parametrize(
    ("complaint", "advice"),
    [
        ("fatal: unable to access 'https://a.test/': Could not resolve host: a.test", "spelling"),
        ("ssh: Could not resolve hostname a.test: Name or service not known", "spelling"),
        ("fatal: unable to access 'x': SSL certificate problem: self-signed", "authority"),
        ("fatal: detected dubious ownership in repository at '/a'", "safe.directory"),
        ("fatal: write error: No space left on device", "Free some space"),
        ("fatal: something new\nhint: try this", "git says: something new."),
    ],
)
def test_other_failures_get_a_next_step_or_else_gits_own_words(complaint, advice):
    assert advice in explain(complaint)[0]


@pytest.mark.parametrize(
    "given", ["https:/me:hunter2@a.test/r", "me:hunter2@a.test/r", "hunter2@a.test/r"]
)
def test_a_url_with_a_mistyped_start_is_refused_without_its_token(origin, given):
    assert "https://" in refusal(given)


def test_a_folder_that_is_no_clone_gets_a_next_step(origin, tmp_path):
    assert "Give the folder that holds .git" in refusal(str(tmp_path))
    assert "Check the path" in refusal(str(tmp_path / "orign"))


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("configs/trian.yaml", "Did you mean configs/train.yaml"),
        ("configs/top.yaml", "Did you mean top.yaml"),
        ("other.yaml", "from the repo's top folder"),
    ],
)
def test_a_mistyped_path_in_the_repo_gets_a_next_step(scene, path, advice):
    scene.repo.commit({"configs/train.yaml": "x: 1\n", "top.yaml": "x: 1\n"})

    with pytest.raises(RepoError, match=advice):
        scene.attach(repo_configs=[path])


def test_a_git_that_is_too_old_is_named(origin, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").write_text("#!/bin/sh\necho git version 2.25.1\n")
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    git.check_version.cache_clear()

    assert "needs git 2.31 or later" in refusal(origin.url)


def test_a_fetch_that_times_out_names_its_own_limit_and_is_not_started_again(origin, monkeypatch):
    opened(origin.url)
    monkeypatch.setattr(cache, "_FETCH_SECONDS", 0.0001)
    monkeypatch.setattr(cache, "_rebuild", lambda *_: pytest.fail("The copy was made again."))

    assert "within 0.0001 seconds. Check that `git ls-remote`" in refusal(origin.url)
