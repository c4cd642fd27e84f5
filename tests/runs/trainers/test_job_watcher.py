"""Runs whose trainers are Slurm jobs on other machines."""

import shutil
import time

import pytest

from runs.alerts.models import Incident, Message
from runs.hosts import diagnostics
from runs.trainers import job_watcher
from tests.support.alerting import sleep, text_of
from tests.support.polling import json_rows

TIME_LIMIT = "error: *** JOB 41 ON n1 CANCELLED AT 2026-01-02T05:28:45 DUE TO TIME LIMIT"


@pytest.fixture
def start(tracking, cluster, launch, monkeypatch):
    """Starts a job that has written three rows. Slurm is asked at every look."""
    monkeypatch.setattr(job_watcher, "_SOONEST_SECONDS", 0)
    monkeypatch.setattr(job_watcher, "_USUAL_SECONDS", 0)

    def run(job_id="41"):
        fields = {"WorkDir": str(launch.folder), "StdOut": "slurm-%j.out", "Command": "train.sh"}
        cluster.set(job_id, "RUNNING", StartTime=int(time.time()) - 60, **fields)
        launch.write("metrics.jsonl", json_rows(range(3)).decode())
        return launch.write(f"slurm-{job_id}.out", "step 2 loss 0.5\n")

    return run


@pytest.mark.parametrize(
    ("state", "forgotten", "subject", "after"),
    [
        ("COMPLETED", False, "has completed", ("completed", "finished")),
        ("FAILED", False, "crashed: its Slurm job failed", ("crashed", "stalled")),
        ("PREEMPTED", False, "crashed: preempted by Slurm", ("crashed", "stalled")),
        ("OUT_OF_MEMORY", True, "crashed: out of memory", ("crashed", "stalled")),
        ("CANCELLED", True, "has ended: its Slurm job was cancelled", ("ended", "stalled")),
    ],
)
def test_an_ended_job_gives_the_trainers_state(
    tracking, cluster, start, state, forgotten, subject, after
):
    start()
    tracking.watch(slurm_job="41")
    assert (tracking.mail(), tracking.state()) == ([], ("running", "active"))

    cluster.set("41", state, forgotten=forgotten)

    assert tracking.mail() == [f"run: The trainer {subject}"]
    assert tracking.state() == after


def test_a_job_is_linked_by_its_output_and_its_time_limit_is_named(tracking, cluster, start):
    output = start()
    tracking.watch(output=output.name)
    tracking.until_linked()

    output.write_text(f"step 2 loss 0.5\n{TIME_LIMIT}\n")
    cluster.set("41", "TIMEOUT")

    assert tracking.mail() == ["run: The trainer crashed: Slurm's time limit"]
    text = text_of(Message.objects.get())
    assert "Slurm job 41 ran" in text and "DUE TO TIME LIMIT" in text


def test_a_queued_job_is_waiting_and_never_stalls(tracking, cluster, start):
    start("41_2")
    cluster.set("41_2", "PENDING")
    tracking.watch(slurm_job="41_2")

    assert tracking.mail(seconds=6 * 3600) == []
    run = tracking.run()
    assert (run.activity, run.activity_reason) == ("waiting", "Its Slurm job is pending.")


def test_a_job_that_ended_before_it_was_watched_says_how(tracking, cluster, start):
    start()
    cluster.set("41", "NODE_FAIL", EndTime=int(time.time()), forgotten=True)
    tracking.watch(slurm_job="41")

    assert tracking.mail() == ["run: The trainer crashed: a Slurm node failed"]


def test_a_scheduler_that_does_not_answer_ends_no_trainer_and_doctor_says_why(
    tracking, cluster, start
):
    start()
    tracking.watch(slurm_job="41")
    tracking.until_linked()
    assert diagnostics.of_host(tracking.host) == [
        diagnostics.Check("Slurm", text="squeue lists 1 job of this account.")
    ]

    cluster.go_down()

    assert tracking.mail() == [] and not Incident.objects.exists()
    [check] = diagnostics.of_host(tracking.host)
    assert check.result == "failed" and "Unable to contact slurm controller" in check.text


def test_all_jobs_take_one_call_which_is_not_repeated_at_once(tracking, cluster):
    for job_id in ("41", "42"):
        cluster.set(job_id, "PENDING")
        tracking.watch(job_id, f"{job_id}.jsonl", slurm_job=job_id)

    tracking.look(times=3)

    assert cluster.calls == ["squeue"]


def test_slurm_is_asked_early_once_a_jobs_run_goes_quiet(tracking, cluster, start, monkeypatch):
    start()
    tracking.watch(slurm_job="41")
    tracking.until_linked()
    monkeypatch.setattr(job_watcher, "_USUAL_SECONDS", 3600)
    cluster.set("41", "FAILED")

    sleep(seconds=10)

    assert tracking.mail() == ["run: The trainer crashed: its Slurm job failed"]


def test_doctor_fails_without_squeue_only_if_a_run_has_a_job(tracking, monkeypatch, tmp_path):
    (tmp_path / "timeout").symlink_to(shutil.which("timeout"))
    (tmp_path / "sh").symlink_to(shutil.which("sh"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Slurm" not in [check.step for check in diagnostics.of_host(tracking.host)]

    tracking.watch(slurm_job="41")

    [check] = diagnostics.of_host(tracking.host)
    assert (check.step, check.result, check.cause) == ("Slurm", "failed", "slurm")
