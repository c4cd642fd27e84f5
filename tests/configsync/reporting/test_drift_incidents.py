from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from django.db import connection

from configsync import repo_sync, tasks
from tests.support import scenes
from tests.support.alerting import later, text_of
from tests.support.scenes import CONFIG

scene = scenes.scene


def test_a_fix_is_mailed_once_however_many_workers_poll(scene):
    scene.start()
    scene.commit("70", "30", "Shorten the games")
    scene.train(4)
    [opening] = later(seconds=10)
    for words in (
        "max_turns: repo 30, host 70 (no restart needed)",
        "Shorten the games",
        "4 steps",
    ):
        assert words in text_of(opening)
    assert scene.incidents()[0].link.endswith("/runs/run/drift/")

    scene.edit("70", "30")
    for _ in range(5):
        scene.restart()
        scene.settle()

    assert [message.subject.count("Resolved") for message in later(seconds=30)] == [1]


def test_a_config_is_awaited_quietly_until_the_trainer_has_started(scene):
    scene.repo.commit({"train.yaml": CONFIG})
    scene.attach()
    scene.settle()
    assert scene.drift["state"] == "missing" and not scene.incidents("invalid_config")

    scene.train(1)
    tasks.check_configs()

    assert len(scene.incidents("invalid_config")) == 1


def test_a_drift_in_many_keys_lists_some_and_counts_the_rest(scene):
    scene.start(live=CONFIG + "".join(f"extra_{number}: {number}\n" for number in range(500)))

    [incident] = scene.incidents()

    assert incident.title.endswith("and 497 more") and "480 more keys differ." in incident.lines


def test_workers_that_see_one_commit_together_take_one_snapshot(transactional_db, scene):
    scene.start()
    scene.repo.commit({"train.yaml": CONFIG.replace("70", "30")})
    together = Barrier(3)

    def poll(_):
        together.wait()
        try:
            repo_sync.poll_folders()
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as workers:
        list(workers.map(poll, range(3)))
    tasks.check_configs()

    assert scene.config.snapshots.filter(side="repo").count() == 2
    assert scene.config.drifts.count() == len(scene.incidents()) == 1
