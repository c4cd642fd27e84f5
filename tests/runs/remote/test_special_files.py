"""A pipe, socket or device in place of a file is an error about that file alone."""

import ctypes
import os
import select
import socket
from contextlib import chdir

import pytest

from runs.remote.files import FileError, Read, Span


def make_socket(path):
    # A socket's path must be short.
    with chdir(path.parent), socket.socket(socket.AF_UNIX) as bound:
        bound.bind(path.name)


def make_device(path):
    path.symlink_to("/dev/zero")


def reads_of(*paths):
    return [Read(str(path), (Span(0, 9),)) for path in paths]


@pytest.mark.parametrize("make", [os.mkfifo, make_socket, make_device])
def test_a_file_that_was_read_before_is_named_when_replaced(files, tmp_path, make):
    log, other = tmp_path / "log", tmp_path / "other"
    log.write_text("first")
    other.write_text("other")
    files.read_many(reads_of(log, other))
    log.unlink()
    make(log)

    error, contents = files.read_many(reads_of(log, other))

    assert str(error) == f"{log} is a pipe, socket or device, not a file."
    assert contents.parts == (b"other",)
    log.unlink()
    log.write_text("second")
    assert files.read(str(log), 9) == b"second"


def test_a_pipe_is_never_opened(files, tmp_path):
    """Opening and closing it would wake a trainer that waits to write, and then break its pipe."""
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "inotify_init"):
        pytest.skip("Only Linux reports each opening of a file.")
    with os.fdopen(libc.inotify_init(), "rb") as openings:
        in_open = 0x20
        assert libc.inotify_add_watch(openings.fileno(), bytes(pipe), in_open) > 0

        with pytest.raises(FileError, match="is a pipe"):
            files.read(str(pipe), 9)

        assert not select.select([openings], [], [], 0)[0]


def test_a_poll_of_many_files_takes_as_many_round_trips_as_a_poll_of_one(dial, sshd, tmp_path):
    paths = [tmp_path / str(number) for number in range(50)]
    for path in paths:
        path.write_text("row")
    files = dial(sshd.line)
    exchange, round_trips = files.session._exchange, []
    files.session._exchange = lambda requests: round_trips.append(1) or exchange(requests)

    files.read_many(reads_of(paths[0]))
    for_one = len(round_trips)
    files.read_many(reads_of(*paths))

    assert len(round_trips) == 2 * for_one
