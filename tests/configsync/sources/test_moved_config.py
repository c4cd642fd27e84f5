"""A run that watched another run's config, until its group's path was corrected."""

import pytest

from configsync.models import Drift, Snapshot
from configsync.pushes import approvals
from configsync.reporting import chart_markers
from configsync.snapshots import history
from configsync.sources import add_config
from configsync.sources.setup import move_config
from runs.errors import TailboardError
from tests.support import scenes
from tests.support.alerting import subjects
from tests.support.pushing import PUSHED, Trainer, again, user
from tests.support.scenes import CONFIG

scene = scenes.scene


@pytest.fixture
def own(scene):
    """The path of the run's own config. The config that it watches so far has drifted."""
    scene.start()
    scene.edit("70", "45")
    scene.train(5)
    assert subjects(seconds=30) == ["run: Config drift: max_turns"]
    return scene.folder / "own.yaml"


def move(scene, own):
    assert move_config(scene.run, str(scene.live), str(own), same_file=False)
    scene.restart()
    scene.settle()


def test_the_old_history_stays_and_the_new_file_starts_with_a_first_snapshot(scene, own, client):
    snapshots, drifts = list(Snapshot.objects.values()), list(Drift.objects.values())
    own.write_text(CONFIG.replace("70", "20"))

    move(scene, own)

    assert list(Snapshot.objects.values())[: len(snapshots)] == snapshots
    assert list(Drift.objects.values())[: len(drifts)] == drifts
    assert [config.path for config in scene.run.configs.all()] == [str(own)]
    first = scene.config.snapshots.get(side="live")
    assert (first.first, first.changed_keys) == (True, [])
    assert history.latest_of(scene.run) == first
    change = scene.changes["max_turns"]
    assert (change["live"], change["mover"], change["since_step"]) == ("20", "unknown", 15)
    assert chart_markers.markers(scene.run) == []
    assert [span.start.step for span in chart_markers.drift_spans(scene.run)] == [15]
    client.force_login(scene.admin)
    page = client.get("/runs/run/history/").text
    assert str(scene.live) in page and str(own) in page


def test_the_old_files_drift_ends_without_a_recovery(scene, own):
    own.write_text(CONFIG)

    move(scene, own)

    assert scene.drift["state"] == "in_sync"
    assert (scene.incidents(), subjects(seconds=30)) == ([], [])


def test_the_history_stays_when_the_run_already_watches_its_own_file(scene, own):
    own.write_text(CONFIG)
    added = add_config(scene.run, path=str(own), layers=["train.yaml"], actor=scene.admin)
    before = set(Snapshot.objects.all())

    move(scene, own)

    assert list(scene.run.configs.all()) == [added]
    assert before < set(history.snapshots_of(scene.run))


def test_a_push_to_the_old_file_keeps_its_snapshots_and_cannot_be_rolled_back(db, tmp_path):
    trainer = Trainer(tmp_path)
    push = trainer.push()

    move_config(trainer.run, str(trainer.path), str(tmp_path / "own.yaml"), same_file=False)

    push = again(push)
    assert push.based_on and push.snapshot
    with pytest.raises(TailboardError, match="no longer watches"):
        approvals.roll_back(push, actor=user("admin"))
    assert trainer.text == PUSHED
