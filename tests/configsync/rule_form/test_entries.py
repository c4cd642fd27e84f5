"""Saving, previewing and deleting one rule, through the API and the form."""

import json
import math

import pytest

from configsync import rule_editing
from configsync.pipeline import review_run
from configsync.rule_form import preview
from configsync.snapshots.sides import rules_of
from runs.audit.models import AuditEvent
from runs.models import Group, Run
from tests.support.entry_points import user
from tests.support.factories import make_run
from tests.support.rows import run_with
from tests.support.scenes import CONFIG, RULES, scene  # noqa: F401

ENTRIES = "/api/v1/runs/run/rules/entries"
HIGH = {"name": "high", "when": 'metric["loss"] > 1', "rows": 2}


@pytest.fixture
def send(db, client):
    client.force_login(user("admin"))

    def post(rule, kind="alert", path=ENTRIES, **options):
        body = {"kind": kind, "rule": rule, **options}
        return client.post(path, body, content_type="application/json")

    return post


def tried(send, rule, kind="alert"):
    found = send(rule, kind, "/api/v1/runs/run/rules/preview").json()
    return [(each["first_step"], each["last_step"], each["met_at"]) for each in found["stretches"]]


def losses(*values):
    return run_with([{"step": step, "loss": value} for step, value in enumerate(values, 1)])[0]


def test_the_preview_and_the_saved_alert_agree_on_where_it_fires(scene, send):  # noqa: F811
    scene.start()
    for steps, loss in [(1, 2), (2, 0.5), (3, 2)]:
        scene.train(steps, loss=loss)

    assert tried(send, HIGH) == [(11, 11, None), (14, 16, 15)]
    assert rules_of(scene.run).alerts == ()

    assert send(HIGH).status_code == 204
    review_run(scene.run.pk)

    assert [(each.title, each.since_step) for each in scene.incidents("rule")] == [("high", 15)]


def test_each_row_is_judged_by_the_config_of_its_time(scene, send):  # noqa: F811
    scene.start()
    scene.train(5, turns=50)
    scene.edit("70", "30")
    scene.train(6, turns=50)
    within = 'metric["turns"] <= config["max_turns"]'

    assert tried(send, {"when": within}) == [(11, 15, 11)]
    # The two steps after the change may still have used the old value.
    assert tried(send, {"expect": within}, "evidence") == [(18, 21, 20)]
    gate = {"when": 'metric["turns"] > 0', "rows": 6, "set": {"max_turns": 20}}
    assert tried(send, gate, "gate") == [(11, 15, None), (16, 21, 21)]
    gate["when"] = 'mean(metric["turns"], 3) > 0'
    assert tried(send, gate, "gate") == [(13, 15, None), (18, 21, None)]


def test_a_nan_breaks_a_gates_streak_and_is_no_failed_evidence(send):
    losses(2, 2, math.nan, 2)

    assert tried(send, {"expect": 'metric["loss"] > 1', "rows": 1}, "evidence") == []
    assert tried(send, HIGH) == [(1, 2, 2), (4, 4, None)]


def test_the_preview_of_a_long_run_says_which_rows_it_tried(send, monkeypatch):
    monkeypatch.setattr(preview, "MAX_ROWS", 4)
    run_with([{"step": step, "loss": 2, "lr": 1} for step in range(1, 21)])
    rule = {"when": 'mean(metric["loss"], 3) > metric["lr"]', "rows": 9}

    assert send(rule, path="/api/v1/runs/run/rules/preview").json()["sentence"] == (
        "The condition held on 4 of the last 4 rows, from step 17, but on at most 4 in a row, and "
        "the rule needs 9."
    )


GATE = {"when": 'metric["loss"] < 1', "set": {"lr": 0.1}}


