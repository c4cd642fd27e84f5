"""A program's own `Files` class has only the methods that the protocol had in release 0.1.0."""

import json
import os
from types import SimpleNamespace

import pytest

from runs.logs import rotation
from runs.logs.cursor import Cursor
from runs.logs.reader import Reader
from runs.logs.tail import PATIENCE_POLLS, Tail
from runs.logs.window import Window, windows
from runs.remote.local import LocalFiles
from tests.stored.interface import STORED
from tests.support.polling import json_rows

RELEASED = json.loads((STORED / "0.1.0.interface.json").read_text())


@pytest.fixture
def files():
    local, methods = LocalFiles(), RELEASED["class runs.remote.files.Files"]["has"]
    return SimpleNamespace(**{name: getattr(local, name) for name in methods})


def read_steps(tail, files):
    steps = []
    for _ in range(PATIENCE_POLLS + 2):
        [result] = files.read_many([tail.wants()])
        for advance in tail.poll(result, files, now=0):
            steps += advance.batch.columns["step"].values.tolist() if advance.batch.rows else []
    return steps


def test_the_tests_here_cover_every_released_function_that_takes_files():
    assert {subject for subject, each in RELEASED.items() if "files" in each["requires"]} == {
        "function runs.logs.rotation.find_renamed",
        "function runs.logs.rotation.newer_than",
        "function runs.logs.window.windows",
        "method runs.logs.tail.Tail.poll",
        "method runs.logs.window.Window.read",
    }


def test_a_file_is_read_in_windows(files, tmp_path):
    log, data = tmp_path / "log.jsonl", json_rows(range(200))
    log.write_bytes(data)

    first = Window.read(files, str(log), 0, 100)

    assert b"".join(each.data for each in windows(files, str(log), first, 1000)) == data


def test_a_log_is_followed_past_a_hole_and_through_two_rotations(files, tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_bytes(json_rows([1]) + bytes(100) + json_rows([2]))
    tail = Tail(Reader(str(log)), Cursor())
    assert read_steps(tail, files) == [1, 2]

    oldest, newer = log.rename(f"{log}.2"), tmp_path / "log.jsonl.1"
    newer.write_bytes(json_rows([3]))
    os.utime(newer, (tail.cursor.mtime + 1,) * 2)
    log.write_bytes(json_rows([4]))

    assert rotation.find_renamed(files, str(log), tail.cursor) == str(oldest)
    assert rotation.newer_than(files, str(oldest), str(log), tail.cursor) == [str(newer)]
    assert read_steps(tail, files) == [3, 4]
