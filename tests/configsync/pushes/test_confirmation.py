"""What becomes of a push once it is written."""

import json

import pytest

from configsync import run_rules
from configsync.evidence import processes
from configsync.evidence.queries import output_error
from configsync.pushes import approvals, queries
from configsync.reporting import rule_suggestions
from configsync.snapshots import sides
from dashboard.queries import evidence
from runs.models import Run
from tests.support.alerting import later
from tests.support.pushing import CAP, LABELS, LIVE, PUSHED, REPO, Trainer, again, user, written

pytestmark = pytest.mark.django_db

LONG, SHORT = [{"avg_turns": 54}], [{"avg_turns": 28}]
ECHO = "[[evidence]]\nname = 'echo'\nexpect = 'metric[\"cap\"] == config[\"max_turns\"]'\n"


def standings(push):
    return {key: verdict.state for key, verdict in again(push).verdicts.items()}


def acknowledgement(pending=(), **applied):
    return "tailboard-ack " + json.dumps({"step": 1, "applied": applied, "pending": pending})


def test_rows_that_fit_only_now_confirm_a_push_and_leave_other_keys_unproven(tmp_path):
    trainer = Trainer(tmp_path, rows=LONG * 5)
    push = trainer.push()
    trainer.write_rows(LONG)
    assert again(push).state == "written"

    trainer.write_rows(SHORT * 2)

    assert standings(push) == {"max_turns": "confirmed", "supply": "unknown"}
    assert queries.timeline(push)[-1].detail == (
        "`avg_turns` is 28 at step 7, which confirms `max_turns: 30`."
    )
    trainer.write_rows(SHORT * 100)
    assert (again(push).state, trainer.effect("max_turns").state) == ("confirmed", "confirmed")


def test_rows_that_fitted_all_along_are_merely_consistent(tmp_path):
    trainer = Trainer(tmp_path, rows=SHORT * 5)
    push = trainer.push()
    trainer.write_rows(SHORT * 4)
    assert again(push).state == "written"

    trainer.write_rows(SHORT)

    assert (again(push).state, standings(push)["max_turns"]) == ("unconfirmed", "consistent")
    assert trainer.incidents() == []


def test_later_rows_that_the_old_value_forbids_still_confirm(tmp_path):
    trainer = Trainer(tmp_path, live=REPO, repo=LIVE, rows=SHORT * 5)
    push = trainer.push()
    trainer.write_rows(SHORT * 60)
    assert again(push).state == "unconfirmed"

    trainer.write_rows(LONG * 3)

    assert again(push).state == "confirmed"


def test_a_trainer_that_never_rereads_contradicts_the_push_in_one_alert(tmp_path):
    user("admin")
    trainer = Trainer(tmp_path, rules=LABELS + ECHO, rows=[{"cap": 70}] * 5)
    push = trainer.push()
    later(seconds=30)
    trainer.train(4, cap=70)
    assert (again(push).state, trainer.incidents()) == ("written", [])

    trainer.train(cap=70)

    assert again(push).state == "contradicted"
    assert [incident.kind for incident in trainer.incidents()] == ["push"]
    [message] = later(seconds=30)
    assert "contradicted" in message.subject

    trainer.train(cap=30)
    assert (again(push).state, trainer.incidents()) == ("confirmed", [])


def test_a_rollback_ends_the_alert_and_leaves_the_verdict(tmp_path):
    trainer = Trainer(tmp_path, rows=LONG * 5)
    push = trainer.push()
    trainer.write_rows(LONG * 5)

    written(approvals.roll_back(push, actor=user("admin")))

    assert (again(push).state, again(push).closed, trainer.incidents()) == (
        "contradicted",
        True,
        [],
    )


def test_failures_from_before_a_push_do_not_contradict_it(tmp_path):
    trainer = Trainer(tmp_path, live=LIVE.replace("70", "50"), rows=LONG * 5)
    [incident] = trainer.incidents()

    push = trainer.push()

    assert (push.state, trainer.incidents()) == ("written", [incident])


def test_only_the_key_that_explains_the_rows_gets_the_credit_or_the_blame(tmp_path):
    expect = 'metric["cap"] == config["max_turns"] and metric["left"] <= config["supply"]'
    rules = f"[[evidence]]\nexpect = '{expect}'\n"
    taken, ignored = (
        Trainer(tmp_path, name=name, rules=rules, rows=[{"cap": 70, "left": 0}] * 3)
        for name in "ab"
    )
    pushes = [taken.push(), ignored.push()]

    taken.train(5, cap=30, left=0)
    ignored.train(5, cap=70, left=0)

    assert standings(pushes[0]) == {"max_turns": "confirmed", "supply": "consistent"}
    assert standings(pushes[1]) == {"max_turns": "contradicted", "supply": "unknown"}


def test_with_no_evidence_a_push_is_quietly_unconfirmed(tmp_path):
    trainer = Trainer(tmp_path, rules=LABELS, rows=LONG)
    push = trainer.push()
    assert push.state == "written"

    trainer.write_rows(LONG * 5)

    assert (again(push).state, trainer.incidents()) == ("unconfirmed", [])


def test_a_run_that_finishes_first_leaves_its_push_unconfirmed(tmp_path):
    trainer = Trainer(tmp_path, rows=LONG)
    push = trainer.push()

    Run.objects.update(activity="finished")
    trainer.look()

    assert again(push).state == "unconfirmed"


def test_a_reload_line_confirms_each_key_that_it_names(tmp_path):
    trainer = Trainer(tmp_path, rules="", rows=LONG, output="starting\n")
    push = trainer.push()

    trainer.say("Config reload: max_turns 70 → 30, config.supply 3 → 1")

    assert standings(push) == {"max_turns": "confirmed", "supply": "confirmed"}


