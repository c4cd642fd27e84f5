"""The real client and commands, whose requests go to Django in this thread, without a server."""

import time
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner
from django.test import Client as Browser

import tailboard
from dashboard.cli.main import tailboard as main
from runs.accounts import tokens
from tests.support.entry_points import user


def _answer(request):
    reply = Browser().generic(
        request.method,
        request.url.raw_path.decode(),
        request.content,
        "application/json",
        headers={"Authorization": request.headers["Authorization"]},
    )
    return httpx.Response(reply.status_code, content=reply.getvalue())


@pytest.fixture
def api(db, monkeypatch):
    """The client of the user `admin`. Commands use the same token."""
    transport = httpx.Client(transport=httpx.MockTransport(_answer))

    def stream(*arguments, verify, trust_env, **options):
        return transport.stream(*arguments, **options)

    monkeypatch.setattr(httpx, "stream", stream)
    monkeypatch.setenv("TAILBOARD_URL", "http://testserver")
    monkeypatch.setenv("TAILBOARD_TOKEN", tokens.create(user("admin"), "test"))
    return tailboard.Client()


def cli(*words):
    """A refusal is raised."""
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def clock(sleep):
    """In place of a command's `time`: whenever it would wait, `sleep` does a worker's job."""
    return SimpleNamespace(sleep=lambda _: sleep(), monotonic=time.monotonic)
