"""Reads a file named on the command line, which may be a pipe, as from `<(zcat log.gz)`."""

import os
import select
from collections.abc import Iterator
from pathlib import Path

from runs.errors import TailboardError

# The program that writes to a named pipe may start a little after this one.
WRITER_WAIT_SECONDS = 5
_CHUNK_BYTES = 1024 * 1024


def read_chunks(path: str | Path) -> Iterator[bytes]:
    """A plain `open` would wait for ever on a pipe that nothing writes to."""
    try:
        with open(path, "rb", buffering=0, opener=_open_without_waiting) as file:
            select.select([file], [], [], WRITER_WAIT_SECONDS)
            # This is None if a writer has not written yet, and empty if there is no writer.
            first = file.read(_CHUNK_BYTES)
            if first == b"" and Path(path).is_fifo():
                raise TailboardError(f"{path} is a pipe, and nothing was written to it.")
            yield first or b""
            os.set_blocking(file.fileno(), True)
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise TailboardError(f"{path} cannot be read: {error.strerror}.") from None


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