@pytest.mark.parametrize(
    ("kind", "rule", "cause"),
    [
        ("alert", {"when": 'metric["los"] > 1'}, "no metric `los`. Did you mean `loss`?"),
        ("evidence", {"expect": 'metric["loss"] < config["max_turn"]'}, "mean `max_turns`?"),
        ("gate", GATE | {"set": {"province_suply": 1}}, "mean `province_supply`?"),
        ("gate", GATE | {"trial": {"abort": ['metric["Loss"] > 1']}}, "mean `loss`?"),
        ("gate", GATE | {"set": {"lr": "0,1"}}, "`lr` is a number"),
        ("gate", GATE | {"set": {"lr": None}}, "no null"),
        ("gate", GATE | {"set": {"hf_token": "x"}}, "is secret"),
        ("gate", GATE | {"armed": True}, "An admin approves or arms it"),
        ("gate", GATE | {"set": {"lr": json.loads("[" * 600 + "]" * 600)}}, "nested"),
        ("alert", HIGH | {"name": "taken"}, "already named"),
        ("alert", HIGH | {"x = 1\n[[gate]]\ny": 1}, "no setting named"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_cause(scene, send, kind, rule, cause):  # noqa: F811
    taken = "[[alert]]\nname = 'taken'\nwhen = 'metric[\"loss\"] > 9'\n"
    scene.start(CONFIG + "hf_token: abcdefgh\n", rules=RULES + taken)

    assert cause in send(rule, kind).json()["detail"]
    assert not AuditEvent.objects.filter(action="rules.edited").exists()


def test_a_metric_that_is_not_logged_yet_can_be_saved_on_purpose(send):
    run = losses(1)

    assert send({"when": 'metric["eval/loss"] > 1'}, allow_unknown_names=True).status_code == 204
    assert rules_of(run).alerts[0].expression.metrics == ("eval/loss",)


def test_an_edit_of_a_rule_that_has_changed_meanwhile_is_refused(send, client):
    run = losses(1)
    send(HIGH)
    (entry,) = client.get(ENTRIES).json()["items"]
    edit = {"replaces": "high", "version": entry["version"]}

    assert send(HIGH | {"rows": 5}, **edit).status_code == 204
    assert send(HIGH | {"rows": 7}, **edit).status_code == 409
    assert [each.rows for each in rules_of(run).alerts] == [5]


def test_an_operator_adds_alerts_to_their_own_runs_and_changes_only_those(send, client):
    run, operator = losses(1), user("operator")
    send(HIGH | {"name": "the admin's"})
    client.force_login(operator)

    def delete(name):
        return client.delete(ENTRIES, query_params={"kind": "alert", "rule": name}).status_code

    assert send(HIGH).status_code == 403
    Run.objects.update(owner=operator)
    assert send(GATE, "gate", allow_unknown_names=True).status_code == 403
    assert send({"expect": 'metric["loss"] > 1'}, "evidence").status_code == 403
    assert send(HIGH).status_code == send(HIGH | {"name": "other"}).status_code == 204
    assert send(HIGH | {"rows": 9}, replaces="high").status_code == 204
    assert send(HIGH | {"name": "x"}, replaces="the admin's").status_code == 403
    assert [each["editable"] for each in client.get(ENTRIES).json()["items"]] == [False, True, True]
    assert (delete("the admin's"), delete("other")) == (403, 204)

    text = rule_editing.shown(run, to=user("admin")).text.replace("rows = 9", "rows = 8")
    rule_editing.save(run, text, use_repo_rules=True, actor=user("admin"))
    assert delete("high") == 403

    group = Group.objects.create(name="sweep", host=run.host, spec={})
    make_run("theirs")
    Run.objects.update(group=group)
    assert "some of them are not yours" in send(HIGH | {"name": "y"}).json()["detail"]


def test_a_refused_form_comes_back_as_it_was_filled_in(send, client):
    run = losses(1)
    line = {"reads": "mean", "name": "<los>", "window": "7", "operator": "<", "against": "value"}
    form = {"kind": "alert", "name": "mine", "rows": "4", "when-operand": "0.25"}
    form |= {f"when-{field}": value for field, value in line.items()}

    page = client.post("/runs/run/rules/form/", form).text

    assert "Did you mean <code>loss</code>?" in page and "allow_unknown_names" in page
    assert all(f'value="{each}"' in page for each in ("mine", "&lt;los&gt;", "7", "0.25", "4"))
    client.post("/runs/run/rules/form/", form | {"when-name": "loss"})
    assert rules_of(run).alerts[0].expression.text == 'mean(metric["loss"], 7) < 0.25'


def test_a_secret_that_a_gate_would_set_is_hidden_from_viewers_and_the_audit_log(send, client):
    gate = "[[gate]]\nwhen = 'metric[\"loss\"] < 1'\nset = { api_key = 'next-key-123' }\n"
    rule_editing.save(losses(1), gate, use_repo_rules=True, actor=user("admin"))
    client.force_login(user("viewer"))

    for path in ("/runs/run/rules/", "/runs/run/journal/", "/api/v1/audit"):
        text = client.get(path).text
        assert "api_key" in text and "next-key-123" not in text
