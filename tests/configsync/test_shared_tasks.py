"""With many runs, a periodic task checks some and leaves the rest to whichever worker is free."""

import pytest

from configsync import due_reviews, tasks
from runs import tasks as run_tasks
from runs.models import Run
from tests.support.scenes import CONFIG, Scene


@pytest.fixture
def scene(db, tmp_path):
    scene = Scene(tmp_path)
    scene.start()
    for name in ("second", "third"):
        scene.attach(name)
    scene.settle()
    return scene


def queue_of(task, monkeypatch):
    queued = []
    monkeypatch.setattr(task, "apply_async", lambda args=(), **_: queued.append(args))
    return queued


def test_the_activity_of_later_runs_is_left_to_another_task(scene, monkeypatch):
    monkeypatch.setattr(run_tasks, "_RUNS_AT_ONCE", 2)
    queued = queue_of(run_tasks.check_runs, monkeypatch)

    run_tasks.detect_and_enqueue()
    assert Run.objects.filter(activity="active").count() == 2

    run_tasks.check_runs(*queued.pop())
    assert (Run.objects.filter(activity="active").count(), queued) == (3, [])


def test_the_drift_of_later_runs_is_left_to_another_task(scene, monkeypatch):
    monkeypatch.setattr(tasks, "_UPDATES_AT_ONCE", 2)
    queued = queue_of(tasks.update_drift_incidents, monkeypatch)
    scene.live.write_text(CONFIG.replace("70", "30"))

    scene.settle()
    assert len(scene.incidents()) == 2

    tasks.update_drift_incidents(*queued.pop())
    assert (len(scene.incidents()), queued) == (3, [])


def test_reviews_beyond_one_workers_time_go_only_to_another_worker(scene, monkeypatch):
    monkeypatch.setattr(tasks, "_BUDGET_SECONDS", 0)
    monkeypatch.setattr(tasks, "_REST_SECONDS", 3600)
    monkeypatch.setattr(tasks, "_rested_at", 0)
    queued = queue_of(tasks.continue_reviews, monkeypatch)

    tasks.review_due_runs()
    tasks.continue_reviews(*queued.pop())
    assert (len(due_reviews.due_run_ids()), queued) == (2, [])

    monkeypatch.setattr(tasks, "_rested_at", 0)
    tasks.continue_reviews()
    assert len(due_reviews.due_run_ids()) == 1
