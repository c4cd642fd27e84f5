import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django import db

from runs.hosts import pacing
from runs.hosts.models import Host
from tests.stack.wait import until


def test_polls_that_are_due_together_start_one_after_another():
    schedule, began = pacing.Schedule(), time.monotonic()

    def start(_):
        schedule.wait(0.02)
        return time.monotonic()

    with ThreadPoolExecutor(5) as threads:
        assert max(threads.map(start, range(5))) - began >= 0.08


def test_a_poll_waits_until_the_one_before_is_handled(monkeypatch):
    monkeypatch.setattr(pacing, "_PATIENCE_SECONDS", 600)
    schedule = pacing.Schedule()

    with ThreadPoolExecutor(1) as threads:
        with schedule.handling():
            waiting = threads.submit(schedule.wait, 0)
            with pytest.raises(TimeoutError):
                waiting.result(0.1)
        waiting.result(60)


def test_a_poll_that_hangs_on_its_host_holds_up_no_other():
    schedule = pacing.Schedule()

    with ThreadPoolExecutor(1) as threads, schedule.handling():
        assert threads.submit(schedule.wait, 0).exception(60) is None


def test_more_busy_threads_than_the_pool_holds_leave_a_connection_for_the_rest(transactional_db):
    limit, may_end, served = threading.Semaphore(2), threading.Event(), []
    count = db.connection.pool.max_size + 2

    def hold_a_connection(_):
        with pacing.within(limit):
            turns = pacing.Turns()
            served.append(Host.objects.count())
            may_end.wait()
            db.connection.close()
            return turns.take_waited_seconds()

    db.connection.close()
    with ThreadPoolExecutor(count) as threads:
        waits = threads.map(hold_a_connection, range(count))
        try:
            until(lambda: len(served) >= 2)
            time.sleep(0.2)
            assert Host.objects.count() == served[0]
            assert len(served) == 2
        finally:
            may_end.set()

    assert len(served) == count
    assert max(waits) > 0.1