def test_a_rule_reads_a_reload_line_of_another_wording(tmp_path):
    rules = r"reload_line = 'applied (?P<key>\S+)=(?P<value>\S+)'"
    trainer = Trainer(tmp_path, rules=rules, output="")
    push = trainer.push()

    trainer.say("applied max_turns=30", "supply 3 -> 1")

    assert standings(push) == {"max_turns": "confirmed", "supply": "confirmed"}


def test_an_old_reload_line_confirms_nothing(tmp_path):
    trainer = Trainer(tmp_path, rules="", rows=LONG, output="max_turns 70 → 30\n")

    assert standings(trainer.push())["max_turns"] == "consistent"


def test_a_reload_to_another_value_contradicts(tmp_path):
    trainer = Trainer(tmp_path, rules="", rows=LONG, output="")
    push = trainer.push()
    trainer.say("max_turns 70 → 40", "supply 3 → 1")
    trainer.write_rows(LONG * 3)

    assert again(push).state == "contradicted"
    assert [incident.kind for incident in trainer.incidents()] == ["push"]


def test_a_scheduler_that_moves_a_confirmed_key_raises_nothing(tmp_path):
    trainer = Trainer(tmp_path, rules="", rows=LONG, output="")
    push = trainer.push(keys=["max_turns"])
    trainer.say("max_turns 70 → 30")

    trainer.say("annealing max_turns 30 -> 29")
    for _ in range(3):
        trainer.write_rows(LONG * 3)

    assert (again(push).state, trainer.incidents()) == ("confirmed", [])
    assert trainer.effect("max_turns").state == "unknown"


def test_a_missing_reload_line_from_a_trainer_that_prints_them_raises_an_incident(tmp_path):
    trainer = Trainer(tmp_path, rules=LABELS, rows=LONG, output="supply 2 → 3\n")
    push = trainer.push(keys=["max_turns"])
    trainer.write_rows(LONG * 5)

    [incident] = trainer.incidents()
    assert (again(push).state, "not confirmed" in incident.title) == ("unconfirmed", True)

    trainer.say("max_turns 70 → 30")
    assert (again(push).state, trainer.incidents()) == ("confirmed", [])


def test_a_key_seen_reloading_is_hot_whatever_the_rules_claim(tmp_path):
    trainer = Trainer(tmp_path, rows=LONG, output="width 32 → 64\n")

    assert sides.rules_of(trainer.run).reload_of("width") == "hot"
    [suggestion] = rule_suggestions.from_evidence(trainer.run)
    assert "although the rules say" in suggestion.reason


def test_an_acknowledgement_confirms_what_was_applied_and_names_what_was_not(tmp_path):
    trainer = Trainer(tmp_path, rules="", rows=LONG, output=acknowledgement(max_turns=70) + "\n")
    assert trainer.effect("max_turns").state == "confirmed"
    push = trainer.push()

    trainer.say(acknowledgement(max_turns=30, pending=["supply"]))
    assert standings(push) == {"max_turns": "confirmed", "supply": "awaiting_restart"}

    trainer.say(acknowledgement(max_turns=30, supply=1))
    assert standings(push) == {"max_turns": "confirmed", "supply": "confirmed"}


def test_only_what_the_helper_reloads_is_hot_and_its_trouble_is_shown(tmp_path):
    trainer = Trainer(tmp_path, rules="", output=acknowledgement(max_turns=70, width=64) + "\n")
    trainer.say('tailboard-ack {"applied": {"max_turns": 70}, "reloaded": ["max_turns"]}')
    trainer.say('tailboard-ack {"error": "cannot read the config"}', "loss 1")

    assert run_rules.reloaded_keys(trainer.run) == ["max_turns"]
    assert "cannot read the config" in output_error(trainer.run)


def test_a_trainer_that_acknowledges_other_values_than_its_file_opens_an_incident(tmp_path):
    trainer = Trainer(tmp_path, live=REPO, rules="", output=acknowledgement(max_turns=70) + "\n")

    [incident] = trainer.incidents()
    assert "acknowledged `max_turns: 70`" in incident.lines[0]
    assert evidence.of_run(trainer.run).problems() == [trainer.effect("max_turns").sentence]


def test_a_restart_key_awaits_a_restart_without_an_alarm(tmp_path):
    echo = '[[evidence]]\nexpect = \'metric["width"] == config["width"]\'\n'
    repo = LIVE.replace("64", "128")
    trainer = Trainer(tmp_path, repo=repo, rules=LABELS + echo, rows=[{"width": 64}] * 3)
    push = trainer.push()
    trainer.train(9, width=64)
    assert (again(push).state, trainer.incidents()) == ("awaiting_restart", [])
    assert (
        "`width` changed, and the trainer needs a restart to use the new value."
        in evidence.of_run(trainer.run).problems()
    )

    processes.record_restart(trainer.run, actor=user("operator"))
    trainer.look()
    assert (again(push).state, trainer.incidents()) == ("written", [])

    trainer.train(width=128)
    assert (again(push).state, evidence.of_run(trainer.run).problems()) == ("confirmed", [])


def test_a_restart_key_that_is_put_back_awaits_nothing(tmp_path):
    trainer = Trainer(tmp_path, live=PUSHED, rules=LABELS + CAP, rows=SHORT)
    trainer.edit(PUSHED.replace("64", "128"))
    assert trainer.effect("width").state == "awaiting_restart"

    trainer.edit(PUSHED)

    assert evidence.of_run(trainer.run).problems() == []


def test_an_edit_before_the_first_row_awaits_no_restart(tmp_path):
    trainer = Trainer(tmp_path, live=PUSHED)

    trainer.edit(PUSHED.replace("64", "128"))

    assert evidence.of_run(trainer.run).problems() == []
