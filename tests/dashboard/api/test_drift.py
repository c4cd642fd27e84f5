import pytest

from tests.support import scenes
from tests.support.factories import make_user

scene = scenes.scene


@pytest.fixture
def call(scene, client):
    client.force_login(scene.admin)

    def send(method, path, body=None, status=200):
        url = f"/api/v1{path}" if path.startswith("/") else f"/api/v1/runs/run/{path}"
        options = (
            {} if method == "get" else {"data": body or {}, "content_type": "application/json"}
        )
        response = getattr(client, method)(url, **options)
        assert response.status_code == status, response.content
        return response.content and response.json()

    return send


def test_a_refresh_reads_a_remote_at_once_and_a_pin_stops_following_it(scene, call):
    scene.start(repo=scene.repo.url)
    commit = scene.commit("70", "30")

    [change] = call("post", "drift/refresh")["changes"]

    assert (change["key"], change["mover"], change["commit"]["id"]) == ("max_turns", "repo", commit)
    assert call("post", "pin")["pinned"] == commit
    assert call("put", "repo", {"ref": "HEAD~1"})["pinned"] == ""
    assert call("get", "drift")["state"] == "in_sync"
    assert "nope" in call("put", "repo", {"ref": "nope"}, 422)["detail"]
    assert call("get", "repo")["ref"] == "HEAD~1"


def test_snapshots_are_listed_and_compared(scene, call):
    scene.start()
    scene.edit("70", "45")
    new, old, _ = call("get", "snapshots")["items"]

    difference = call("get", f"/snapshots/{old['id']}/diff/{new['id']}")

    assert (new["side"], new["step"], new["changed_keys"]) == ("live", 10, ["max_turns"])
    assert difference["changes"] == [{"key": "max_turns", "old": "70", "new": "45"}]
    assert {"kind": "added", "old_number": None, "new_number": 2, "text": "max_turns: 45"} in (
        difference["files"][0]["lines"]
    )
    call("get", f"/snapshots/{10**30}/diff/1", status=404)


def test_a_patch_can_be_of_some_keys(scene, call):
    scene.start()
    scene.edit("70", "45")
    scene.edit("0.001", "0.5")

    patch = call("get", f"configs/{scene.config.pk}/patch?key=lr")["text"]

    assert "+lr: 0.5" in patch and "45" not in patch


def test_config_files_are_added_and_removed(scene, call):
    scene.start()
    added = call("post", "configs", {"path": "/work/eval.toml"}, 201)
    assert call("get", "configs")["count"] == 2
    call("post", "configs", {"path": "/work/a\0.toml"}, 422)

    call("delete", f"configs/{added['id']}", status=204)

    assert [each["layers"] for each in call("get", "configs")["items"]] == [["train.yaml"]]


def test_only_an_admin_edits_rules(scene, call, client):
    scene.start()
    version = call("get", "rules")["version"]

    assert "lr" in call("post", "rules/labels", {"key": "lr", "label": "secret"})["text"]
    call("put", "rules", {"text": "", "version": version}, 409)
    assert call("put", "rules", {"text": ""})["kept_secrets"] == ["lr"]
    assert call("post", "rules/clear-secret", {"pattern": "lr"})["kept_secrets"] == []
    assert "line 1" in call("post", "rules/additions", {"toml": "hot = 1"}, 422)["detail"]

    client.force_login(make_user("operator"))
    call("put", "rules", {"text": ""}, 403)


@pytest.mark.parametrize("key", ["a\0b", "\ud800", 'a"b\n', "x" * 100_000])
def test_an_odd_key_is_stored_or_refused_and_breaks_nothing(scene, call, client, key):
    scene.start()

    body = {"key": key, "label": "secret"}
    response = client.post("/api/v1/runs/run/rules/labels", body, content_type="application/json")

    assert response.status_code in (200, 422)
    assert call("get", "drift")["state"] == "in_sync"
