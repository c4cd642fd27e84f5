"""A key is declared secret after its values were written into events, incidents and messages."""

import json

import pytest

from configsync import rule_editing, tasks
from configsync.pipeline import review_run
from configsync.pushes import approvals
from configsync.pushes.models import PushKind
from configsync.pushes.proposals import Intent
from configsync.pushes.redaction import Masker
from runs import editing
from runs.accounts import tokens
from runs.alerts import delivery, incident_actions, incidents
from runs.alerts.backends import channels
from runs.alerts.models import Incident
from runs.secrets import MASK
from runs.tailing.models import Log
from tests.runs.alerts import test_channels
from tests.support import alerting, scenes
from tests.support.factories import make_run, make_user
from tests.support.pushing import CAP, LABELS, REPO, Trainer, user
from tests.support.scenes import CONFIG, RULES

scene, webhook = scenes.scene, test_channels.webhook

LONG = "long-live-value " * 20
# The values in the repo, on the host, and in a request that was rejected.
VALUES = ["repo-login", "live-login", "proposed-login", "731", "842", "long-live-value"]
DECLARED = 'secret = ["hub", "pin", "motto"]\n'


@pytest.fixture
def history(scene, client, webhook):
    """Returns a function that reads everything which shows the run's past."""
    config = CONFIG + "pin: {}\nmotto: {}\nhub:\n  login: {}\n"
    channels.add("team", webhook.url, actor=scene.admin)
    scene.start(
        config.format(731, "short", "repo-login").replace("70", "30"),
        live=config.format(842, LONG, "live-login"),
    )
    alerting.later(seconds=10)
    operator = make_user("operator")
    override = Intent(PushKind.OVERRIDE, values={"hub.login": "proposed-login"})
    asked = approvals.request(scene.config, override, actor=operator, reason="Try proposed-login")
    approvals.reject(asked, actor=scene.admin, reason="We keep live-login")
    tasks.write_push(approvals.request(scene.config, Intent(), actor=scene.admin).pk)
    scene.settle()
    alerting.later(seconds=10)
    client.force_login(scene.admin)
    bearer = {"Authorization": f"Bearer {tokens.create(scene.admin, 'test')}"}
    incident = Incident.objects.get()

    def read():
        pages = ["/audit/", "/audit/export/", "/alerts/messages/", "/incidents/"]
        pages += [incident.get_absolute_url(), "/runs/run/alerts/panel/"]
        pages += ["/users/operator/email/"]
        routes = ["audit", "audit/export", "messages", "incidents", f"incidents/{incident.pk}"]
        replies = {path: client.get(path) for path in pages}
        replies |= {path: client.get(f"/api/v1/{path}", headers=bearer) for path in routes}
        return {
            path: reply.getvalue().decode()
            for path, reply in replies.items()
            if reply.status_code == 200
        }

    return read


def leaks(texts):
    """Three digits can also be part of a time or a token, so they count only after a space."""
    found = [value if len(value) > 3 else f" {value}" for value in VALUES]
    return {(where, value) for where, text in texts.items() for value in found if value in text}


@pytest.mark.parametrize("declared_in", ["the browser", "the repo"])
def test_no_page_reply_or_export_shows_the_earlier_values(scene, history, declared_in):
    before = history()
    assert len(before) == 12
    assert {value.strip() for _, value in leaks(before)} == set(VALUES)

    if declared_in == "the browser":
        rule_editing.add(scene.run, DECLARED, actor=scene.admin)
    else:
        scene.commit(RULES, RULES + DECLARED, name="tailboard.toml")

    after = history()
    assert after.keys() == before.keys()
    assert leaks(after) == set()
    assert "max_turns: 70 → 30" in after["/audit/export/"]
    assert f"pin: {MASK} → {MASK}" in after["/audit/export/"]
    assert "max_turns: repo 30, host 70" in after["/alerts/messages/"]


@pytest.mark.parametrize("then", ["nothing", "renamed", "deleted"])
def test_waiting_messages_and_the_audit_log_stay_masked_whatever_becomes_of_the_run(
    scene, history, smtp, webhook, settings, then
):
    rule_editing.add(scene.run, DECLARED, actor=scene.admin)
    if then != "nothing":
        editing.edit(run := scene.run, actor=scene.admin, name="renamed")
    if then == "deleted":
        editing.delete(run, actor=scene.admin, confirmation="renamed")

    settings.EMAIL_URL = smtp.url
    delivery.deliver()

    sent = {
        "text": "".join(map(alerting.body_of, smtp.messages)),
        "html": "".join(alerting.body_of(email, "html") for email in smtp.messages),
        "channel": json.dumps(webhook.posts),
    }
    assert all("max_turns: repo 30, host 70" in text for text in sent.values())
    assert "was rejected" in sent["text"]
    assert leaks(sent | history()) == set()


@pytest.mark.parametrize("deleted", [False, True])
def test_searching_the_audit_log_cannot_confirm_a_guess(scene, history, client, deleted):
    def found(text):
        return client.get("/audit/", {"text": text}).context["page"].paginator.count

    assert found("live-log")
    rule_editing.add(scene.run, DECLARED, actor=scene.admin)
    if deleted:
        editing.delete(scene.run, actor=scene.admin, confirmation="run")

    assert (found("live-log"), found("pin: 8")) == (0, 0)
    assert found("MAX_TURNS: 70")


