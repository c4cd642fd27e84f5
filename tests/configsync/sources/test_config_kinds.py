"""What a run makes of a live file that the trainer wrote, that inherits, or that has comments."""

import pytest

from configsync.pushes import proposals
from configsync.pushes.models import PushKind
from runs.errors import TailboardError
from tests.support import scenes

scene = scenes.scene

WANDB = "_wandb:\n  value: {cli_version: 0.19.1}\nlr:\n  value: 0.001\nextra:\n  value: 3\n"
BASE = "optimizer = dict(type='SGD', lr=0.02)\nepochs = 12\n"
CHILD = "_base_ = './base.py'\noptimizer = dict(lr=0.01)\n"


def start(scene, repo_files, live_name, live):
    scene.repo.commit(repo_files, "Add the config")
    scene.live = scene.folder / live_name
    scene.live.write_text(live)
    scene.train(3, poll=False)
    scene.attach(repo_configs=[next(iter(repo_files))])
    scene.settle()
    scene.settle()


def test_a_wandb_dump_is_compared_without_its_wrapper_and_never_pushed(scene):
    start(scene, {"train.yaml": "lr: 1.0e-3\n"}, "config.yaml", WANDB)
    assert scene.drift["state"] == "in_sync"

    scene.commit("1.0e-3", "0.5")

    assert {key: (c["repo"], c["live"]) for key, c in scene.changes.items()} == {
        "lr": ("0.5", "0.001")
    }
    with pytest.raises(TailboardError, match="W&B's record of a launch"):
        proposals.propose(scene.config, proposals.Intent(PushKind.REPO))


def test_a_live_file_with_every_inherited_value_is_compared_with_the_bases_too(scene):
    resolved = "optimizer = dict(type='SGD', lr=0.01)\nepochs = 12\n"
    start(scene, {"child.py": CHILD, "base.py": BASE}, "resolved.py", resolved)
    assert scene.drift["state"] == "in_sync"

    scene.commit("epochs = 12", "epochs = 24", name="base.py")

    assert list(scene.changes) == ["epochs"]


def test_a_live_file_that_names_its_bases_is_compared_as_it_stands_and_says_so(scene):
    start(scene, {"child.py": CHILD, "base.py": BASE}, "child.py", CHILD)

    assert scene.drift["state"] == "in_sync"
    assert any("inherits values" in note for note in scene.drift["notes"])


def test_a_comment_makes_a_live_json_file_invalid_until_the_repo_has_one_too(scene):
    start(scene, {"train.json": '{\n"lr": 1\n}'}, "train.json", '{\n"lr": 1 // peak\n}')

    assert scene.drift["state"] == "invalid"
    assert "comment" in scene.config.live_error and "line 2" in scene.config.live_error

    scene.commit("1", "1 // the highest", name="train.json")
    scene.settle()
    scene.settle()

    assert scene.drift["state"] == "in_sync"


def test_a_typed_gin_reference_is_refused_and_a_mistyped_key_is_named(scene):
    config = "Agent.optimizer = @Adam()\n"
    start(scene, {"train.gin": config}, "train.gin", config)

    def propose(key, text):
        intent = proposals.Intent(PushKind.OVERRIDE, values={key: text})
        return proposals.propose(scene.config, intent)

    with pytest.raises(TailboardError, match="written as text, and not as a reference"):
        propose("Agent.optimizer", "@SGD()")
    assert "is code now" in propose("Agent.optimizer", "1").warnings[0]
    assert "in no config of this run" in propose("Agent.optimiser", "1").warnings[0]
