import re
import threading
import time
from contextlib import closing
from datetime import timedelta

import pytest
from django import db as database
from django.db import transaction
from django.utils import timezone

from runs import tasks
from runs.hosts import follower, leases, registry, watchers
from runs.hosts.follower import refresh
from runs.hosts.leases import Lease, LeaseLost
from runs.hosts.models import Host
from runs.models import Run
from runs.remote.files import Read, Span
from runs.remote.local import LocalFiles
from runs.series.rows import Position, rows_after
from tests.stack.wait import until
from tests.support.factories import make_run
from tests.support.polling import Followed, Poller, json_rows, poll_once


class Reader:
    """Keeps the text of each run's output file, as read at each poll."""

    seen = None

    def __init__(self, run, fence):
        self.run = run

    def plan_reads(self):
        return [Read(self.run.output_path, (Span(0, 100),))]

    def handle_results(self, results, files):
        self.seen.setdefault(self.run.name, []).append(results[0].parts[0].decode())


class Picky(Reader):
    def handle_results(self, results, files):
        int(results[0].parts[0])


@pytest.fixture
def seen(settings):
    settings.RUN_WATCHERS = [f"{__name__}.Picky", f"{__name__}.Reader"]
    Reader.seen = {}
    return Reader.seen


@pytest.fixture
def writing(tmp_path):
    def run_that_wrote(name, text, **fields):
        (tmp_path / name).write_text(text)
        return make_run(name, output_path=str(tmp_path / name), **fields)

    return run_that_wrote


@pytest.fixture
def followed():
    """Follow a host in a thread, as a worker does."""
    threads = []

    def work(host):
        with closing(database.connection):
            follower.follow(host.pk)

    def start(host):
        threads.append(threading.Thread(target=work, args=[host]))
        threads[-1].start()
        return threads[-1]

    yield start
    leases.revoke(Host.objects.all())
    for thread in threads:
        thread.join()


def fresh(host):
    return Host.objects.get(pk=host.pk)


def test_each_run_gets_its_own_results_and_archived_runs_none(pod, seen, writing):
    writing("a", "1", host=pod)
    writing("b", "2", host=pod)
    writing("archived", "3", host=pod, archived=True)
    assert not pod.is_current

    poll_once(pod)

    assert seen == {"a": ["1"], "b": ["2"]}
    assert fresh(pod).is_current


def test_a_failing_watcher_is_recorded_and_stops_no_other(db, seen, writing, tmp_path, monkeypatch):
    monkeypatch.setattr(watchers, "RETRY_SECONDS", 0)
    bad, good = writing("bad", "a secret"), writing("good", "2")
    follower = Poller(bad.host)

    follower.poll()

    host = fresh(bad.host)
    assert seen == {"bad": ["a secret"], "good": ["2"]}
    assert "unexpected error" in host.watcher_error(bad.pk)
    assert not any(word in host.watcher_error(bad.pk) for word in ("secret", "Picky", "ValueError"))
    assert not host.watcher_error(good.pk)

    (tmp_path / "bad").write_text("1")
    follower.poll()

    assert not fresh(host).watcher_error(bad.pk)


@pytest.mark.parametrize(
    ("condition", "said"),
    [("disk_full", "is full.*Free some space"), ("out_of_memory", "database refused to store")],
)
def test_a_database_that_cannot_store_rows_is_named_and_no_row_is_lost(
    db, tmp_path, monkeypatch, condition, said
):
    monkeypatch.setattr(watchers, "RETRY_SECONDS", 0)
    log = Followed(tmp_path / "log.jsonl").write(json_rows([1, 2]))
    with database.connection.cursor() as cursor:
        cursor.execute(f"""
            CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN RAISE {condition}; END';
            CREATE TRIGGER refuse BEFORE UPDATE ON tailing_log EXECUTE FUNCTION refuse()""")
        log.follower.poll()
        error = fresh(log.run.host).watcher_error(log.run.pk)
        cursor.execute("DROP FUNCTION refuse CASCADE")

    assert re.search(said, error) and not re.search("Watcher|Error", error)
    assert log.poll().steps() == [1, 2]


class Counted(Reader):
    def __init__(self, run, fence):
        super().__init__(run, fence)
        self.seen.setdefault("made", []).append(run.name)


