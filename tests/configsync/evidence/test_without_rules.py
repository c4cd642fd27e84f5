"""What a run with no rules shows of the values in effect: by its metrics and its launch flags."""

from datetime import timedelta

import numpy as np
import pytest
from click.testing import CliRunner
from django.utils import timezone

from configsync import due_reviews
from configsync.evidence import processes, queries
from configsync.pushes import approvals
from configsync.pushes.proposals import Intent, propose
from configsync.reporting import run_differences
from dashboard.cli.client import status as status_command
from dashboard.queries import evidence
from runs.accounts import tokens
from runs.series.rows import position
from runs.spec import WatchSpec
from runs.trainers import models
from tests.support.entry_points import attach, watch
from tests.support.factories import make_run
from tests.support.pushing import Trainer, again, user, written

pytestmark = pytest.mark.django_db

CONFIG = "lr: 0.001\nmax_steps: 1000\nhub_login: first-login\n"


def start(tmp_path, rows=(), *, config=CONFIG, rules=""):
    return Trainer(tmp_path, live=config, repo=config, rules=rules, rows=rows)


def lr(value, count, name="lr"):
    return [{name: value}] * count


def push_lr(trainer, value):
    return trainer.push(kind="override", values={"lr": value})


def launch(trainer, *flags):
    arguments = models.seal(["python", "-u", "train.py", *flags])
    trainer.run.trainers.update(ended_at=timezone.now(), state="ended")
    models.Trainer.objects.create(
        run=trainer.run,
        link="chosen",
        started_at=timezone.now() - timedelta(seconds=30),
        sealed_arguments=arguments,
        sealed_script_arguments=arguments,
    )
    trainer.look()


@pytest.fixture
def api(client):
    headers = {"Authorization": f"Bearer {tokens.create(user('admin'), 'test')}"}
    return lambda path="": client.get(f"/api/v1/runs/run{path}", headers=headers).json()


def test_lightnings_rate_of_each_group_confirms_the_key_that_another_refers_to(tmp_path):
    def logged(rate):
        return [{"lr-Adam/pg1": rate, "lr-Adam/pg1-momentum": 0.9}, {"train_loss": 0.5}] * 3

    config = "model:\n  lr: 1e-3\noptimizer:\n  lr: ${model.lr}\n"
    trainer = start(tmp_path, logged(0.001), config=config)
    push = trainer.push(kind="override", values={"model.lr": "0.003"})

    trainer.write_rows(logged(0.003))

    assert again(push).state == "confirmed"


def test_a_metric_that_no_rule_names_is_not_charted_before_the_main_one(tmp_path):
    trainer = start(tmp_path, lr(0.001, 12))

    assert trainer.verdicts() == [("holds", "holds")]
    assert queries.rule_names(trainer.run) == set()


def test_an_ignored_push_is_contradicted_until_the_trainer_takes_it_up(tmp_path):
    trainer = start(tmp_path, lr(0.001, 12))
    push = push_lr(trainer, "0.0005")
    trainer.write_rows(lr(0.001, 4))
    assert (again(push).state, trainer.incidents()) == ("written", [])

    trainer.write_rows(lr(0.001, 1))
    [incident] = trainer.incidents()
    assert (again(push).state, incident.kind) == ("contradicted", "push")
    assert incident.lines[0] == "`lr` is 0.001 at step 17, impossible with `lr: 0.0005`."

    trainer.write_rows(lr(0.001, 400))
    trainer.write_rows(lr(0.0005, 1))
    assert (again(push).state, trainer.incidents()) == ("confirmed", [])


def test_an_ignored_edit_is_one_incident_through_a_second_edit_and_a_restart(tmp_path, api):
    trainer = start(tmp_path, lr(0.001, 12, "train/learning_rate"))
    trainer.edit(CONFIG.replace("0.001", "0.002"))
    trainer.write_rows(lr(0.001, 5, "train/learning_rate"))
    [incident] = trainer.incidents()
    assert trainer.verdicts() == [("holds", "fails")]
    assert "impossible with the host's `lr: 0.002`" in api()["problems"][0]

    trainer.edit(CONFIG.replace("0.001", "0.003"))
    trainer.write_rows(lr(0.001, 5, "train/learning_rate"))
    processes.record_restart(trainer.run, actor=user("admin"))
    trainer.look()
    assert trainer.incidents() == [incident]

    trainer.write_rows(lr(0.003, 1, "train/learning_rate"))
    assert (trainer.incidents(), trainer.effect("lr").state) == ([], "confirmed")


def test_an_edit_that_the_trainer_obeys_before_tailboard_reads_it_is_confirmed(tmp_path):
    trainer = start(tmp_path, lr(float(np.float32(0.001)), 12))
    trainer.write_rows(lr(float(np.float32(0.003)), 50))

    trainer.edit(CONFIG.replace("0.001", "0.003"))

    assert (trainer.effect("lr").state, trainer.incidents()) == ("confirmed", [])


