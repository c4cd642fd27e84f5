"""`runs`, `metrics`, `incidents`, `output`, and the commands that decide on requests."""

import json
import math
import os
import subprocess

import pytest

from configsync import tasks
from configsync.pushes import approvals
from configsync.pushes.models import Push
from configsync.pushes.proposals import Intent
from dashboard.cli.client import push, reading
from runs.errors import Conflict, TailboardError
from runs.models import Run
from tailboard import Client, Unreachable
from tests.stack.instance import TAILBOARD
from tests.support import alerting
from tests.support.factories import make_user
from tests.support.in_process import api, cli, clock  # noqa: F401
from tests.support.rows import add_rows, run_with
from tests.support.scenes import CONFIG, scene  # noqa: F401
from tests.support.sweeps import LAST_LOSSES, watch_sweep

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("api")


def cells(result):
    return [
        [cell.strip() for cell in line.split("  ") if cell] for line in result.stdout.splitlines()
    ]


def test_runs_are_sorted_filtered_and_averaged_over_seeds(tmp_path):
    watch_sweep(tmp_path, LAST_LOSSES | {(1.0, 1): math.nan})

    listed = cells(cli("runs", "--sort=-val_loss", "seed=1"))

    assert [row[-3:] for row in listed] == [
        ["config.optim.lr", "config.seed", "last.val_loss"],
        ["0.1", "1", "0.5"],
        ["0.01", "1", "0.1"],
        ["1.0", "1", "NaN"],
    ]
    assert cells(cli("runs", "--by", "lr", "--sort", "val_loss"))[1:] == [
        ["optim.lr=0.01", "2", "0.2 ± 0.1414"],
        ["optim.lr=0.1", "2", "0.6 ± 0.1414"],
        ["optim.lr=1.0", "1", "NaN or infinite in 1 of 1"],
    ]
    assert len(json.loads(cli("runs", "--group", "sweep", "--json").stdout)) == 5


def test_metrics_say_that_the_latest_value_is_nan_and_cannot_control_the_terminal():
    run_with({"step": [1, 2, 3], "loss": [2, 1, math.nan], "a\x1b[2J": [0, 0, 0]})

    rows = cells(cli("metrics", "run"))

    assert rows[1] == ["loss", "2", "2", "not finite", "1", "2", "1"]
    assert rows[2][0] == "a\\x1b[2J"
    assert [
        m["name"] for m in json.loads(cli("metrics", "run", "--search", "LO", "--json").stdout)
    ] == ["loss"]


def test_only_open_incidents_are_listed_unless_all_are_asked_for():
    fixed, broken = run_with(name="fixed")[0], run_with(name="broken")[0]
    for run in (fixed, broken):
        alerting.drift(run)
    alerting.fix(fixed)

    assert [(row[1], row[-1]) for row in cells(cli("incidents"))[1:]] == [
        ("broken", "Config drift: lr")
    ]
    assert len(json.loads(cli("incidents", "--all", "--json").stdout)) == 2
    assert "raise --limit" in cli("incidents", "--all", "--limit", 1).stderr
    assert json.loads(cli("incidents", "fixed", "--json").stdout) == []


def test_following_output_prints_each_line_once_through_an_outage_and_ends_with_the_run(
    scene, monkeypatch
):
    (printed := scene.folder / "train.log").write_text("one\ntwo\n\tthree\n")
    scene.start(output=str(printed))
    real_output = Client.output

    def print_more():
        with printed.open("a") as file:
            file.write("HF_TOKEN=hf_planted\nunfinished")
        scene.poll(2)

    def refuse(*arguments, **options):
        raise Unreachable("It is down.")

    steps = [
        lambda: monkeypatch.setattr(Client, "output", refuse),
        print_more,
        lambda: monkeypatch.setattr(Client, "output", real_output),
        lambda: Run.objects.update(activity="finished"),
        lambda: None,
    ]
    monkeypatch.setattr(reading, "time", clock(sleep=lambda: steps.pop(0)()))

    followed = cli("output", "run", "-n", 2, "--follow")

    assert followed.stdout.splitlines() == ["two", "\tthree", "HF_TOKEN=••••••", "unfinished"]
    assert followed.stderr == "Warning: It is down. Trying again.\n"
    assert len(json.loads(cli("output", "run", "--json").stdout)["lines"]) == 4


