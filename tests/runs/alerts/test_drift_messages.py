"""From a real repo and live file to the messages about them."""

from tests.support.alerting import subjects
from tests.support.scenes import CONFIG


def test_a_value_that_changes_by_itself_sends_nothing_and_a_real_edit_one_message(scene):
    scene.start(CONFIG + "saved_at: 0\n", rules='ignore = ["saved_at"]\n')

    told = []
    for moment in range(6):
        scene.edit(f"saved_at: {moment}", f"saved_at: {moment + 1}")
        told += subjects(seconds=10)
        if moment == 2:
            assert told == []
            scene.edit("lr: 0.001", "lr: 0.01")
    assert told == ["run: Config drift: lr"]

    scene.edit("lr: 0.01", "lr: 0.001")
    for _ in range(5):
        scene.restart()
        scene.settle()
        told += subjects(seconds=10)
    assert told == ["run: Config drift: lr", "Resolved: run: Config drift: lr"]