def see_start(trainer):
    trainer.run.trainers.update(ended_at=timezone.now(), state="ended")
    now, at = timezone.now(), position(trainer.run).to_json()
    models.Trainer.objects.create(run=trainer.run, started_at=now, seen_at=now, position=at)
    trainer.look()


def test_an_edit_that_a_running_trainer_obeys_needs_no_restart(tmp_path, api):
    trainer = start(tmp_path, lr(0.001, 12))
    see_start(trainer)
    trainer.write_rows(lr(0.002, 1))
    trainer.write_rows(lr(0.002, 1))

    trainer.edit(CONFIG.replace("0.001", "0.002"))

    [change] = api()["drift"]["changes"]
    assert change["reload"] == "hot"
    assert status_command._change_line(change).endswith("(the trainer uses the host's value)")
    assert "the metrics show it from step 13" in change["cost"]
    assert [each["reload"] for each in propose(trainer.config, Intent()).changes] == ["hot"]


@pytest.mark.parametrize(("value", "state"), [(0.5, "unknown"), (0.002, "consistent")])
def test_a_confirmation_does_not_outlive_its_trainer(tmp_path, value, state):
    trainer = start(tmp_path, lr(0.001, 12))
    see_start(trainer)
    push = push_lr(trainer, "0.002")
    trainer.write_rows(lr(0.002, 3))
    assert trainer.effect("lr").state == "confirmed"

    see_start(trainer)
    trainer.write_rows(lr(value, 12))

    assert (trainer.effect("lr").state, again(push).state) == (state, "confirmed")


def test_a_contradiction_ends_with_its_trainer_and_waits_for_the_next_ones_rows(tmp_path):
    trainer = start(tmp_path, lr(0.001, 12))
    see_start(trainer)
    trainer.edit(CONFIG.replace("0.001", "0.002"))
    trainer.write_rows(lr(0.001, 5))
    assert trainer.incidents()

    trainer.run.trainers.update(ended_at=timezone.now())
    trainer.look()
    assert trainer.incidents() == []
    see_start(trainer)
    assert trainer.incidents() == []

    trainer.write_rows(lr(0.001, 5))
    assert trainer.incidents()


def test_a_change_that_the_trainer_may_not_have_read_shows_until_a_restart(tmp_path, api, client):
    trainer = start(tmp_path, lr(0.001, 12))
    see_start(trainer)
    trainer.look()
    trainer.commit(CONFIG.replace("1000", "2000"))
    trainer.edit(CONFIG.replace("1000", "2000"))

    assert (api()["drift"]["state"], api()["unconfirmed_keys"]) == ("in_sync", ["max_steps"])
    assert "max_steps changed after the trainer" in " ".join(status_command._lines(api(), set()))
    client.force_login(user("admin"))
    assert "not known to be in use</a> <code>max_steps" in client.get("/runs/run/").text

    see_start(trainer)
    assert api()["unconfirmed_keys"] == []


def test_a_commit_that_never_reached_the_host_is_ruled_out_as_part_of_the_drift(tmp_path):
    trainer = start(tmp_path, lr(0.001, 12))

    trainer.commit(CONFIG.replace("0.001", "0.002"))

    assert (trainer.verdicts(), trainer.incidents()) == ([("fails", "holds")], [])
    assert trainer.effect("lr").text == "Metrics fit 0.001"


def test_rows_make_a_run_due_only_once_they_bring_a_new_metric(tmp_path):
    trainer = start(tmp_path, [{"loss": 2}] * 3)
    trainer.run.logs.update(rows=4)
    assert due_reviews.due_among([trainer.run.pk]) == []
    trainer.run.logs.update(rows=3)

    trainer.train(120, loss=2)
    trainer.write_rows(lr(0.001, 12))

    assert trainer.verdicts() == [("holds", "holds")]


def test_another_run_on_the_host_makes_no_run_due(tmp_path):
    trainer = start(tmp_path, lr(0.001, 12))

    watch("other", trainer.log)

    assert due_reviews.due_among([trainer.run.pk]) == []


def test_a_schedule_that_begins_raises_nothing_and_costs_no_periodic_review(tmp_path):
    trainer = start(tmp_path, lr(0.001, 12))
    assert trainer.verdicts() == [("holds", "holds")]
    trainer.run.logs.update(rows=13)
    assert due_reviews.due_run_ids() == []
    trainer.run.logs.update(rows=12)

    trainer.write_rows(lr(0.0001, 30))

    assert (trainer.verdicts(), trainer.incidents(), evidence.of_run(trainer.run).problems()) == (
        [],
        [],
        [],
    )


@pytest.mark.parametrize(("factor", "state"), [(2, "confirmed"), (1, "unconfirmed")])
def test_under_a_schedule_only_a_matching_jump_decides(tmp_path, factor, state):
    decay = [0.001 * 0.99**step for step in range(60)]
    trainer = start(tmp_path, [{"lr": value} for value in decay[:30]])
    push = push_lr(trainer, "0.002")

    trainer.write_rows([{"lr": value * factor} for value in decay[30:]])

    assert (again(push).state, trainer.incidents()) == (state, [])
    assert ("no jump" in trainer.effect("lr").sentence) == (factor == 1)


