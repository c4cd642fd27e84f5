import json
import os
import shutil
import time

import pytest

from runs.series import catalog
from runs.tailing.backfill import backfill
from tests.support.polling import json_rows


def beside(followed, name):
    return followed.path.with_name(name)


@pytest.mark.parametrize("name", ["metrics.log.1", "old.jsonl"])
def test_rotation_keeps_the_old_files_last_rows(followed, name):
    followed.write(json_rows([1, 2])).poll().append(json_rows([3]))
    followed.path.rename(beside(followed, name))

    followed.write(json_rows([4])).settle()

    assert followed.steps() == [1, 2, 3, 4]
    assert followed.segments() == [(0, ""), (3, "rotated")]
    assert catalog.resume_count(followed.log) == 0


def test_a_renamed_file_is_followed_until_a_new_one_has_rows(followed):
    followed.write(json_rows([1])).poll()
    with followed.path.open("ab", buffering=0) as writer:
        followed.path.rename(beside(followed, "metrics.log.1"))
        writer.write(json_rows([2]))
        assert followed.poll().steps() == [1, 2]

        followed.write(b"").restart()
        writer.write(json_rows([3]))
        assert followed.poll().steps() == [1, 2, 3]

    assert followed.write(json_rows([4])).settle().steps() == [1, 2, 3, 4]


def test_several_rotations_between_polls_lose_nothing(followed):
    followed.write(json_rows([1])).poll().append(json_rows([2]))
    followed.path.rename(beside(followed, "metrics.log.3"))
    beside(followed, "metrics.log.2").write_bytes(json_rows([3]))
    beside(followed, "metrics.log.1").write_bytes(json_rows([4]))

    assert followed.write(json_rows([5])).settle().steps() == [1, 2, 3, 4, 5]


def test_files_numbered_upwards_are_not_read_twice_even_within_one_second(followed):
    second = int(time.time())
    for step in range(1, 5):
        followed.write(json_rows([step]))
        os.utime(followed.path, (second, second))
        followed.settle().path.rename(beside(followed, f"metrics.log.{step}"))
    beside(followed, "metrics.log.5").write_bytes(json_rows([5]))
    os.utime(beside(followed, "metrics.log.5"), (second + 1, second + 1))

    assert followed.write(json_rows([6])).settle().steps() == [1, 2, 3, 4, 5, 6]


def test_a_copy_and_truncate_rotation_keeps_the_last_rows(followed):
    followed.write(b"step,loss\n1,0.5\n").poll().append(b"2,0.4")
    shutil.copy(followed.path, beside(followed, "metrics.log.1"))

    assert followed.write(b"step,loss\n3,0.3\n").settle().steps() == [1, 2, 3]


def test_a_row_cut_off_by_rotation_is_counted(followed):
    followed.write(json_rows([1]) + b'{"step": 2, "lo').poll()
    followed.path.rename(beside(followed, "metrics.log.1"))

    assert followed.write(json_rows([3])).settle().steps() == [1, 3]
    assert followed.bad_lines() == [(2, "The file ended in the middle of a row.")]


def test_a_long_rotated_file_is_backfilled_before_the_new_one(followed):
    followed.write(json_rows([0])).poll().append(json_rows(range(1, 50_000)))
    followed.path.rename(beside(followed, "metrics.log.1"))
    followed.write(json_rows([50_000])).settle()

    assert followed.steps() == list(range(50_001))


def test_another_log_with_the_same_header_is_not_taken_for_the_old_file(followed):
    followed.write(b"step,loss\n1,0.5\n").poll()
    beside(followed, "eval.log").write_bytes(b"step,loss\n1,0.7\n2,0.6\n")

    assert followed.write(b"step,loss\n5,0.1\n").settle().steps() == [1, 5]


def test_an_overwritten_file_is_a_new_segment_and_the_old_rows_stay(followed):
    followed.write(json_rows([1, 2, 3])).poll().write(json_rows(range(11, 21))).poll()

    assert followed.steps() == [1, 2, 3, *range(11, 21)]
    assert followed.segments() == [(0, ""), (3, "replaced")]


def test_a_change_just_before_the_cursor_is_noticed_behind_an_equal_head(followed):
    followed.write(json_rows(range(100))).poll().write(json_rows([*range(99), 100, 101])).poll()

    assert followed.segments() == [(0, ""), (100, "replaced")]


