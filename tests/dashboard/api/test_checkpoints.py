"""Checkpoints as real trainers lay them out."""

import math
import os
import time

import pytest

from configsync.checkpoints import service
from runs.checkpoints import listing
from runs.hosts import grants
from runs.hosts.models import Connection, Host
from runs.models import Run
from runs.remote.files import FileError
from runs.remote.local import LocalFiles
from tests.support.entry_points import user
from tests.support.rows import add_rows, run_with
from tests.support.scenes import CONFIG, scene  # noqa: F401

URL = "/api/v1/runs/run/checkpoints"


def save(folder, *names, size=100, age_seconds=0):
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"w" * size)
        os.utime(path, (time.time() - age_seconds,) * 2)


def trained(folder, rows, log="metrics.jsonl", **fields):
    return run_with(rows, path=str(folder / log), **fields)


def falling(steps):
    return [{"step": step, "loss": 1000 / step} for step in steps]


@pytest.fixture
def listed(db, client):
    client.force_login(user("admin"))

    def get(*fields, **query):
        items = client.get(URL, query).json()["items"]
        by_name = {item["path"].rpartition("/")[2]: item for item in items}
        return {name: tuple(item[field] for field in fields) for name, item in by_name.items()}

    return get


def test_hugging_face_folders_are_measured_and_the_best_and_the_empty_are_marked(tmp_path, listed):
    trained(tmp_path, falling(range(10, 401, 10)), log="checkpoint-400/trainer_state.json")
    for step in (100, 200, 300):
        save(tmp_path / f"checkpoint-{step}", "model.safetensors", "trainer_state.json", "a/b.pt")
    save(tmp_path, "checkpoint-300/model.safetensors", size=0)
    save(tmp_path, "tmp-checkpoint-500/model.safetensors", "training_args.bin")
    (tmp_path / "checkpoint-400").mkdir()

    assert listed("step", "value", "size_bytes", "is_empty", "is_best") == {
        "checkpoint-400": (400, 2.5, 0, True, False),
        "checkpoint-300": (300, 1000 / 300, 200, True, False),
        "checkpoint-200": (200, 5, 300, False, True),
        "checkpoint-100": (100, 10, 300, False, False),
    }


def test_lightning_is_matched_to_the_row_before_and_last_has_no_step(tmp_path, listed):
    rows = [{"step": s, "loss": 1, "val_acc": acc} for s, acc in [(49, 0.9), (99, 0.7)]]
    trained(tmp_path, rows)
    save(tmp_path / "checkpoints", "epoch=0-step=50.ckpt", "epoch=1-step=100.ckpt", "last.ckpt")
    save(tmp_path / "checkpoints", "epoch=9-step=500.ckpt")
    (tmp_path / "checkpoints" / "best.ckpt").symlink_to("last.ckpt")

    assert listed("step", "value", "value_step", "is_best", metric="val_acc") == {
        "last.ckpt": (None, None, None, False),
        "epoch=9-step=500.ckpt": (500, None, None, False),
        "epoch=1-step=100.ckpt": (100, 0.7, 99, False),
        "epoch=0-step=50.ckpt": (50, 0.9, 49, True),
    }
    assert listed("is_best", metric="val_acc", direction="min")["epoch=1-step=100.ckpt"] == (True,)


@pytest.mark.parametrize(
    ("first_epoch", "names"),
    [
        (0, ["weights.01-0.52.h5", "weights.03-0.10.h5"]),
        (1, ["weights/epoch0.pt", "weights/epoch2.pt"]),
        (1, ["checkpoint_epoch_1.pt", "checkpoint_epoch_3.pt"]),
    ],
)
def test_epochs_are_matched_whether_names_and_logs_count_from_0_or_1(
    tmp_path, listed, first_epoch, names
):
    rows = [{"epoch": first_epoch + n, "loss": 3 - n} for n in range(3)]
    trained(tmp_path, rows, step_key="epoch")
    save(tmp_path, *names)

    assert list(listed("value").values()) == [(1,), (3,)]


