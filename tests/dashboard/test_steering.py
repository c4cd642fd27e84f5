"""Gates, trials and arming through the pages, the API and the commands."""

import html
import re

import pytest
from django.utils import timezone

from configsync.arming.models import Arming
from configsync.models import ConfigFile
from configsync.pushes.models import Push
from configsync.reporting import drift_status
from dashboard.cli.client import actions
from dashboard.queries.run_status import status_of
from runs.errors import TailboardError
from tests.support.in_process import api, cli  # noqa: F401
from tests.support.pushing import approved, set_policy, user, written
from tests.support.steering import CLIMB, CONFIG, GATE, TABLE, TRIAL, steered  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("api")

CHANGED = CONFIG.replace("0.1", "0.5")


@pytest.fixture
def browser(client):
    client.force_login(user("admin"))
    return client


def hidden(page):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="(.*?)"', page.text)
    return {name: html.unescape(value) for name, value in found}


def test_a_gate_is_shown_armed_and_disarmed_in_the_browser(steered, browser):
    name = "<b>harder</b> & more"
    run = steered(CLIMB.replace("learned", name))
    run.score(0.7, 0.9, 0.9)
    tab = browser.get("/runs/run/gates/").text
    assert "2 of 3 rows" in tab and "The last row that failed, at step 13" in tab
    assert name not in tab and html.escape(name) in tab

    address = html.unescape(re.search(r'href="(/runs/run/gates/arm/.*?)"', tab)[1])
    limits = {"max_firings": 3, "cooldown_minutes": 0, "expires_in_hours": 1, "low_0": 5}
    form = hidden(browser.get(address)) | limits
    assert "the lower one first" in browser.post(address, form | {"high_0": 1}).text
    browser.post(address, form | {"low_0": 1, "high_0": 5})
    run.score(0.9)

    assert "level: 2" in run.text
    assert "It has acted 1 time" in browser.get("/armings/").text
    assert "<code>score</code> is 0.9" in browser.get(run.pushes[0].get_absolute_url()).text
    browser.post("/armings/disarm/")
    assert not Arming.objects.open()


def test_a_trial_is_typed_on_the_preview_and_its_failure_reverted_in_one_click(steered, browser):
    run = steered()
    run.commit(CHANGED)
    typed = {"trial": "on", "rows": 5, "abort": 'metric["scor"] < 0.1', "reason": "Go faster"}
    form = hidden(browser.get("/runs/run/push/")) | typed | {"key": "lr"}

    refused = browser.post("/runs/run/push/request/", form)
    assert "Did you mean score?" in refused.text and 'value="Go faster"' in refused.text
    corrected = typed | hidden(refused) | {"abort": 'metric["score"] < 0.1'}
    browser.post("/runs/run/push/request/", corrected | {"digest": "old"})
    assert not Push.objects.exists()

    address = browser.post("/runs/run/push/request/", corrected).url
    run.write_approved()
    run.score(0.5, 0.0)
    page = browser.get(address)
    assert "Revert the change" in page.text and "0.25</strong> ± 0.3536" in page.text

    browser.post(f"{address}rollback/", hidden(page))
    run.write_approved()
    assert run.text == CONFIG
    assert "<strong>Rolled back.</strong>" in browser.get(address).text
    assert "Reverted after a failed trial" in browser.get("/runs/run/").text
    assert "reverted after a failed trial" in cli("status", "run").stdout


def test_the_api_takes_a_trial_and_the_command_shows_it(steered, api):
    run = steered()
    body = {"values": {"lr": 0.5}}
    for wrong, cause in [({"row": 3}, "Did you mean rows"), ({"succeed": "1 +"}, "not parse")]:
        with pytest.raises(TailboardError, match=cause):
            api.post("/runs/run/pushes", body | {"trial": wrong})

    push = api.post("/runs/run/pushes", body | {"trial": TABLE})
    assert push["trial"]["state"] == "waiting"
    run.write_approved()
    run.score(0.6, 0.8)

    trial = api.get(f"/pushes/{push['id']}")["trial"]
    assert (trial["state"], trial["rows_seen"], trial["will_revert"]) == ("running", 2, True)
    assert trial["comparisons"][0]["after"]["highest"] == 0.8
    assert "running, 2 of 4 rows" in cli("trial", push["id"]).stdout
    ended = cli("trial", push["id"], "--keep").stdout
    assert "admin ended it early" in ended and "trained on the old ones" in ended
    run.score(0.0, 0.0)
    assert run.text == CHANGED


