"""A range of a file's bytes, with the other bytes that show whether it is still the same file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from runs.logs.limits import MIB
from runs.remote.files import Contents, FileError, Files, Read, Span

MARK_BYTES = 1024
ZEROS = b"\0\0\0\0"
# Zero bytes this near the file's end may be data that a network volume has yet to show.
FRESH_BYTES = MIB


@dataclass(frozen=True, slots=True)
class Window:
    offset: int
    data: bytes
    # The file's first bytes, and those just before `offset`.
    head: bytes
    before: bytes
    size: int
    mtime: float
    # Both the window and the file end in zero bytes, which are space that is not written yet.
    unwritten: bool = False

    @staticmethod
    def request(path: str, offset: int, length: int) -> Read:
        start = max(0, offset - MARK_BYTES)
        return Read(path, (Span(0, MARK_BYTES), Span(start, offset - start + length)))

    @classmethod
    def of(cls, contents: Contents, offset: int, length: int) -> "Window":
        head, body = contents.parts
        mark = min(offset, MARK_BYTES)
        data = body[mark:]
        # The file may have grown between reading it and asking for its size.
        size = contents.size if len(data) == length else offset - mark + len(body)
        return cls(offset, data, head, body[:mark], size if body else contents.size, contents.mtime)

    @classmethod
    def read(cls, files: Files, path: str, offset: int, length: int) -> "Window":
        window = cls.of(_read(files, cls.request(path, offset, length)), offset, length)
        if not window.data.endswith(ZEROS):
            return window
        last = _read(files, Read(path, (Span(-len(ZEROS), len(ZEROS)),)))
        return replace(window, unwritten=last.parts == (ZEROS,))

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    @property
    def at_end(self) -> bool:
        return self.end >= self.size

    def mark_at(self, offset: int) -> bytes:
        """The bytes just before `offset`."""
        end = offset - self.offset
        return (self.before + self.data[max(0, end - MARK_BYTES) : end])[-MARK_BYTES:]

    def written(self, data: bytes, *, patient: bool) -> bytes:
        """The window's `data`, without zero bytes that may yet become data and all after them."""
        if self.unwritten or self.at_end:
            data = data.rstrip(b"\0")
        fresh_from = max(0, self.size - FRESH_BYTES - self.offset)
        zero = data.find(b"\0", fresh_from) if patient else -1
        return data if zero < 0 else data[:zero]

    def from_offset(self, offset: int) -> "Window":
        rest = self.data[offset - self.offset :]
        return replace(self, offset=offset, data=rest, before=self.mark_at(offset))

    def joined(self, later: "Window") -> "Window | None":
        """Both as one, or `None` if the file changed between the two reads."""
        if later.before != self.mark_at(self.end) or not later.head.startswith(self.head):
            return None
        return replace(later, offset=self.offset, data=self.data + later.data, before=self.before)


def windows(files: Files, path: str, first: Window, length: int) -> Iterator[Window]:
    """`first`, then the rest of the file, `length` bytes at a time."""
    window = first
    yield window
    while not window.at_end:
        window = Window.read(files, path, window.end, length)
        if not window.data:
            return
        yield window


def _read(files: Files, read: Read) -> Contents:
    (result,) = files.read_many([read])
    if isinstance(result, FileError):
        raise result
    return result
