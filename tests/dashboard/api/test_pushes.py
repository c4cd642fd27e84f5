import csv
import io

import pytest
from django.apps import apps

from configsync import tasks
from configsync.pushes import policies
from runs.accounts import tokens
from runs.audit.events import record
from tests.support.pushing import LABELS, LIVE, PUSHED, REPO, Trainer, user

pytestmark = pytest.mark.django_db


@pytest.fixture
def trainer(tmp_path):
    return Trainer(tmp_path, rows=[{"avg_turns": 54}] * 5)


@pytest.fixture
def api(client):
    def call(role, method, path, body=None):
        token = tokens.create(user(role), "test")
        options = {"headers": {"Authorization": f"Bearer {token}"}}
        if body is not None:
            options |= {"data": body, "content_type": "application/json"}
        elif method == "post":
            options |= {"content_type": "application/json", "data": ""}
        return getattr(client, method)(f"/api/v1{path}", **options)

    return call


def test_a_request_repeated_with_its_digest_is_the_same_push(trainer, api):
    tied = {"digest": api("operator", "post", "/runs/run/pushes/preview", {}).json()["digest"]}

    ids = [
        api(role, "post", "/runs/run/pushes", tied).json()["id"]
        for role in ("operator", "operator", "admin")
    ]

    assert ids[0] == ids[1] != ids[2]


def test_a_malformed_body_is_refused_in_a_sentence(trainer, api):
    reply = api("operator", "post", "/runs/run/pushes", {"kyes": ["max_turns"]})

    assert (reply.status_code, reply.json()["detail"].partition(":")[0]) == (422, "kyes")


def test_a_push_is_requested_approved_and_rolled_back(trainer, api):
    assert api("viewer", "post", "/runs/run/pushes", {}).status_code == 403
    made = api("operator", "post", "/runs/run/pushes", {})
    push = made.json()
    assert (made.status_code, push["state"]) == (201, "requested")
    assert [(each["key"], each["old"], each["new"]) for each in push["changes"]] == [
        ("supply", "3", "1"),
        ("max_turns", "70", "30"),
    ]

    path, approval = f"/pushes/{push['id']}", {"digest": push["digest"]}
    tries = [("operator", approval), ("admin", {"digest": "x"}), *[("admin", approval)] * 2]
    statuses = [api(role, "post", f"{path}/approve", body).status_code for role, body in tries]
    assert statuses == [403, 409, 200, 409]
    tasks.write_push(push["id"])
    shown = api("viewer", "get", path).json()
    assert (shown["state"], shown["step"], trainer.text) == ("written", 5, PUSHED)
    assert api("admin", "post", "/runs/run/pushes", {}).status_code == 422

    rollback = api("admin", "post", f"{path}/rollback")
    assert (rollback.status_code, rollback.json()["state"]) == (201, "approved")
    tasks.write_push(rollback.json()["id"])
    assert trainer.text == LIVE
    assert api("viewer", "get", "/runs/run/pushes").json()["count"] == 2


def test_a_push_straight_after_a_commit_has_that_commit(trainer, api):
    trainer.repo.commit({"config.yaml": REPO.replace("30", "25")})

    push = api("operator", "post", "/runs/run/pushes", {"keys": ["max_turns"]}).json()

    assert [change["new"] for change in push["changes"]] == ["25"]


@pytest.mark.parametrize(
    "body",
    [
        {"key": ["max_turns"]},
        {"keys": "max_turns"},
        {"keys": []},
        {"keys": ["a\0\ud800"]},
        {"config": "other.yaml"},
        {"kind": "file", "keys": ["max_turns"]},
        {"values": {}},
        {"values": {"": 1}},
        {"values": {"max_turns": {"a": 1}}},
        {"values": {"max_turns": 1}, "prune": True},
        {"reason": "x" * 1001},
    ],
)
def test_a_request_that_makes_no_sense_is_refused(trainer, api, body):
    assert api("admin", "post", "/runs/run/pushes", body).status_code == 422
    assert not trainer.run.pushes.exists()


@pytest.mark.parametrize("value", ["a\nb: 1", "a\0\ud800", "# x", [1, "two"], None, True, 7e-06])
def test_an_override_changes_its_own_key_and_no_other(trainer, api, value):
    push = api("admin", "post", "/runs/run/pushes", {"values": {"width": value}}).json()
    tasks.write_push(push["id"])

    changed = set(trainer.text.splitlines()) ^ set(LIVE.splitlines())
    assert [line.partition(":")[0] for line in changed] == ["width", "width"]


def test_a_push_that_does_not_exist_is_not_found(api):
    for number in (7, 10**30):
        assert api("viewer", "get", f"/pushes/{number}").status_code == 404


def test_evidence_covers_the_rows_stored_so_far(trainer, api):
    trainer.run.review.delete()

    [verdict] = api("viewer", "get", "/runs/run").json()["evidence"]
    found = api("viewer", "get", "/runs/run/evidence").json()

    assert (verdict["repo"], verdict["live"]) == ("fails", "holds")
    assert found["in_effect"]["max_turns"]["state"] == "consistent"


