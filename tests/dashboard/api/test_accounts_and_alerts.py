import json

import pytest
from django.test import Client

from runs.accounts import tokens
from tests.support.alerting import drift, later
from tests.support.factories import make_run, make_user

pytestmark = pytest.mark.django_db


def api_as(user):
    headers = {"Authorization": f"Bearer {tokens.create(user, 'test')}"}
    client = Client(enforce_csrf_checks=True, headers=headers)

    def call(method, path, body=None, status=200):
        data = "" if body is None else json.dumps(body)
        reply = client.generic(method, f"/api/v1{path}", data, "application/json")
        assert reply.status_code == status, reply.content
        return reply.json() if reply.content else None

    return call


@pytest.mark.parametrize(
    "authorization", [None, "Bearer", "Bearer wrong", "Bearer é", "Basic eA=="]
)
@pytest.mark.parametrize(("method", "path"), [("GET", "/me"), ("POST", "/me/tokens")])
def test_without_a_valid_token_the_answer_is_401_and_never_csrf_s_403(authorization, method, path):
    headers = {"Authorization": authorization} if authorization else {}
    client = Client(enforce_csrf_checks=True, headers=headers)

    assert client.generic(method, f"/api/v1{path}").status_code == 401


def test_a_session_reads_needs_csrf_to_write_and_does_not_excuse_a_bad_token():
    client = Client(enforce_csrf_checks=True)
    client.force_login(make_user("viewer"))

    assert client.get("/api/v1/me").json()["name"] == "viewer"
    assert client.post("/api/v1/me/tokens", {"label": "x"}, "application/json").status_code == 403
    assert client.get("/api/v1/me", headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_an_admin_manages_users_grants_and_tokens():
    api = api_as(make_user("admin"))

    api("POST", "/users", {"name": "operator", "email": "operator@example.test"}, 201)
    api("POST", "/users", {"name": "operator"}, 409)
    assert api("PATCH", "/users/operator", {"role": "operator"})["role"] == "operator"
    grant = api("POST", "/users/operator/grants", {"host": "local", "folder": "/work/"}, 201)
    assert api("GET", "/users/operator/grants")["items"] == [grant]
    assert (grant["host"], grant["folder"]) == ("local", "/work")
    api("DELETE", f"/users/operator/grants/{grant['id']}", status=204)
    assert "/sign-in/" in api("POST", "/users/operator/link")["link"]
    assert "not set up" in api("POST", "/users/operator/invitation", status=422)["detail"]
    assert "last admin" in api("DELETE", "/users/admin", status=409)["detail"]
    api("DELETE", "/users/operator", status=204)
    assert api("GET", "/users")["count"] == 1

    token = api("POST", "/me/tokens", {"label": "ci"}, 201)["token"]
    api("DELETE", f"/tokens/{api('GET', '/me/tokens')['items'][0]['id']}", status=204)
    assert tokens.user_for(token) is None


def test_an_operator_cannot_manage_users_or_delivery_or_raise_their_role():
    api = api_as(make_user("operator"))

    for path in ("/users", "/users/operator", "/delivery", "/channels"):
        api("GET", path, status=403)
    api("PATCH", "/users/operator", {"role": "admin"}, 403)
    assert api("PATCH", "/me", {"role": "admin", "email": "o@example.test"})["role"] == "operator"


def test_incidents_are_listed_handled_and_chosen():
    api, viewer = api_as(make_user("admin")), api_as(make_user("viewer"))
    number = drift(make_run(), since_step=40).pk
    later(seconds=5)

    (listed,) = viewer("GET", "/incidents?run=run&resolved=false")["items"]
    assert (listed["run"], listed["host"], listed["state"]) == ("run", None, "open")
    viewer("POST", f"/incidents/{number}/acknowledge", status=403)
    assert api("POST", f"/incidents/{number}/silence", {"hours": 2})["state"] == "silenced"
    assert api("POST", f"/incidents/{number}/acknowledge")["state"] == "acknowledged"
    assert api("POST", "/runs/run/silence", {"hours": 2})["silenced_until"]
    api("GET", f"/incidents/{10**30}", status=404)

    assert viewer("PUT", "/runs/run/alerts", {"follow": True})["follows"]
    assert viewer("PUT", "/me/alerts", {"scope": "none", "kinds": ["disk"]}) == {
        "scope": "none",
        "kinds": ["disk"],
        "followed_runs": ["run"],
        "muted_runs": [],
    }
    assert viewer("GET", "/messages")["count"] == 0
    assert api("GET", "/messages?sent=false")["items"][0]["user"] == "admin"


def test_secrets_for_delivery_go_in_and_never_come_out(make_smtp):
    api, smtp = api_as(make_user("admin")), make_smtp(password="smtp-secret")
    server = {"host": "127.0.0.1", "port": smtp.port, "user": smtp.user, "password": smtp.password}

    api("PUT", "/delivery/server", server, 204)
    api("POST", "/delivery/test", status=204)
    api("PUT", "/delivery/reminders", {"hours": 2}, 204)
    channel = api("POST", "/channels", {"name": "hook", "url": "json://127.0.0.1/url-secret"}, 201)

    delivery = api("GET", "/delivery")
    assert (delivery["server"]["user"], delivery["reminder_hours"]) == (smtp.user, 2)
    assert "-secret" not in json.dumps([delivery, api("GET", "/channels")])
    assert len(smtp.messages) == 1
    api("DELETE", f"/channels/{channel['id']}", status=204)
    api("DELETE", "/delivery/server", status=204)
    assert api("GET", "/delivery")["server"] is None


@pytest.mark.parametrize(
    "text",
    ["a\0b long enough", "a\ud800b long enough", "x" * 100_000],
    ids=["nul", "surrogate", "long"],
)
@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/users", {"name": None}),
        ("PATCH", "/me", {"email": None}),
        ("PATCH", "/me", {"password": None}),
        ("POST", "/me/tokens", {"label": None}),
        ("POST", "/users/admin/grants", {"host": None, "folder": "/work"}),
        ("POST", "/users/admin/grants", {"host": "local", "folder": None}),
        ("PUT", "/delivery/server", {"host": None, "port": 25}),
        ("PUT", "/delivery/server", {"host": "127.0.0.1", "port": 25, "user": None}),
        ("POST", "/channels", {"name": None, "url": "json://127.0.0.1"}),
    ],
)
def test_text_that_cannot_be_stored_is_refused(method, path, body, text):
    body = {name: text if value is None else value for name, value in body.items()}

    api_as(make_user("admin"))(
        method, path, body, 404 if body.get("host") == text and "grants" in path else 422
    )
