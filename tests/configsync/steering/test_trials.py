"""A trial on a real run: when it starts, how it ends, and its revert."""

import math

import pytest
from django.utils import timezone

from configsync.arming import service as arming
from configsync.comparison.gates import read_trial
from configsync.evidence import processes
from configsync.pushes import approvals
from configsync.pushes.proposals import Intent, propose
from configsync.reporting import drift_status
from configsync.trials import service as trials
from configsync.trials.queries import status_of
from runs.models import Run
from runs.trainers.models import Trainer
from tests.support import alerting
from tests.support.pushing import approved, set_policy, user, written
from tests.support.steering import CONFIG, TABLE, mail

pytestmark = pytest.mark.django_db

CHANGED = CONFIG.replace("0.1", "0.5")
ECHO = """
[[evidence]]
expect = 'metric["rate"] == config["lr"]'
"""


def test_a_trial_passes_and_shows_before_and_after(steered):
    run = steered()
    run.try_out()
    run.score(0.5, 0.7)
    assert (run.trial.state, status_of(run.pushes[0]).rows_seen) == ("running", 2)

    run.score(0.5, 0.7, 0.0, 0.0)

    status = status_of(run.pushes[0])
    (score,) = status.comparisons
    assert (status.state, status.last_step, run.text) == ("passed", 16, CHANGED)
    assert (score.before.mean, score.before.stdev, score.before.count) == (0.4, 0, 12)
    assert (score.after.mean, score.after.stdev) == pytest.approx((0.6, 0.11547), rel=1e-4)
    (text,) = mail("passed its trial")
    assert "score: before 0.4 ± 0 (12 values), after 0.6 ± 0.1155 (4 values)." in text


def test_a_failed_repo_value_is_reverted_once_and_is_no_unexplained_drift(steered):
    run = steered()
    run.commit(CHANGED)
    run.try_out(kind="repo")
    run.edit(CHANGED.replace("64", "32"))

    run.score(0.05, 0.05)
    run.score(0.05, 0.05)

    push, revert = run.pushes
    assert (push.trial.state, revert.rolls_back, revert.keys) == ("failed", push, ["lr"])
    assert revert.requester == f"the trial of push {push.pk}"
    assert run.text == CONFIG.replace("64", "32")
    changes = {each["key"]: each for each in drift_status.drift_json(run.run)["changes"]}
    assert (changes["lr"]["reverted"], changes["width"]["reverted"]) == (True, False)
    assert all("lr" not in incident.title for incident in run.incidents("drift"))
    (text,) = mail("failed its trial")
    assert "at step 14" in text and "A revert restores no weights." in text


def test_without_an_approved_revert_the_change_stays_until_a_person_decides(steered):
    run = steered()
    run.try_out(TABLE | {"revert": False})
    run.score(0.05, 0.05)
    (push,) = run.pushes
    assert (push.trial.state, run.text, trials.is_undecided(push)) == ("failed", CHANGED, True)

    written(approvals.roll_back(push, actor=user("admin")))

    assert (run.text, trials.is_undecided(run.pushes[0])) == (CONFIG, False)


def test_no_effect_is_inconclusive_and_reverts_nothing(steered):
    run = steered()
    run.try_out()

    run.score(0.4, 0.4, 0.4, 0.4)

    assert (run.trial.state, run.text, len(run.pushes)) == ("inconclusive", CHANGED, 1)
    assert "revert it or to keep it" in mail("inconclusive trial")[0]


def test_before_is_only_the_rows_since_the_previous_change(steered):
    run = steered()
    run.edit(CONFIG.replace("level: 1", "level: 2"))
    run.score(0.7, 0.7)
    run.try_out()

    (score,) = status_of(run.pushes[0]).comparisons

    assert (score.before.count, score.before.mean) == (2, 0.7)


def test_a_trial_waits_for_the_trainers_first_report_of_a_reload(steered):
    run = steered(output="")
    run.try_out()
    run.score(0.0, 0.0)

    run.say("reload: lr 0.1 → 0.5")
    run.score(0.9, 0.9, 0.9, 0.9)

    assert (run.trial.state, run.trial.is_proven) == ("passed", True)
    assert "trained on the old ones" not in mail("passed its trial")[0]


def test_a_verdict_says_so_if_nothing_showed_the_change_in_effect(steered):
    run = steered()
    push = run.try_out(kind="override", values={"depth": "3"})
    assert "If the trainer reads `depth` only when it starts" in " ".join(push.warnings)

    run.score(0.9, 0.9, 0.9, 0.9)

    assert "trained on the old ones" in mail("passed its trial")[0]


def test_the_revert_of_a_key_that_needs_a_restart_says_that_it_restarts_nothing(steered):
    run = steered()
    push = run.try_out(kind="override", values={"width": "128"})
    assert "A revert does not restart the trainer" in " ".join(push.warnings)
    processes.record_restart(run.run, actor=user("admin"))

    run.score(0.0, 0.0)

    assert "Restart the trainer for it to use the old `width`" in mail("failed its trial")[0]