@pytest.fixture
def waiting(scene, monkeypatch):
    """An operator's push. An approved one is written while the command waits."""
    scene.start(CONFIG.replace("70", "30"), live=CONFIG)

    def write():
        tasks.write_push(Push.objects.get(state="approved").pk)

    monkeypatch.setattr(push, "time", clock(sleep=write))
    return approvals.request(scene.config, Intent(), actor=make_user("operator"), reason="Draws")


def test_a_push_is_listed_approved_and_rolled_back(scene, waiting):
    assert cells(cli("requests"))[1][:4] == [f"push {waiting.pk}", "run", "requested", "operator"]

    approved = cli("approve", "push", waiting.pk, "--yes", "--json")

    assert json.loads(approved.stdout)["state"] == "written"
    assert "max_turns: 70 → 30" in approved.stderr and "max_turns: 30" in scene.live.read_text()
    assert json.loads(cli("requests", "--json").stdout) == []
    scene.settle()
    assert "max_turns: 30 → 70" in cli("rollback", waiting.pk, "--yes").stdout
    assert scene.live.read_text() == CONFIG


def test_nothing_is_approved_without_confirmation_with_another_digest_or_once_rejected(waiting):
    with pytest.raises(TailboardError, match="Add --yes"):
        cli("approve", waiting.pk)
    with pytest.raises(Conflict, match="digest differs"):
        cli("approve", waiting.pk, "--yes", "--digest", "other")
    with pytest.raises(TailboardError, match="such as push 7"):
        cli("approve", "run")

    assert json.loads(cli("reject", waiting.pk, "--reason", "No", "--json").stdout)["note"] == "No"
    with pytest.raises(Conflict, match="is rejected"):
        cli("approve", waiting.pk, "--yes")


def test_the_command_works_where_pythonpath_leads_to_another_runs_package(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "__init__.py").write_text("raise SystemExit('the user has this package')")
    (tmp_path / "runs" / "log.jsonl").write_text('{"step": 1, "loss": 2}\n')

    printed = subprocess.check_output(
        [TAILBOARD, "inspect", "runs/log.jsonl", "--json"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": "."},
    )

    assert json.loads(printed)["rows"] == 1


def test_runs_show_the_metric_that_they_are_sorted_or_filtered_by():
    run_with({"step": [1, 2], "loss": [2, 1], "acc": [0.9, 0.8], "norm": [3, 4]})

    heading, row = cells(cli("runs", "acc>0.5", "--sort=-max.norm"))

    assert dict(zip(heading[-3:], row[-3:], strict=True)) == {
        "last.loss": "1",
        "last.acc": "0.8",
        "max.norm": "4",
    }


def test_a_mean_says_that_its_runs_end_at_different_steps(tmp_path):
    watch_sweep(tmp_path)
    add_rows(Run.objects.get(name="0.1-1").logs.get(), [{"step": 2000, "val_loss": 0.7}])

    assert [row[-1] for row in cells(cli("runs", "--by", "lr"))[1:]] == [
        "0.2 ± 0.1414",
        "0.7 ± 0, ending at steps 2 to 2,000",
    ]


def test_settings_come_best_first_unless_another_order_is_asked_for(tmp_path):
    watch_sweep(tmp_path)
    for name, accuracy in (("0.01-1", 0.5), ("0.1-1", 0.9)):
        add_rows(Run.objects.get(name=name).logs.get(), [{"step": 3, "val_acc": accuracy}])

    def first(*options):
        return cells(cli("runs", "--by", "lr", "--column", "last.val_acc", *options))[1][0]

    assert (first(), first("--sort", "lr")) == ("optim.lr=0.1", "optim.lr=0.01")
