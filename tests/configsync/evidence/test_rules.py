"""`[[evidence]]` and `[[alert]]` rules, judged against real logs."""

import pytest
from django.db.models import F

from configsync import due_reviews, pipeline
from configsync.evidence import queries
from configsync.evidence.checks import past_grace
from configsync.reporting import rule_suggestions
from dashboard.queries import evidence
from runs.alerts.models import Incident
from runs.hosts.models import Host
from runs.series.rows import Position, Row
from tests.support.alerting import later, text_of
from tests.support.pushing import CAP, LABELS, LIVE, PUSHED, REPO, Trainer, user

pytestmark = pytest.mark.django_db

LONG, SHORT = [{"avg_turns": 54.1}], [{"avg_turns": 28}]
DRAWS = "[[alert]]\nname = 'draws are back'\nwhen = 'metric[\"draws\"] >= 0.1'\nrows = 3\n"


def rule(expect, more=""):
    return f"[[evidence]]\nname = 'a rule'\nexpect = '{expect}'\n{more}"


def test_rows_that_fail_only_the_repo_belong_to_the_drift(tmp_path):
    trainer = Trainer(tmp_path, rows=LONG * 5)

    assert (trainer.verdicts(), trainer.incidents()) == ([("fails", "holds")], [])
    assert queries.sentences(trainer.run) == {
        "max_turns": "`avg_turns` is 54.1, impossible with the repo's `max_turns: 30`, "
        "and consistent with the host's 70."
    }
    [bound] = queries.bounds(trainer.run)
    assert (bound.metric, bound.key, bound.repo, bound.live) == ("avg_turns", "max_turns", 30, 70)
    assert (evidence.of_run(trainer.run).problems(), queries.rule_names(trainer.run)) == (
        [],
        {"avg_turns"},
    )


def test_a_stray_row_is_not_called_consistent_while_the_rule_still_holds(tmp_path):
    trainer = Trainer(tmp_path, rows=SHORT * 5 + LONG)

    assert trainer.verdicts() == [("holds", "holds")]
    assert queries.sentences(trainer.run) == {
        "max_turns": "`avg_turns` is 54.1, at odds with the repo's `max_turns: 30`, "
        "and consistent with the host's 70. The rule fails after 3 such rows in a row."
    }


def test_a_sentence_about_the_old_value_is_not_quoted_beside_the_new_one(tmp_path, monkeypatch):
    trainer = Trainer(tmp_path, live=PUSHED, rows=SHORT * 5)
    assert "consistent with `max_turns: 30`" in queries.sentences(trainer.run)["max_turns"]

    with monkeypatch.context() as unreviewed:
        unreviewed.setattr(pipeline, "review_run", lambda run_id: None)
        trainer.edit(LIVE)
    assert queries.sentences(trainer.run) == {}

    trainer.look()
    assert queries.sentences(trainer.run)["max_turns"] == (
        "`avg_turns` is 28, consistent with the repo's `max_turns: 30`, and consistent with the "
        "host's 70. So the metrics do not show which of the two the trainer uses."
    )


def test_a_key_is_consistent_by_the_last_row_that_fits_it(tmp_path):
    trainer = Trainer(tmp_path, live=REPO, rows=SHORT * 5 + LONG)

    assert "`avg_turns` is 28 " in trainer.effect("max_turns").sentence


def test_the_self_play_incident_is_put_into_words(tmp_path, shared_data):
    def read(name):
        return (shared_data / "selfplay" / name).read_text()

    trainer = Trainer(
        tmp_path, live=read("live.yaml"), repo=read("repo.yaml"), rules=read("tailboard.toml")
    )
    trainer.log.write_text(read("losses.jsonl"))
    trainer.look()

    assert trainer.verdicts() == [("fails", "holds")]
    assert (
        "impossible with the repo's `max_turns: 30`" in queries.sentences(trainer.run)["max_turns"]
    )


def test_a_right_file_that_the_process_ignores_fails_after_three_rows_in_a_row(tmp_path):
    trainer = Trainer(tmp_path, live=REPO, rows=SHORT + LONG * 2 + SHORT + LONG * 2)
    assert (trainer.verdicts(), trainer.incidents()) == ([("holds", "holds")], [])

    trainer.write_rows(LONG)
    [incident] = trainer.incidents()
    assert (trainer.verdicts(), incident.kind, incident.since_step) == (
        [("fails", "fails")],
        "evidence",
        5,
    )
    assert "impossible with `max_turns: 30`" in evidence.of_run(trainer.run).problems()[0]

    trainer.write_rows(SHORT)
    assert (trainer.incidents(), evidence.of_run(trainer.run).problems()) == ([], [])