def test_a_change_that_the_logs_rounding_could_hide_is_not_contradicted(tmp_path):
    rows = [{"lr": 0.001, "loss": round(1 / step, 4)} for step in range(3, 30)]
    trainer = start(tmp_path, rows)
    push = push_lr(trainer, "0.00104")

    trainer.write_rows(rows)

    assert (again(push).state, trainer.incidents()) == ("unconfirmed", [])


@pytest.mark.parametrize(
    ("config", "rules", "metric"),
    [("epoch: 5\n", "", "epoch"), ("width: 5\n", 'restart = ["width"]', "width")],
)
def test_a_counter_or_a_key_that_needs_a_restart_opens_no_incident(tmp_path, config, rules, metric):
    trainer = start(tmp_path, lr(5, 12, metric), config=config, rules=rules)

    trainer.edit(config.replace("5", "9"))
    trainer.write_rows(lr(5, 12, metric))

    assert trainer.incidents() == []


def test_a_flag_is_shown_beside_both_values_and_is_no_problem(tmp_path, api, client, monkeypatch):
    trainer = start(tmp_path, lr(0.01, 12), rules='secret = ["hub_login"]')

    launch(trainer, "--lr", "0.01", "--hub-login", "second-login", "--max-steps=5000")

    reply = api()
    assert reply["trainer"]["flags"] == {"hub_login": "••••••", "lr": "0.01", "max_steps": "5000"}
    assert (trainer.incidents(), trainer.run.step_budget) == ([], 5000)
    monkeypatch.setattr(status_command, "Client", lambda: None)
    monkeypatch.setattr(status_command, "_with_latest_commit", lambda *_: reply)
    status = CliRunner().invoke(status_command.status, ["run"])
    line = "lr: 0.01 from the launch flag --lr=0.01 (0.001 in the repo, 0.001 on the host)"
    assert (status.exit_code, line in status.output) == (0, True)
    client.force_login(user("admin"))
    (listed,) = client.get("/api/v1/status?brief=true").json()["items"]
    assert listed["trainer"]["command"] is None
    monkeypatch.setattr(status_command, "_every_run", lambda *_, brief: ([listed], set()))
    listing = CliRunner().invoke(status_command.status).output
    assert "The launch flag `--lr=0.01` overrides the config's `lr: 0.001`." in listing
    assert "second-login" not in listing
    page = client.get("/runs/run/drift/").text
    assert "<code>--lr=0.01</code>" in page
    assert "-login" not in f"{reply}{api('/evidence')}{page}".replace("--hub-login", "")


def test_a_push_to_a_flags_key_warns_first_and_then_says_that_the_flag_won(tmp_path, client):
    trainer = start(tmp_path, lr(0.001, 12))
    launch(trainer, "lr=0.001")
    trainer.commit(CONFIG.replace("0.001", "0.002"))

    proposal = propose(trainer.config, Intent())
    [warning] = proposal.warnings
    assert proposal.needs_a_look
    assert warning.startswith("The launch flag `lr=0.001` wins over the config file")
    push = written(approvals.request(trainer.config, Intent(), actor=user("admin")))
    trainer.write_rows(lr(0.001, 12))

    assert (again(push).state, push.warnings, trainer.incidents()) == (
        "contradicted",
        [warning],
        [],
    )
    assert evidence.of_run(trainer.run).problems() == [again(push).note]
    assert again(push).note.startswith("The change of `lr` to 0.002 cannot take effect")

    launch(trainer)
    trainer.write_rows(lr(0.002, 1))
    assert (again(push).state, evidence.of_run(trainer.run).problems()) == ("confirmed", [])


def test_a_trainer_whose_reload_replaces_its_flag_is_believed(tmp_path):
    trainer = start(tmp_path, lr(0.001, 12))
    launch(trainer, "--lr=0.001")

    trainer.edit(CONFIG.replace("0.001", "0.002"))
    assert trainer.effect("lr").change_blocked
    trainer.write_rows(lr(0.002, 3))

    assert (trainer.effect("lr").state, evidence.of_run(trainer.run).problems()) == (
        "confirmed",
        [],
    )


def test_compare_shows_the_values_that_the_flags_give(tmp_path):
    trainer = start(tmp_path, rules='secret = ["hub_login"]')
    other = make_run("other")
    attach(other, WatchSpec([], config=trainer.config.path), user("admin"))
    trainer.look()
    assert run_differences.compare([trainer.run, other]).differing == []

    launch(trainer, "--lr", "0.01", "--max-steps", "1000", "--hub-login", "second-login")

    compared = run_differences.compare([trainer.run, other])
    assert {row.key: row.values for row in compared.differing} == {
        "lr": ["0.01", "0.001"],
        "hub_login": ["••••••", "••••••"],
    }
    assert compared.runs[0].notes == ["Launch flags set hub_login, lr."]
