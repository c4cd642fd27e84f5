"""A network volume shows zero bytes in place of data, for any time. Some never become data."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from tensorboardX import SummaryWriter

from runs.editing import split_off
from runs.logs import limits
from runs.logs.cursor import Cursor
from runs.logs.names import Names
from runs.logs.reader import Reader
from runs.logs.tail import PATIENCE_POLLS, Tail
from runs.remote.local import LocalFiles
from runs.series import catalog
from runs.tailing.models import Log
from tests.support.factories import make_user
from tests.support.polling import exported, json_rows

ROWS = 120
TEMPLATES = {
    "jsonl": ("", '{{"step": {0}, "loss": {0}.5}}\n', "utf-8"),
    "csv": ("step,loss\n", "{0},{0}.5\n", "utf-8"),
    "text": ("", "step={0} loss={0}.5\n", "utf-8"),
    "utf-16": ("\ufeff", "step={0} loss={0}.5\r\n", "utf-16-le"),
}


def zeroed(data, start, end):
    return data[:start] + bytes(len(data[start:end])) + data[end:]


def whole_log(kind, folder):
    if kind == "tensorboard":
        with SummaryWriter(folder) as writer:
            for step in range(ROWS):
                writer.add_scalar("loss", step + 0.5, step)
        return next(Path(folder).iterdir()).read_bytes()
    header, row, encoding = TEMPLATES[kind]
    return (header + "".join(map(row.format, range(ROWS)))).encode(encoding)


class Model:
    """Keeps a tail's rows in a list, as the database would."""

    def __init__(self, path):
        self.path, self.rows, self.bad_rows, self.segments = path, [], 0, 0
        self.restart(Cursor())

    def restart(self, cursor):
        stored = Cursor.from_json(cursor.to_json())
        self.tail = Tail(Reader(str(self.path), Names(), rewinds=True), stored)

    def poll(self, times):
        files = LocalFiles()
        for _ in range(times):
            [result] = files.read_many([self.tail.wants()])
            for advance in self.tail.poll(result, files, now=0):
                rewind = advance.rewind
                del self.rows[len(self.rows) - (rewind.rows if rewind else 0) :]
                self.bad_rows += advance.bad_rows - (rewind.bad_rows if rewind else 0)
                self.segments += bool(advance.new_segment)
                rows = [{} for _ in range(advance.batch.rows)]
                for name, column in advance.batch.columns.items():
                    for row, value in zip(column.rows, column.values, strict=True):
                        rows[row][name] = value
                self.rows += [(row.get("step"), row.get("loss")) for row in rows]


# What one look at the volume shows: how much has been written, where it has zeros, for how many
# polls it stays so, and whether the follower restarts first. Places are in thousandths.
PLACES = st.integers(0, 1000)
VIEWS = st.tuples(
    PLACES,
    st.lists(st.tuples(PLACES, st.sampled_from([16, 40, 700, 5000])), max_size=2),
    st.sampled_from([1, PATIENCE_POLLS + 2, 12]),
    st.booleans(),
)


