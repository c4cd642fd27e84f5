"""Who may look at which repos and folders, and what someone with no folder is told."""

import re

import pytest

from configsync.models import Repo
from runs.hosts import grants
from runs.hosts.models import Host
from tests.support.factories import make_user
from tests.support.repos import GitRepo

pytestmark = pytest.mark.django_db


@pytest.fixture
def repo(tmp_path, settings):
    settings.DATA_DIR = tmp_path / "data"
    made = GitRepo(tmp_path / "code" / "project")
    made.commit({"configs/base.yaml": "lr: 1\n", "configs-old/a.yaml": "", "train.py": ""})
    (made.folder / ".env").write_text("TOKEN=not-committed\n")
    return made


@pytest.fixture
def look(client):
    def send(user, **place):
        client.force_login(user)
        return client.post("/api/v1/repos/files", place, content_type="application/json")

    return send


def kinds(reply):
    return {entry["path"]: entry["kind"] for entry in reply.json()["entries"]}


def test_an_admin_finds_a_repo_among_the_servers_folders_and_adds_nothing(repo, look):
    admin, code = make_user("admin"), repo.folder.parent
    (code / "notes").mkdir()

    assert kinds(look(admin, path=str(code))) == {
        str(repo.folder): "repo",
        str(code / "notes"): "folder",
    }
    for given in (str(repo.folder), repo.url):
        assert kinds(look(admin, repo=given, path="configs")) == {"configs/base.yaml": "config"}
    assert not Repo.objects.exists()


def test_an_operator_sees_only_added_repos_and_their_committed_files(repo, look):
    operator, folder = make_user("operator"), str(repo.folder)
    refused = [look(operator, repo=given) for given in (folder, repo.url, "/no/such/folder")]
    assert {reply.status_code for reply in refused} == {403}
    assert len({reply.content for reply in refused}) == 1

    Repo.objects.create(location=folder)

    assert kinds(look(operator)) == {folder: "repo"}
    assert kinds(look(operator, repo=folder, path="../..")) == {
        "configs": "folder",
        "configs-old": "folder",
        "train.py": "file",
    }
    assert look(operator, path=str(repo.folder.parent)).status_code == 403
    assert look(make_user("viewer")).status_code == 403


def test_a_repo_is_listed_at_the_given_ref_and_a_mistake_is_named(repo, look):
    admin, folder = make_user("admin"), str(repo.folder)
    (repo.folder / ".env").unlink()
    repo.commit({"configs/later.yaml": ""})

    earlier = look(admin, repo=folder, path="configs", ref="HEAD~1")

    assert list(kinds(earlier)) == ["configs/base.yaml"]
    assert "named 'mian'" in look(admin, repo=folder, ref="mian").json()["detail"]
    assert "no folder conf " in look(admin, repo=folder, path="conf").json()["detail"]
    for place in ({"repo": "a\0b"}, {"path": "a\0b"}, {"repo": folder, "path": "a\nb"}):
        assert look(admin, **place).status_code in (404, 422)


def test_an_operator_with_no_grant_is_told_so_and_where_they_have_one(client, tmp_path):
    operator, admin = make_user("operator"), make_user("admin")
    Host.objects.create(name="pod")
    client.force_login(operator)

    def picker(host, path=""):
        return client.get("/watch/files/", {"host": host, "path": path}).text

    assert "No folder on pod is granted to you" in picker("pod")
    assert "Ask an admin" in picker("pod") and "is empty" not in picker("pod")

    (tmp_path / "team").mkdir()
    grants.grant(operator, Host.objects.local(), str(tmp_path / "team"), actor=admin)

    assert "You have folders on local." in picker("pod")
    inside = picker("local", tmp_path / "team")
    assert "This folder is empty" in inside and "Your folders" in inside and ">Up<" not in inside


def test_the_grant_form_chooses_no_host_for_the_admin(client):
    make_user("operator")
    Host.objects.local()
    Host.objects.create(name="pod")
    client.force_login(make_user("admin"))

    choice = re.search(
        r'<select name="host".*?</select>', client.get("/users/operator/").text, re.S
    )

    assert re.findall(r'<option value="(.*?)"', choice[0]) == ["", "pod", "local"]
    assert "required" in choice[0] and "selected" not in choice[0]