def test_an_open_incident_is_masked_in_the_report_and_when_acknowledged(scene, client):
    scene.start(CONFIG + "login: live-login\n")
    text = {"title": "Wrong login live-login", "lines": [], "link": "/"}
    incident = incidents.report("rule", run=scene.run, **text)
    rule_editing.add(scene.run, 'secret = ["login"]', actor=scene.admin)

    incident_actions.acknowledge(
        shown := incident_actions.get_incident(incident.pk), actor=scene.admin
    )

    assert (shown.state, shown.title) == ("acknowledged", f"Wrong login {MASK}")
    client.force_login(scene.admin)
    assert f"Wrong login {MASK}" in client.get("/runs/run/report/").text


def test_another_run_and_a_cleared_secret_show_their_values(scene, history):
    other = alerting.drift(make_run("other"), lines=["pin: repo 1, live 2"])
    rule_editing.add(scene.run, DECLARED, actor=scene.admin)
    assert incident_actions.get_incident(other.pk).lines == ["pin: repo 1, live 2"]

    rule_editing.save(scene.run, "", use_repo_rules=True, actor=scene.admin)
    rule_editing.clear_secret(scene.run, "pin", actor=scene.admin)

    assert {value.strip() for _, value in leaks(history())} == {"731", "842"}


def test_a_push_s_own_page_hides_a_value_that_its_reason_quotes(scene, history, client):
    rule_editing.add(scene.run, DECLARED, actor=scene.admin)
    review_run(scene.run.pk)

    urls = [push.get_absolute_url() for push in scene.run.pushes.all()]
    urls += ["/pushes/", "/runs/run/report/"]
    assert leaks({url: client.get(url).text for url in urls}) == set()


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("pin: 1 → 2 (hot)", "pin: * → * (hot)"),
        ("pin: 1 → 2 (no restart needed)", "pin: * → * (no restart needed)"),
        ("pin: 1 → 2 (needs a restart)", "pin: * → * (needs a restart)"),
        ("pin: repo 1, live 2 (may need a restart)", "pin: repo *, live * (may need a restart)"),
        ("pin: absent → 2", "pin: absent → *"),
        ("pin in a.yaml: repo 1, live [2, 3] (hot)", "pin in a.yaml: repo *, live * (hot)"),
        ("The trainer reported `pin: 99`.", "The trainer reported `pin: *`."),
        (
            "`pin` was 7 at step 70. The config says 7.",
            "`pin` was * at step 70. The config says *.",
        ),
        ("Push 7 was written\nspin: 7 → 8", "Push 7 was written\nspin: 7 → 8"),
        ("Config drift: pin, lr", "Config drift: pin, lr"),
        ("It is `a very long value that was cut…` now", "It is `*` now"),
    ],
)
def test_values_are_masked_by_their_place_and_by_their_text(written, shown):
    mask = Masker({"pin": {"7", "a very long value that\n  was cut short when it was quoted"}})

    assert mask(written) == shown.replace("*", MASK)


def readable(client, *pushes):
    """All that a viewer can read of the run's drift, evidence and pushes."""
    viewer = user("viewer")
    client.force_login(viewer)
    bearer = {"Authorization": f"Bearer {tokens.create(viewer, 'test')}"}
    urls = ["/runs/run/", "/runs/run/drift/panel/", "/runs/run/evidence/panel/", "/pushes/"]
    urls += ["/runs/run/report/", "/api/v1/runs/run", "/api/v1/runs/run/evidence", "/api/v1/pushes"]
    for push in pushes:
        urls += [push.get_absolute_url(), f"/api/v1/pushes/{push.pk}"]
    replies = {url: client.get(url, headers=bearer if "api" in url else {}) for url in urls}
    assert {reply.status_code for reply in replies.values()} == {200}
    return {url: reply.text for url, reply in replies.items()}


def showing(texts, *values):
    return {(url, value) for url, text in texts.items() for value in values if value in text}


def fall_behind(run):
    """A run is not reviewed until its logs have been read to the end."""
    Log.objects.filter(run=run).update(caught_up=False, size_bytes=10**9)


@pytest.mark.parametrize(("old", "new"), [("okapi-12", "zebra-77"), ("q1", "q2")])
def test_an_override_s_reason_hides_the_old_and_the_new_value(db, tmp_path, client, old, new):
    config = REPO + f"label: {old}\n"
    trainer = Trainer(tmp_path, live=config, repo=config, rules=LABELS)
    push = trainer.push(kind="override", values={"label": new}, reason=f"was {old}, now is {new}")
    assert showing(readable(client), f"was {old}")

    rule_editing.add(trainer.run, 'secret = ["label"]', actor=user("admin"))

    texts = readable(client)
    [change] = json.loads(texts["/api/v1/runs/run"])["drift"]["changes"]
    assert change["cause"] == f"A deliberate override by admin: “was {MASK}, now is {MASK}”."
    assert showing(readable(client, push), f"was {old}", f"is {new}") == set()


def test_pushes_and_evidence_are_masked_at_once_while_the_logs_are_behind(db, tmp_path, client):
    config = REPO.replace("30", "70123")
    trainer = Trainer(
        tmp_path, live=config, repo=config, rules=LABELS + CAP, rows=[{"avg_turns": 50000}] * 5
    )
    written = trainer.push(kind="override", values={"max_turns": "30456"})
    trainer.train(8, avg_turns=20)
    waiting = trainer.request(kind="override", values={"label": "zebra-77"}, reason="Try zebra-77")
    values = "70123", "30456", "30,456", "zebra-77"
    assert trainer.effect("max_turns").state == "confirmed"
    assert showing(readable(client, written, waiting), *values)
    fall_behind(trainer.run)

    rule_editing.add(trainer.run, 'secret = ["max_turns", "label"]', actor=user("admin"))

    assert showing(readable(client, written, waiting), *values) == set()
    trainer.train(avg_turns=20)
    assert showing(readable(client, written, waiting), *values) == set()
