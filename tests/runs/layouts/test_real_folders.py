"""Folders that the libraries themselves wrote, watched and inspected."""

import csv
import json

import pytest
from click.testing import CliRunner

from dashboard.cli.offline.inspect import inspect
from runs.errors import TailboardError
from runs.models import Run
from runs.series.summary import summaries
from tests.support.factories import make_user
from tests.support.folders import SAMPLES, Watching, write, write_events


@pytest.fixture
def watch(db):
    return lambda folder: Watching(folder, make_user()).settle(3)


def inspected(folder):
    done = CliRunner().invoke(inspect, [str(folder), "--json"], catch_exceptions=False)
    assert done.stderr == ""
    return json.loads(done.stdout)


def column(path, name, step="step"):
    with path.open() as file:
        return [(int(row[step]), float(row[name])) for row in csv.DictReader(file) if row[name]]


def test_hugging_face_gives_the_history_of_its_last_checkpoint(watch):
    state = json.loads((SAMPLES / "huggingface/out/checkpoint-60/trainer_state.json").read_text())

    watching = watch(SAMPLES / "huggingface")

    for name in ("loss", "eval_loss"):
        saved = [(row["step"], row[name]) for row in state["log_history"] if name in row]
        assert watching.points(name) == saved
    assert (watching.run.step_budget, watching.resumes()) == (60, 0)
    assert watching.run.output_path.endswith("nohup.out")


def test_tensorboard_continues_both_splits_after_a_restart(watch):
    watching = watch(SAMPLES / "tensorboard/logs")

    assert watching.steps("train/loss") == [*range(12), *range(8, 20)]
    assert watching.steps("validation/loss") == [3, 7, 11, 11, 15, 19]
    assert inspected(SAMPLES / "tensorboard/logs")["resumes"] == watching.resumes() > 0


def test_a_hydra_sweep_has_a_run_for_each_job_with_both_its_loggers(watch):
    watching = watch(SAMPLES / "lightning-hydra")

    assert watching.names() == ["lr=0.01,seed=2", "lr=0.1,seed=1"]
    (table,) = SAMPLES.glob("lightning-hydra/**/3/csv/version_0/metrics.csv")
    for name in ("train_loss", "val_loss"):
        assert watching.points(name, "lr=0.01,seed=2") == column(table, name)
    config = Run.objects.get(name="lr=0.01,seed=2").configs.get()
    assert config.is_dump and config.path.endswith("/3/.hydra/config.yaml")


def test_rays_trials_are_named_by_their_parameters_and_show_the_reward(watch):
    assert watch(SAMPLES / "ray").names() == ["lr=0.01", "lr=0.1"]

    run = Run.objects.get(name="lr=0.1")
    shown = summaries([run])[run.pk]
    assert (shown.rows, shown.main_metric, shown.last_value) == (6, "episode_reward_mean", 50)
    assert run.folder.layout.finished_by == "Ray"


def test_ultralytics_is_read_by_epoch_from_its_table_alone():
    folder = SAMPLES / "ultralytics/runs/classify/train"
    (_, first), *_, (_, last) = column(folder / "results.csv", "train/loss", "epoch")

    report = inspected(SAMPLES / "ultralytics")

    loss = report["metrics"]["train/loss"]
    assert (loss["count"], loss["first"], loss["last"], loss["last_step"]) == (5, first, last, 5)
    assert (report["step_key"], report["step_budget"]) == ("epoch", 5)
    assert report["logs"] == [str(folder / "results.csv")]
    assert report["config"] == str(folder / "args.yaml")


def test_offline_wandb_runs_are_named_by_the_config_in_their_files(watch):
    watching = watch(SAMPLES / "wandb")

    assert watching.names() == ["lr=0.01,seed=1", "lr=0.01,seed=2", "lr=0.1,seed=1"]
    folder = Run.objects.get(name="lr=0.01,seed=2").folder
    loss = inspected(folder.path)["metrics"]["train/loss"]
    assert (loss["count"], loss["first"], loss["last"]) == (10, 0.01 / 2, 0.01 / 11)
    assert (loss["last_step"], folder.layout.finished_by) == (90, "W&B")


def test_mlflows_metric_files_make_one_log_for_each_run(watch):
    watching = watch(SAMPLES / "mlflow/mlruns")

    assert watching.names() == ["lr=0.01", "lr=0.1"]
    assert watching.points("train/loss", "lr=0.1") == [(n, 0.1 / (n + 1)) for n in range(10)]
    assert watching.points("val_acc", "lr=0.1") == [(4, 0.4), (9, 0.9)]
    assert Run.objects.get(name="lr=0.1").folder.layout.finished_by == "MLflow"


def test_inspect_says_when_a_folder_is_not_one_run(tmp_path):
    with pytest.raises(TailboardError, match=r"holds 2 runs, such as lr=0\.1; lr=0\.01"):
        inspected(SAMPLES / "ray")
    write(tmp_path / "mlflow.db")
    with pytest.raises(TailboardError, match="cannot read MLflow's SQLite database"):
        inspected(tmp_path)


def test_inspect_names_a_second_logs_metric_as_the_server_does(tmp_path):
    write_events(tmp_path, [1, 2])
    write(tmp_path / "eval.csv", "step,loss\n1,7\n")

    assert list(inspected(tmp_path)["metrics"]) == ["loss", "loss (eval.csv)"]


def test_longer_runs_match_their_known_figures(shared_data, watch):
    folders = shared_data / "trainers/folders"

    def figures(folder, name):
        found = inspected(folders / folder)["metrics"][name]
        return [found[key] for key in ("count", "first_step", "last_step", "last")]

    assert figures("hf-trainer", "loss") == [6, 500, 3000, 0.9737567749023438]
    assert figures("hf-trainer", "eval_loss") == [3, 1000, 3000, 0.8176]
    assert figures("sb3-ppo", "rollout/ep_rew_mean") == [8, 2048, 16384, 114.45999908447266]
    sweep = watch(folders / "lightning-hydra")
    assert sweep.names() == [f"lr={lr},seed={seed}" for lr in (0.001, 0.01) for seed in range(3)]
    assert sweep.points("val_loss", "lr=0.01,seed=2")[7:] == [(799, 0.0008120720740407705)]