def test_the_approval_covers_the_trial(steered):
    run = steered()

    def digest(table):
        trial = table and read_trial(table)
        return propose(run.config, Intent("override", values={"lr": "1"}, trial=trial)).digest

    assert len({digest(None), digest(TABLE), digest(TABLE | {"revert": False})}) == 3
    push = run.try_out(role="operator")
    assert "without asking again" in mail("awaits your approval")[0]
    approvals.cancel(push, actor=user("operator"))
    assert run.trial.state == "inconclusive"


def test_a_trial_waits_until_the_evidence_shows_the_change_in_effect(steered):
    run = steered(ECHO, rows=[{"score": 0.4, "rate": 0.1}] * 5)
    run.try_out()

    run.train(2, score=0.0, rate=0.1)
    run.train(6, score=0.0, rate=0.1)
    assert run.trial.state == "waiting"

    run.train(4, score=0.9, rate=0.5)
    assert (run.trial.state, run.trial.is_proven) == ("passed", True)


def test_a_trial_does_not_wait_for_evidence_through_nan(steered):
    run = steered(ECHO, rows=[{"loss": 0.4, "rate": 0.1}] * 12)
    run.try_out({"revert": True})

    run.train(1, loss=math.nan, rate=math.nan)
    run.write_approved()

    assert (run.trial.note, run.text) == ("`loss` became NaN at step 13.", CONFIG)


def test_the_default_trial_aborts_on_a_collapse_of_the_main_metric(steered):
    run = steered()
    run.try_out({})

    run.score(0.4, 0.1, 0.1, 0.1, 0.1)

    assert (run.trial.state, run.text) == ("failed", CHANGED)
    assert "`score` has collapsed: the median of its last 5 values is below" in run.trial.note


def test_the_trial_of_a_key_that_needs_a_restart_starts_with_the_restart(steered):
    run = steered()
    run.try_out(kind="override", values={"width": "128"})
    run.score(*[0.0] * 6)
    assert run.trial.state == "waiting"

    processes.record_restart(run.run, actor=user("admin"))
    run.score(0.9, 0.9, 0.9, 0.9)

    assert run.trial.state == "passed"


def test_an_edit_of_the_pushed_key_ends_the_trial_and_is_not_overwritten(steered):
    run = steered()
    run.try_out()
    run.edit(CONFIG.replace("0.1", "0.3"))

    run.score(0.0, 0.0)

    assert (run.trial.state, len(run.pushes)) == ("inconclusive", 1)
    assert "`lr` changed again" in run.trial.note


def test_an_edit_just_before_the_revert_is_not_overwritten(steered):
    run = steered()
    run.try_out()
    run.train(2, score=0.0)

    run.path.write_text(edited := CONFIG.replace("0.1", "0.3"))
    run.score(0.0)

    assert ([push.state for push in run.pushes][1:], run.text) == (["stale"], edited)


def sleep_through_the_failure(run):
    alerting.sleep(hours=2)
    run._append([{"score": 0.0}] * 2)
    run.look()


def demote_the_approver(run):
    type(user("admin")).objects.update(role="operator")


@pytest.mark.parametrize(
    ("meanwhile", "why"),
    [
        (sleep_through_the_failure, "does not act on old rows"),
        (lambda run: arming.disarm_all(actor=user("admin")), "disarmed everything"),
        (lambda run: set_policy(run.run, command="true"), "reload step changed"),
        (demote_the_approver, "no longer an admin"),
    ],
)
def test_a_revert_is_only_offered_where_its_approval_no_longer_covers_it(steered, meanwhile, why):
    run = steered()
    run.try_out()

    meanwhile(run)
    run.score(0.0, 0.0)

    assert (run.trial.state, run.text, len(run.pushes)) == ("failed", CHANGED, 1)
    assert why in run.trial.revert_note


def test_a_revert_that_two_people_approved_waits_for_nobody(steered):
    run = steered()
    set_policy(run.run, second_person=True)
    push = approved(run.try_out(role="operator"))
    approvals.roll_back(push, actor=user("operator"))

    run.score(0.0, 0.0)

    assert run.text == CONFIG


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_crash_fails_the_trial(steered, is_restarted):
    run = steered()
    run.try_out()
    now = timezone.now()
    started = run.run.created_at
    Trainer.objects.create(run=run.run, state="crashed", started_at=started, ended_at=now)
    if is_restarted:
        Trainer.objects.create(run=run.run, started_at=now)

    run.score()

    assert (run.trial.note, run.text) == (
        "The trainer crashed after 0 of the trial's 4 rows.",
        CONFIG,
    )


def test_the_end_of_the_run_leaves_the_trial_inconclusive(steered):
    run = steered()
    run.try_out()
    run.score(0.9)

    Run.objects.update(activity="finished")
    run.score()

    assert run.trial.note == "The run ended after 1 of the trial's 4 rows."
