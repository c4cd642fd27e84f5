"""Stops of real trainers, and who may ask for them."""

import os
import shlex
import shutil
import signal
from dataclasses import replace

import pytest

from configsync import tasks
from configsync.actions import approvals, processes, queries
from configsync.actions.plans import Options
from runs.alerts.models import Incident
from runs.discovery import procfs
from runs.errors import Conflict, Forbidden, TailboardError
from runs.hosts.models import Host
from runs.remote.local import LocalFiles
from runs.trainers.models import Trainer
from tests.stack.wait import until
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


@pytest.mark.parametrize("shell", ["/bin/sh", "busybox sh"])
def test_the_signal_itself_checks_the_start_time(steering, shell):
    class Shell(LocalFiles):
        def run(self, command, **options):
            return super().run(shlex.join([*shell.split(), "-c", command]), **options)

    if not shutil.which(shell.split()[0]):
        pytest.skip("BusyBox is not installed")
    pid, files = steering.start(watch=False), Shell()
    process = procfs.read_states(files, [pid], 0)[pid]

    processes.send(files, "KILL", [replace(process, start_ticks=process.start_ticks + 1)])
    processes.send(files, "TERM", [process])

    assert until(lambda: steering.noted("signals")) == [pid]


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