def test_a_refresh_makes_new_watchers_for_the_runs_that_it_names(db, seen, writing, settings):
    settings.RUN_WATCHERS = [f"{__name__}.Counted"]
    first, second = writing("a", "1"), writing("b", "2")
    follower = Poller(first.host)

    def made_after(*run_ids):
        seen.clear()
        for run_id in run_ids:
            refresh(first.host_id, run_id)
        follower.poll()
        return sorted(seen.get("made", []))

    assert made_after() == ["a", "b"]
    assert made_after(second.pk, writing("c", "3").pk) == ["b", "c"]
    assert made_after(second.pk, None) == ["a", "b", "c"]
    assert made_after(first.pk, *[second.pk] * 200) == ["a", "b", "c"]
    Run.objects.filter(pk=first.pk).update(archived=True)
    assert made_after(first.pk) == []
    assert sorted(seen) == ["b", "c"]


def test_a_quiet_poll_makes_no_query_but_the_renewals(db, seen, writing, django_assert_num_queries):
    follower = Poller(writing("a", "1").host)
    follower.poll()

    with django_assert_num_queries(2):
        follower.poll()


def test_a_lost_connection_is_caught_up_with_no_row_doubled(pod, sshd, settings, tmp_path):
    settings.RUN_WATCHERS = ["runs.tailing.log_watcher.LogWatcher"]
    log = tmp_path / "log"
    log.write_text('{"step": 0, "loss": 1}\n')
    run = make_run(logs=[log], host=pod)
    with closing(Poller(pod)) as follower:
        follower.poll()
        before = fresh(pod)

        sshd.stop()
        for step in range(1, 6):
            log.write_text(f'{log.read_text()}{{"step": {step}, "loss": 1}}\n')
            follower.poll()
        down = fresh(pod)
        sshd.start()
        follower.poll()

    assert (down.connection, down.is_current) == ("unreachable", False)
    assert "connection refused" in down.trouble
    rows = rows_after(run, Position({}, None), limit=100)
    assert [row.step for row in rows] == [0, 1, 2, 3, 4, 5]
    assert [row.arrived_at for row in rows] == [None] * 6
    (gap,) = pod.gaps.all()
    assert (gap.cause, gap.start) == ("host", before.attempted_at)
    assert gap.end == fresh(pod).watched_since


def test_a_new_host_key_stops_all_reading_until_it_is_trusted(pod, sshd, seen, writing):
    writing("a", "1", host=pod)
    sshd.rekey()

    poll_once(pod)

    assert (fresh(pod).connection, seen) == ("new_key", {})
    assert sshd.fingerprint in fresh(pod).error

    poll_once(registry.add("pod", sshd.line, trust=sshd.fingerprint, actor=None).host)

    assert (fresh(pod).connection, seen) == ("connected", {"a": ["1"]})


def test_a_sleep_is_tailboards_gap_even_though_it_broke_the_connection(pod, sshd, monkeypatch):
    with closing(Poller(pod)) as follower:
        follower.poll()
        asleep_at = fresh(pod).attempted_at
        sshd.drop_connections()
        real_now = timezone.now
        monkeypatch.setattr(timezone, "now", lambda: real_now() + timedelta(hours=8))
        assert not fresh(pod).is_current

        follower.poll()
        follower.poll()

    own, hosts = pod.gaps.order_by("start")
    assert (own.cause, own.start, round(own.seconds / 3600)) == ("tailboard", asleep_at, 8)
    assert (hosts.cause, hosts.start) == ("host", own.end)
    assert fresh(pod).is_current


def test_a_quick_change_of_follower_is_no_gap(db):
    host = Host.objects.local()
    poll_once(host)
    since = fresh(host).watched_since

    poll_once(host)

    assert fresh(host).watched_since == since
    assert not host.gaps.exists()


def test_idle_and_finished_runs_are_polled_less_until_a_file_changes(db, seen, writing, tmp_path):
    def polls(run, seconds, start):
        of_run = watchers.RunWatchers(run, None, changed_at=start)
        times = []
        for second in range(seconds):
            if second == 400:
                (tmp_path / run.name).write_text("2")
            if of_run.is_due(start + second):
                times.append(second)
                results = iter(LocalFiles().read_many(of_run.plan_reads(start + second)))
                watchers.run_together([of_run.handle_results(results, None)])
        return times

    idle = polls(writing("idle", "1"), 405, time.monotonic())
    finished = polls(writing("finished", "1", activity="finished"), 60, time.monotonic())

    assert idle == [*range(301), *range(303, 403, 3), 403, 404]
    assert finished == [*range(21), 35, 50]


