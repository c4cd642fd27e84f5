"""On a real sshd, no fault at any step signals a trainer twice or starts two."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from django import db

from configsync import tasks
from configsync.actions import executor
from configsync.actions.models import Action
from runs.hosts.connections import connect
from tests.stack.wait import until
from tests.support.pushing import ssh_host
from tests.support.restarting import again, age, is_alive

pytestmark = pytest.mark.django_db(transaction=True)

# The calls that change the host, each by a word that only it has.
SIGNAL, TICKET, START = "send TERM", ".tailboard-", "setsid env"
PLACES = [
    (SIGNAL, "before"),
    (SIGNAL, "after"),
    (TICKET, "after"),
    (START, "before"),
    (START, "after"),
]


class Killed(BaseException):
    """Nothing in the worker catches it, as nothing runs after SIGKILL."""


class Tripwire:
    """Real files, with something happening once, just before or just after one call."""

    def __init__(self, files, armed, trip):
        self._files, self._armed, self._trip = files, armed, trip

    def __getattr__(self, name):
        def call(*arguments, **options):
            self._pass(name, arguments, "before")
            result = getattr(self._files, name)(*arguments, **options)
            self._pass(name, arguments, "after")
            return result

        return call

    def _pass(self, name, arguments, when):
        for word, wanted in self._armed if name in ("run", "create") else ():
            if wanted == when and word in arguments[0]:
                self._armed.clear()
                self._trip(self._files)


@pytest.fixture
def pod(steering, sshd):
    steering.tracking.host = ssh_host(sshd)
    steering.start()
    return steering


@pytest.mark.parametrize("fault", ["killed worker", "cut connection", "second worker"])
def test_a_restart_signals_and_starts_at_most_once(pod, monkeypatch, fault):
    armed = []
    # A signal whose fate is unknown is not sent again. A start is repeated only if it never ran.
    lost = [] if fault == "second worker" else [(SIGNAL, "before")]

    def trip(files):
        if fault == "killed worker":
            raise Killed
        if fault == "cut connection":
            # The call, or its answer, is lost with the connection.
            files.close()
            files.stat("/")
        # This worker seems dead, so another takes over while it is still at work.
        Action.objects.update(busy_until=None)
        tasks.advance_action(action.pk)

    @contextmanager
    def connection(host):
        with connect(host) as files:
            yield Tripwire(files, armed, trip)

    def work():
        with suppress(Killed):
            pod.work()
        Action.objects.update(busy_until=None)
        if place in lost and not armed:
            age(action, seconds=61)
        return not again(action).is_under_way

    monkeypatch.setattr(executor, "connect_to_change", connection)
    for place in PLACES:
        starts, old = len(pod.noted("starts")), pod.noted("starts")[-1]
        signals = pod.noted("signals").count(old)
        action = pod.request("restart")
        armed.append(place)

        until(work)

        times = 0 if place in lost else 1
        assert not armed and again(action).state == ["failed", "confirmed"][times], place
        assert pod.noted("signals").count(old) - signals == times, place
        assert len(pod.noted("starts")) - starts == times, place
        assert sum(map(is_alive, pod.noted("starts"))) == 1, place
        assert pod.tracking.incidents() == []


def test_workers_that_race_for_one_restart_or_for_two_start_one_trainer(pod):
    actions = [pod.request("restart"), pod.request("restart", wait_seconds=61)]
    together = threading.Barrier(4)

    def advance(action):
        together.wait()
        Action.objects.update(busy_until=None)
        tasks.advance_action(action.pk)
        db.connection.close()

    def race():
        pod.tracking.look()
        executor.check_all()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(advance, actions * 2))
        return not any(again(each).is_under_way for each in actions)

    until(race)

    assert sorted(again(each).state for each in actions) == ["confirmed", "stale"]
    assert (len(pod.noted("signals")), len(pod.noted("starts"))) == (1, 2)


def test_an_approved_stop_waits_for_its_host_but_not_past_its_approval(pod, sshd):
    action = pod.request("stop")
    sshd.stop()
    tasks.advance_action(action.pk)
    assert again(action).note.startswith("Waiting for the host")

    age(action, minutes=16)
    sshd.start()
    tasks.advance_action(action.pk)

    assert again(action).state == "expired" and pod.noted("signals") == []
