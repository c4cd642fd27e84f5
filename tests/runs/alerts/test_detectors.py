"""Real files, polled by a real follower, and judged by the sweep."""

import html
import os
import time
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from runs import tasks
from runs.alerts.models import Incident
from runs.hosts.models import Gap, GapCause, Host
from runs.models import Run
from runs.status import activity
from runs.tailing.models import Log
from tests.support.alerting import body_of, drift, later, post, sleep, subjects, text_of
from tests.support.factories import make_run
from tests.support.polling import Poller, poll_once


class Trainer:
    def __init__(self, folder, host=None, **fields):
        self.path = folder / "losses.jsonl"
        self.run = make_run(logs=[self.path], host=host, **fields)
        self.follower = Poller(self.run.host)
        self.step = 0

    def write(self, *losses):
        with self.path.open("a") as log:
            for loss in losses:
                self.step += 1
                log.write(f'{{"step":{self.step},"loss":{loss},"acc":0.4}}\n')

    def poll(self, *losses):
        """Write these rows, poll, and return the subjects of the next seconds."""
        if losses:
            self.write(*losses)
        self.follower.poll()
        tasks.detect_and_enqueue()
        return subjects()

    def warm_up(self):
        assert [subject for _ in range(4) for subject in self.poll(1)] == []

    def wait(self, **length):
        return subjects(**length) + subjects()

    @property
    def activity(self):
        self.run.refresh_from_db()
        return self.run.activity


@pytest.fixture
def make_trainer(admin, tmp_path, settings):
    settings.RUN_WATCHERS = [name for name in settings.RUN_WATCHERS if name.startswith("runs.")]
    made = []

    def make(host=None, **fields):
        made.append(Trainer(tmp_path, host, **fields))
        return made[-1]

    yield make
    for trainer in made:
        trainer.follower.close()


@pytest.fixture
def pod(db, sshd):
    return Host.objects.create(name="pod", line=sshd.line, key=" ".join(sshd.host_key.split()[:2]))


def test_a_run_waits_then_is_active_then_stalls_then_recovers(make_trainer):
    trainer = make_trainer()
    trainer.poll()
    assert trainer.wait(hours=3) == []
    assert trainer.activity == "waiting"

    trainer.poll(1)
    assert trainer.activity == "active"
    trainer.warm_up()
    assert trainer.wait(minutes=4) == []
    assert trainer.wait(minutes=1) == ["run: The run has stalled"]
    assert trainer.activity == "stalled"

    assert trainer.poll(1) == ["Resolved: run: The run has stalled"]
    assert trainer.activity == "active"


def test_a_run_whose_log_cannot_be_read_is_not_called_hung(make_trainer):
    trainer = make_trainer()
    trainer.warm_up()
    path = Path(Log.objects.get().path)
    path.unlink()
    os.mkfifo(path)

    trainer.poll()
    trainer.wait(minutes=6)

    lines = Incident.objects.get(kind="stalled").lines
    assert "is a pipe" in lines[0] and "cannot tell if the run trains" in lines[1]


def test_sleep_causes_no_false_stall(make_trainer):
    trainer = make_trainer()
    trainer.warm_up()

    sleep(hours=8)
    tasks.detect_and_enqueue()
    poll_once(Host.objects.get())

    assert trainer.wait(minutes=2) == []
    assert trainer.activity == "active"


def test_a_heartbeat_keeps_a_silent_run_active_until_it_stops(make_trainer, tmp_path):
    heartbeat = tmp_path / "heartbeat.json"
    trainer = make_trainer(heartbeat_path=str(heartbeat))
    for beat in range(10):
        heartbeat.write_text(f'{{"timestamp": {beat}}}')
        Host.objects.update(attempted_at=timezone.now())
        poll_once(Host.objects.get())
        assert subjects(minutes=1) == []
        assert trainer.activity == "active"

    assert trainer.wait(minutes=5) == ["run: The run has stalled"]


