"""The real web server refuses a request that is too large in JSON, as the API does."""

import pytest

pytestmark = pytest.mark.e2e


def test_a_body_an_address_or_a_header_past_its_limit_is_refused_in_json(instance):
    replies = {
        413: instance.api.post("/runs", json={"name": "x" * 30_000_000}),
        414: instance.api.get("/runs", params={"q": "x" * 9000}),
        431: instance.api.get("/runs", headers={"X-Padding": "x" * 9000}),
    }

    for status, reply in replies.items():
        assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/json")
    assert "2.5 MiB" in replies[413].json()["detail"]
    assert "8,190 bytes" in replies[414].json()["detail"]
    assert "headers" in replies[431].json()["detail"]


def test_a_chunked_body_is_read_within_the_same_limit(instance):
    small = instance.api.post("/me/tokens", content=iter([b'{"label": ', b'"chunked"}']))
    large = instance.api.post("/me/tokens", content=iter([b" " * 1_000_000] * 4))

    assert small.request.headers["Transfer-Encoding"] == "chunked"
    assert small.status_code == 201
    assert large.status_code == 413 and "2.5 MiB" in large.json()["detail"]


def test_a_request_that_is_not_valid_http_is_refused_in_json(instance):
    reply = instance.api.get(
        "/runs", headers={"Transfer-Encoding": "chunked", "Content-Length": "0"}
    )

    assert reply.status_code == 400 and "not valid HTTP" in reply.json()["detail"]