def test_only_an_admin_sets_the_policy_and_the_process_pattern(trainer, api):
    bodies = {"push-settings": {"second_person": True}, "process": {"pattern": "train_[0-9]"}}
    for path, body in bodies.items():
        assert api("operator", "put", f"/runs/run/{path}", body).status_code == 403
        assert body.items() <= api("admin", "put", f"/runs/run/{path}", body).json().items()

    assert api("admin", "post", "/runs/run/pushes", {}).json()["state"] == "requested"
    assert api("operator", "post", "/runs/run/restarts").status_code == 201


def test_the_audit_log_is_filtered_and_its_export_is_safe_in_a_spreadsheet(api):
    record("push.rejected", actor=user("admin"), run="a", detail='=SUM(A1), "x"\nü')
    record("push.approved", actor=user("admin"), run="b")
    record("pushed.elsewhere", actor=None, run="a")

    def actions(query):
        return [each["action"] for each in api("viewer", "get", f"/audit?{query}").json()["items"]]

    assert actions("action=push") == ["push.approved", "push.rejected"]
    assert actions("run=a&actor=Admin") == actions("text=sum") == ["push.rejected"]
    assert actions("until=2001-01-01") == actions("text=%00") == []
    export = b"".join(api("viewer", "get", "/audit/export?action=push").streaming_content)
    rows = list(csv.DictReader(io.StringIO(export.decode("utf-8-sig"), newline="")))
    assert [row["detail"] for row in rows] == ['\'=SUM(A1), "x"\nü', ""]


def all_stored():
    return repr([list(model.objects.values()) for model in apps.get_models()])


def test_a_secret_is_pushed_and_shown_nowhere(tmp_path, api, client):
    secrets = ["dummy-one-91", "dummy-two-92", "dummy-three-93", "dummy-four-94"]
    live, repo = (f"hub_token: {secret}\nmax_tokens: 512\n" for secret in secrets[:2])
    trainer = Trainer(tmp_path, live=live, repo=repo, rules="", output="")
    command = f"cat {trainer.path} # {secrets[3]}"
    policies.set_policy(
        trainer.run,
        second_person=False,
        pid_file="",
        signal="HUP",
        command=command,
        actor=user("admin"),
    )
    replies = [api("operator", "post", "/runs/run/pushes/preview", {})]
    replies.append(api("operator", "post", "/runs/run/pushes", {"reason": f"to {secrets[1]}"}))
    first = replies[-1].json()
    api("admin", "post", f"/pushes/{first['id']}/approve", {"digest": first["digest"]})
    tasks.write_push(first["id"])
    assert trainer.text == repo
    trainer.say(f"hub_token {secrets[0]} → {secrets[1]}")
    body = {"values": {"hub_token": secrets[2]}, "reason": secrets[2]}
    second = api("admin", "post", "/runs/run/pushes", body).json()
    tasks.write_push(second["id"])
    assert secrets[2] in trainer.text

    client.force_login(user("operator"))
    pages = [f"/pushes/{push['id']}/" for push in (first, second)]
    pages += ["/pushes/", "/audit/", "/runs/run/push/", "/runs/run/push/override/"]
    pages += ["/runs/run/evidence/panel/", "/api/v1/runs/run/evidence", "/api/v1/pushes"]
    replies += [client.get(path) for path in pages]
    replies.append(
        client.post("/runs/run/push/override/", {"key": "hub_token", "value": secrets[0]})
    )

    assert all(reply.status_code in (200, 201) for reply in replies)
    assert api("viewer", "get", f"/pushes/{first['id']}").json()["state"] == "confirmed"
    seen = "".join(reply.text for reply in replies) + all_stored()
    assert "max_tokens: 512" in seen
    assert [secret for secret in secrets if secret in seen] == []


def test_a_key_declared_secret_later_is_masked_in_earlier_pushes(tmp_path, api):
    trainer = Trainer(tmp_path, live="login: dummy-one\n", repo="login: dummy-two\n", output="")
    push = trainer.push()
    trainer.say("login dummy-one → dummy-two")

    trainer.commit(rules=LABELS + 'secret = ["login"]\n')

    for path in (f"/pushes/{push.pk}", "/runs/run/evidence", "/pushes"):
        assert "dummy" not in api("viewer", "get", path).text


def test_a_request_repeated_without_its_digest_is_the_same_push(trainer, api):
    def twice(path, body):
        return [api("operator", "post", path, body).json() for _ in range(2)]

    first, repeated = twice("/runs/run/pushes", {})
    assert first["id"] == repeated["id"]
    assert [each["push"]["id"] for [each] in twice("/runs/run/pushes/all", {})] == [first["id"]] * 2
    assert twice("/runs/run/pushes", {"keys": ["supply"]})[0]["id"] != first["id"]

    api("operator", "post", f"/pushes/{first['id']}/cancel")
    assert twice("/runs/run/pushes", {})[0]["id"] != first["id"]

    rollback, repeated = twice(f"/pushes/{trainer.push().pk}/rollback", {})
    assert rollback["id"] == repeated["id"]


def test_a_change_has_the_repos_own_value_unless_0_1_0_stored_it(trainer, api):
    made = api("operator", "post", "/runs/run/pushes", {"values": {"max_turns": 45}}).json()
    [change] = made["changes"]
    assert (change["repo"], change.pop("repo_value")) == ("45", "30")

    trainer.run.pushes.update(changes=[change])
    trainer.commit(rules=LABELS + 'secret = ["width"]\n')

    assert api("viewer", "get", f"/pushes/{made['id']}").json()["changes"] == [change]
