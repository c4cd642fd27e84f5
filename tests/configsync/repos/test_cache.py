import base64
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from configsync.models import Repo
from configsync.repos.cache import open_repo
from configsync.repos.git import RepoError
from configsync.repos.locations import locate
from runs import crypto
from tests.support.repos import GitRepo


@pytest.fixture
def origin(tmp_path, settings):
    settings.DATA_DIR = tmp_path / "data"
    return GitRepo(tmp_path / "origin")


@pytest.fixture
def private_address(origin, monkeypatch):
    """Serves the origin over HTTP, to `me` with the password `hunter2`."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:hunter2').decode()}":
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            return self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(Handler, directory=origin.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}/.git"
        server.shutdown()


def opened(url):
    return open_repo(Repo(location=locate(url).shown, sealed_url=crypto.encrypt(url.encode())))


def test_each_opening_sees_the_remotes_latest_commit(origin):
    first = origin.commit({"a.yaml": "x: 1\n"})
    assert opened(origin.url).commit("HEAD") == first

    origin.git("commit", "--amend", "--message", "Rewrite history")

    assert opened(origin.url).commit("HEAD") == origin.git("rev-parse", "HEAD") != first
    assert opened(origin.url).commit(first) == first


def test_a_remote_whose_head_names_no_branch_can_be_read_by_branch(origin):
    commit = origin.commit({"a.yaml": "x: 1\n"})
    origin.git("symbolic-ref", "HEAD", "refs/heads/never-pushed")

    assert opened(origin.url).commit("main") == commit
    with pytest.raises(RepoError, match="no commit at HEAD"):
        opened(origin.url).commit("HEAD")


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda folder: shutil.rmtree(folder / "objects"),
        lambda folder: (folder / "refs/heads/main.lock").touch(),
    ],
)
def test_a_lost_or_broken_copy_is_rebuilt(origin, damage):
    origin.commit({"a.yaml": "x: 1\n"})
    damage(opened(origin.url).folder)
    commit = origin.commit({"a.yaml": "x: 2\n"})

    reader = opened(origin.url)

    assert reader.trees([reader.commit("main")], ["a.yaml"]) == [{"a.yaml": b"x: 2\n"}]
    assert reader.commit("main") == commit


def test_credentials_in_a_url_are_used_and_kept_in_no_file(origin, private_address, tmp_path):
    commit = origin.commit({"a.yaml": "x: 1\n"})
    origin.git("update-server-info")

    assert opened(f"http://me:hunter2@{private_address}").commit("main") == commit
    files = [path for path in (tmp_path / "data").rglob("*") if path.is_file()]
    assert files and not any(b"hunter2" in path.read_bytes() for path in files)


def test_the_users_own_credential_helper_is_used(origin, private_address, tmp_path, monkeypatch):
    commit = origin.commit({"a.yaml": "x: 1\n"})
    origin.git("update-server-info")
    (tmp_path / "store").write_text(f"http://me:hunter2@{private_address.partition('/')[0]}\n")
    (tmp_path / "gitconfig").write_text(f"[credential]\nhelper = store --file {tmp_path}/store\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))

    assert opened(f"http://{private_address}").commit("main") == commit


@pytest.mark.parametrize("credentials", ["", "me:wrong-hunter@", "hunter-token@"])
def test_a_refusal_is_named_without_a_prompt_or_the_credentials(private_address, credentials):
    with pytest.raises(RepoError, match=r"Authentication failed|prompts disabled") as raised:
        opened(f"http://{credentials}{private_address}")

    assert "hunter" not in str(raised.value)


def test_a_repo_is_fetched_over_ssh(origin, sshd, tmp_path, monkeypatch):
    commit = origin.commit({"a.yaml": "x: 1\n"})
    (tmp_path / "known").write_text(f"[127.0.0.1]:{sshd.port} {sshd.host_key}\n")
    command = f"ssh -F none -i {sshd.key} -o UserKnownHostsFile={tmp_path}/known"
    monkeypatch.setenv("GIT_SSH_COMMAND", command)
    if not shutil.which("ssh"):
        pytest.skip("There is no ssh on the PATH.")

    reader = opened(f"ssh://{sshd.user}@127.0.0.1:{sshd.port}{origin.folder}")

    assert reader.commit("HEAD") == commit
