import os
import time
from datetime import timedelta

import pytest
import time_machine
from django.apps import apps
from django.contrib.sessions.models import Session
from django.db import DatabaseError, connection, transaction
from django.utils import timezone

from configsync import rule_editing, thinning
from configsync.models import Repo, Snapshot
from configsync.pushes import approvals
from configsync.pushes.models import Push
from configsync.repos import cache
from configsync.snapshots.secret_values import known_secrets
from dashboard import tasks
from dashboard.system import retention
from dashboard.system.expired import KINDS
from runs import crypto
from runs.accounts import tokens
from runs.alerts import outbox
from runs.alerts.models import Incident, Message, Notice
from runs.audit.events import record
from runs.audit.models import AuditEvent
from runs.hosts.models import Gap
from runs.models import Run
from tests.conftest import CHECKOUT
from tests.support import alerting
from tests.support.entry_points import user
from tests.support.factories import make_run
from tests.support.pushing import LIVE, Trainer
from tests.support.repos import GitRepo
from tests.support.steering import GATE, Steered

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def no_errors(caplog, settings, tmp_path):
    settings.DATA_DIR = tmp_path / "data"
    yield
    assert [each for each in caplog.get_records("call") if each.exc_info] == []


def days_ago(days):
    return time_machine.travel(timezone.now() - timedelta(days=days))


def keep(days_later=0, **days):
    """Applies the settings, and returns what their preview said."""
    with days_ago(-days_later):
        expected = retention.preview(days)
        retention.change(days, actor=user("admin"))
        tasks.apply_retention()
    return expected


def sizes():
    return {model._meta.label: model._base_manager.count() for model in apps.get_models()}


def test_by_default_nothing_is_ever_deleted(tmp_path, client):
    trainer = Trainer(tmp_path)
    trainer.push()
    Run.objects.update(activity="finished", finished_at=timezone.now())
    client.force_login(user("admin"))
    before = sizes()

    with days_ago(-50_000):
        tasks.apply_retention()

    assert sizes() == before
    assert set(retention.current().values()) == {None}


def test_only_runs_that_have_long_been_over_are_deleted():
    with days_ago(40):
        over = {"activity": "finished", "finished_at": timezone.now()}
        make_run("old", logs=["/log"], **over)
        make_run("archived", archived=True)
        make_run("tagged", tags=["best", "keep"], **over)
        make_run("still training", activity="active")
        make_run("just finished", archived=True, activity="finished")
    Run.objects.filter(name="just finished").update(finished_at=timezone.now())

    assert keep(runs=30) == {"runs": 2}

    assert {run.name for run in Run.objects.all()} == {"tagged", "still training", "just finished"}
    assert AuditEvent.objects.filter(action="run.deleted").count() == 2
    assert AuditEvent.objects.get(action="retention.applied").detail == "runs 2"


def test_what_has_ended_goes_and_what_is_open_or_recent_stays(client):
    ended, still_open = make_run("ended"), make_run("open")
    for age in (40, 20):
        with days_ago(age):
            ended.host.gaps.create(start=timezone.now(), end=timezone.now(), cause="host")
            tokens.create(user("admin"), f"{age}", expires_at=timezone.now())
            Session.objects.create(pk=f"{age}", expire_date=timezone.now())
    tokens.create(user("admin"), "for ever")
    alerting.drift(ended), alerting.drift(still_open), alerting.fix(ended)
    outbox.notify([user("admin")], subject="Never sent", lines=[], link="/")
    Notice.objects.all().delete()
    month_ago = timezone.now() - timedelta(days=40)
    Incident.objects.update(opened_at=month_ago)
    Incident.objects.filter(run=ended).update(resolved_at=month_ago)
    Message.objects.update(created_at=month_ago)

    counts = keep(incidents=30, gaps=30, sessions=30, unsent_messages=30)

    assert counts == {"incidents": 1, "gaps": 1, "sessions": 2, "unsent_messages": 1}
    assert Incident.objects.get().run == still_open
    assert (Gap.objects.count(), Session.objects.get().pk, Message.objects.count()) == (1, "20", 0)
    assert {token.label for token in user("admin").tokens.all()} == {"20", "for ever"}


def test_pushes_that_are_over_go_and_their_secrets_stay_masked(tmp_path, client):
    trainer = Trainer(tmp_path, live=LIVE + "login: first-value\n")
    rejected = trainer.request(kind="override", values={"login": "typed-value"}, reason="A test")
    approvals.reject(rejected, actor=user("admin"), reason="Not typed-value")
    unconfirmed, waiting = trainer.push(keys=["max_turns"]), trainer.request()
    rule_editing.add(trainer.run, 'secret = ["login"]\n', actor=user("admin"))
    assert AuditEvent.objects.filter(detail__contains="typed-value").exists()

    assert keep(days_later=3, pushes=1) == {"pushes": 1}

    assert set(Push.objects.all()) == {unconfirmed, waiting}
    client.force_login(user("admin"))
    assert "typed-value" not in client.get("/api/v1/audit").text


def test_a_gate_whose_request_was_rejected_long_ago_does_not_ask_again(tmp_path):
    trainer = Steered(tmp_path, GATE)
    trainer.score(0.9, 0.9, 0.9)
    (rejected,) = trainer.pushes
    approvals.reject(rejected, actor=user("admin"), reason="Not yet")

    keep(days_later=3, pushes=1)
    trainer.score(0.9, 0.9, 0.9)

    assert trainer.pushes == [rejected]