def test_a_day_old_log_is_finished_without_mail_and_new_rows_revive_it(make_trainer):
    trainer = make_trainer()
    trainer.write(1, 2, "NaN")
    os.utime(trainer.path, (0, time.time() - 90_000))
    drift(trainer.run)

    assert trainer.poll() == []
    assert trainer.activity == "finished"
    trainer.poll()
    assert trainer.activity == "finished"

    trainer.poll(1)
    assert trainer.activity == "active"


def test_a_run_finishes_at_its_budget_after_its_last_alert(make_trainer):
    trainer = make_trainer(step_budget=5)
    trainer.warm_up()
    trainer.write("NaN")
    trainer.follower.poll()

    assert trainer.wait(minutes=1) == ["run: loss is NaN since step 5"]
    assert trainer.wait(hours=5) == []
    assert trainer.activity == "finished"


def test_a_run_finished_or_reopened_by_hand_stays_so(make_trainer, admin):
    trainer = make_trainer(step_budget=4)
    trainer.warm_up()
    revision = Host.objects.get().revision

    activity.finish(trainer.run, admin)
    assert trainer.wait(hours=1) == []
    assert trainer.activity == "finished"

    activity.reopen(trainer.run, admin)
    trainer.wait(minutes=1)
    assert trainer.activity == "active"
    assert Host.objects.get().revision == revision + 2


def test_one_nan_between_finite_rows_is_one_alert(make_trainer):
    trainer = make_trainer()
    trainer.poll(0.8)
    trainer.write("NaN", 0.6)
    trainer.follower.poll()
    tasks.detect_and_enqueue()

    (message,) = later(seconds=5)
    assert message.subject == "run: loss was NaN at step 2"
    assert "loss was NaN at step 2." in text_of(message)
    assert trainer.poll(0.5) == trainer.poll(0.4) == []


@pytest.mark.parametrize(
    "losses",
    [["NaN"] * 3, ["NaN", "Infinity", "Infinity"], ["NaN", "NaN", 0.5], ["NaN"] * 5000],
    ids=["lasting", "then infinite", "over", "long"],
)
def test_the_incident_names_the_first_of_several_non_finite_rows(make_trainer, losses):
    trainer = make_trainer()
    trainer.poll(*[0.8] * 119)

    trainer.poll(*losses)

    incident = Incident.objects.get(kind="non_finite")
    assert (incident.lines, incident.since_step) == (["loss was NaN at step 120."], 120)


def test_each_metric_is_named_with_its_own_first_non_finite_step(make_trainer):
    trainer = make_trainer()
    trainer.path.write_text(
        '{"step":1,"loss":NaN,"val":1}\n{"step":2,"loss":1}\n{"step":3,"loss":1,"val":NaN}\n'
        '{"step":4,"loss":NaN}\n{"step":5,"loss":NaN,"val":NaN}\n'
    )

    trainer.poll()

    incident = Incident.objects.get(kind="non_finite")
    assert incident.lines == ["loss was NaN at step 4.", "val was NaN at step 3."]
    assert incident.since_step == 3


def test_markup_in_a_metric_s_name_reaches_the_mailbox_as_written(make_trainer, mailbox):
    name = "rate of <unk> & <b>pad</b>"
    trainer = make_trainer()
    trainer.path.write_text(f'{{"step":1,"{name}":0.1}}\n{{"step":2,"{name}":NaN}}\n')
    trainer.follower.poll()
    post()
    post()

    (email,) = mailbox
    assert name in email["Subject"]
    assert f"{html.escape(name)} was NaN at step 2." in body_of(email, "html")


def test_a_metric_that_stays_non_finite_is_told_once_and_recovers_once(make_trainer):
    trainer = make_trainer()
    trainer.poll(0.8)

    assert trainer.poll("Infinity") == ["run: loss is ∞ since step 2"]
    assert trainer.poll("NaN") == []
    assert trainer.poll("NaN", 1) == ["Resolved: run: loss is ∞ since step 2"]
    assert trainer.poll(1) == []


def test_an_incident_that_release_0_1_0_opened_keeps_its_title(make_trainer):
    trainer = make_trainer()
    trainer.poll(0.8, "NaN")
    old = "loss turned NaN or infinite"
    Incident.objects.update(title=old, told_titles=[old])

    with trainer.path.open("a") as log:
        log.write('{"step":3,"loss":NaN,"acc":NaN}\n')

    assert trainer.poll() == []
    incident = Incident.objects.get(kind="non_finite")
    assert (incident.title, len(incident.lines)) == (old, 2)