@pytest.mark.parametrize("kind", [*TEMPLATES, "tensorboard"])
def test_once_all_zeros_have_become_data_each_row_is_there_once_and_in_order(tmp_path, kind):
    data = whole_log(kind, str(tmp_path / "events"))
    # The format is told from the first rows, which are seen whole.
    first = len(data) // 20 * 2

    @settings(
        max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.lists(VIEWS, min_size=1, max_size=4))
    # In these, only the edge of a hole reaches the bytes that the cursor knows its file by.
    @example([(719, [(138, 16)], 5, False)])
    @example([(206, [], 1, False), (407, [(495, 16)], 5, False)])
    def check(views):
        handle, name = tempfile.mkstemp(dir=tempfile.mkdtemp(dir=tmp_path))
        os.close(handle)
        model, size = Model(Path(name)), first
        model.path.write_bytes(data[:size])
        model.poll(1)
        for written, holes, polls, restarts in views:
            size = max(size, len(data) * written // 2000 * 2)
            seen = data[:size]
            for place, length in holes:
                start = max(size - 16, 0) * place // 2000 * 2
                seen = zeroed(seen, start, start + length)
            model.path.write_bytes(seen)
            if restarts:
                model.restart(model.tail.cursor)
            model.poll(polls)
        model.path.write_bytes(data)
        model.poll(PATIENCE_POLLS + 2)

        assert model.rows == [(step, step + 0.5) for step in range(ROWS)]
        assert (model.bad_rows, model.segments) == (0, 0)

    check()


@pytest.mark.parametrize(
    ("rows", "hole"),
    [
        (1105, slice(-900, -700)),
        (1105, slice(5000, 9096)),
        (1105, slice(0, 300)),
        (50_000, slice(99, 4195)),
    ],
)
def test_a_hole_is_passed_and_its_rows_arrive_in_order_when_it_fills(followed, rows, hole):
    data = json_rows(range(rows))
    followed.write(zeroed(data, *hole.indices(len(data))[:2])).settle()
    assert followed.steps()[-1] == rows - 1
    assert [("hole" in reason) for _, reason in followed.bad_lines()] == [True]

    followed.restart().write(data + json_rows([rows])).settle()

    assert followed.steps() == list(range(rows + 1))
    assert (followed.log.rows, followed.log.bad_rows, followed.bad_lines()) == (rows + 1, 0, [])
    assert (followed.segments(), catalog.resume_count(followed.log)) == ([(0, "")], 0)


def test_a_lasting_hole_stays_passed_when_a_later_one_fills(followed):
    start = json_rows([1]) + bytes(2 * limits.MIB) + json_rows([2])
    followed.write(start).settle()
    followed.append(bytes(len(json_rows([3]))) + json_rows([4])).settle()

    followed.write(start + json_rows([3, 4])).settle()

    assert (followed.steps(), followed.log.bad_rows) == ([1, 2, 3, 4], 1)
    assert [line for line, _ in followed.bad_lines()] == [2]


def test_a_hole_that_fills_as_its_file_is_rotated_is_read(followed):
    data = json_rows(range(100))
    followed.write(zeroed(data, 500, 600)).settle().write(data)
    followed.path.rename(f"{followed.path}.1")

    assert followed.write(json_rows([100])).settle().steps() == list(range(101))


def test_another_file_is_not_taken_for_a_filled_hole(followed):
    followed.write(bytes(30) + json_rows([1, 2, 3])).settle()

    assert followed.write(json_rows(range(10, 20))).settle().steps() == [1, 2, 3, *range(10, 20)]


def test_a_file_truncated_under_a_writer_that_keeps_its_place_loses_no_row(followed):
    old = json_rows(range(5))
    followed.write(json_rows(range(3))).poll()
    Path(f"{followed.path}.1").write_bytes(old)

    followed.write(bytes(len(old)) + json_rows([5])).settle().settle().settle()

    assert followed.steps() == list(range(6))


def test_a_hole_before_a_split_takes_no_rows_from_the_later_run(followed):
    data = json_rows([1, 2, 3, 4, 5, 1, 2])
    later = split_off(followed.write(zeroed(data, 30, 40)).settle().run, "later", actor=make_user())

    followed.restart().write(data + json_rows([3])).settle()

    assert [row["step"] for row in exported(later)] == [1, 2, 3]


def test_a_cursor_from_before_holes_were_recorded_reads_on(followed):
    stored = followed.write(json_rows([1, 2])).poll().log.cursor
    added = ("blocks", "holes", "bad_rows", "bad_values")
    Log.objects.update(cursor={name: each for name, each in stored.items() if name not in added})

    assert followed.restart().append(json_rows([3])).poll().steps() == [1, 2, 3]
