import os
import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.hosts.follower import refresh
from runs.logs import limits
from runs.series import catalog, rows
from runs.tailing import commit, rereading
from runs.tailing.log_watcher import LogWatcher
from runs.tailing.manage_logs import add_log
from tests.support.factories import make_user
from tests.support.polling import OpenFence, json_rows, poll


def test_a_log_that_does_not_exist_yet_is_waited_for(followed):
    log = followed.poll().log
    assert (log.modified_at, log.error, log.rows) == (None, "", 0)

    log = followed.append(json_rows([1, 2])).poll().log

    assert followed.rows() == [{"step": 1, "loss": 0.25}, {"step": 2, "loss": 0.5}]
    assert (log.format, log.step_key, log.caught_up, log.progress) == ("jsonl", "step", True, None)
    assert log.modified_at
    assert log.read_bytes == log.size_bytes == followed.path.stat().st_size


@pytest.mark.parametrize(
    ("first", "second", "row"),
    [
        (b'{"step":7,"loss":0.4', b"25}\n", {"step": 7, "loss": 0.425}),
        (b'{"step":7,"\xe6\x90', b'\x8d":0.425}\n', {"step": 7, "損": 0.425}),
        (b'{"step":7,"a":{"b":1}', b',"c":2}\n', {"step": 7, "a/b": 1, "c": 2}),
        (b"step,loss\n7,0.4", b"25\n", {"step": 7, "loss": 0.425}),
        (b'step,note,loss\n7,"a\n', b'b",0.425\n', {"step": 7, "loss": 0.425}),
        (b"step=7 loss=0.4", b"25\n", {"step": 7, "loss": 0.425}),
    ],
)
def test_a_half_written_row_is_read_once_it_is_complete(followed, first, second, row):
    assert followed.append(first).settle().rows() == []
    assert followed.append(second).poll().rows() == [row]
    assert (followed.log.bad_rows, followed.log.error) == (0, "")


def test_a_whole_object_needs_no_line_end_and_is_not_doubled_by_one(followed):
    assert followed.append(json_rows([1, 2])[:-1]).poll().steps() == [1, 2]
    assert followed.append(b"\noops\n" + json_rows([3])).poll().steps() == [1, 2, 3]
    assert followed.bad_lines() == [(3, "The line is not a JSON object.")]


def test_the_last_line_of_a_day_old_table_needs_no_line_end(followed):
    followed.write(b"step,loss\n1,0.5\n2,0.25")
    os.utime(followed.path, (time.time() - 90_000,) * 2)

    assert followed.poll().steps() == [1, 2]


def test_a_growing_table_is_not_taken_for_ended_when_its_hosts_clock_is_days_behind(followed):
    for age, data in enumerate([b"step,loss\n1,0.5\n", b"2,0.2", b"5\n"]):
        followed.append(data)
        os.utime(followed.path, (time.time() - 90_000 + age,) * 2)
        followed.poll()

    assert followed.rows()[1:] == [{"step": 2, "loss": 0.25}]


def test_a_slow_pattern_stops_its_log_until_it_is_changed(followed, monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.01)
    admin = make_user()
    rereading.reread(followed.log, line_pattern=r"^(a|aa)+(?P<n>\d)$", actor=admin)

    followed.write((b"a" * 80 + b"1!\n") * 100).poll().append(b"a2\n").poll()
    assert "takes too long" in followed.log.error

    rereading.reread(followed.log, line_pattern=r"(?P<n>\d)$", actor=admin)
    assert (followed.poll().rows(), followed.log.error) == ([{"n": 2}], "")


@pytest.mark.parametrize("later", [b"", json_rows([3])])
def test_zeros_that_become_data_at_the_same_size_and_time_are_read_once(followed, later):
    followed.write(json_rows([1]) + bytes(len(json_rows([2]))) + later).poll().poll()
    times = followed.path.stat()

    followed.write(json_rows([1, 2]) + later)
    os.utime(followed.path, ns=(times.st_atime_ns, times.st_mtime_ns))

    assert followed.poll().steps() == [1, 2, 3][: 3 if later else 2]
    assert followed.log.bad_rows == 0


@pytest.mark.parametrize("room", [22, 3 * limits.MIB])
def test_the_cursor_never_moves_past_zeros_at_the_end(followed, room):
    followed.write(json_rows([1]) + bytes(room)).settle()
    assert followed.log.read_bytes == len(json_rows([1]))

    assert followed.write(json_rows([1, 2]) + bytes(room)).poll().steps() == [1, 2]
    assert not followed.log.backfill_path


@pytest.mark.parametrize("before", [[], [1]])
@pytest.mark.parametrize("hole", [30, 2 * limits.MIB, 40 * limits.MIB])
def test_a_lasting_hole_is_passed_with_one_notice(followed, before, hole):
    followed.write(json_rows(before) + bytes(hole) + json_rows([90])).settle()

    assert followed.steps() == [*before, 90]
    assert [(line, "hole" in reason) for line, reason in followed.bad_lines()] == [
        (len(before) + 1, True)
    ]


