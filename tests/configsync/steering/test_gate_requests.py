"""A gate counts its streak, asks once, and asks again only when a person or a change lets it."""

import math

import pytest

from configsync import steering
from configsync.gates import service
from configsync.pushes import approvals, preconditions
from runs.alerts.models import Message
from runs.errors import Forbidden
from tests.support import alerting
from tests.support.pushing import again, approved, set_policy, user, written
from tests.support.steering import CLIMB, CONFIG, GATE, LABELS, mail

pytestmark = pytest.mark.django_db

ECHO = """
[[evidence]]
expect = 'metric["shown"] == config["level"]'
"""


def test_a_gate_shows_its_streak_and_then_asks_once_with_its_evidence(steered):
    run = steered(GATE)
    run.score(0.9, 0.9, 0.7, 0.85, 0.95)

    gate = run.gate()
    assert (gate.streak, gate.rows, run.pushes) == (2, 3, [])
    assert [each.detail for each in gate.latest.readings] == ["`level` is 1.", "`score` is 0.95."]
    assert gate.last_failure.step == 15
    assert [each.detail for each in gate.last_failure.failing] == ["`score` is 0.7."]

    run.score(0.9)
    run.score(0.9, 0.9, 0.9)

    (push,) = run.pushes
    assert (push.state, push.gate, run.text) == ("requested", "learned", CONFIG)
    (text,) = mail("awaits your approval")
    assert "held for 3 rows in a row, from step 16 to 18" in text
    assert "`score` is 0.9" in text and "level: 1 → 2" in text
    assert Message.objects.get().sections[0].link == push.get_absolute_url()
    assert not run.incidents()

    assert approved(push).has_landed and "level: 2" in run.text
    run.edit(CONFIG)
    run.score(0.9, 0.9, 0.9)
    assert (run.gate().state, len(run.pushes)) == ("done", 1)


def test_nan_and_a_metric_that_never_comes_do_not_hold(steered):
    absent = GATE.replace("learned", "typo").replace('"score"', '"scoer"')
    run = steered(GATE.replace('metric["score"]', 'mean(metric["score"], 3)') + absent)

    run.score(0.9, 0.9, 0.9, 0.9, math.nan)

    assert run.pushes == []
    assert run.gate().last_failure.failing[0].detail == "`score` is NaN or infinite."
    assert "no metric `scoer`; the nearest is `score`" in run.gate("typo").note


def test_a_gate_counts_afresh_from_when_its_change_is_in_effect(steered):
    run = steered(CLIMB + ECHO)
    run.train(3, score=0.9, shown=1)
    approved(run.pushes[0])

    run.train(8, score=0.9, shown=1)
    assert (len(run.pushes), run.gate().streak) == (1, 0)
    assert "impossible with `level: 2`" in run.gate().note

    run.train(2, score=0.9, shown=2)
    assert (len(run.pushes), run.gate().streak) == (1, 2)
    run.train(1, score=0.9, shown=2)
    assert run.pushes[1].changes[0]["new"] == "3"


def test_the_next_gate_does_not_count_the_rows_of_the_phase_before(steered):
    second = GATE.replace("learned", "next").replace("== 1", "== 2").replace("= 2 }", "= 3 }")
    run = steered(GATE + second.replace('metric["score"]', 'lowest(metric["score"], 2)'))
    run.score(*[0.9] * 6)
    approved(run.pushes[0])

    run.score(0.9, 0.9, 0.9)
    assert (len(run.pushes), run.gate("next").streak) == (1, 2)
    run.score(0.9)
    assert [push.gate for push in run.pushes] == ["learned", "next"]


def test_a_rejected_gate_stays_quiet_until_it_is_reset(steered):
    run = steered(GATE)
    run.score(0.9, 0.9, 0.9)
    approvals.reject(run.pushes[0], reason="Too early", actor=user("admin"))

    run.score(0.1, 0.9, 0.9, 0.9)
    assert (run.gate().state, len(run.pushes)) == ("paused", 1)

    service.reset(run.run, "learned", actor=user("operator"))
    run.score(0.9, 0.9)
    assert len(run.pushes) == 1
    run.score(0.9)
    assert len(run.pushes) == 2


def test_rows_from_before_the_watch_or_from_a_sleep_make_no_request(steered):
    run = steered(GATE, rows=[{"score": 0.9}] * 5)
    assert (run.gate().streak, run.pushes) == (3, [])

    alerting.sleep(hours=2)
    run._append([{"score": 0.9}] * 5)
    run.look()
    assert run.pushes == []
    assert "not new" in run.gate().note

    run.score(0.9)
    assert len(run.pushes) == 1


def test_adding_a_gate_keeps_a_request_and_changing_it_ends_its_own(steered):
    run = steered()
    waiting = run.request(kind="override", values={"lr": "0.2"})

    run.commit(rules=LABELS + GATE)
    run.score(0.9, 0.9, 0.9)
    run.commit(rules=LABELS + GATE.replace("0.8", "0.95"))

    assert preconditions.stale_reason(again(waiting)) == ""
    assert [push.state for push in run.pushes] == ["requested", "stale"]


def test_a_refused_change_is_mailed_once(steered):
    run = steered(GATE + "[[validate]]\nname = 'low'\nrequire = 'config[\"level\"] < 2'\n")

    run.score(0.9, 0.9, 0.9)
    run.score(0.9)

    (text,) = mail("cannot make its change")
    assert "would break the rule “low”" in text
    assert run.pushes == []


def test_a_gates_request_needs_two_admins_where_the_run_requires_a_second_person(steered):
    run = steered(GATE)
    set_policy(run.run, second_person=True)
    run.score(0.9, 0.9, 0.9)

    push = approved(run.pushes[0])
    assert (push.state, run.text) == ("requested", CONFIG)
    with pytest.raises(Forbidden, match="second person"):
        approved(push)

    approvals.approve(push, digest=push.digest, actor=user("admin", "second"))
    assert written(push).has_landed


def test_a_secret_that_a_gate_sets_is_never_shown(steered):
    run = steered(GATE.replace("level = 2", 'hf_token = "planted-value"'))
    run.score(0.9, 0.9, 0.9)
    arming = run.arm()

    shown = [run.gate(), arming.description, run.pushes[0].changes, mail("awaits")]
    assert "hf_token" in str(shown) and "planted" not in str(shown)


def test_a_run_without_gates_or_trials_costs_no_query_of_its_own(
    steered, django_assert_num_queries
):
    steered()

    # One query finds the open trials of all runs, and one their gates.
    with django_assert_num_queries(2):
        steering.check_runs()
