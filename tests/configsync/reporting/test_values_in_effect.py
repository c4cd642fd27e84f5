"""Which config values a run is listed with, and how the overview shows doubt about them."""

from datetime import timedelta

import pytest
from django.utils import timezone

from configsync.comparison.secrets import MASK
from configsync.models import Watch
from configsync.reporting import run_configs
from runs.hosts.models import Host
from runs.models import Run
from runs.series.rows import position
from runs.trainers import models
from tests.support.pushing import Trainer, user

pytestmark = pytest.mark.django_db

CONFIG = "lr: 0.001\nwidth: 64\nlogin: first-login\n"


@pytest.fixture
def trainer(tmp_path):
    rules = 'restart = ["width"]\n'
    made = Trainer(tmp_path, live=CONFIG, repo=CONFIG, rules=rules, rows=[{"loss": 1}] * 12)
    launch(made)
    return made


def launch(trainer, *flags, **fields):
    now, arguments = timezone.now(), models.seal(["python", "train.py", *flags])
    trainer.run.trainers.update(ended_at=now, state="ended")
    models.Trainer.objects.create(
        run=trainer.run,
        started_at=now - timedelta(seconds=30),
        position=position(trainer.run).to_json(),
        sealed_script_arguments=arguments,
        **fields,
    )
    trainer.look()


def config():
    return run_configs.of_runs([Run.objects.get()])[0]


def overview(client):
    """The run's line, with both files the same."""
    Watch.objects.update(state="in_sync", drifted_keys=[])
    Host.objects.update(connection="connected", polled_at=timezone.now())
    client.force_login(user("admin"))
    return client.get("/").text.partition("<tbody>")[2]


def test_a_launch_flag_counts_and_a_restart_with_another_is_marked(trainer):
    assert (config().values["lr"], config().changes) == (0.001, {})

    trainer.write_rows([{"loss": 1}])
    launch(trainer, "--lr", "1e-2")

    assert (config().values["lr"], config().earlier_texts) == (0.01, {"lr": "0.001"})


def test_a_launch_that_logged_nothing_changes_nothing(trainer):
    launch(trainer, "--width", "4096")
    launch(trainer)

    assert config().changes == {}


def test_an_edit_with_no_evidence_is_marked_and_does_not_look_calm(trainer, client):
    assert "In sync" in overview(client)

    trainer.edit(CONFIG.replace("0.001", "0.002"))

    assert config().values["lr"] == 0.002
    assert config().changes["lr"] == (
        "It changed from 0.001 to 0.002 by step 12. Nothing shows which value the trainer uses."
    )
    assert "In sync" not in overview(client) and "Change not confirmed" in overview(client)
    assert "0.001 → 0.002" in client.get("/?by=lr").text


def test_a_change_that_awaits_a_restart_is_not_in_effect(trainer, client):
    trainer.edit(CONFIG.replace("64", "128"))

    assert (config().values["width"], config().earlier_texts) == (64, {})
    assert "has not taken up" in config().changes["width"]
    assert "In sync" not in overview(client) and "Change not in use" in overview(client)
    assert "Change not in use" in client.get(trainer.run.get_absolute_url()).text


def test_an_edit_for_the_next_experiment_is_left_out(trainer):
    trainer.run.trainers.update(ended_at=timezone.now() - timedelta(seconds=20), state="ended")

    trainer.edit(CONFIG.replace("0.001", "0.002"))

    assert (config().values["lr"], config().changes) == (0.001, {})
    assert "since the trainer ended" in config().notes[-1]


def test_of_a_trainer_on_another_config_only_the_flags_are_known(trainer, client):
    launch(trainer, "--width", "64", other_configs=["/other.yaml"])

    assert (config().values, config().knows("lr")) == ({"width": 64}, False)
    assert "In sync" not in overview(client) and "uses another config" in overview(client)


def test_a_key_that_is_declared_secret_later_is_masked_with_its_old_value(trainer):
    trainer.edit(CONFIG.replace("first-login", "second-login"))
    assert "first-login" in config().changes["login"]

    Watch.objects.update(kept_secrets=["login"])

    shown = config()
    assert shown.values["login"] == MASK
    assert "-login" not in str([shown.texts, shown.changes, shown.earlier_texts])