def test_a_rule_sets_how_many_rows_fail_it(tmp_path):
    trainer = Trainer(tmp_path, live=REPO, rules=CAP + "rows = 40\n", rows=LONG * 39)
    assert trainer.verdicts() == [("unknown", "unknown")]

    trainer.write_rows(LONG)
    assert trainer.verdicts() == [("fails", "fails")]


def test_rows_before_a_change_and_two_steps_after_may_fit_either_side(tmp_path):
    trainer = Trainer(tmp_path, rows=LONG * 5)
    trainer.edit(PUSHED)
    assert trainer.verdicts() == [("unknown", "unknown")]

    trainer.write_rows(LONG * 4)
    assert (trainer.verdicts(), trainer.incidents()) == ([("unknown", "unknown")], [])

    trainer.write_rows(LONG)
    assert (trainer.verdicts(), len(trainer.incidents())) == ([("fails", "fails")], 1)


@pytest.mark.parametrize(
    ("first_number", "steps", "expected"),
    [
        (9, [40960, 45056, 49152, 53248], [False, False, False, True]),
        (10, [40960, 40961, 40961, 40962, 40962, 40963], [False] * 5 + [True]),
        (10, [7, 8, 9], [False, False, True]),
        (500, [40962, 40962], [False, False]),
        (500, [40963, 40963], [True, True]),
    ],
)
def test_grace_counts_steps_as_the_log_has_them(first_number, steps, expected):
    rows = [Row(1, first_number + index, step, {}, None) for index, step in enumerate(steps)]

    assert past_grace(rows, Position({1: 10}, 40960)) == expected


def test_evidence_works_with_no_live_config(tmp_path):
    trainer = Trainer(tmp_path, live=None, repo=LIVE, rows=LONG * 5)
    assert trainer.verdicts() == [("holds", "unknown")]

    trainer.commit(REPO)
    assert trainer.incidents() == []
    trainer.write_rows(LONG * 5)

    [incident] = trainer.incidents()
    assert trainer.verdicts() == [("fails", "unknown")]
    assert "impossible with the repo's `max_turns: 30`." in incident.lines[0]


def test_backfilled_history_opens_only_what_holds_now(tmp_path):
    bad, good = [{"avg_turns": 99, "draws": 0.5}] * 5, [{"avg_turns": 9, "draws": 0}] * 5
    trainer = Trainer(tmp_path, live=REPO, rules=CAP + DRAWS, rows=(bad + good) * 50)

    assert (trainer.verdicts(), Incident.objects.count()) == ([("holds", "holds")], 0)


@pytest.mark.parametrize(
    ("expect", "hint"),
    [
        ('metric["avg_turn"] <= config["max_turns"]', "avg_turns"),
        ('metric["avg_turns"] <= config["max_turn"]', "max_turns"),
        ('metric["avg_turns"] / 0 <= config["max_turns"]', "zero"),
        ('mean(metric["avg_turns"], 50) <= config["max_turns"]', "needs 50 rows"),
    ],
)
def test_a_rule_without_an_answer_is_unknown_and_stops_no_other(tmp_path, expect, hint):
    trainer = Trainer(tmp_path, rules=rule(expect) + CAP, rows=LONG * 5)

    assert trainer.verdicts() == [("unknown", "unknown"), ("fails", "holds")]
    assert hint in queries.findings(trainer.run)[0].sentence


def test_a_nan_says_nothing_of_the_config(tmp_path):
    trainer = Trainer(tmp_path, live=REPO, rows=SHORT + [{"avg_turns": float("nan")}] * 5)

    assert (trainer.verdicts(), trainer.incidents()) == ([("holds", "holds")], [])


def test_metrics_in_different_rows_are_judged_together(tmp_path):
    rows = ([{"games/done": 2}] * 200 + [{"turns": 100}]) * 3
    expect = 'metric["turns"] / metric["games/done"] <= config["max_turns"]'

    assert Trainer(tmp_path, rules=rule(expect), rows=rows).verdicts() == [("fails", "holds")]