def test_a_truncated_file_is_a_new_segment_and_resumes_go_on_across_it(followed):
    followed.write(json_rows([1, 2, 3])).poll().write(json_rows([2], fresh=1)).settle()

    assert followed.steps() == [1, 2, 3, 2]
    assert followed.segments() == [(0, ""), (3, "truncated")]
    assert catalog.resume_count(followed.log) == 1


def test_a_deleted_file_keeps_its_rows_and_its_successor_may_have_another_format(followed):
    followed.write(json_rows([1])).poll().path.unlink()
    assert (followed.settle().steps(), followed.log.modified_at) == ([1], None)

    followed.write(b"step,loss\n2,0.5\n").settle()

    assert (followed.steps(), followed.log.format) == ([1, 2], "csv")


@pytest.mark.parametrize("seen_bytes", [None, 0, 10, 1500])
def test_an_identical_copy_adds_nothing_twice_even_if_seen_half_done(followed, seen_bytes):
    data = json_rows(range(100))
    followed.write(data).poll().path.unlink()
    if seen_bytes is not None:
        followed.write(data[:seen_bytes])

    followed.poll().poll().write(data + json_rows([100])).poll()

    assert followed.steps() == list(range(101))
    assert followed.segments() == [(0, "")]


def test_zeros_shown_for_a_moment_in_place_of_read_bytes_are_no_replacement(followed):
    data = json_rows(range(10))
    followed.write(data).poll().write(bytes(40) + data[40:]).poll()

    assert followed.write(data).settle().steps() == list(range(10))


def test_a_table_rewritten_with_a_new_column_adds_only_its_new_rows(followed):
    followed.write(b"loss,step\n0.5,1\n0.4,2\n").poll()

    followed.write(b"loss,step,val\n0.5,1,\n").poll()
    followed.write(b"acc,loss,step,val\n,0.5,1,\n,0.4,2,\n0.9,,2,0.7\n").settle()
    followed.append(b",0.3,3,\n").poll()

    assert followed.steps() == [1, 2, 2, 3]
    assert followed.rows()[2] == {"step": 2, "acc": 0.9, "val": 0.7}
    assert followed.segments() == [(0, "")]


def test_a_table_rewritten_with_other_numbers_is_a_new_segment(followed):
    followed.write(b"step,loss\n1,0.5\n2,0.4\n").poll()
    followed.write(b"step,loss\n1,0.4\n2,0.5\n3,0.1\n").settle()

    assert followed.segments() == [(0, ""), (2, "replaced")]


def trainer_state(steps, loss=1.0):
    history = [{"loss": loss / step, "step": step} for step in steps]
    state = {"global_step": steps[-1], "log_history": history, "max_steps": 100}
    return json.dumps(state, indent=2).encode() + b"\n"


def test_a_trainer_state_that_is_rewritten_whole_adds_only_its_new_entries(followed):
    followed.write(trainer_state([1, 2])).poll()

    assert followed.write(trainer_state([1, 2, 3])[:-40]).poll().steps() == [1, 2]
    assert followed.write(trainer_state([1, 2, 3])).settle().steps() == [1, 2, 3]
    assert followed.restart().write(trainer_state([1, 2, 3, 4])).poll().steps() == [1, 2, 3, 4]
    assert (followed.segments(), followed.log.error) == ([(0, "")], "")


def test_another_runs_trainer_state_is_a_new_segment(followed):
    followed.write(trainer_state([1, 2])).poll().write(trainer_state([1, 2, 3], loss=2.0)).settle()

    assert followed.segments() == [(0, ""), (2, "replaced")]


def test_a_document_that_stays_broken_says_so(followed):
    followed.write(trainer_state([1, 2])[:-40]).settle()

    assert "is incomplete or invalid JSON" in followed.log.error


def test_a_file_replaced_during_a_backfill_is_left_to_the_follower(followed):
    read_live = followed.write(json_rows(range(50_000))).poll().log.rows
    followed.write(json_rows(range(60_000, 110_000)))

    backfill(followed.log.pk)
    assert followed.log.rows == read_live

    assert followed.settle().steps() == [*range(read_live), *range(60_000, 110_000)]
