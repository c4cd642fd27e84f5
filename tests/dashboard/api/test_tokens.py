from datetime import timedelta

import click
import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from configsync.pushes.models import Push
from dashboard.cli.durations import duration
from runs.accounts import tokens
from runs.alerts.models import Message
from tests.support import alerting
from tests.support.factories import make_user
from tests.support.scenes import (
    CONFIG,
    scene,  # noqa: F401
)

pytestmark = pytest.mark.django_db


def call(token, method, path, body=None):
    send = getattr(Client(headers={"Authorization": f"Bearer {token}"}), method.lower())
    return send(f"/api/v1{path}", body, content_type="application/json")


def test_an_admins_request_only_token_makes_a_push_that_waits_for_them(scene):  # noqa: F811
    scene.start(CONFIG.replace("70", "30"), live=CONFIG, actor=scene.admin)
    agent = tokens.create(scene.admin, "Agent", scope="request_only")

    push = call(agent, "POST", "/runs/run/pushes", {}).json()
    approval = f"/pushes/{push['id']}/approve", {"digest": push["digest"]}
    refused = call(agent, "POST", *approval)

    assert (refused.status_code, Push.objects.get().state) == (403, "requested")
    assert "request-only" in refused.json()["detail"]
    assert "request-only token “Agent”" in push["timeline"][0]["detail"]
    asked = Message.objects.filter(user=scene.admin).last()
    assert "request-only token “Agent”" in alerting.text_of(asked)
    assert call(agent, "GET", "/me").json()["role"] == "admin"
    approved = call(tokens.create(scene.admin, "Laptop"), "POST", *approval)
    assert approved.json()["state"] == "approved"


def test_a_scope_gives_no_more_than_the_users_role():
    token = tokens.create(make_user("viewer"), "Agent", scope="request_only")

    assert call(token, "POST", "/runs/run/pushes", {}).status_code == 403


def test_a_token_stops_working_when_it_expires_and_so_do_those_that_it_made():
    first = tokens.create(make_user(), "A day", expires_at=tokens.expiry_after(1))
    second = call(first, "POST", "/me/tokens", {"label": "For ever"}).json()["token"]

    assert [call(each, "GET", "/me").status_code for each in (first, second)] == [200, 200]
    with time_machine.travel(timezone.now() + timedelta(hours=25)):
        assert [call(each, "GET", "/me").status_code for each in (first, second)] == [401, 401]


def test_only_a_dependent_token_is_revoked_with_its_maker():
    maker = tokens.create(make_user(), "Maker")
    made = [
        call(maker, "POST", "/me/tokens", {"label": "x", "dependent": dependent}).json()["token"]
        for dependent in (True, False)
    ]

    call(maker, "DELETE", "/me/token")

    assert [call(each, "GET", "/me").status_code for each in (maker, *made)] == [401, 401, 200]


@pytest.mark.parametrize("days", [0, -1, 1e300])
def test_an_impossible_lifetime_is_refused(days):
    body = {"label": "x", "expires_in_days": days}

    refused = call(tokens.create(make_user(), "Maker"), "POST", "/me/tokens", body)

    assert refused.status_code == 422 and "lifetime" in refused.json()["detail"]


def test_the_account_page_makes_a_limited_token_and_shows_when_it_has_expired(client):
    client.force_login(user := make_user())

    client.post("/account/tokens/", {"label": "ci", "scope": "read_only", "days": "1"})

    assert user.tokens.get().scope == "read_only"
    assert "Expired" not in client.get("/account/").text
    with time_machine.travel(timezone.now() + timedelta(hours=25)):
        assert "Expired" in client.get("/account/").text
    for bad in ({"scope": "root"}, {"days": "soon"}):
        assert client.post("/account/tokens/", {"label": "ci", **bad}).status_code == 422


@pytest.mark.parametrize(
    ("text", "hours"), [("12h", 12), ("90m", 1.5), ("2 Days", 48), ("1h 30min", 1.5), ("1w", 168)]
)
def test_a_duration_is_read_as_people_type_it(text, hours):
    assert duration(text) == timedelta(hours=hours)


@pytest.mark.parametrize("text", ["", "12", "h", "-3h", "3 months", "1,5h", "1234567d"])
def test_a_duration_that_is_unclear_is_refused(text):
    with pytest.raises(click.BadParameter, match="such as 90m"):
        duration(text)
