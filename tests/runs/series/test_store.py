from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from django.db import connection, transaction
from django.utils import timezone

from runs import tasks
from runs.errors import Conflict
from runs.series import catalog, charts, export, store
from runs.series.models import Chunk, Head, HotRows
from runs.series.rows import Position, latest_rows, position, rows_after
from runs.series.storage import chunks
from runs.series.storage.columns import X
from runs.series.storage.reader import BLOCK_ROWS, Moved, readers
from tests.support.factories import make_run
from tests.support.rows import add_log, add_rows, batch_of, run_with

pytestmark = pytest.mark.django_db
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def counting(start, stop):
    return {"step": range(start, stop), "loss": np.arange(start, stop) / 7}


def block_sizes(log):
    chunks = Chunk.objects.filter(log=log, column=X).order_by("first_row")
    return list(chunks.values_list("size", flat=True))


def steps(run, metric="loss"):
    return list(charts.series(run, metric, width=100_000)["x"])


def in_another_connection(work):
    def closing():
        try:
            return work()
        finally:
            connection.close()

    pool = ThreadPoolExecutor(1)
    future = pool.submit(closing)
    pool.shutdown(wait=False)
    return future


def test_a_live_append_takes_three_queries_and_writes_no_chunk(django_assert_max_num_queries):
    row = {"step": 1} | {f"m{index}": index for index in range(200)}
    _, log = run_with([row])

    with django_assert_max_num_queries(3):
        store.append(log, batch_of([row]), arrived_at=NOON)

    assert (HotRows.objects.count(), Chunk.objects.count()) == (2, 0)


def test_hot_rows_are_compacted_when_a_block_is_full():
    run, log = run_with()

    for start in range(0, BLOCK_ROWS + 512, 512):
        add_rows(log, counting(start, start + 512))

    assert (block_sizes(log), HotRows.objects.count()) == ([BLOCK_ROWS], 1)
    assert steps(run) == list(range(BLOCK_ROWS + 512))


def test_wide_hot_rows_are_compacted_by_their_size(monkeypatch):
    monkeypatch.setattr(chunks, "HOT_BYTES", 10_000)
    _, log = run_with()

    for step in range(10):
        add_rows(log, [{"step": step} | {f"m{index}": index for index in range(100)}])

    assert (block_sizes(log), HotRows.objects.count()) == ([8], 2)


def test_a_slow_log_that_is_compacted_after_every_row_keeps_few_chunks():
    run, log = run_with()

    for step in range(100):
        add_rows(log, counting(step, step + 1))
        store.compact(log)

    assert len(block_sizes(log)) <= 6
    assert steps(run) == list(range(100))


@pytest.mark.parametrize(
    ("rows", "idle", "compacted"),
    [
        (100, timedelta(minutes=1), False),
        (100, timedelta(minutes=6), True),
        (3, timedelta(minutes=6), False),
        (3, timedelta(hours=7), True),
    ],
)
def test_the_periodic_task_compacts_idle_logs(rows, idle, compacted):
    run, _ = run_with(counting(0, rows))
    Head.objects.update(appended_at=timezone.now() - idle)

    tasks.compact_idle_logs()

    assert HotRows.objects.exists() != compacted
    assert steps(run) == list(range(rows))


def test_rows_that_do_not_follow_the_stored_ones_are_refused():
    _, log = run_with(counting(0, 3))
    log.rows = 2

    with pytest.raises(ValueError, match="3 stored rows"), transaction.atomic():
        store.append(log, batch_of(counting(2, 3)), arrived_at=None)


def test_a_new_step_key_moves_the_axis_and_keeps_every_row():
    run, log = run_with({"step": [1, 2, 1], "tokens": [10, 20, 30], "loss": [3, 2, 1]})
    add_rows(log, [{"step": 2, "tokens": 40, "loss": 0}], arrived_at=NOON)
    before = b"".join(export.json_lines(run))

    log.step_key = "tokens"
    log.save()
    store.rebuild(log)

    assert (steps(run), catalog.resume_count(log)) == ([10, 20, 30, 40], 0)
    assert catalog.names(run) == ["step", "loss"]
    assert b"".join(export.json_lines(run)) == before
    assert [row.arrived_at for row in latest_rows(run, count=2)] == [None, NOON]


