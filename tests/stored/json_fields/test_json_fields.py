"""Stored JSON is loaded into dataclasses, so no migration check notices a renamed field."""

import json
from pathlib import Path

import pytest
from django.apps import apps
from django.db import transaction
from django.db.models import JSONField

from configsync.evidence.models import Review
from configsync.models import lock_watch
from configsync.pipeline import review_run, settings_changed
from configsync.pushes import approvals, preconditions
from configsync.pushes.models import Push
from configsync.pushes.proposals import propose
from runs.alerts.models import Incident, Kind
from runs.logs.cursor import Cursor
from runs.models import Group, Run
from runs.spec import WatchSpec
from runs.tailing.models import Log
from tests.stored.contents import without_additions
from tests.stored.json_fields import reading

BACKUPS = sorted(Path(__file__).parent.glob("*.backup"))


@pytest.fixture(scope="module", params=BACKUPS, ids=lambda path: path.stem)
def backup(request, servers, django_db_blocker):
    with django_db_blocker.unblock(), reading.restored(request.param):
        yield request.param


@pytest.fixture
def client(backup):
    with transaction.atomic():
        yield reading.owner_client()
        transaction.set_rollback(True)


def _interface(backup):
    return json.loads((backup.parents[1] / f"{backup.stem}.interface.json").read_text())


def test_the_backup_holds_a_value_in_every_json_field_of_its_release(backup):
    interface = _interface(backup)
    released = [
        (model, field.name)
        for model in apps.get_models()
        for field in model._meta.fields
        if isinstance(field, JSONField)
        and field.name in interface.get(f"model {model._meta.label}", {"has": []})["has"]
    ]
    empty = [
        f"{model.__name__}.{name}"
        for model, name in released
        if not any(model.objects.values_list(name, flat=True))
    ]

    assert len(released) >= 39
    assert empty == []


def test_the_api_gives_the_values_that_the_release_gave(backup, client):
    expected = json.loads(backup.with_suffix(".json").read_text())

    found = reading.replies(client)
    # The muted kinds are what is stored, so that a kind of incident added later reaches everyone.
    released = _interface(backup)["schema Kind"]["has"]
    expected["/me/alerts"]["kinds"] += [k for k in Kind.values if f"the value {k}" not in released]

    assert without_additions(found, expected) == expected


def test_every_page_about_the_stored_records_opens(client):
    tabs = ["", "drift/", "history/", "pushes/", "logs/", "output/", "rules/", "settings/"]
    paths = ["/", "/audit/", "/alerts/messages/", "/hosts/pod/", "/compare/?run=live&run=a"]
    paths += [f"/runs/{run}/{tab}" for run in ("live", "a") for tab in tabs]
    paths += [each.get_absolute_url() for each in (*Push.objects.all(), *Incident.objects.all())]

    assert [path for path in paths if client.get(path).status_code != 200] == []


def test_comparing_and_reviewing_again_keeps_the_same_conclusions(client):
    def conclusions():
        incidents = Incident.objects.filter(resolved_at=None).values_list("pk", flat=True)
        return sorted(incidents), list(Push.objects.values_list("pk", "state"))

    before = conclusions()
    Review.objects.update(basis="")

    for run in Run.objects.all():
        settings_changed(lock_watch(run.pk))
        review_run(run.pk)

    assert not Review.objects.filter(basis="").exists()
    assert conclusions() == before


def test_a_waiting_request_can_be_approved_and_a_written_push_rolled_back(client):
    waiting, written = Push.objects.get(state="requested"), Push.objects.get(state="contradicted")

    rollback = propose(*approvals.rollback_intent(written))

    assert preconditions.stale_reason(waiting) == ""
    assert [(each["old"], each["new"]) for each in rollback.changes] == [("30", "70")]


def test_cursors_and_the_specs_of_groups_keep_every_value(client):
    cursors = list(Log.objects.values_list("cursor", flat=True))
    loaded = [Cursor.from_json(cursor).to_json() for cursor in cursors]

    assert without_additions(loaded, cursors) == cursors
    assert WatchSpec(**Group.objects.get().spec).repo_configs == ["run.yaml"]


def test_each_stored_run_is_in_the_project_of_its_repo(client):
    projects = dict(Run.objects.values_list("name", "project__name"))

    assert projects == {"live": "repo", "a": "repo", "b": "repo"}
