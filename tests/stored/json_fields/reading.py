"""Open a backup in this process, at the moment that it was made, and read it through the API."""

import re
from contextlib import contextmanager

import environ
import time_machine
from django.db import connection
from django.test import Client, override_settings

from dashboard.system import archive, backups, schema
from runs.accounts import tokens
from runs.accounts.models import User
from runs.hosts.models import Host
from tests.stack import external

_OF_EACH_RUN = [
    *("", "/alerts", "/annotations", "/configs", "/drift", "/evidence", "/logs", "/metrics"),
    *("/pushes", "/repo", "/rules", "/snapshots", "/series?metric=loss"),
]
PATHS = [
    *("/channels", "/groups", "/hosts/pod", "/incidents", "/me/alerts", "/messages"),
    *(f"/pushes/{number}" for number in (1, 2, 3)),
    *(f"/runs/{run}{path}" for run in ("live", "a") for path in _OF_EACH_RUN),
]


@contextmanager
def restored(backup):
    usual = connection.settings_dict["NAME"]
    _use_database(environ.Env.db_url_config(external.new_database())["NAME"])
    try:
        with archive.reading(backup) as opened, override_settings(INSTANCE_SECRET=opened.secret):
            backups.load(opened)
            with time_machine.travel(Host.objects.local().polled_at, tick=False):
                yield
    finally:
        _use_database(usual)


def owner_client():
    owner = User.objects.order_by("pk").first()
    client = Client(headers={"Authorization": f"Bearer {tokens.create(owner, 'reading')}"})
    client.force_login(owner)
    return client


def replies(client):
    return {path: _without_sentences(client.get(f"/api/v1{path}").json()) for path in PATHS}


def _without_sentences(value):
    """A later version may word things differently, and has another address."""
    if isinstance(value, dict):
        return {key: _without_sentences(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_sentences, value))
    return "…" if isinstance(value, str) and re.search(r"\s|^http|^[A-Z][a-z]+$", value) else value


def _use_database(name):
    schema.disconnect()
    connection.settings_dict["NAME"] = name
