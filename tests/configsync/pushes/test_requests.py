"""What a request warns of, whom it reaches, and what makes it out of date."""

import json
from pathlib import Path

import pytest

from configsync import rule_editing, tasks
from configsync.models import ConfigFile
from configsync.pushes import preconditions
from configsync.pushes.models import Push
from configsync.pushes.proposals import Intent, propose
from runs.alerts.backends import channels
from runs.alerts.models import Message
from runs.models import Project, Run
from tests.support.alerting import later, text_of
from tests.support.pushing import CAP, LABELS, PUSHED, REPO, Trainer, again, approved, user

pytestmark = pytest.mark.django_db

ALERT = "[[alert]]\nname = 'draws are back'\nwhen = 'metric[\"draws\"] > 0.1'\n"
LONG = [{"avg_turns": 54}]


@pytest.fixture
def trainer(tmp_path):
    user("admin")
    return Trainer(tmp_path, rows=LONG * 5)


def warnings_of(tmp_path, ending, old, new):
    text = {"yaml": f"key: {old}\n", "toml": f"key = {old}\n", "env": f"key={old}\n"}[ending]
    trainer = Trainer(tmp_path, live=text, repo=text, rules="", ending=ending)
    return propose(trainer.config, Intent("override", values={"key": new})).warnings


@pytest.mark.parametrize("ending", ["yaml", "toml", "env"])
def test_a_decimal_comma_is_warned_of(tmp_path, ending):
    [warning] = warnings_of(tmp_path, ending, "0.001", "0,01")

    assert "`key` is a number now, and would become text" in warning
    assert "decimal point" in warning


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("30", "3O", "a number now, and would become text"),
        ("30", '"40"', "a number now, and would become text"),
        ("true", "flase", "true or false now, and would become text"),
        ("[64, 64]", "64", "a list of numbers now, and would become a number"),
        ("[0.9, 0.99]", "[0.9, 0.99x]", "a list of numbers now, and would become a list."),
    ],
)
def test_a_value_of_another_type_is_warned_of(tmp_path, old, new, words):
    [warning] = warnings_of(tmp_path, "yaml", old, new)

    assert words in warning


@pytest.mark.parametrize(
    ("old", "new"),
    [("1", "1e-4"), ("null", "3"), ("adam", "sgd"), ("[1]", "[2, 3]"), ("[1]", "[]")],
)
def test_a_value_of_the_same_type_is_not_warned_of(tmp_path, old, new):
    assert warnings_of(tmp_path, "yaml", old, new) == []


def test_an_alert_or_a_comment_in_the_rules_does_not_make_a_request_stale(trainer):
    push = trainer.request()
    trainer.commit(rules=f"# Rules\n{LABELS}{CAP}{ALERT}")
    rule_editing.add(trainer.run, ALERT.replace("back", "up"), actor=user("admin"))

    assert preconditions.stale_reason(again(push)) == ""
    assert (approved(push).state, trainer.text) == ("written", PUSHED)


@pytest.fixture
def waiting_since_0_1_0(tmp_path, settings, monkeypatch):
    """The terms and the digest in the file were made by release 0.1.0, for this very setup."""
    settings.INSTANCE_SECRET = "a secret for this test alone"
    monkeypatch.setenv("HOME", str(tmp_path))
    trainer = Trainer(tmp_path, rules=LABELS + CAP + ALERT)
    # The digest covers the config's id and path.
    ConfigFile.objects.all().delete()
    trainer.run.configs.create(pk=1_000_000, path="~/run/config.yaml", layers=["config.yaml"])
    trainer.commit(REPO)
    trainer.request()
    Push.objects.update(**json.loads(Path(__file__).with_name("request-0.1.0.json").read_text()))
    return trainer


def test_a_request_that_waits_from_0_1_0_is_approved_and_written(waiting_since_0_1_0):
    push = approved(Push.objects.get())

    assert push.has_landed and waiting_since_0_1_0.text == PUSHED


@pytest.mark.parametrize(("rules", "state"), [(LABELS + CAP, "written"), (LABELS + ALERT, "stale")])
def test_a_request_from_0_1_0_outlasts_a_change_of_alerts_alone(waiting_since_0_1_0, rules, state):
    tasks.check_pushes()
    waiting_since_0_1_0.commit(rules=rules)

    assert approved(Push.objects.get()).state == state


def test_a_new_request_ends_those_of_its_keys_that_are_out_of_date(trainer):
    old, other = trainer.request(keys=["max_turns"]), trainer.request(keys=["supply"])
    trainer.commit(REPO.replace("30", "20"))

    new = trainer.request()

    assert [again(push).state for push in (old, other, new)] == ["stale", "requested", "requested"]
    assert "`max_turns` is now 20 in the repo" in again(old).note


def test_a_request_reaches_the_channels_that_get_pushes(trainer):
    for name, kinds in {"all": None, "pushes": ["push"], "disks": ["disk"]}.items():
        channels.add(name, "json://127.0.0.1/hook", kinds, actor=user("admin"))
    for name, project in {"own": trainer.run.project, "other": Project.objects.named("b")}.items():
        channels.add(name, "json://127.0.0.1/hook", actor=user("admin"), project=project)

    push = trainer.request(reason="never synced")
    trainer.request("admin", keys=["supply"])

    sent = Message.objects.exclude(channel=None).order_by("channel__name")
    assert [message.channel.name for message in sent] == ["all", "own", "pushes"]
    assert sent[0].subject == f"Push {push.pk} to run awaits an admin's approval"
    assert "max_turns: 70 → 30" in text_of(sent[0])


@pytest.mark.parametrize("owns_the_run", [False, True])
def test_the_requester_is_told_once_that_the_push_is_contradicted(trainer, owns_the_run):
    if owns_the_run:
        Run.objects.update(owner=user("operator"))
    approved(trainer.request())

    for _ in range(2):
        trainer.write_rows(LONG * 5)
        later(seconds=30)

    for name in ("operator", "admin"):
        [told] = Message.objects.filter(user__name=name, subject__contains="contradicted")
        assert "impossible with `max_turns: 30`" in text_of(told)