def test_a_more_important_metric_that_becomes_nan_replaces_the_incident(make_trainer):
    trainer = make_trainer()
    trainer.path.write_text('{"step":1,"loss":1,"x":1}\n{"step":2,"loss":1,"x":NaN}\n')
    assert trainer.poll() == ["run: x is NaN since step 2"]

    with trainer.path.open("a") as log:
        log.write('{"step":3,"loss":NaN,"x":NaN}\n')

    assert trainer.poll() == ["run: loss is NaN since step 3"]
    assert Incident.objects.filter(kind="non_finite", resolved_at=None).count() == 1


def test_a_metric_that_is_nan_again_and_again_is_not_mailed_each_time(make_trainer):
    trainer = make_trainer()
    trainer.poll(0.8)

    mailed = [len(trainer.poll("NaN") + trainer.poll(0.8)) for _ in range(5)]

    assert mailed == [2, 2, 2, 0, 0]


@pytest.mark.parametrize(
    ("history", "alerts"), [([1, "NaN"] * 50 + [1], 0), (["NaN"] * 5, 0), ([1, "NaN"] * 50, 1)]
)
def test_of_backfilled_history_only_what_holds_now_is_mailed(make_trainer, history, alerts):
    assert len(make_trainer().poll(*history)) == alerts


def test_a_lost_connection_is_one_alert_and_stalled_only_when_the_writer_stops(
    make_trainer, pod, sshd
):
    trainer = make_trainer(pod)
    trainer.warm_up()

    sshd.stop()
    told = [subject for _ in range(5) for subject in trainer.poll(1) + trainer.wait(minutes=3)]
    assert told == ["pod: The host is unreachable"]
    assert trainer.activity == "active"

    sshd.start()
    assert trainer.poll(1) == ["Resolved: pod: The host is unreachable"]
    assert trainer.run.logs.get().rows == 10
    assert trainer.wait(minutes=4) == []
    assert trainer.wait(minutes=1) == ["run: The run has stalled"]


def test_an_unreachable_host_holds_its_runs_reminders(make_trainer, pod, sshd):
    trainer = make_trainer(pod)
    trainer.poll(1)
    drift(trainer.run)
    subjects()
    sshd.stop()
    trainer.poll()
    subjects()

    assert trainer.wait(hours=5) == ["Still open: pod: The host is unreachable"]


def test_a_new_key_takes_over_from_the_outage_before_it(make_trainer, pod, sshd):
    trainer = make_trainer(pod)
    trainer.poll(1)
    sshd.stop()
    trainer.poll()
    subjects()

    sshd.rekey()

    assert trainer.poll() + subjects() == ["pod: The host has a new key"]
    assert Incident.objects.filter(resolved_at=None).count() == 1


def test_a_host_whose_runs_are_finished_may_be_shut_down(make_trainer, pod, sshd, admin):
    trainer = make_trainer(pod)
    trainer.poll(1)
    activity.finish(trainer.run, admin)
    sshd.stop()

    assert trainer.poll() + trainer.wait(minutes=5) == []


@pytest.mark.parametrize(
    ("interval", "seconds", "alerts"), [(1, 2, 0), (1, 5, 1), (10, 11, 0), (10, 14, 1)]
)
def test_an_outage_between_two_sweeps_is_told_unless_it_was_a_blink(run, interval, seconds, alerts):
    Host.objects.update(interval_seconds=interval)
    end = timezone.now()
    start = end - timedelta(seconds=seconds)
    Gap.objects.create(host=run.host, start=start, end=end, cause=GapCause.HOST)

    assert len(subjects() + subjects() + subjects()) == alerts


def test_the_sweep_s_queries_do_not_grow_with_the_runs(admin, django_assert_max_num_queries):
    Run.objects.bulk_create(Run(name=f"run-{n}", host=Host.objects.local()) for n in range(50))
    tasks.detect_and_enqueue()

    with django_assert_max_num_queries(25):
        tasks.check_alerts()