def test_the_push_command_asks_for_a_trial(steered):
    run = steered()
    set_policy(run.run, second_person=True)
    options = ["--abort", 'metric["score"] < 0.1', "--abort-rows", 3, "--revert", "--yes"]

    said = cli("push", "run", "--set", "lr=0.5", "--trial-rows", 9, *options).stdout

    plan = run.trial.plan
    assert (plan.rows, plan.abort[0].rows, plan.revert) == (9, 3, True)
    assert "without asking again" in said


def test_the_restart_command_takes_a_trial_only_with_a_push(api, monkeypatch):
    with pytest.raises(TailboardError, match="Add --push, --key or --set"):
        cli("restart", "run", "--trial")
    sent = []
    monkeypatch.setattr(actions, "_request", lambda kind, run, body, yes: sent.append(body))

    cli("restart", "run", "--set", "width=128", "--trial-rows", 9, "--revert")

    assert sent[0]["push"]["trial"] == {"rows": 9, "revert": True} and "revert" not in sent[0]


def test_the_commands_show_arm_reset_and_disarm_a_gate(steered, api):
    run = steered(GATE + TRIAL)
    run.score(0.7, 0.9)
    assert "It last failed at step 13: `score` is 0.7." in cli("gates", "run").stdout
    with pytest.raises(TailboardError, match="Add --yes"):
        cli("arm", "run", "learned")

    assert "It is armed. It may act once" in cli("arm", "run", "learned", "--yes").stdout
    run.score(0.9, 0.9)
    run.score(0.0, 0.0)

    notes = api.get("/runs/run/annotations")
    assert [(each["number"], each["start"], each["end"]) for each in notes["phases"]] == [
        *[(1, None, 16), (2, 16, 18), (1, 18, None)]
    ]
    assert [(each["state"], each["end"]) for each in notes["trials"]] == [("failed", 18)]
    paused = cli("gates", "run").stdout
    assert "learned: paused" in paused and "The row on which it asked, at step 16:" in paused
    assert "learned: 0 of 3 rows" in cli("gates", "run", "--reset", "learned").stdout

    set_policy(run.run, second_person=True)
    run.arm(by="first")
    assert "first asks to arm it" in cli("arm", "run", "learned", "--yes").stdout
    assert api.get("/armings")["items"][0]["approved_by"] == "admin"
    assert cli("disarm", "run").stdout == "1 arming ended.\n"


def test_a_change_that_a_gate_made_is_an_override_and_needs_no_attention(steered, browser):
    run = steered(GATE, rows=[{"score": 0.4, "level": 1}] * 12)
    run.write_rows([{"score": 0.9, "level": 1}] * 3)
    written(approved(run.pushes[0]))
    run.write_rows([{"score": 0.5, "level": 2}] * 3)

    overview = browser.get("/").text
    assert "Overridden" in overview and "Drifted" not in overview
    assert not status_of(run.run).needs_attention
    assert "differs from the repo by deliberate overrides" in cli("status", "run").stdout
    assert "overridden" in cli("runs").stdout

    ConfigFile.objects.update(retired_at=timezone.now())
    assert drift_status.only_overridden({run.run.pk: ("drifted", ["level"])}) == set()
    ConfigFile._base_manager.update(retired_at=None)
    assert drift_status.only_overridden({run.run.pk: ("drifted", ["level"])}) == {run.run.pk}

    run.edit(run.text.replace("64", "32"))
    assert "Drifted" in browser.get("/").text


def test_a_streak_that_is_over_by_the_next_check_asks_for_nothing(steered):
    run = steered(GATE)

    run.score(0.9, 0.9, 0.9, 0.1)
    assert run.pushes == []

    run.score(0.9, 0.9, 0.9)
    assert len(run.pushes) == 1
