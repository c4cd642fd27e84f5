"""Open a backup in this process, at the moment that it was made, and read it through the API."""

import hashlib
import re
from contextlib import contextmanager
from unittest.mock import patch

import environ
import time_machine
from django.db import connection
from django.test import Client, override_settings

from configsync.actions.models import Action
from configsync.pushes.models import Push
from dashboard.system import archive, backups, schema
from runs.accounts import tokens
from runs.accounts.models import User
from runs.hosts.models import Host
from runs.models import Run
from tests.stack import external

_OF_THE_INSTANCE = [
    *("/actions", "/armings", "/channels", "/delivery", "/groups", "/hosts", "/incidents"),
    *("/me/alerts", "/me/summary-email", "/messages", "/projects", "/provider-accounts"),
    *("/provider-accounts/runpod/machines", "/system/sign-in", "/users", "/users/operator/grants"),
    *("/views", "/audit?run=deleted", "/hosts/rented/vitals", "/hosts/rented/watched-folders"),
    *("/runs/steered/stop-on-nan", "/runs/steered/restart-after-crash"),
]
_OF_EACH_RUN = ["", "/export", "/logs", "/metrics"]
RUNS_IN_DETAIL = ["live", "a", "granted", "steered"]
_OF_SOME_RUNS = [
    *("/alerts", "/annotations", "/code", "/config", "/configs", "/cost", "/drift", "/evidence"),
    *("/gates", "/notes", "/output", "/pushes", "/repo", "/rules", "/snapshots"),
]


@contextmanager
def restored(backup):
    usual = connection.settings_dict["NAME"]
    _use_database(environ.Env.db_url_config(external.new_database())["NAME"])
    try:
        with archive.reading(backup) as opened, override_settings(INSTANCE_SECRET=opened.secret):
            # A restore disarms everything, but an upgrade in place does not.
            with patch.object(backups.arming, "end_all"):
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


def routes():
    """Those whose replies are recorded with a new backup."""
    runs = Run.objects.order_by("pk").values_list("name", flat=True)
    return [
        *_OF_THE_INSTANCE,
        *(f"/pushes/{push.pk}" for push in Push.objects.order_by("pk")),
        *(f"/actions/{action.pk}" for action in Action.objects.order_by("pk")),
        *(f"/runs/{run}{route}" for run in runs for route in _OF_EACH_RUN),
        *(f"/runs/{run}{route}" for run in RUNS_IN_DETAIL for route in _OF_SOME_RUNS),
        *("/runs/live/series?metric=loss", "/runs/hydra/config", "/runs/crashed/output"),
    ]


def replies(client, routes):
    return {route: _content(client.get(f"/api/v1{route}")) for route in routes}


def _content(reply):
    assert reply.status_code == 200, (reply.request["PATH_INFO"], reply.text)
    if reply.streaming:
        return hashlib.sha256(reply.getvalue()).hexdigest()
    return _without_sentences(reply.json())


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