def test_an_epoch_or_an_iteration_is_not_taken_for_the_step(tmp_path, listed):
    rows = [
        {**row, "epoch": n // 5, "iteration": n} for n, row in enumerate(falling(range(1, 200, 10)))
    ]
    trained(tmp_path, rows, epoch_key="epoch")
    save(tmp_path, "model_iter_7.pt", "epoch_1.pt", "epoch_9.pt")

    assert listed("step", "step_is_inferred") == {
        "model_iter_7.pt": (71, True),
        "epoch_1.pt": (91, True),
        "epoch_9.pt": (None, False),
    }


def test_a_bare_number_is_a_step_only_where_the_log_bears_that_out(tmp_path, listed):
    trained(tmp_path, falling(range(100, 2001, 100)))
    save(tmp_path / "ckpt", "model_1000.pt", "model_2000.pt", "model_20260101.pth")
    save(tmp_path / "ckpt", "ckpt-2.index", "ckpt-2.data-00000-of-00001", "checkpoint")
    save(tmp_path / "ckpt", "100/_CHECKPOINT_METADATA", "100/default/d/1f", "checkpoint_002000/a")

    assert listed("step", "step_is_inferred", "size_bytes") == {
        "model_2000.pt": (2000, True, 100),
        "model_1000.pt": (1000, True, 100),
        "model_20260101.pth": (None, False, 100),
        "ckpt-2": (None, False, 200),
        "100": (100, False, 200),
        "checkpoint_002000": (None, False, 100),
    }


def test_no_broken_checkpoint_is_the_best_and_no_value_is_from_before_a_resume(tmp_path, listed):
    _, log = trained(tmp_path, falling(range(10, 101, 10)))
    add_rows(log, [{"step": s, "loss": v} for s, v in [(30, 2), (40, 1), (50, math.nan)]])
    save(tmp_path, "step_30.pt", "step_50.pt", "step_100.pt")
    save(tmp_path, "step_40.pt", size=10)

    assert listed("value", "value_step", "is_small", "is_best") == {
        "step_100.pt": (None, None, False, False),
        "step_50.pt": (None, 50, False, False),
        "step_40.pt": (1, 40, True, False),
        "step_30.pt": (2, 30, False, True),
    }


def test_of_a_shared_folder_only_the_runs_own_part_is_listed(tmp_path, listed, client):
    trained(tmp_path, falling([1, 2]), log="logs/small.jsonl")
    save(tmp_path / "checkpoints", "large/step_1.pt")
    assert "may be other runs'" in client.get(URL).json()["warnings"][0]

    save(tmp_path / "checkpoints", "small/step_2.pt")
    assert list(listed()) == ["step_2.pt"]

    trained(tmp_path, falling([1]), log="logs/large.jsonl", name="other")
    assert "1 other run" in client.get(URL).json()["warnings"][0]


def test_the_last_checkpoint_before_a_change_is_named(scene, listed, client, tmp_path):  # noqa: F811
    folder = tmp_path / "elsewhere"
    scene.start(CONFIG + f"checkpoint_dir: {folder}\n")
    scene.edit("max_turns: 70", "max_turns: 30")
    change = scene.config.snapshots.filter(side="live").last()
    assert "found no checkpoint" in service.sentence_about_last_before(scene.run, change)
    scene.train(10)
    save(folder, "iter_4.pt", "iter_8.pt", "iter_12.pt", age_seconds=600)
    save(folder, "iter_10.pt", size=0)
    save(folder, "last.pt")

    marked = {name: marks for name, (marks,) in listed("last_before").items() if marks}

    assert list(marked) == ["iter_8.pt"] and marked["iter_8.pt"][0]["changes"] == [
        "max_turns 70 → 30"
    ]
    assert f"{folder}/iter_8.pt (step 8)" in service.sentence_about_last_before(scene.run, change)
    assert "max_turns 70 → 30" in client.get("/runs/run/checkpoints/").text

    save(folder, "last.pt", age_seconds=100)
    assert "last.pt (its step is unknown)" in service.sentence_about_last_before(scene.run, change)

    Host.objects.update(connection=Connection.UNREACHABLE)
    assert "could not look" in service.sentence_about_last_before(scene.run, change)
    assert "cannot be listed now" in client.get("/runs/run/checkpoints/").text


def test_an_operators_run_lists_nothing_outside_the_granted_folder(tmp_path, listed, client):
    own, operator = tmp_path / "own", user("operator")
    save(tmp_path, "own/step_1.pt", "own/more/step_2.pt", "private/step_3.pt")
    (own / "checkpoints").symlink_to(tmp_path / "private")
    run, _ = trained(own, falling([1, 2, 3]))
    assert list(listed()) == ["step_3.pt", "step_1.pt"]
    grants.grant(operator, run.host, str(own), actor=user("admin"))
    Run.objects.update(owner=operator, granted_folders={str(own): [str(own)]})
    client.force_login(operator)

    def choose(path):
        return client.put(f"{URL}/folder", {"path": str(path)}, content_type="application/json")

    assert list(listed()) == ["step_1.pt"]
    assert "outside the run's granted folder" in client.get(URL).json()["warnings"][0]
    assert choose(tmp_path / "private").status_code == 403
    assert "is a file" in choose(own / "step_1.pt").json()["detail"]
    assert choose(own / "more").status_code == 200 and list(listed()) == ["step_2.pt"]

    (own / "more").rename(own / "moved")
    (own / "more").symlink_to(tmp_path / "private")
    assert listed() == {}
    assert choose("").json() == {"path": ""} and list(listed()) == ["step_1.pt"]


def test_a_folder_that_cannot_be_listed_in_full_is_not_called_empty(tmp_path, monkeypatch):
    class Refusing(LocalFiles):
        def entry_batches(self, folder):
            if folder.endswith("checkpoint-3"):
                raise FileError("Permission denied")
            return super().entry_batches(folder)

    for age, step in enumerate((3, 2, 1)):
        save(tmp_path, f"checkpoint-{step}/model.pt")
        os.utime(tmp_path / f"checkpoint-{step}", (1000 - age,) * 2)
    monkeypatch.setattr(listing, "MAX_LISTINGS", 2)

    saved = listing.list_checkpoints(Refusing(), [str(tmp_path)]).saved

    assert [(each.size_bytes, each.is_empty) for each in saved] == [
        (None, False),
        (100, False),
        (None, False),
    ]
