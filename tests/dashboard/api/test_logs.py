import pytest
from django.test import Client

from runs.accounts import tokens
from tests.support.factories import make_user
from tests.support.polling import Followed, json_rows

RUN = "/api/v1/runs/metrics"


@pytest.fixture
def followed(db, tmp_path):
    data = json_rows([1, 2], tokens=7) + b"oops\n" + json_rows([1], tokens=9)
    return Followed(tmp_path / "metrics.log").write(data).poll()


def caller(role):
    client = Client(headers={"Authorization": f"Bearer {tokens.create(make_user(role), 'test')}"})
    return lambda method, path, body=None: getattr(client, method)(
        RUN + path, body, content_type="application/json"
    )


def test_a_viewer_sees_how_each_log_is_read(followed):
    call = caller("viewer")

    (log,) = call("get", "/logs").json()["items"]
    (bad,) = call("get", f"/logs/{log['id']}/bad-lines").json()["items"]
    (segment,) = call("get", f"/logs/{log['id']}/segments").json()["items"]

    assert (log["format"], log["rows"], log["resumes"], log["restart_row"]) == ("jsonl", 3, 1, 2)
    assert (bad["line"], bad["bad_values"], segment["first_row"]) == (3, 0, 0)
    assert call("get", f"/logs/{log['id'] + 1}").status_code == 404
    assert call("get", f"/logs/{10**30}").status_code == 404


@pytest.mark.parametrize("role", ["viewer", "operator"])
def test_only_those_who_manage_the_run_change_its_logs(followed, role):
    call, log = caller(role), f"/logs/{followed.log.pk}"

    replies = [
        call("post", "/logs", {"path": "/eval.log"}),
        call("put", f"{log}/step-key", {"step_key": "tokens"}),
        call("post", f"{log}/reread", {}),
        call("delete", log, ""),
        call("post", "/split", {"name": "later"}),
    ]

    assert [reply.status_code for reply in replies] == [403] * 5


def test_an_admin_adds_changes_and_splits(followed):
    call, log = caller("admin"), f"/logs/{followed.log.pk}"

    added = call("post", "/logs", {"path": "/eval.log", "format": "csv"})
    assert (added.status_code, added.json()["format"]) == (201, "csv")
    assert call("delete", f"/logs/{added.json()['id']}", "").status_code == 204
    assert call("put", f"{log}/step-key", {"step_key": "tokens"}).json()["resumes"] == 0
    assert call("post", "/split", {"name": "later"}).status_code == 409
    assert call("put", f"{log}/step-key", {"step_key": None}).json()["step_key"] == "step"
    assert call("post", f"{log}/reread", {"format": "jsonl"}).json()["rows"] == 0
    followed.poll()
    assert call("post", "/split", {"name": "later"}).json() == {"name": "later"}


@pytest.mark.parametrize(
    "body",
    [
        {"path": ""},
        {"path": "/a\0b"},
        {"path": "/a", "format": "xml"},
        {"path": "/a", "line_pattern": "("},
        {"path": "/a", "step_key": "a\0"},
    ],
)
def test_a_bad_log_is_refused_with_a_sentence(followed, body):
    reply = caller("admin")("post", "/logs", body)

    assert (reply.status_code, reply.json()["detail"][-1]) == (422, ".")
    assert followed.run.logs.count() == 1