def test_an_invalid_file_or_an_unread_host_makes_the_verdict_unknown(tmp_path):
    trainer = Trainer(tmp_path, rows=LONG * 5)
    trainer.edit("")
    assert trainer.verdicts() == [("fails", "unknown")]

    Host.objects.update(connection="unreachable")
    assert trainer.verdicts() == [("unknown", "unknown")]


def test_only_a_run_with_news_is_due(tmp_path, django_assert_num_queries):
    trainer = Trainer(tmp_path, rows=LONG)
    with django_assert_num_queries(1):
        assert not due_reviews.due_run_ids()

    trainer.run.logs.update(rows=2)
    assert due_reviews.due_run_ids() == [trainer.run.pk]

    trainer.run.logs.update(caught_up=False, size_bytes=10**9)
    assert not due_reviews.due_run_ids()


def test_rows_make_a_run_without_rules_due_only_while_a_change_awaits_them(tmp_path):
    def is_due_after_a_row():
        trainer.run.logs.update(rows=F("rows") + 1)
        due = bool(due_reviews.due_run_ids())
        trainer.run.logs.update(rows=F("rows") - 1)
        return due

    trainer = Trainer(tmp_path, rules="", rows=LONG)
    assert not is_due_after_a_row()

    trainer.edit(REPO)
    assert is_due_after_a_row()

    trainer.write_rows(SHORT * 6)
    assert not is_due_after_a_row()
    assert queries.in_effect(trainer.run)["max_turns"].decided


def test_rows_that_come_a_poll_before_their_edit_mail_nobody(tmp_path):
    user("admin")
    trainer = Trainer(tmp_path, live=REPO, repo=LIVE, rows=SHORT)
    later(minutes=1)
    trainer.write_rows(LONG * 5)
    early = later(seconds=4)

    trainer.edit(LIVE)

    assert not [each for each in early + later(minutes=1) if "contradicts" in text_of(each)]
    assert Incident.objects.filter(kind="evidence").exists()


def test_an_alert_rule_counts_its_streak_and_opens_one_incident(tmp_path):
    trainer = Trainer(tmp_path, live=REPO, rules=DRAWS, rows=[{"draws": 0}, {"draws": 0.2}])
    trainer.write_rows([{"loss": 1}, {"draws": 0.2}])
    [streak] = queries.streaks(trainer.run)
    assert (streak.rows, streak.needed, trainer.incidents()) == (2, 3, [])

    trainer.train(draws=0.3)
    trainer.train(draws=0.4)
    [incident] = trainer.incidents()
    assert (incident.title, incident.since_step) == ("draws are back", 2)
    assert "`draws` is 0.4" in evidence.of_run(trainer.run).problems()[0]

    trainer.train(draws=0)
    assert (trainer.incidents(), Incident.objects.count()) == ([], 1)


def test_a_jump_between_two_reviews_is_told_once(tmp_path):
    when = 'metric["loss"] > 3 * mean(metric["loss"], 10, 1)'
    jump = f"[[alert]]\nname = 'loss jumps'\nwhen = '{when}'\n"
    trainer = Trainer(tmp_path, live=REPO, rules=jump, rows=[{"loss": 1}] * 20)

    trainer.write_rows([{"loss": loss} for loss in (1, 50, 1, 1)])
    trainer.train(loss=1)

    incident = Incident.objects.get()
    assert (incident.since_step, incident.resolved_at is not None) == (22, True)


def test_a_removed_rule_takes_its_incident_with_it(tmp_path):
    trainer = Trainer(tmp_path, live=REPO, rules=DRAWS, rows=[{"draws": 0.5}] * 3)
    assert len(trainer.incidents()) == 1

    trainer.commit(rules=LABELS)

    assert trainer.incidents() == []


def test_a_metric_that_echoes_a_key_is_suggested_as_evidence(tmp_path):
    config = "optim:\n  lr: 0.1\nbatch_size: 8\nentropy: 0.01\n"
    rows = [
        {"lr": 0.10000000149011612, "config/batch_size": 8, "entropy": entropy}
        for entropy in (3, 2, 1)
    ]
    trainer = Trainer(tmp_path, live=config, repo=config, rules="", rows=rows)

    suggested = rule_suggestions.from_evidence(trainer.run)
    trainer.commit(rules="\n".join(each.toml for each in suggested))

    assert trainer.verdicts() == [("holds", "holds")] * 2
    assert rule_suggestions.from_evidence(trainer.run) == []
