"""Stops and restarts of Slurm jobs, with stand-ins for Slurm's commands."""

import time

import pytest

from configsync import tasks
from configsync.actions import executor
from configsync.actions.models import Action
from runs.alerts.models import Incident
from runs.errors import TailboardError
from runs.hosts import slurm
from runs.trainers import job_watcher
from tests.support.polling import json_rows
from tests.support.restarting import again, age


@pytest.fixture
def job(steering, cluster, monkeypatch):
    monkeypatch.setattr(job_watcher, "_SOONEST_SECONDS", 0)
    monkeypatch.setattr(job_watcher, "_USUAL_SECONDS", 0)
    cluster.set("41", "RUNNING", StartTime=int(time.time()) - 60, WorkDir=str(steering.folder))
    (steering.folder / "metrics.jsonl").write_bytes(json_rows(range(100)))
    steering.tracking.watch(slurm_job="41")
    steering.tracking.until_linked()
    return steering


def test_a_stop_cancels_the_job_and_is_no_incident(job, cluster):
    action = job.request("stop")
    job.work(), job.work()
    assert again(action).state == "stopping"

    cluster.set("41", "CANCELLED")

    assert job.outcome(action).state == "stopped" and cluster.orders == ["scancel 41"]
    job.until(lambda: job.tracking.state() == ("ended", "finished"))
    assert not Incident.objects.exists()


def test_a_restart_requeues_the_job_and_does_not_take_its_last_rows_for_new_ones(job, cluster):
    def write(steps):
        with (job.folder / "metrics.jsonl").open("ab") as log:
            log.write(json_rows(steps))

    action = job.request("restart")
    job.work()
    write([100, 101])
    cluster.set("41", "PENDING", StartTime="N/A")
    job.until(lambda: job.tracking.state() == ("ended", "waiting"))
    cluster.set("41", "RUNNING", StartTime=int(time.time()) - 1)
    job.until(lambda: again(action).new_trainer)
    assert again(action).state == "started"

    write([0, 1])

    assert (job.outcome(action).state, again(action).resumed) == ("confirmed", False)
    assert cluster.orders == ["scontrol requeue 41"] and not Incident.objects.exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"WorkDir": "/usr"}, "does not work in the folder of run"),
        ({"is_own": False}, "another account's"),
        ({"StartTime": 5}, "put back in the queue"),
    ],
)
def test_a_job_that_may_not_be_the_runs_own_is_left_alone(job, cluster, fields, cause):
    approved = job.request("stop")
    cluster.set("41", "RUNNING", **fields)

    tasks.advance_action(approved.pk)

    assert not again(approved).is_under_way and cluster.orders == []
    with pytest.raises(TailboardError, match=cause):
        job.request("stop")


def test_a_requeue_whose_worker_died_is_not_repeated(job, cluster, monkeypatch):
    def requeue_and_die(files, found):
        requeue(files, found)
        raise KeyboardInterrupt

    requeue, action = slurm.requeue, job.request("restart")
    monkeypatch.setattr(executor.slurm, "requeue", requeue_and_die)
    with pytest.raises(KeyboardInterrupt):
        tasks.advance_action(action.pk)
    Action.objects.update(busy_until=None)
    age(action, seconds=61)

    assert "It is not sent twice" in job.outcome(action).note
    assert cluster.orders == ["scontrol requeue 41"]
