"""Bytes to lines: line ends, encodings, holes of zero bytes, and lines too long to hold."""

import codecs
import re
from dataclasses import dataclass
from io import BytesIO
from itertools import repeat

import numpy as np

from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.window import ZEROS

TOO_LONG = f"The line is longer than the limit of {limits.LINE_BYTES // limits.MIB} MiB."
HOLE = "The file has a hole of zero bytes here, where rows may have been lost."

_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")
# What the optional helper prints when it reloads the config.
_ACKNOWLEDGEMENTS = (b"tailboard-ack ", b'{"tailboard_ack"')
# Bounds the memory of one batch, where lines are tiny.
_BATCH_LINES = 65_536


@dataclass(frozen=True, slots=True)
class Lines:
    """Finished lines, each with its line end, and what follows the last of them."""

    finished: list[bytes]
    rest: bytes

    @classmethod
    def of(cls, data: bytes) -> "Lines":
        lines = data.splitlines(keepends=True) if b"\r" in data else BytesIO(data).readlines()
        # A last `\r` may be half of a `\r\n`.
        return cls(lines, lines.pop() if lines and not data.endswith(b"\n") else b"")


def encoding_of(head: bytes) -> str:
    """Empty but for UTF-16, which PowerShell and Excel write."""
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(head[:2], "")


def to_utf8(data: bytes, encoding: str) -> bytes:
    if not encoding:
        return data
    text = codecs.getincrementaldecoder(encoding)("surrogatepass").decode(data)
    return text.encode("utf-8", "surrogatepass")


def length_in_file(data: bytes, length: int, encoding: str) -> int:
    """How many of the file's bytes gave the first `length` of `to_utf8`'s."""
    if not encoding:
        return length
    return len(data[:length].decode("utf-8", "surrogatepass").encode(encoding, "surrogatepass"))


def line_end(data: bytes, start: int = 0) -> int | None:
    """The offset after the next line end."""
    match = _LINE_END.search(data, start)
    return match.end() if match else None


def one_batch(data: bytes) -> bytes:
    count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) or data.count(b"\r")
    if count <= _BATCH_LINES:
        return data
    return data[: line_end(data, len(data) * _BATCH_LINES // count)]


def cleaned(lines: list[bytes], data: bytes, out: Collector) -> list[bytes]:
    """The lines of `data` without all that is no part of any format. Each keeps its place."""
    long = len(data) > limits.LINE_BYTES
    marked = not data.isascii() and codecs.BOM_UTF8 in data
    acknowledged = any(map(bytes.startswith, lines, repeat(_ACKNOWLEDGEMENTS)))
    if long or marked or acknowledged or b"\0" in data:
        return [_cleaned(line, number, out) for number, line in enumerate(lines)]
    return lines


def _cleaned(line: bytes, number: int, out: Collector) -> bytes:
    if line.startswith(b"\0") or ZEROS in line:
        out.bad_line(number, HOLE)
        line = line.rpartition(ZEROS)[2].lstrip(b"\0")
    if len(line) > limits.LINE_BYTES and len(line.rstrip(b"\r\n")) > limits.LINE_BYTES:
        out.bad_line(number, TOO_LONG)
        return b""
    line = line.replace(codecs.BOM_UTF8, b"").replace(b"\0", "\ufffd".encode())
    return b"" if line.startswith(_ACKNOWLEDGEMENTS) else line
