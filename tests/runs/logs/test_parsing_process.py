from contextlib import closing

import psutil
import pytest

from runs.logs.cursor import Cursor
from runs.logs.detect import EVENTS
from runs.logs.limits import Unreadable
from runs.logs.parsing_process import ParsingProcess
from runs.logs.reader import Reader
from runs.logs.window import Window
from runs.remote.files import HostError

LOG = b'{"step": 1, "loss": 0.5}\n{"step": 2, "loss": 0.25}\n'


def first_window(data):
    return Window(0, data, data, b"", 2 * len(data), 0)


@pytest.fixture
def process():
    with closing(ParsingProcess()) as process:
        yield process


def test_rows_come_before_the_error_that_ended_the_fetching(process):
    def windows():
        yield first_window(LOG)
        raise HostError("The connection was lost.")

    advances = process.read_on(Reader("log"), Cursor(), windows())

    assert next(advances).batch.columns["loss"].values.tolist() == [0.5, 0.25]
    with pytest.raises(HostError):
        next(advances)


def test_an_unreadable_file_is_refused_with_its_reason(process):
    reader = Reader("log", format=EVENTS)

    with pytest.raises(Unreadable, match="log is not a TensorBoard event file"):
        list(process.read_on(reader, Cursor(), iter([first_window(LOG)])))


def test_a_killed_process_is_an_error_and_not_the_end_of_the_log(process):
    psutil.Process(process._process.pid).kill()

    with pytest.raises(ChildProcessError):
        list(process.read_on(Reader("log"), Cursor(), iter([first_window(LOG)])))
