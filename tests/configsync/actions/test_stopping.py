"""Stops of real trainers, and who may ask for them."""

import os
import signal

import pytest

from configsync import tasks
from configsync.actions import approvals, queries
from configsync.actions.plans import Options
from runs.alerts.models import Incident
from runs.errors import Conflict, Forbidden, TailboardError
from runs.hosts.models import Host
from runs.trainers.models import Trainer
from tests.support.alerting import text_of
from tests.support.entry_points import user
from tests.support.pushing import set_policy
from tests.support.restarting import again, age, is_alive, mail
from tests.support.tracking import stop


def test_a_requested_stop_ends_the_trainer_and_its_loaders_and_is_no_incident(steering):
    pid = steering.start(before="LOADERS=2")
    request = steering.request("stop", "operator", reason="it has converged")
    steering.work()
    (asked,) = mail()
    assert asked.subject == f"Stop {request.pk} of run awaits your approval"
    assert f"Send SIGTERM to process {pid} on local." in text_of(asked) and is_alive(pid)

    approvals.approve(request, digest=request.digest, actor=user("admin"))
    done = steering.outcome(request)
    steering.until(lambda: steering.tracking.state() == ("ended", "finished"))

    assert (done.state, steering.noted("signals")) == ("stopped", [pid])
    assert not any(map(is_alive, [pid, *steering.noted("loaders")]))
    assert "RuntimeError: told to stop" in steering.tracking.trainer().last_lines
    assert steering.tracking.trainer().cause.endswith(f"stop {done.pk}: it has converged")
    assert not Incident.objects.exists() and steering.tracking.mail() == []
    assert [(each.action, each.actor) for each in queries.timeline(done)][:2] == [
        ("stop.requested", "operator"),
        ("stop.approved", "admin"),
    ]
    with pytest.raises(Conflict, match="nothing to stop"):
        steering.request("stop")


def test_sigkill_is_sent_only_if_it_was_asked_for(steering):
    pid = steering.start("--stubborn")

    def after_the_wait(**options):
        action, before = steering.request("stop", **options), len(steering.noted("signals"))
        steering.until(lambda: len(steering.noted("signals")) > before)
        assert again(action).state == "stopping" and is_alive(pid)
        age(action, seconds=61)
        return steering.outcome(action)

    gentle = after_the_wait()
    assert (gentle.state, is_alive(pid)) == ("failed", True)
    assert "may ignore SIGTERM" in text_of(mail()[-1])
    assert steering.tracking.trainer().stop_purpose == ""

    firm = after_the_wait(kill=True)
    assert (firm.state, firm.note) == ("stopped", f"Process {pid} exited after SIGKILL.")
    assert steering.noted("signals") == [pid, pid]


def test_a_suspended_trainer_is_woken_to_handle_sigterm(steering):
    os.kill(pid := steering.start(), signal.SIGSTOP)

    assert steering.outcome(steering.request("stop")).state == "stopped"
    assert steering.noted("signals") == [pid]


def test_ranks_that_were_started_side_by_side_each_get_one_sigterm(steering, launch):
    ranks = "for r in 0 1; do RANK=$r WORLD_SIZE=2 python -S train.py & done"
    first = launch(f"{ranks}; wait", trainers=2)
    steering.tracking.watch()
    steering.tracking.until_linked()
    with pytest.raises(TailboardError, match="would start only one of them"):
        steering.request("restart")

    action = steering.request("stop", kill=True)
    steering.until(lambda: not is_alive(first) and len(steering.noted("signals")) == 2)
    steering.work()
    age(action, seconds=61)

    assert steering.outcome(action).state == "stopped"
    assert sorted(steering.noted("signals")) == sorted(steering.noted("starts"))


def test_a_pid_that_has_passed_to_another_process_is_not_signalled(steering):
    pid = steering.start()
    action = steering.request("stop")
    Trainer.objects.update(start_ticks=1)

    tasks.advance_action(action.pk)

    assert (again(action).state, is_alive(pid), steering.noted("signals")) == ("stale", True, [])


def test_a_request_does_not_pass_to_the_next_trainer_or_another_host(steering):
    first = steering.start()
    request = steering.request("stop", "operator")
    stop(first)
    second = steering.start(watch=False)
    steering.until(lambda: steering.tracking.trainer().pid == second)

    with pytest.raises(Conflict):
        approvals.approve(again(request), digest=request.digest, actor=user("admin"))
    assert again(request).state == "stale"

    approved = steering.request("stop")
    Host.objects.update(name="pod", destination="root@elsewhere")
    tasks.advance_action(approved.pk)
    assert "address or key changed" in again(approved).note
    assert steering.noted("signals") == []


def test_a_doubtful_link_is_refused(steering):
    steering.tracking.watch()
    steering.work()
    with pytest.raises(TailboardError, match="does not know the trainer"):
        steering.request("stop")

    steering.start(watch=False), steering.start(watch=False)
    steering.tracking.until_linked(count=2)
    with pytest.raises(TailboardError, match="several trainers"):
        steering.request("stop")


def test_approval_takes_an_admin_the_digest_and_a_second_person_and_lapses(steering):
    pid = steering.start()
    set_policy(steering.run, second_person=True)
    with pytest.raises(Forbidden):
        steering.request("stop", "viewer")
    request = steering.request("stop")
    assert request.state == "requested" and steering.request("stop") == request

    for actor, digest, error in [
        (user("admin"), request.digest, Forbidden),
        (user("operator"), request.digest, Forbidden),
        (user("admin", "second"), "other", Conflict),
    ]:
        with pytest.raises(error):
            approvals.approve(request, digest=digest, actor=actor)
    with pytest.raises(Conflict, match="not the one in the preview"):
        options = Options(kill=True)
        approvals.request(
            steering.run, "stop", options, actor=user("operator"), digest=request.digest
        )
    approvals.approve(request, digest=request.digest, actor=user("admin", "second"))
    age(request, minutes=16)
    unanswered = steering.request("stop", "operator")
    age(unanswered, hours=25)

    assert [steering.outcome(each).state for each in (request, unanswered)] == ["expired"] * 2
    assert is_alive(pid) and steering.noted("signals") == []
