"""A review that fails must not let a run through the gate."""

from dataclasses import asdict

import pytest
from click.testing import CliRunner
from django.db.models import F

from configsync import pipeline
from configsync.evidence import queries
from configsync.evidence.models import Review
from dashboard.cli.client import status as status_command
from dashboard.cli.client.status import IN_SYNC, UNKNOWN, exit_status
from dashboard.queries import evidence
from runs.accounts import tokens
from tests.support.pushing import PUSHED, Trainer, user
from tests.support.scenes import scene  # noqa: F401

pytestmark = pytest.mark.django_db


def fail(*_):
    raise ValueError("a value that may be secret")


def test_a_failed_review_makes_the_evidence_unknown_until_one_succeeds(
    tmp_path, client, monkeypatch
):
    trainer = Trainer(tmp_path, live=PUSHED, rows=[{"avg_turns": 20}] * 5)
    headers = {"Authorization": f"Bearer {tokens.create(user('admin'), 'test')}"}
    client.force_login(user("admin"))

    def status():
        return exit_status(client.get("/api/v1/runs/run", headers=headers).json())

    assert (trainer.verdicts(), status()) == ([("holds", "holds")], IN_SYNC)

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "_act_on_evidence", fail)
        trainer.run.logs.update(rows=6)

        assert (trainer.verdicts(), status()) == ([("unknown", "unknown")], UNKNOWN)
        [problem] = evidence.of_run(trainer.run).problems()
        assert "met an internal error" in problem and "secret" not in problem
        assert (queries.in_effect(trainer.run), queries.is_current(trainer.run)) == ({}, False)
        assert "met an internal error" in client.get("/runs/run/evidence/panel/").text
        trainer.run.logs.update(rows=5)

    assert (trainer.verdicts(), status()) == ([("holds", "holds")], IN_SYNC)


def test_evidence_from_a_log_that_can_no_longer_be_read_does_not_pass_the_gate():
    run = {"drift": {"state": "in_sync"}, "problems": [], "activity": "unknown", "evidence": []}
    run["log_errors"] = ["There is no file at /runs/a/metrics.jsonl."]
    holds = [{"name": "cap", "repo": "holds", "live": "holds"}]

    assert exit_status(run) == IN_SYNC
    assert exit_status(run | {"evidence": holds, "log_errors": []}) == IN_SYNC
    assert exit_status(run | {"evidence": holds}) == UNKNOWN


BROKEN_RULES = """
[[evidence]]
name = "cap"
expect = 'metric["avg_turns"] <= config["label"]'
[[evidence]]
name = "fine"
expect = 'metric["avg_turns"] > 0'
[[alert]]
name = "long games"
when = 'metric["avg_turns"] > "many"'
"""


@pytest.fixture
def unevaluated(tmp_path):
    config = "label: text\n"
    rows = [{"avg_turns": 20}] * 5
    return Trainer(tmp_path, live=config, repo=config, rules=BROKEN_RULES, rows=rows)


def test_status_prints_each_rule_that_cannot_be_evaluated_and_still_exits_0(
    unevaluated, client, monkeypatch
):
    headers = {"Authorization": f"Bearer {tokens.create(user('admin'), 'test')}"}
    reply = client.get("/api/v1/runs/run", headers=headers).json()
    monkeypatch.setattr(status_command, "Client", lambda: None)
    monkeypatch.setattr(status_command, "_with_latest_commit", lambda *_: reply)

    result = CliRunner().invoke(status_command.status, ["run"])

    evidence_line, alert_line = [line for line in result.output.splitlines() if "rule" in line]
    assert 'The evidence rule "cap" cannot be evaluated.' in evidence_line
    assert 'The alert rule "long games" cannot be evaluated.' in alert_line
    assert "text for a number" in evidence_line and "text for a number" in alert_line
    assert result.exit_code == IN_SYNC


def test_a_rule_that_waits_for_rows_or_names_no_key_is_listed_as_unevaluated(scene):  # noqa: F811
    rules = """
    [[validate]]
    name = "typo"
    require = 'config["nokey"] < 50'
    [[evidence]]
    name = "cap"
    expect = 'metric["turns"] == config["max_turns"]'
    """
    scene.start(rules=rules)
    scene.train(5, turns=70)
    scene.commit("70", "30")
    scene.edit("70", "30")

    assert evidence.of_run(scene.run).problems() == []
    typo, waiting = evidence.of_run(scene.run).unevaluated_rules()
    assert typo.startswith('The validate rule "typo" cannot be evaluated.')
    assert waiting.startswith('The evidence rule "cap" has no result yet.')


def test_findings_that_release_0_1_0_stored_without_the_later_fields_are_read(unevaluated):
    stored = [asdict(finding) for finding in Review.objects.get().findings]
    for finding in stored:
        del finding["problem"], finding["snapshot_id"]
    Review.objects.update(findings=stored)

    assert [finding.problem for finding in queries.findings(unevaluated.run)] == ["", ""]
    assert queries.sentences(unevaluated.run) == {}


def test_a_config_that_breaks_a_validate_rule_is_a_problem_even_while_it_is_in_sync(scene):  # noqa: F811
    scene.start(rules="[[validate]]\nname = 'short'\nrequire = 'config[\"max_turns\"] < 50'\n")

    [problem] = evidence.of_run(scene.run).problems()
    assert scene.drift["state"] == "in_sync"
    assert problem.startswith('The live config breaks the rule "short".')

    scene.commit("70", "30")
    scene.edit("70", "30")
    assert evidence.of_run(scene.run).problems() == []


def test_with_no_time_left_only_a_review_that_can_find_a_problem_is_made(tmp_path, monkeypatch):
    def is_reviewed_on_request():
        trainer.run.logs.update(rows=F("rows") + 1)
        return evidence.of_run(trainer.run).review.rows == trainer.run.logs.get().rows

    trainer = Trainer(
        tmp_path, live="lr: 0.5\n", repo="lr: 0.5\n", rules="", rows=[{"lr": 0.5}] * 12
    )
    assert is_reviewed_on_request()

    monkeypatch.setattr(evidence, "_REVIEW_SECONDS", -1)
    assert not is_reviewed_on_request()

    trainer.edit("lr: 0.25\n")
    assert is_reviewed_on_request()
