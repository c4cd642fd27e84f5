"""Following one path from poll to poll, whatever happens to the file there."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from runs.logs import limits, rewrites, rotation
from runs.logs.collector import Problem
from runs.logs.cursor import Cursor
from runs.logs.reader import REWRITTEN, Advance, Reader
from runs.logs.window import ZEROS, Window, windows
from runs.remote.files import Contents, FileError, FileMissing, Files, Read

# Further behind than this, the reading is left to a backfill.
BACKLOG_BYTES = limits.MIB
# How many polls a half-done copy or rewrite, or a hole of zero bytes, is given to come right.
PATIENCE_POLLS = 3

_LOOK_BYTES = 64 * 1024
# Bytes beyond the look can change with the same size and time, so they get another try.
_RETRY_POLLS = 60
_ENDED_SECONDS = 24 * 3600
_TORN = "The file ended in the middle of a row."


class Tail:
    """All that matters is in `cursor`. The rest saves work, and counts polls."""

    def __init__(self, reader: Reader, cursor: Cursor) -> None:
        self.cursor = cursor
        # Set by a poll that stops far behind: the file to go on with.
        self.backlog = ""
        self._reader = reader
        self._path = reader.path
        self._fruitless: Window | None = None
        self._idle_polls = 0
        self._doubts = 0
        self._doubted: Window | None = None
        self._renamed: str | None = None
        self._searched = False
        self._first_mtime: float | None = None

    def wants(self) -> Read:
        return Window.request(self._path, self.cursor.offset, _LOOK_BYTES)

    def poll(self, result: Contents | FileError, files: Files, now: float) -> Iterator[Advance]:
        """Each advance is taken to be stored when the next is asked for."""
        self.backlog = ""
        if isinstance(result, FileError) and not isinstance(result, FileMissing):
            raise result
        window = None
        if isinstance(result, Contents) and result.size:
            window = Window.of(result, self.cursor.offset, _LOOK_BYTES)
            self._first_mtime = window.mtime if self._first_mtime is None else self._first_mtime
        if window and self.cursor.matches(window):
            self._doubts, self._renamed, self._searched = 0, None, False
            yield from self._read_if_changed(files, self._path, window, now)
        elif window:
            yield from self._meet_other_file(files, window, now)
        elif renamed := self._look_at_renamed(files):
            # The writer may still have it open.
            yield from self._read_if_changed(files, *renamed, now)

    def _read_if_changed(
        self, files: Files, path: str, window: Window, now: float
    ) -> Iterator[Advance]:
        if not window.data:
            return
        before, self._fruitless = self._fruitless, window
        same_hole = before and before.offset == window.offset and _has_hole(before)
        self._idle_polls = self._idle_polls + 1 if window == before or same_hole else 0
        if window != before or self._idle_polls % _RETRY_POLLS == PATIENCE_POLLS:
            patient = self._idle_polls < PATIENCE_POLLS
            reader = replace(self._reader, patient=patient, ended=self._has_ended(window, now))
            yield from self._read(reader, files, path, window, self.cursor)

    def _read(
        self, reader: Reader, files: Files, path: str, first: Window, cursor: Cursor
    ) -> Iterator[Advance]:
        for advance in reader.read_on(cursor, windows(files, path, first, BACKLOG_BYTES)):
            yield from self._hand_over(advance, path)
            if self.backlog:
                return

    def _hand_over(self, advance: Advance, path: str) -> Iterator[Advance]:
        rest = advance.rest
        if rest.size - rest.offset > BACKLOG_BYTES and not rest.data.endswith(ZEROS):
            self.backlog = path
        yield advance
        self.cursor = advance.cursor

    def _look_at_renamed(self, files: Files) -> tuple[str, Window] | None:
        if not self._searched:
            self._renamed = rotation.find_renamed(files, self._path, self.cursor)
            self._searched = True
        if self._renamed:
            with suppress(FileError):
                window = Window.read(files, self._renamed, self.cursor.offset, _LOOK_BYTES)
                if self.cursor.matches(window):
                    return self._renamed, window
            self._renamed, self._searched = None, False
        return None

    def _meet_other_file(self, files: Files, window: Window, now: float) -> Iterator[Advance]:
        if window == self._doubted and self._doubts > 2 * PATIENCE_POLLS:
            return
        waiting = self._is_in_doubt(window)
        if self.cursor.layout.format in REWRITTEN and (self._doubts == 1 or not waiting):
            first = Window.read(files, self._path, 0, _LOOK_BYTES)
            again = windows(files, self._path, first, BACKLOG_BYTES)
            reader = replace(self._reader, ended=self._has_ended(first, now))
            if self.cursor.rows and (advance := rewrites.carry_over(reader, self.cursor, again)):
                self._doubts = 0
                yield from self._hand_over(advance, self._path)
                if not self.backlog:
                    rest = Window.read(files, self._path, self.cursor.offset, _LOOK_BYTES)
                    yield from self._read(reader, files, self._path, rest, self.cursor)
                return
        if not waiting:
            cause = "truncated" if window.size < self.cursor.offset else "replaced"
            yield from self._move_on(files, cause, now)

    def _is_in_doubt(self, window: Window) -> bool:
        before, self._doubted = self._doubted, window
        # A long copy gets as long as it takes.
        is_copying = before and before.size + _LOOK_BYTES < window.size < self.cursor.offset
        self._doubts = 1 if is_copying else self._doubts + 1
        return self._doubts <= PATIENCE_POLLS and (
            self.cursor.could_grow_to_match(window)
            or self.cursor.layout.format in REWRITTEN
            or ZEROS * 2 in window.head + window.before
        )

    def _move_on(self, files: Files, cause: str, now: float) -> Iterator[Advance]:
        """Finish the old file where it can be found, then read those that came after it."""
        self._searched = False
        paths, torn = [self._path], False
        finishing = replace(self._reader, ended=True)
        if renamed := self._look_at_renamed(files):
            old_path, window = renamed
            yield from self._read(finishing, files, old_path, window, self.cursor)
            left = Window.read(files, old_path, self.cursor.offset, _LOOK_BYTES)
            paths = [*rotation.newer_than(files, old_path, self._path, self.cursor), self._path]
            cause = "rotated"
            torn = bool(left.data.strip(b"\0 \r\n"))
        for path in paths:
            if self.backlog:
                return
            try:
                first = Window.read(files, path, 0, _LOOK_BYTES)
            except FileMissing:
                continue
            # A copy can be completed while this poll is under way.
            if path == self._path and self._is_back(files):
                return
            ended = path != self._path or self._has_ended(first, now)
            reader = replace(self._reader, ended=ended, patient=self._doubts <= 2 * PATIENCE_POLLS)
            yield from self._begin(reader, files, path, first, cause, torn)
            torn = False

    def _has_ended(self, window: Window, now: float) -> bool:
        """A file that was seen to change is alive, however far behind its host's clock is."""
        return window.mtime == self._first_mtime and now - window.mtime > _ENDED_SECONDS

    def _is_back(self, files: Files) -> bool:
        return self.cursor.matches(Window.read(files, self._path, self.cursor.offset, 0))

    def _begin(
        self, reader: Reader, files: Files, path: str, first: Window, cause: str, torn: bool
    ) -> Iterator[Advance]:
        """The cursor leaves the old file only together with the new one's first bytes."""
        old = self.cursor
        for advance in self._read(reader, files, path, first, old.restarted()):
            if self.cursor is old:
                lost = [Problem(old.lines + 1, 0, _TORN)] if torn else []
                advance = replace(advance, new_segment=cause, problems=lost + advance.problems)
                self._doubts, self._renamed, self._searched = 0, None, False
            yield advance


def _has_hole(window: Window) -> bool:
    return b"\0" in (window.data.rstrip(b"\0") if window.at_end else window.data)
