"""Parses a long log in a second process, which leaves this one free to fetch and to store.

Celery's worker processes are daemons, which `multiprocessing` does not let have children.
"""

import gc
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

from runs.logs.cursor import Cursor
from runs.logs.limits import Unreadable
from runs.logs.reader import Advance, Reader
from runs.logs.window import Window

# With a larger buffer, the two processes wait for each other less often.
_BUFFER_BYTES = 4 << 20


class ParsingProcess:
    """It starts at once, so that it loads while the caller connects. It reads one log, once."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            for end in (self._socket, theirs):
                with suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(command, stdin=theirs.fileno())

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def read_on(
        self, reader: Reader, cursor: Cursor, windows: Iterator[Window]
    ) -> Generator[Advance, None, None]:
        """As `reader.read_on`. An error in fetching is raised after the rows before it."""
        with ThreadPoolExecutor(1, "send") as thread, self._socket.makefile("rb") as replies:
            sending = thread.submit(self._send_all, chain([(reader, cursor)], windows))
            try:
                while isinstance(reply := self._receive(replies), Advance):
                    yield reply
            finally:
                # This ends a send that waits for it.
                self._process.kill()
        if reply is not None:
            raise reply
        sending.result()

    def _send_all(self, messages: Iterator[object]) -> None:
        try:
            for message in messages:
                if not _send(self._socket, message):
                    return
        finally:
            _send(self._socket, None)

    def _receive(self, replies: BinaryIO) -> Any:
        try:
            return pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._process.wait()
            raise ChildProcessError(f"The parsing process ended with status {status}.") from None


def _send(connection: socket.socket, message: object) -> bool:
    """False if the other process has ended."""
    try:
        with connection.makefile("wb") as stream:
            pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    except ConnectionError:
        return False
    return True


def _parse(connection: socket.socket) -> None:
    requests = connection.makefile("rb")
    reader, cursor = pickle.load(requests)
    windows = iter(lambda: pickle.load(requests), None)
    try:
        for advance in reader.read_on(cursor, windows):
            _send(connection, advance)
    except Unreadable as error:
        _send(connection, error)
    else:
        _send(connection, None)


if __name__ == "__main__":
    # The worker decides when this process ends. If the worker dies, the socket closes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A parsed slice is many short-lived objects, and none is part of a cycle.
    gc.set_threshold(50_000)
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError):
        _parse(socket.socket(fileno=sys.stdin.fileno()))
