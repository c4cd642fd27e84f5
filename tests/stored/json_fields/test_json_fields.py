"""Stored JSON is loaded into dataclasses, so no migration check notices a renamed field."""

import json
from pathlib import Path

import pytest
from django.apps import apps
from django.db import transaction
from django.db.models import JSONField
from django.test import Client

from configsync import steering
from configsync.actions.models import Action
from configsync.arming.models import Arming
from configsync.evidence.models import Review
from configsync.gates.models import GateState
from configsync.models import lock_watch
from configsync.pipeline import review_run, settings_changed, store_large_configs
from configsync.pushes import approvals, preconditions
from configsync.pushes.models import Push, Trial
from configsync.pushes.proposals import propose
from dashboard.models import SavedView
from dashboard.system.reencryption import encrypted_fields
from runs import crypto
from runs.alerts.models import Incident, Kind
from runs.hosts.models import Host
from runs.logs.cursor import Cursor
from runs.models import Group, Run
from runs.spec import WatchSpec
from runs.tailing import step_keys
from runs.tailing.models import Log
from tests.stored.contents import without_additions
from tests.stored.json_fields import reading
from tests.support.signing_in import PASSWORD, code_of, signed_in_as

BACKUPS = sorted(Path(__file__).parent.glob("*.backup"))
WRITTEN_ONLY_BY_0_1 = ["evidence.Review.incidents", "evidence.ProcessWatch.trainers"]
# The first release's backup has no rows of what came later, and lacks some of its own models'.
since_0_2 = pytest.mark.parametrize(
    "backup", BACKUPS[1:], indirect=True, ids=lambda path: path.stem
)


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


def _released_fields(backup):
    interface = _interface(backup)
    return [
        field
        for model in apps.get_models()
        for field in model._meta.fields
        if field.name in interface.get(f"model {model._meta.label}", {"has": []})["has"]
    ]


def _values(field):
    return list(filter(None, field.model._base_manager.values_list(field.name, flat=True)))


def _credentials(backup):
    return json.loads(backup.with_suffix(".credentials.json").read_text())


def test_the_backup_holds_a_value_in_every_json_field_of_its_release(backup):
    released = [field for field in _released_fields(backup) if isinstance(field, JSONField)]
    empty = [str(field) for field in released if not _values(field)]

    assert len(released) >= 39
    assert empty == ([] if backup == BACKUPS[0] else WRITTEN_ONLY_BY_0_1)


@since_0_2
def test_the_backup_holds_a_row_of_every_model_of_its_release(backup):
    models = {field.model for field in _released_fields(backup)}

    assert len(models) >= 70
    assert [model for model in models if not model._base_manager.exists()] == []


@since_0_2
def test_every_encrypted_field_of_the_release_holds_values_that_open(backup):
    released = set(_released_fields(backup)) & set(encrypted_fields())

    opened = {str(field): list(map(crypto.decrypt, _values(field))) for field in released}

    assert len(opened) >= 30
    assert [field for field, values in opened.items() if not values] == []


def test_the_api_gives_the_values_that_the_release_gave(backup, client):
    expected = json.loads(backup.with_suffix(".json").read_text())

    found = reading.replies(client, expected)
    # The muted kinds are what is stored, so that a kind of incident added later reaches everyone.
    released = _interface(backup)["schema Kind"]["has"]
    expected["/me/alerts"]["kinds"] += [k for k in Kind.values if f"the value {k}" not in released]

    assert without_additions(found, expected) == expected


def test_every_page_about_the_stored_records_opens(client):
    tabs = ["", "drift/", "history/", "pushes/", "logs/", "output/", "rules/", "settings/"]
    tabs += ["code/", "gates/", "journal/", "vitals/"]
    paths = ["/", "/audit/", "/alerts/messages/", "/compare/?run=live&run=a", "/account/"]
    paths += ["/armings/", "/providers/", "/summary/", "/system/sign-in/"]
    runs = Run.objects.filter(name__in=reading.RUNS_IN_DETAIL)
    paths += [f"/runs/{run.name}/{tab}" for run in runs for tab in tabs]
    for model in (Action, Host, Incident, Push, SavedView):
        paths += [each.get_absolute_url() for each in model.objects.all()]

    assert [path for path in paths if client.get(path).status_code != 200] == []


