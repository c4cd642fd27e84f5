from datetime import timedelta

import psutil
import pytest
import redis
from django.conf import settings
from django.utils import timezone

from runs.hosts.models import Host
from runs.series import rows
from runs.tailing import backfill, log_watcher
from runs.tailing.models import Log
from tests.support.polling import Followed, json_rows

ROWS = 50_000


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(backfill, "SLICE_BYTES", 300_000)


def test_a_long_log_is_read_over_ssh_with_no_arrival_times(followed, sshd, tmp_path):
    host = Host.objects.create(name="pod", line=sshd.line, key=" ".join(sshd.host_key.split()[:2]))
    remote = Followed(tmp_path / "remote.log", host).poll().write(json_rows(range(ROWS)))

    assert 0 < remote.poll().log.progress < 0.1
    sshd.stop()
    backfill.backfill(remote.log.pk)
    assert remote.log.error.startswith("Reading the log's history is paused")
    sshd.start()
    backfill.backfill(remote.log.pk)

    assert (remote.log.progress, remote.log.caught_up, remote.log.error) == (None, True, "")
    assert not any(row.arrived_at for row in rows.latest_rows(remote.run, count=ROWS))
    assert remote.restart().append(json_rows([ROWS])).poll().steps() == list(range(ROWS + 1))
    remote.follower.close()


def test_a_backfill_shows_its_progress_and_gives_others_their_turn(followed, monkeypatch):
    monkeypatch.setattr(backfill, "TURN_SECONDS", 0)
    followed.write(json_rows(range(ROWS))).poll()

    shares = []
    while (share := followed.log.progress) is not None:
        shares.append(share)
        backfill.backfill(followed.log.pk)

    assert len(shares) > 3
    assert shares == sorted(set(shares))
    assert followed.steps() == list(range(ROWS))


def test_a_second_process_parses_a_long_log_and_ends_with_each_turn(followed, monkeypatch):
    monkeypatch.setattr(backfill, "OWN_PROCESS_BYTES", 0)
    followed.write(json_rows(range(ROWS)) + b"{torn\n").poll()
    before = psutil.Process().children()

    for turn_seconds in (0, 30):
        assert followed.log.progress is not None
        monkeypatch.setattr(backfill, "TURN_SECONDS", turn_seconds)
        backfill.backfill(followed.log.pk)
        assert set(psutil.Process().children()) <= set(before)

    assert followed.log.caught_up
    assert followed.steps() == list(range(ROWS))
    assert [line for line, _ in followed.bad_lines()] == [ROWS + 1]


def test_a_killed_workers_backfill_is_taken_over_once_its_lease_ends(followed):
    before = followed.write(json_rows(range(ROWS))).poll().log.rows
    Log.objects.update(backfill_until=timezone.now() + timedelta(minutes=1))
    backfill.backfill(followed.log.pk)
    assert followed.log.rows == before

    Log.objects.update(backfill_until=timezone.now() - timedelta(minutes=1))
    backfill.backfill(followed.log.pk)

    assert followed.log.rows == ROWS


def test_the_follower_asks_again_after_redis_lost_the_request(
    followed, monkeypatch, django_capture_on_commit_callbacks
):
    broker = redis.Redis.from_url(settings.CELERY_BROKER_URL.replace("redis+socket", "unix"))
    monkeypatch.setattr(log_watcher, "_ASK_AGAIN_SECONDS", 0)
    followed.write(json_rows(range(ROWS))).poll()
    broker.flushall()

    with django_capture_on_commit_callbacks(execute=True):
        followed.poll()

    assert broker.llen("backfill") == 1
