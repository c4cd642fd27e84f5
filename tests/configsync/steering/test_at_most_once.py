"""A firing or a revert happens at most once, whatever befalls the workers or the connection."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django import db
from django.utils import timezone

from configsync import steering, tasks
from configsync.arming.models import Arming
from configsync.pushes import atomic_write
from configsync.pushes.models import Push
from configsync.trials import service as trials
from runs.audit.models import AuditEvent
from tests.support.pushing import ssh_host
from tests.support.steering import CLIMB, CONFIG, mail

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(params=["firing", "revert"])
def due(request, steered):
    """Makes a run on which the next check must approve one push. It also returns the new text."""

    def make(**options):
        run = steered(CLIMB, **options)
        if request.param == "firing":
            run.arm(max_firings=5, bounds={"level": (1, 9)})
            run.read_unchecked(0.9, 0.9, 0.9)
            return run, CONFIG.replace("level: 1", "level: 2")
        run.try_out()
        run.read_unchecked(0.0, 0.0)
        return run, CONFIG

    return make


def automatic_pushes():
    """There is one for each approval that no person gave, and for each firing."""
    pushes = Push.objects.exclude(arming=None, rolls_back=None)
    assert AuditEvent.objects.filter(action="push.approved", actor="").count() == len(pushes)
    assert sum(each.firings for each in Arming.objects.all()) == pushes.exclude(gate="").count()
    return list(pushes)


def test_two_workers_at_once_make_one_push_and_one_message(due):
    run, expected = due()
    ready = threading.Barrier(2)

    def work(_):
        for step in (steering.check_runs, trials.announce_verdicts, run.write_approved):
            ready.wait()
            step()
        db.connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))

    assert (len(automatic_pushes()), run.text) == (1, expected)
    assert len(mail("made by a gate") + mail("failed its trial")) == 1


def killed_at(nth_write):
    """Check the runs in a process that dies just after that write. Returns whether it died."""
    writes = itertools.count(1)

    def execute_and_die(execute, sql, *arguments):
        result = execute(sql, *arguments)
        if sql.startswith(("INSERT", "UPDATE")) and next(writes) == nth_write:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    db.connection.close()
    db.connection.close_pool()
    if (worker := os.fork()) == 0:
        try:
            with db.connection.execute_wrapper(execute_and_die):
                steering.check_runs()
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]) == -signal.SIGKILL


def test_a_worker_that_is_killed_after_any_write_leaves_all_or_nothing(due):
    run, expected = due()

    for deaths in itertools.count():
        if not killed_at(deaths + 1):
            break
        assert len(automatic_pushes()) <= 1
    run.write_approved()

    assert deaths > 5
    assert (len(automatic_pushes()), run.text) == (1, expected)


@pytest.mark.parametrize("renamed", [False, True])
def test_a_connection_that_is_cut_during_the_write_repeats_nothing(due, sshd, monkeypatch, renamed):
    run, expected = due(host=ssh_host(sshd))
    before, replace = run.text, atomic_write.replace
    steering.check_runs()

    def cut(*arguments, **options):
        if renamed:
            replace(*arguments, **options)
        sshd.drop_connections()
        replace(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(atomic_write, "replace", cut)
        run.write_approved()
    Push.objects.update(busy_until=timezone.now())
    tasks.write_push(automatic_pushes()[0].pk)
    run.score(*([0.0] if renamed else [0.9]) * 3)

    (push, *later) = sorted(automatic_pushes(), key=lambda each: each.pk)
    assert (push.has_landed, run.text) == ((True, expected) if renamed else (False, before))
    assert (later, run.strays) == ([], [])