def test_a_hole_is_passed_while_the_trainer_keeps_writing(followed):
    followed.write(json_rows([1]) + bytes(30))
    for step in range(2, 8):
        followed.append(json_rows([step])).poll()

    assert followed.steps() == list(range(1, 8))


def test_a_restart_in_the_middle_of_a_table_keeps_its_header(followed):
    followed.write(b"step,loss\n1,0.9\n").poll().restart().append(b"2,0.8\n").poll()

    assert followed.rows() == [{"step": 1, "loss": 0.9}, {"step": 2, "loss": 0.8}]


def test_a_line_over_the_limit_is_refused_alone(followed):
    def line(step, length):
        return json_rows([step], text="x" * (length - len(json_rows([step], text="")) + 1))

    followed.write(line(1, limits.LINE_BYTES) + line(2, 2 * limits.LINE_BYTES) + json_rows([3]))

    assert followed.settle().steps() == [1, 3]
    assert followed.bad_lines() == [(2, "The line is longer than the limit of 16 MiB.")]


def test_the_limit_on_metrics_holds_across_a_runs_logs_and_restarts(
    followed, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "METRICS", 3)
    followed.write(json_rows([1], a=1)).poll().restart()
    (tmp_path / "eval.log").write_bytes(json_rows([1], b=1, c=1))
    other = add_log(followed.run, str(tmp_path / "eval.log"))

    followed.poll()

    assert catalog.stored_names(followed.run.pk) == {"step", "loss", "a", "b"}
    assert "limit of 3 metrics" in other.bad_lines.get().reason


def test_a_binary_file_is_refused_by_name_until_it_is_a_log(followed):
    followed.write(b"PK\x03\x04" + os.urandom(500)).settle()
    assert (
        followed.log.error
        == f"{followed.path} is a binary file (zip, Excel or PyTorch), not a log."
    )

    assert followed.write(json_rows([1])).poll().steps() == [1]
    assert followed.log.error == ""


def test_a_folder_is_refused_with_its_cause(followed):
    followed.path.mkdir()

    assert str(followed.path) in followed.poll().log.error


def test_only_the_latest_bad_lines_are_kept_and_none_of_their_text(followed):
    followed.write(json_rows([1]) + b"hf_token is dummy-one\n" * 150 + json_rows([2])).poll()

    kept = followed.bad_lines()
    assert followed.steps() == [1, 2]
    assert followed.log.bad_rows == 150
    assert [line for line, _ in kept] == list(range(52, 152))
    assert "dummy" not in str([kept, followed.log.cursor])


def test_only_rows_read_live_get_an_arrival_time(followed):
    followed.write(json_rows([1])).poll().append(json_rows([2])).poll()
    refresh(followed.run.host_id)
    followed.append(json_rows([3])).poll()
    followed.run.host.__class__.objects.update(watched_since=None, polled_at=None)
    followed.restart().append(json_rows([4])).poll()

    latest = rows.latest_rows(followed.run, count=4)
    assert [row.arrived_at is not None for row in latest] == [False, True, True, False]


def test_a_step_key_that_turns_up_later_places_the_earlier_rows_again(followed):
    followed.write(b'{"seed": 3}\n').poll()
    assert followed.log.step_key == ""

    followed.append(b'{"iter": 50, "loss": 1}\n').poll()

    assert followed.log.step_key == "iter"
    assert rows.position(followed.run).step == 50


def test_a_poll_with_nothing_new_makes_no_query_and_an_append_makes_few(followed):
    followed.write(json_rows([1]) + b'{"step": 2, "lo')
    watcher = LogWatcher(followed.run, OpenFence())
    poll(watcher)

    with CaptureQueriesContext(connection) as idle:
        poll(watcher)
    followed.append(b'ss": 0.5}\n')
    with CaptureQueriesContext(connection) as busy:
        poll(watcher)

    assert len(idle) == 0
    assert len([query for query in busy if "SAVEPOINT" not in query["sql"]]) <= 4
    assert followed.steps() == [1, 2]


def test_a_follower_that_was_overtaken_stores_nothing_twice(followed):
    followed.write(json_rows([1]))
    first, second = (LogWatcher(followed.run, OpenFence()) for _ in range(2))

    poll(first)
    poll(second)
    followed.append(json_rows([2]))
    poll(second)
    poll(first)

    assert followed.steps() == [1, 2]


def test_the_cursor_stays_where_the_rows_could_not_be_stored(followed, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    followed.write(json_rows([1])).poll().append(json_rows([2]))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(commit.store, "append", full_disk)
        poll(LogWatcher(followed.run, OpenFence()))

    assert followed.poll().steps() == [1, 2]