def test_only_old_audit_events_can_be_deleted_and_only_by_retention():
    for age in (100, 80):
        with days_ago(age):
            record("test.event", actor=None, detail=f"{age}")
    with pytest.raises(DatabaseError, match="cannot be changed"), transaction.atomic():
        AuditEvent.objects.filter(detail="100").delete()

    assert keep(audit=90) == {"audit": 1}

    assert AuditEvent.objects.get(action="test.event").detail == "80"
    with pytest.raises(DatabaseError, match="cannot be changed"), transaction.atomic():
        connection.cursor().execute("SET LOCAL tailboard.retention = 'on'")
        AuditEvent.objects.filter(detail="80").delete()


def test_a_config_that_changes_constantly_is_thinned(tmp_path, monkeypatch, client):
    monkeypatch.setattr(thinning, "KEPT", 2)
    live = "width: {}\ncount: {}\nhf_token: {}\n"
    first = live.format(64, 0, "hush-one")
    trainer = Trainer(tmp_path, live=first, repo=first, rules='restart = ["width"]\n')
    for count in range(1, 11):
        width = 128 if count >= 4 else 64
        trainer.edit(live.format(width, count, {5: "hush-two"}.get(count, "hush-one")))
        if count == 8:
            trainer.run.starts.create(at=timezone.now(), position=Snapshot.objects.last().position)
    snapshots = Snapshot.objects.filter(side="live")
    ids = list(snapshots.values_list("pk", flat=True))
    client.force_login(user("admin"))
    status = client.get("/api/v1/runs/run").json()["drift"]
    keep(snapshots=1)
    assert snapshots.count() == 11

    keep(days_later=3, snapshots=1)
    trainer.look()

    # The first, a drift's start, another key's change, a secret, its end, a start, the last two.
    kept = {ids.index(each.pk): each.deleted_before for each in snapshots.all()}
    assert kept == {0: 0, 1: 0, 4: 2, 5: 0, 6: 0, 8: 1, 9: 0, 10: 0}
    assert {"hush-one", "hush-two"} <= known_secrets(trainer.run)
    assert client.get("/api/v1/runs/run").json()["drift"] == status
    assert "Retention deleted 2 snapshots" in client.get("/runs/run/history/").text


def test_an_unused_copy_of_a_repo_goes_and_is_fetched_again(tmp_path):
    repos = []
    for name in ("unused", "used"):
        GitRepo(tmp_path / name).commit({"config.yaml": "lr: 1\n"})
        url = f"file://{tmp_path / name}"
        repos.append(Repo(location=url, sealed_url=crypto.encrypt(url.encode())))
    cache.open_repo(repos[0])
    (unused,) = (tmp_path / "data" / "repos").glob("*/")
    os.utime(unused / "fetched", (0, 0))
    cache.open_repo(repos[1])

    assert keep(git_cache=7) == {"git_cache": 1}

    assert not unused.exists() and len(list(unused.parent.glob("*/"))) == 1
    cache.open_repo(repos[0])
    assert unused.exists()


def test_a_servers_log_is_started_afresh_while_the_server_writes_to_it(tmp_path):
    log = tmp_path / "data" / "logs" / "postgres.log"
    log.parent.mkdir(parents=True)
    old = log.with_suffix(".old")
    with log.open("a", buffering=1) as server:
        for line in ("one\n", "two\n"):
            server.write(line)
            keep(server_logs=7)
        assert (old.read_text(), log.read_text()) == ("one\n", "two\n")

        os.utime(old, (0, time.time() - 9 * 86400))
        keep(server_logs=7)
        assert (old.read_text(), log.read_text()) == ("two\n", "")


def test_the_page_says_what_would_go_before_it_saves(client):
    with days_ago(40):
        make_run(archived=True)
    client.force_login(user("admin"))

    shown = client.post("/system/retention/", {"runs": 30})
    confirmed = str(shown.context["form"].cleaned_data)
    assert "Finished runs: 1" in shown.text
    client.post("/system/retention/", {"runs": 3, "confirmed": confirmed})
    assert retention.current()["runs"] is None

    client.post("/system/retention/", {"runs": 30, "confirmed": confirmed})
    assert client.get("/api/v1/system/retention").json()["days"]["runs"] == 30


@pytest.mark.parametrize(
    ("days", "cause"),
    [
        ({"runs": 0}, "1 to 36,500 days"),
        ({"runs": True}, "valid integer"),
        ({"audit": 89}, "90 to 36,500 days"),
        ({"gaps": 5, "rows": 5}, "not a kind of data"),
    ],
)
def test_a_bad_setting_changes_nothing(client, days, cause):
    client.force_login(user("admin"))

    reply = client.patch("/api/v1/system/retention", {"days": days}, "application/json")

    assert reply.status_code == 422 and cause in reply.json()["detail"]
    assert set(retention.current().values()) == {None}


def test_every_kind_is_in_the_manual():
    manual = (CHECKOUT / "docs" / "operating.md").read_text()

    assert [kind.name for kind in KINDS if f"| `{kind.name}` |" not in manual] == []
