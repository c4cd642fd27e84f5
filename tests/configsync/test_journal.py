"""The journal of runs that went through real pushes, trials, restarts and incidents."""

import json
from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from configsync import rule_editing
from configsync.journal import markdown
from configsync.journal.entry import Entry
from configsync.journal.timeline import Journal
from configsync.pushes import approvals
from configsync.trials import service as trials
from runs import editing
from runs.notes import service as notes
from tests.support.entry_points import user
from tests.support.in_process import api, cli  # noqa: F401
from tests.support.restarting import steering  # noqa: F401
from tests.support.steering import CONFIG, GATE, TRIAL, steered  # noqa: F401
from tests.support.tracking import tracking  # noqa: F401

pytestmark = pytest.mark.django_db

ALERT = "[[alert]]\nname = 'too low'\nwhen = 'metric[\"score\"] < 0.2'\n"


def entries(run, kind=None):
    return Journal(run, user("viewer"), kind)[::-1]


def test_a_gates_push_its_failed_trial_and_the_revert_are_told_in_order(steered):  # noqa: F811
    trainer = steered(GATE + TRIAL)
    (trainer.folder / "model_iter_10.pt").write_bytes(b"weights")
    trainer.arm()
    trainer.score(0.9, 0.9, 0.9)
    for _ in range(6):
        trainer.score(0.05)
    trials.announce_verdicts()
    push, revert = trainer.pushes

    told = [each for each in entries(trainer.run) if each.kind != "incident"]

    armed, changed, verdict, reverted = (
        next(each for each in told if each.title == title)
        for title in [
            "A gate or an action was armed",
            f"Push {push.pk} changed the config",
            f"The trial of push {push.pk} failed",
            f"Push {revert.pk} reverted push {push.pk}",
        ]
    )
    assert told.index(armed) < told.index(changed) < told.index(verdict) < told.index(reverted)
    assert (changed.step, changed.changes) == (15, ["level: 1 → 2 (no restart needed)"])
    assert "held for 3 rows in a row" in changed.quote and "0.9" in " ".join(changed.lines)
    assert "by the gate “learned”, and approved in advance by admin" in " ".join(changed.lines)
    assert "requested by Tailboard" in reverted.lines[0]
    assert "model_iter_10.pt (step 10)" in " ".join(verdict.lines)
    assert [each.id for each in entries(trainer.run, "change")] == [changed.id, reverted.id]


def test_edits_commits_refusals_incidents_and_notes_share_one_timeline(steered):  # noqa: F811
    trainer = steered(ALERT)
    trainer.edit(CONFIG.replace("0.1", "0.2"))
    trainer.commit(CONFIG.replace("0.1", "0.2"))
    trainer.score(0.1)
    notes.add(trainer.run, "It dipped.", actor=user("operator"))
    trainer.score(0.5)
    push = trainer.request(reason="Try it", kind="override", values={"width": "8"})
    approvals.reject(push, actor=user("admin"), reason="Too narrow")
    editing.edit(trainer.run, actor=user("admin"), name="renamed")

    told = [each for each in entries(trainer.run) if "drift" not in each.title.lower()]
    added, edit, commit, opened, note, resolved, rejected = told

    assert added.title == "Tailboard began to watch the run"
    assert (edit.title, edit.step) == ("config.yaml was edited on the host", 12)
    assert edit.changes == commit.changes == ["lr: 0.1 → 0.2"]
    assert commit.title.startswith("Commit ") and commit.quote and commit.actor
    assert (opened.title, opened.step) == ("too low", 13)
    assert (note.actor, note.step, note.quote) == ("operator", 13, "It dipped.")
    assert resolved.title.startswith("Resolved after ")
    assert (rejected.title, rejected.quote) == (f"Push {push.pk} was rejected", "Try it")
    assert "Too narrow" in rejected.lines


def test_a_restart_and_a_crash_are_told_with_their_causes(steering):  # noqa: F811
    first = steering.start()
    restart = steering.restarted(reason="New data")
    (steering.folder / "crash").touch()
    steering.until(lambda: steering.tracking.state()[0] == "crashed")

    told = {each.title: each for each in entries(steering.run)}

    assert "train.py" in told[f"Process {first} started"].lines[0]
    assert told[f"Restart {restart.pk} restarted the trainer"].quote == "New data"
    assert not any("stopped for a restart" in title for title in told)
    (crash,) = entries(steering.run, "incident")
    assert crash.title.startswith("The trainer crashed") and "MemoryError" in crash.lines[0]


def test_a_key_that_becomes_secret_is_masked_in_every_entry(steered, api):  # noqa: F811
    config = CONFIG + "login: first-value\n"
    trainer = steered(live=config, repo=config)
    trainer.edit(config.replace("first", "second"))
    trainer.push(reason="Back from second-value")
    assert "second-value" in cli("journal", "run").stdout

    rule_editing.label_key(trainer.run, "secret", "login", actor=user("admin"))

    assert "-value" not in cli("journal", "run").stdout + cli("journal", "run", "--json").stdout


def test_the_commands_add_a_note_and_list_checkpoints(steered, api):  # noqa: F811
    (steered().folder / "step_5.pt").write_bytes(b"")

    assert cli("note", "run", "Looks flat", "--step", "7").stdout.endswith("to run at step 7.\n")

    (note,) = json.loads(cli("journal", "run", "--kind", "note", "--json").stdout)
    assert (note["quote"], note["step"], note["actor"]) == ("Looks flat", 7, "admin")
    assert ", step 7: Note (admin)\n\n> Looks flat\n" in cli("journal", "run").stdout
    assert "step_5.pt  (empty)" in cli("checkpoints", "run").stdout


def test_a_note_that_is_refused_comes_back_in_its_form(steered, client):  # noqa: F811
    run = steered().run
    for _ in range(50):
        notes.add(run, "Still flat.", actor=user("operator"))
    client.force_login(user("operator"))

    page = client.post("/runs/run/journal/notes/", {"text": "A long <thought>", "step": "x"}).text

    assert "“x” is not a step" in page and "A long &lt;thought&gt;</textarea>" in page
    assert 'href="/runs/run/journal/?page=2"' in page


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x> ![a](b) [c](d) *e* _f_ ~~g~~ &amp; \\",
        "# heading #",
        "1. list",
        "- list",
        "> quote",
        "===",
        "a ``` fence | table",
    ],
)
def test_text_stays_text_in_the_markdown(text):
    at = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    twice = f"{text}\n{text}"
    entry = Entry("a", "note", at, text, 7, text, [text], twice, [text, text, "`a<b`"], "/x/")

    tokens = (
        MarkdownIt("commonmark")
        .enable("strikethrough")
        .parse(markdown.document("my_run", [entry], "https://example.org"))
    )

    inline = [child for token in tokens for child in token.children or ()]
    blocks = [token.tag for token in tokens if token.nesting == 1]
    assert blocks == ["h1", "p", "h2", "h3", "ul", "li", "p", "blockquote", "p", "p"]
    assert {each.type for each in inline} == {
        *("text", "code_inline", "hardbreak", "link_open", "link_close")
    }
    assert [each.attrs["href"] for each in inline if each.attrs] == ["https://example.org/x/"]
    assert "".join(each.content for each in inline).count(text) == 7
