"""The armed actions, on real trainers."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django import db
from django.utils import timezone

from configsync import tasks
from configsync.actions import triggers
from configsync.actions.models import Action
from configsync.arming import service
from configsync.arming.service import Limits
from runs.audit.models import AuditEvent
from runs.errors import TailboardError
from runs.hosts.models import Host
from runs.series.rows import latest_rows
from tests.stack.wait import until
from tests.support.alerting import text_of
from tests.support.entry_points import user
from tests.support.pushing import set_policy
from tests.support.restarting import again, is_alive, mail
from tests.support.tracking import stop


def arm(steering, trigger, times=1):
    digest = triggers.target_of(steering.run, trigger).digest
    limits = Limits(max_firings=times, cooldown_minutes=0)
    return triggers.arm(steering.run, trigger, limits, digest=digest, actor=user("admin"))


def go_nan(steering):
    (steering.folder / "nan").touch()

    def has_three():
        steering.tracking.look()
        losses = [row.values["loss"] for row in latest_rows(steering.run, count=3)]
        return all(loss != loss for loss in losses)

    until(has_three)


def crash(steering):
    trainer = steering.tracking.trainer()
    (steering.folder / "crash").touch()
    steering.until(lambda: trainer.refresh_from_db() or trainer.state == "crashed")


@pytest.mark.django_db(transaction=True)
def test_stop_on_nan_fires_once_for_two_workers_and_names_who_armed_it(steering):
    pid = steering.start()
    with pytest.raises(TailboardError, match="the nearest is 'loss'"):
        triggers.stop_on_nan(steering.run, "los")
    arming = arm(steering, triggers.stop_on_nan(steering.run), times=5)
    steering.work()
    assert not Action.objects.exists()
    go_nan(steering)

    def fire(_):
        tasks.fire_armed_action(arming.pk)
        db.connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fire, range(2)))
    action = steering.outcome(Action.objects.get())

    assert (action.state, action.arming.firings, steering.noted("signals")) == ("stopped", 1, [pid])
    assert "armed by admin" in AuditEvent.objects.get(action="stop.approved").detail
    told = next(each for each in mail() if each.subject.endswith("has stopped the trainer"))
    assert "loss was NaN or infinite for 3 rows" in text_of(told)


def test_stop_on_nan_needs_its_second_person_fresh_rows_and_no_disarming(steering):
    pid = steering.start()
    set_policy(steering.run, second_person=True)
    arming = arm(steering, triggers.stop_on_nan(steering.run))
    go_nan(steering)
    assert triggers.due() == []

    service.confirm(arming, actor=user("admin", "second"))
    assert triggers.due() == [arming.pk]
    watched_since = Host.objects.get().watched_since
    Host.objects.update(watched_since=timezone.now())
    assert triggers.due() == []

    Host.objects.update(watched_since=watched_since)
    tasks.fire_armed_action(arming.pk)
    service.disarm_all(actor=user("admin"))

    assert steering.outcome(Action.objects.get()).state == "cancelled"
    assert is_alive(pid) and steering.noted("signals") == []


def test_restart_after_a_crash_needs_a_seen_resume_and_stops_at_its_limit(steering):
    steering.start()
    with pytest.raises(TailboardError, match="only once a restart by hand"):
        triggers.restart_after_crash(steering.run)
    steering.restarted()
    arming = arm(steering, triggers.restart_after_crash(steering.run), times=2)

    for _ in range(2):
        crash(steering)
        assert steering.outcome(Action.objects.first()).resumed
    crash(steering)
    steering.work()

    assert [each.arming_id for each in Action.objects.all()] == [arming.pk, arming.pk, None]
    assert len(steering.noted("starts")) == 4
    told = text_of(next(each for each in mail() if each.subject.endswith("is confirmed")))
    assert "Tailboard asked for this restart. The trainer crashed" in told
    assert steering.tracking.state() == ("crashed", "stalled")


def test_a_resume_with_another_command_or_a_fresh_start_allows_no_arming(steering):
    steering.start()
    steering.restarted()
    assert steering.restarted(command="python -S train.py --fresh").resumed is False

    with pytest.raises(TailboardError, match="seemed to start afresh"):
        triggers.restart_after_crash(steering.run)


@pytest.mark.parametrize("doubt", ["another command", "was not watching"])
def test_an_armed_restart_asks_a_person_when_in_doubt(steering, doubt):
    steering.start()
    steering.restarted()
    arming = arm(steering, triggers.restart_after_crash(steering.run))
    if doubt == "another command":
        stop(steering.noted("starts")[-1])
        pid = steering.start("--other", watch=False)
        steering.until(lambda: steering.tracking.trainer().pid == pid)
    starts, trainer = len(steering.noted("starts")), steering.tracking.trainer()
    (steering.folder / "crash").touch()
    until(lambda: steering.tracking.look() or steering.tracking.trainer().is_over)
    if doubt == "was not watching":
        steering.run.trainers.update(seen_at=timezone.now() - timedelta(hours=8))

    steering.work(), steering.work()

    request = again(Action.objects.get(is_automatic=True))
    assert (request.state, request.trainer, request.arming) == ("requested", trainer, None)
    assert request.launch.arguments == trainer.arguments
    (asked,) = (each for each in mail() if "awaits your approval" in each.subject)
    assert doubt in text_of(asked)
    assert len(steering.noted("starts")) == starts and service.get(arming.pk).firings == 0
