from datetime import timedelta

import pytest
import time_machine
from django.test import Client

from runs.accounts import links, sessions, users
from tests.support.factories import make_user
from tests.support.signing_in import signed_in_as

pytestmark = pytest.mark.django_db

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
PHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Version/18.0 Safari/604.1"


def browser(user, agent=FIREFOX, address="127.0.0.1"):
    client = Client(headers={"User-Agent": agent}, REMOTE_ADDR=address)
    client.get(links.sign_in_link(user))
    return client


def listed(client):
    return client.get("/api/v1/me/sessions").json()


def test_a_user_sees_their_own_sessions_and_ends_one():
    viewer = make_user("viewer")
    phone, laptop = browser(viewer, PHONE, "127.0.0.2"), browser(viewer)
    other = browser(make_user("admin"))

    mine, theirs = listed(laptop)
    assert (mine["browser"], mine["is_current"]) == ("Firefox on Linux", True)
    assert (theirs["browser"], theirs["address"]) == ("Safari on iOS", "127.0.0.2")
    page = laptop.get("/account/").text
    assert "Safari on iOS" in page and phone.session.session_key not in page

    assert other.delete(f"/api/v1/me/sessions/{theirs['id']}").status_code == 404
    laptop.post(f"/account/sessions/{theirs['id']}/end/")
    assert (signed_in_as(phone), signed_in_as(laptop)) == (None, "viewer")
    laptop.post(f"/account/sessions/{mine['id']}/end/")
    assert signed_in_as(laptop) is None


def test_all_others_can_be_ended_also_one_from_the_first_release(client):
    viewer = make_user("viewer")
    client.force_login(viewer)
    laptop, admin = browser(viewer), browser(make_user("admin"))
    assert [each["signed_in_at"] is None for each in listed(laptop)] == [False, True]

    laptop.post("/account/sessions/end/")
    assert (signed_in_as(client), signed_in_as(laptop)) == (None, "viewer")

    admin.delete("/api/v1/users/viewer/sessions")
    assert (signed_in_as(laptop), signed_in_as(admin)) == (None, "admin")


def test_a_session_that_a_new_password_ended_is_not_listed(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    browser(viewer := make_user("viewer"))

    users.set_password(viewer, "a new long one")

    assert sessions.listed(viewer, None) == []


def test_use_is_noted_and_does_not_extend_a_session():
    laptop = browser(make_user("viewer"))
    (before,) = listed(laptop)

    with time_machine.travel(timedelta(days=13)):
        laptop.get("/account/", REMOTE_ADDR="127.0.0.3")
        (after,) = listed(laptop)
    assert after["used_at"] > before["used_at"] and after["address"] == "127.0.0.3"

    with time_machine.travel(timedelta(days=14, minutes=1)):
        assert signed_in_as(laptop) is None
