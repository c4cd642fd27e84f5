"""Records the holes of zero bytes that reading has passed, and notices when they become data."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from runs.logs.cursor import Cursor, Hole
from runs.logs.window import Window
from runs.remote.files import Contents, Files, Read, Span

# Each is stored with the cursor, so only the latest are watched.
WATCHED_HOLES = 8


def recorded(cursor: Cursor, window: Window, spans: Iterable[tuple[int, int]]) -> list[Hole]:
    """The cursor's holes, and new ones at these spans of the window that was read from it."""
    holes = list(cursor.holes)
    for start, end in deque(spans, WATCHED_HOLES):
        hole = Hole(window.offset + start, window.offset + end, replace(cursor, holes=[]))
        probed = (window.data[a - window.offset : b - window.offset] for a, b in hole.probes)
        hole = replace(hole, data_bytes=_data_bytes(probed))
        if holes and holes[-1].end == hole.start and not (holes[-1].data_bytes or hole.data_bytes):
            hole = replace(holes.pop(), end=hole.end)
        holes.append(hole)
    return holes[-WATCHED_HOLES:]


def before_first_filled(files: Files, path: str, cursor: Cursor) -> Cursor | None:
    """The cursor to read from again, if one of this cursor's holes now has data in it."""
    spans = (tuple(Span(start, end - start) for start, end in hole.probes) for hole in cursor.holes)
    results = files.read_many([Read(path, each) for each in spans])
    for hole, result in zip(cursor.holes, results, strict=True):
        if isinstance(result, Contents) and _data_bytes(result.parts) > hole.data_bytes:
            offset = hole.back_to.offset
            earlier = [
                replace(each, end=min(each.end, offset))
                for each in cursor.holes
                if each.start < offset
            ]
            return replace(hole.back_to, holes=earlier, keys=cursor.keys)
    return None


def _data_bytes(parts: Iterable[bytes]) -> int:
    return sum(len(part) - part.count(0) for part in parts)