def test_a_return_to_the_first_step_can_be_split_off():
    run, log = run_with(counting(5, 6000))
    add_rows(log, counting(3000, 3010))
    assert catalog.restart_row(log) is None
    add_rows(log, counting(5, 50) | {"new": range(45)})
    other, other_log = run_with(name="other")

    store.split(log, catalog.restart_row(log), other_log)

    assert (steps(run), steps(other)) == (list(range(5, 3010)), list(range(5, 50)))
    assert (catalog.names(run), catalog.names(other)) == (["loss"], ["loss", "new"])
    assert (catalog.restart_row(log), catalog.resume_count(other_log)) == (None, 0)


def test_a_cleared_log_starts_afresh():
    run, log = run_with(counting(0, 2000))
    add_rows(log, counting(2000, 2001))

    store.clear(log)
    log.rows = 0
    add_rows(log, [{"step": 1, "acc": 0.5}])

    assert [(metric.name, metric.count) for metric in catalog.metrics(run)] == [("acc", 1)]
    assert (Chunk.objects.count(), catalog.resume_count(log)) == (0, 0)


def test_deleting_a_run_deletes_its_points():
    run, log = run_with(counting(0, 2000))
    add_rows(log, counting(2000, 2001))

    run.delete()

    assert not (Chunk.objects.exists() or HotRows.objects.exists() or Head.objects.exists())


def test_a_position_counts_the_rows_of_every_log():
    run = make_run()
    empty = add_log(run, path="/empty")
    episodes = add_log(run, {"r": [1, 2, 3]}, path="/episodes", step_key="")
    train = add_log(run, counting(10, 12))

    now = position(run)

    assert now == Position({empty.pk: 0, episodes.pk: 3, train.pk: 2}, 11)
    assert Position.from_json(now.to_json()) == now


def test_rows_of_several_logs_come_once_each_in_the_order_that_they_arrived():
    run, first = run_with()
    second = add_log(run, path="/eval")
    for seconds, log in enumerate([first, second, first, second]):
        add_rows(log, [{"step": 9, "n": seconds}], NOON + timedelta(seconds=seconds))

    early = rows_after(run, Position(), limit=3)
    late = rows_after(run, Position().after(early), limit=3)

    assert [row.values["n"] for row in early + late] == [0, 1, 2, 3]


def test_a_reader_notices_that_a_compaction_moved_its_rows():
    run, log = run_with(counting(0, 10))
    [reader] = readers(run)

    store.compact(log)

    with pytest.raises(Moved):
        reader.table(0, 10)


@pytest.mark.django_db(transaction=True)
def test_reads_miss_no_row_while_another_connection_appends_and_compacts():
    run, log = run_with(counting(0, 1))

    def write():
        for step in range(1, 120):
            add_rows(log, counting(step, step + 1))
            if step % 2:
                store.compact(log)

    writing, seen = in_another_connection(write), 0
    while not writing.done():
        drawn = steps(run)
        assert drawn == list(range(len(drawn)))
        assert catalog.metrics(run)[0].count >= len(drawn) >= seen
        numbers = [row.number for row in rows_after(run, Position(), limit=999)]
        assert numbers == list(range(max(len(numbers), len(drawn))))
        seen = len(drawn)
    writing.result()

    assert steps(run) == list(range(120))


def test_an_export_goes_on_exactly_across_a_compaction():
    run, log = run_with(counting(0, 20_000))
    add_rows(log, counting(20_000, 20_010))
    expected = b"".join(export.json_lines(run))
    pieces = export.json_lines(run)
    first = next(pieces)

    add_rows(log, counting(20_010, 20_020))
    store.compact(log)

    assert first != expected
    assert first + b"".join(pieces) == expected


def test_an_export_fails_loudly_if_its_rows_are_taken_away():
    run, log = run_with(counting(0, 20_000))
    pieces = export.json_lines(run)
    next(pieces)

    store.clear(log)

    with pytest.raises(Conflict, match="during the export"):
        list(pieces)