def test_a_lease_is_taken_only_once_it_has_run_out(db):
    host = Host.objects.local()
    first, second = Lease(host.pk), Lease(host.pk)
    assert first.claim()
    assert not second.claim()
    first.hold()

    Host.objects.update(lease_until=timezone.now() - timedelta(seconds=1))

    assert second.claim()
    with pytest.raises(LeaseLost):
        first.hold()
    with pytest.raises(LeaseLost):
        first.write(error="late")


def in_another_session(call):
    results = []

    def work():
        with closing(database.connection), database.connection.cursor() as cursor:
            cursor.execute("SET lock_timeout = 200")
            try:
                results.append(call())
            except database.OperationalError:
                results.append("blocked")
            cursor.execute("RESET lock_timeout")

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    return results[0]


def test_a_fenced_transaction_holds_off_a_takeover_but_no_renewal(transactional_db):
    lease = Lease(Host.objects.local().pk)
    lease.claim()
    before = timezone.now() - timedelta(seconds=1)
    Host.objects.update(lease_until=before)

    with transaction.atomic():
        lease.hold()
        assert in_another_session(Lease(lease.host_id).claim) == "blocked"
        in_another_session(lambda: leases.renew([lease]))

    assert Host.objects.get().lease_until > before


def test_a_long_transaction_on_one_host_holds_up_no_others_renewal(transactional_db):
    busy, other = Lease(Host.objects.local().pk), Lease(Host.objects.create(name="other").pk)
    assert busy.claim() and other.claim()
    other.polled_at = timezone.now()

    with transaction.atomic():
        follower.refresh(busy.host_id)
        assert in_another_session(lambda: leases.renew([busy, other])) != "blocked"

    assert Host.objects.get(name="other").polled_at == other.polled_at
    assert not busy.lost


def test_a_new_run_does_not_wait_for_a_long_interval(transactional_db, seen, writing, followed):
    host = Host.objects.local()
    registry.set_interval(host, 600, actor=None)
    thread = followed(host)
    until(lambda: fresh(host).is_current)

    writing("a", "1")
    follower.refresh(host.pk)

    until(lambda: seen)
    registry.pause(host, actor=None)
    until(lambda: not thread.is_alive())
    assert not leases.unfollowed().exists()


def test_a_frozen_host_delays_no_other(transactional_db, pod, sshd, seen, writing, followed):
    writing("frozen", "1", host=pod)
    healthy = writing("healthy", "1")
    followed(pod)
    until(lambda: seen)

    sshd.freeze()
    polls_before = len(seen["frozen"])
    followed(healthy.host)

    until(lambda: len(seen.get("healthy", [])) >= 3)
    assert len(seen["frozen"]) <= polls_before + 1
    assert not leases.unfollowed().exists()
    sshd.thaw()


class Stuck(Reader):
    released = threading.Event()

    def handle_results(self, results, files):
        self.released.wait()


def test_a_stuck_follower_gives_its_host_up(
    transactional_db, settings, writing, followed, monkeypatch
):
    settings.RUN_WATCHERS = [f"{__name__}.Stuck"]
    monkeypatch.setattr(leases, "STUCK_SECONDS", 0.5)
    monkeypatch.setattr(leases, "TERM", timedelta(seconds=2))
    host = writing("a", "1").host
    try:
        followed(host)
        until(lambda: fresh(host).connection == "connected")

        until(lambda: leases.unfollowed().exists())
    finally:
        Stuck.released.set()


def test_hosts_beyond_the_threads_are_told_and_not_asked_for_again(db):
    with tasks.current_app.connection_or_acquire() as broker:
        broker.default_channel.queue_purge("follow")
    for name in ("a", "b"):
        Host.objects.create(name=name, lease_until=timezone.now() - timedelta(seconds=20))

    tasks.start_followers()
    tasks.start_followers()

    assert tasks.waiting_requests() == 3  # The third is for the host `local`.
    assert "start another worker" in Host.objects.get(name="a").trouble


def test_a_host_that_no_worker_polls_is_not_said_to_be_connecting(db):
    host = Host.objects.create(name="a", lease_until=timezone.now() - timedelta(minutes=4))

    assert host.state == "unknown"


def test_the_local_host_is_polled_before_anyone_lists_the_hosts(db, monkeypatch):
    monkeypatch.setattr(tasks, "waiting_requests", lambda: 0)
    monkeypatch.setattr(follower, "start", lambda pk: poll_once(Host.objects.get(pk=pk)))

    tasks.start_followers()

    assert [(host.name, host.state) for host in Host.objects.listed()] == [("local", "connected")]
