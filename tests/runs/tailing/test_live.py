"""The one statement that stores a live row, and whatever can happen between two of them."""

import pytest

from runs.series import catalog, store
from runs.series.models import Head
from runs.series.summary import summaries
from runs.tailing.log_watcher import LogWatcher
from tests.support.polling import Followed, OpenFence, json_rows, poll

NOT_DERIVED = ("_state", "log_id", "appended_at", "pace_marks")


def one_at_a_time(followed, lines):
    for line in lines:
        followed.append(line).poll()
    return followed


def test_a_plain_row_takes_one_query(followed, django_assert_num_queries):
    watcher = LogWatcher(followed.run, OpenFence())
    for step in range(3):
        followed.append(json_rows([step]))
        poll(watcher)
    followed.append(json_rows([3, 4]))

    with django_assert_num_queries(1):
        poll(watcher)

    assert followed.steps() == [0, 1, 2, 3, 4]
    assert followed.log.read_bytes == followed.path.stat().st_size


@pytest.fixture
def three(followed, tmp_path):
    """Three runs with live rows on one host. The last one's follower holds the lease."""
    runs = [followed, *(Followed(tmp_path / f"{name}.log") for name in ("b", "c"))]
    for step in range(3):
        for each in runs:
            each.append(json_rows([step]))
        runs[-1].poll()
    return runs


def test_the_rows_of_a_hosts_runs_share_one_query(three, django_assert_num_queries):
    three[0].append(json_rows([3]))
    three[1].append(json_rows([3, 1]))
    three[2].append(b'{"step": 3, "loss": NaN}\n')

    with django_assert_num_queries(1):
        three[-1].follower.step(everything=True)

    assert [each.steps()[3:] for each in three] == [[3], [3, 1], [3]]
    heads = [(head.resumes, head.turned_non_finite) for head in Head.objects.order_by("log")]
    assert heads == [(0, False), (1, False), (0, True)]


def test_a_log_that_changed_meanwhile_is_stored_apart_from_the_others(three):
    store.compact(three[1].log)
    for each in three:
        each.append(json_rows([3]))

    three[-1].poll()

    assert [each.steps() for each in three] == [[0, 1, 2, 3]] * 3


def test_rows_stored_one_by_one_leave_the_head_that_they_would_together(followed, tmp_path):
    lines = [
        *(json_rows([step]) for step in (1, 2, 3, 4, 2, 3)),
        b'{"step": 4, "loss": NaN}\n',
        b"not a row\n",
        json_rows([5], accuracy=0.5),
        *(json_rows([step]) for step in (6, 1, 2)),
    ]
    singly = vars(one_at_a_time(followed.poll(), lines).log.head)
    whole = Followed(tmp_path / "whole.log").poll()
    together = vars(whole.write(b"".join(lines)).poll().log.head)

    assert (singly["rows"], singly["resumes"], singly["turned_non_finite"]) == (11, 2, True)
    for name in together.keys() - NOT_DERIVED:
        assert singly[name] == together[name], name


def test_a_compaction_between_two_rows_loses_and_doubles_none(followed):
    for step in range(9):
        followed.append(json_rows([step])).poll()
        if step % 3 == 2:
            store.compact(followed.log)
    followed.append(json_rows([9])).poll()

    assert followed.rows() == [{"step": step, "loss": step / 4} for step in range(10)]
    assert Head.objects.get().sealed_rows == 9
    assert [metric.count for metric in catalog.metrics(followed.run)] == [10]


def test_a_main_metric_chosen_between_two_rows_gets_the_next_one(followed):
    one_at_a_time(followed, [json_rows([step], score=step * 10) for step in range(4)])
    followed.run.main_metric = "score"
    summaries([followed.run])

    followed.append(json_rows([4], score=40)).poll()

    assert summaries([followed.run])[followed.run.pk].sparkline == [0, 10, 20, 30, 40]


@pytest.mark.parametrize("rows", [1, 5])
def test_a_full_hot_table_is_compacted(followed, monkeypatch, rows):
    monkeypatch.setattr("runs.series.storage.chunks.BLOCK_ROWS", 32)

    one_at_a_time(followed, [json_rows(range(at, at + rows)) for at in range(0, 40, rows)])

    assert followed.steps() == list(range(40))
    assert Head.objects.get().sealed_rows >= 30
