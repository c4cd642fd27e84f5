"""Requests that are refused before any view has read them."""

import json
from io import BytesIO

import pytest
from django.test import Client

from runs.accounts import tokens
from tests.support.factories import make_run, make_user

pytestmark = pytest.mark.django_db
HUGE = "x" * 3_000_000
FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def admin():
    return make_user("admin")


@pytest.fixture
def api(admin):
    return Client(headers={"Authorization": f"Bearer {tokens.create(admin, 'test')}"})


def test_an_oversized_api_body_is_refused_in_json_that_names_the_limit(api):
    run = make_run(notes="kept")

    reply = api.patch("/api/v1/runs/run", {"notes": HUGE}, content_type="application/json")

    assert reply.status_code == 413 and "2.5 MiB" in reply.json()["detail"]
    run.refresh_from_db()
    assert run.notes == "kept"


def send_chunked(client, method, path, stream, *, decoded=True):
    """A server gives a chunked body no length. Gunicorn says that it has decoded the chunks."""
    environ = {"wsgi.input": stream, "wsgi.input_terminated": decoded}
    headers = {"Transfer-Encoding": "chunked"}
    return client.generic(method, path, headers=headers, CONTENT_TYPE="application/json", **environ)


def notes(text):
    return BytesIO(json.dumps({"notes": text}).encode())


def test_a_chunked_body_is_read(api):
    make_run()

    reply = send_chunked(api, "PATCH", "/api/v1/runs/run", notes("sent in chunks"))

    assert (reply.status_code, reply.json()["notes"]) == (200, "sent in chunks")


class CutOff(BytesIO):
    def read(self, size=-1):
        raise OSError("The client has gone.")


@pytest.mark.parametrize(
    ("stream", "decoded", "status", "cause"),
    [
        (notes(HUGE), True, 413, "2.5 MiB"),
        (CutOff(), True, 400, "could not be read"),
        (notes("new"), False, 411, "Content-Length"),
    ],
    ids=["large", "cut off", "another server"],
)
def test_a_chunked_body_that_cannot_be_read_is_refused(api, stream, decoded, status, cause):
    run = make_run(notes="kept")

    reply = send_chunked(api, "PATCH", "/api/v1/runs/run", stream, decoded=decoded)

    assert reply.status_code == status and cause in reply.json()["detail"]
    run.refresh_from_db()
    assert run.notes == "kept"


def test_an_oversized_chunked_form_gets_a_page_that_names_the_limit(client):
    reply = send_chunked(client, "POST", "/runs/run/settings/", notes(HUGE))

    assert reply.status_code == 413 and "2.5 MiB" in reply.text


def test_other_requests_that_django_refuses_get_json_with_their_cause(api):
    crowded = api.get("/api/v1/compare", {"run": ["a"] * 1001})
    misaddressed = api.get("/api/v1/runs", headers={"Host": "no host!"})
    unsigned = Client(enforce_csrf_checks=True).post("/api/v1/docs")

    assert crowded.status_code == 400 and "1,000 fields" in crowded.json()["detail"]
    assert misaddressed.status_code == 400 and "Host header" in misaddressed.json()["detail"]
    assert unsigned.status_code == 403 and "CSRF" in unsigned.json()["detail"]


@pytest.mark.parametrize(
    ("body", "kind", "status", "cause"),
    [
        (f"notes={HUGE}", FORM, 413, "2.5 MiB"),
        ("tags=a&" * 1001, FORM, 400, "1,000 fields"),
        ("cut off", "multipart/form-data", 400, "could not be read"),
    ],
    ids=["large", "crowded", "malformed"],
)
@pytest.mark.parametrize("checks_csrf", [True, False])
def test_a_refused_form_gets_a_page_with_its_cause(admin, body, kind, status, cause, checks_csrf):
    make_run()
    browser = Client(enforce_csrf_checks=checks_csrf)
    browser.force_login(admin)
    browser.get("/runs/run/settings/")

    reply = browser.generic("POST", "/runs/run/settings/", body, content_type=kind)

    assert reply.status_code == status
    assert cause in reply.text and "That did not work" in reply.text


def test_a_live_part_of_a_page_is_told_the_cause_in_json(client, admin):
    client.force_login(admin)

    reply = client.get("/runs/gone/header/", headers={"X-Page-Script": "true"})

    assert (reply.status_code, reply.json()) == (404, {"detail": "There is no run named 'gone'."})
