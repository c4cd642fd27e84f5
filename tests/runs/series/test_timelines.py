from datetime import timedelta

import pytest
from django.utils import timezone

from runs.hosts.models import Host
from runs.series import catalog, store, timelines
from runs.series.charts.query import ChartRange
from runs.series.models import Chunk, Head, HotRows, Timeline
from runs.series.rows import position
from runs.series.summary import summaries
from tests.support.factories import make_run

pytestmark = pytest.mark.django_db
START = timezone.now().replace(microsecond=0) - timedelta(days=9)


@pytest.fixture
def timeline(monkeypatch):
    monkeypatch.setattr(timelines, "_HOT_ROWS", 8)
    monkeypatch.setattr("runs.series.storage.chunks.BLOCK_ROWS", 32)
    return Timeline.objects.create(host=Host.objects.create(name="pod"))


def fill(timeline, hours, name="heat"):
    for hour in hours:
        timelines.append(timeline, START + timedelta(hours=hour), {name: hour, "unknown": None})


def values(timeline, name="heat"):
    return [y for line in timelines.lines(timeline, [name], ChartRange()) for y in line["y"]]


def test_readings_come_back_from_chunks_and_hot_rows(timeline):
    fill(timeline, range(20))

    assert (Chunk.objects.exists(), HotRows.objects.count()) == (True, 4)
    assert values(timeline) == list(range(20))
    assert timelines.names(timeline) == ["heat"]
    recent = timelines.points_since(timeline, "heat", START + timedelta(hours=13))
    assert recent.values.tolist() == list(range(13, 20))


def test_a_clock_that_goes_back_loses_no_reading(timeline):
    fill(timeline, [1, 5, 2, 6])

    assert values(timeline) == [1, 5, 2, 6]


def test_readings_are_no_rows_of_a_run(timeline):
    run = make_run("run", host=timeline.host)
    fill(Timeline.objects.create(host=run.host, run=run), range(3))
    Head.objects.update(appended_at=START)
    store.compact_idle()

    assert (catalog.names(run), position(run).rows, summaries([run])[run.pk].rows) == ([], {}, 0)


def test_old_readings_expire_and_new_ones_still_follow(timeline):
    fill(timeline, range(8), "gone")
    fill(timeline, range(8, 30))

    timelines.expire(START + timedelta(hours=18))
    fill(timeline, range(30, 50))

    assert values(timeline) == list(range(16, 50))
    assert values(timeline, "gone") == []


@pytest.mark.parametrize("how", ["expiry", "removal of the host"])
def test_nothing_is_left_of_a_timeline(timeline, how):
    fill(timeline, range(10))

    if how == "expiry":
        timelines.expire(timezone.now())
    else:
        timeline.host.delete()

    assert not any(model.objects.exists() for model in (Timeline, Head, Chunk, HotRows))