def test_comparing_and_reviewing_again_keeps_the_same_conclusions(client):
    def conclusions():
        incidents = Incident.objects.filter(resolved_at=None).values_list("pk", flat=True)
        states = [
            sorted(model.objects.values_list("pk", "state"))
            for model in (Action, Arming, Push, Trial)
        ]
        return sorted(incidents), states

    before = conclusions()
    for model in (GateState, Review):
        model.objects.update(basis="")

    for run in Run.objects.exclude(watch=None):
        settings_changed(lock_watch(run.pk))
        review_run(run.pk)
    steering.check_runs()

    assert not Review.objects.filter(basis="").exists()
    assert not GateState.objects.filter(basis="").exists()
    assert conclusions() == before


def test_a_waiting_request_can_be_approved_and_a_written_push_rolled_back(client):
    pushes = Push.objects.filter(run__name="live")
    waiting, written = pushes.get(state="requested"), pushes.get(state="contradicted")

    rollback = propose(*approvals.rollback_intent(written))

    assert preconditions.stale_reason(waiting) == ""
    assert [(each["old"], each["new"]) for each in rollback.changes] == [("30", "70")]


def test_cursors_and_the_specs_of_groups_keep_every_value(client):
    cursors = _values(Log._meta.get_field("cursor"))
    loaded = [Cursor.from_json(cursor).to_json() for cursor in cursors]

    assert without_additions(loaded, cursors) == cursors
    assert WatchSpec(**Group.objects.get(name="sweep").spec).repo_configs == ["run.yaml"]


def test_each_stored_run_is_in_the_project_of_its_repo(client):
    projects = dict(Run.objects.values_list("name", "project__name"))

    assert [projects[run] for run in ("live", "a", "b")] == ["repo"] * 3


@since_0_2
def test_a_waiting_restart_can_be_approved(client):
    waiting = Action.objects.get(state="requested")

    reply = client.post(
        f"/api/v1/actions/{waiting.pk}/approve", {"digest": waiting.digest}, "application/json"
    )

    assert reply.json()["state"] == "approved"
    assert Push.objects.get(pk=reply.json()["push_id"]).changes[0]["new"] == "256"


@since_0_2
def test_work_that_was_left_waiting_is_done(client):
    log = Log.objects.get(run__name="long")

    step_keys.apply_waiting(log.pk)
    store_large_configs()

    assert client.get("/api/v1/runs/long/series?metric=loss").json()["x"][-1] == 100_000
    assert client.get("/api/v1/runs/hydra/config").json()["values"]["warmup"] == 5


@since_0_2
def test_tokens_links_and_both_kinds_of_code_still_let_their_users_in(backup, client):
    credentials = _credentials(backup)
    by_link, by_app, by_recovery_code = Client(), Client(), Client()

    by_link.get(credentials["link"])
    for browser, code in {
        by_app: code_of(bytes.fromhex(credentials["app_key"]), steps_ahead=1),
        by_recovery_code: credentials["recovery_code"],
    }.items():
        browser.post("/sign-in/", {"name": "owner", "password": PASSWORD})
        assert signed_in_as(browser) is None
        browser.post("/sign-in/code/", {"code": code})

    browsers = (by_link, by_app, by_recovery_code)
    assert list(map(signed_in_as, browsers)) == ["operator", "owner", "owner"]
    for scope, token in credentials["tokens"].items():
        reply = Client().get("/api/v1/me/token", headers={"Authorization": f"Bearer {token}"})
        assert reply.json()["scope"] == scope
