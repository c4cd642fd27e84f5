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
HOLE = (
    "The file has a hole of zero bytes here, as a crash or a network volume can leave. "
    "Rows may have been lost."
)

_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")
_TERMINAL_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()].|.)?")
# What the optional helper prints when it reloads the config.
_ACKNOWLEDGEMENTS = (b"tailboard-ack ", b'{"tailboard_ack"')
# This bounds the memory that one batch takes when its lines are tiny.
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
    """The result is empty except for UTF-16, which PowerShell and Excel write."""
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


def plain_text(line: bytes) -> str:
    """The line as text, without colour codes and other terminal escapes."""
    return _TERMINAL_ESCAPE.sub("", line.decode(errors="replace"))


def line_end(data: bytes, start: int = 0) -> int | None:
    """The offset after the next line end."""
    match = _LINE_END.search(data, start)
    return match.end() if match else None


def count_lines(data: bytes, end: str = "\n") -> int:
    """As `data.count`, several times faster."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(end)))


def one_batch(data: bytes) -> bytes:
    if len(data) <= _BATCH_LINES:
        return data
    count = count_lines(data) or count_lines(data, "\r")
    if count <= _BATCH_LINES:
        return data
    return data[: line_end(data, len(data) * _BATCH_LINES // count)]


def cleaned(lines: list[bytes], data: bytes, out: Collector) -> list[bytes]:
    """Remove holes, byte-order marks, acknowledgements and overlong lines from `data`'s lines.

    A removed line becomes empty, so that the others keep their numbers.
    """
    long = len(data) > limits.LINE_BYTES and max(map(len, lines), default=0) > limits.LINE_BYTES
    marked = not data.isascii() and codecs.BOM_UTF8 in data
    # Searching the bytes is the faster way where lines are short.
    acknowledged = (len(data) > 100 * len(lines) or b"tailboard" in data) and any(
        map(bytes.startswith, lines, repeat(_ACKNOWLEDGEMENTS))
    )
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
