"""Tails one path from poll to poll, through appends, rotation, truncation and rewrites."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from runs.logs import holes, limits, rewrites, rotation
from runs.logs.batch import Batch
from runs.logs.collector import Problem
from runs.logs.cursor import Cursor
from runs.logs.reader import REWRITTEN, Advance, Reader, Rewind, holds_lines
from runs.logs.window import ZEROS, Window, windows
from runs.remote.files import Contents, FileError, FileMissing, Files, Read

# A log that is further behind than this is left to a backfill.
BACKLOG_BYTES = limits.MIB
# How many polls a half-done copy or rewrite, or a hole of zero bytes, is given to be completed.
PATIENCE_POLLS = 3

_POLL_BYTES = 64 * 1024
# Bytes beyond those that a poll reads can change with no new size or time, so they are retried.
_RETRY_POLLS = 60
# A new hole is checked at each of this many polls, and then at each retry.
_NEW_HOLE_POLLS = 300
_ENDED_SECONDS = 24 * 3600
_INCOMPLETE_ROW = "The file ended in the middle of a row."


class Tail:
    """Only `cursor` needs to be stored. The other attributes save work and count polls."""

    def __init__(self, reader: Reader, cursor: Cursor) -> None:
        self.cursor = cursor
        self._hole_polls = 0
        # Set by a poll that stops far behind: the file to go on with.
        self.backlog = ""
        self._reader = reader
        self._path = reader.path
        self._last_window: Window | None = None
        self._idle_polls = 0
        self._mismatches = 0
        self._mismatched: Window | None = None
        self._renamed: str | None = None
        self._searched = False
        self._first_mtime: float | None = None

    def wants(self) -> Read:
        return Window.request(self._path, self.cursor.offset, _POLL_BYTES)

    def poll(self, result: Contents | FileError, files: Files, now: float) -> Iterator[Advance]:
        """The caller must store each advance before it asks for the next."""
        self.backlog = ""
        if isinstance(result, FileError) and not isinstance(result, FileMissing):
            raise result
        window = None
        if isinstance(result, Contents) and result.size:
            window = Window.of(result, self.cursor.offset, _POLL_BYTES)
            self._first_mtime = window.mtime if self._first_mtime is None else self._first_mtime
        if window and self.cursor.matches(window):
            self._mismatches, self._renamed, self._searched = 0, None, False
            yield from self._read_on(files, self._path, window, now)
        elif window and self.cursor.is_hidden_by_zeros(window) and not self._renamed_window(files):
            # Nothing says that it is another file, and reading it again could double its rows.
            yield from self._read_if_changed(files, self._path, window, now)
        elif window:
            yield from self._handle_mismatch(files, window, now)
        elif renamed := self._renamed_window(files):
            # The writer may still have it open.
            yield from self._read_on(files, *renamed, now)

    def _read_on(self, files: Files, path: str, window: Window, now: float) -> Iterator[Advance]:
        cursor = self.cursor
        self._hole_polls += 1
        if self._hole_polls <= _NEW_HOLE_POLLS or self._hole_polls % _RETRY_POLLS == 0:
            yield from self._reread_filled_holes(files, path)
        if self.cursor is cursor:
            yield from self._read_if_changed(files, path, window, now)

    def _reread_filled_holes(self, files: Files, path: str) -> Iterator[Advance]:
        """A hole's rows belong before those read since, or their steps would look like a resume."""
        cursor = self.cursor
        if not (self._reader.rewinds and cursor.holes):
            return
        if (back := holes.before_first_filled(files, path, cursor)) is None:
            return
        window = Window.read(files, path, back.offset, _POLL_BYTES)
        if back.matches(window):
            rewind = Rewind(
                cursor.rows - back.rows,
                cursor.bad_rows - back.bad_rows,
                cursor.bad_values - back.bad_values,
            )
            yield from self._emit(Advance(back, Batch(0, {}), [], window, "", rewind), path)
            if not self.backlog:
                reader = replace(self._reader, patient=False)
                for advance in self._read(reader, files, path, window, back):
                    yield replace(advance, is_reread=True)

    def _read_if_changed(
        self, files: Files, path: str, window: Window, now: float
    ) -> Iterator[Advance]:
        if not (window.data or (holds_lines(self.cursor) and self._has_ended(window, now))):
            return
        before, self._last_window = self._last_window, window
        same_hole = before and before.offset == window.offset and _has_hole(before)
        self._idle_polls = self._idle_polls + 1 if window == before or same_hole else 0
        if window != before or self._idle_polls % _RETRY_POLLS == PATIENCE_POLLS:
            patient = self._idle_polls < PATIENCE_POLLS
            reader = replace(self._reader, patient=patient, ended=self._has_ended(window, now))
            # Zero bytes may hide the bytes by which the cursor recognises the file.
            cursor = self.cursor if self.cursor.matches(window) else self.cursor.moved(window, 0)
            yield from self._read(reader, files, path, window, cursor)

    def _read(
        self, reader: Reader, files: Files, path: str, first: Window, cursor: Cursor
    ) -> Iterator[Advance]:
        for advance in reader.read_on(cursor, windows(files, path, first, BACKLOG_BYTES)):
            yield from self._emit(advance, path)
            if self.backlog:
                return

    def _emit(self, advance: Advance, path: str) -> Iterator[Advance]:
        rest = advance.rest
        if rest.size - rest.offset > BACKLOG_BYTES and not rest.data.endswith(ZEROS):
            self.backlog = path
        yield advance
        if advance.cursor.holes != self.cursor.holes:
            self._hole_polls = 0
        self.cursor = advance.cursor

    def _renamed_window(self, files: Files) -> tuple[str, Window] | None:
        if not self._searched:
            self._renamed = rotation.find_renamed(files, self._path, self.cursor)
            self._searched = True
        if self._renamed:
            with suppress(FileError):
                window = Window.read(files, self._renamed, self.cursor.offset, _POLL_BYTES)
                if self.cursor.matches(window):
                    return self._renamed, window
            self._renamed, self._searched = None, False
        return None

    def _handle_mismatch(self, files: Files, window: Window, now: float) -> Iterator[Advance]:
        if window == self._mismatched and self._mismatches > 2 * PATIENCE_POLLS:
            return
        waiting = self._may_still_match(window)
        if self.cursor.layout.format in REWRITTEN and (self._mismatches == 1 or not waiting):
            first = Window.read(files, self._path, 0, _POLL_BYTES)
            again = windows(files, self._path, first, BACKLOG_BYTES)
            reader = replace(self._reader, ended=self._has_ended(first, now))
            if self.cursor.rows and (advance := rewrites.carry_over(reader, self.cursor, again)):
                self._mismatches = 0
                yield from self._emit(advance, self._path)
                if not self.backlog:
                    rest = Window.read(files, self._path, self.cursor.offset, _POLL_BYTES)
                    yield from self._read(reader, files, self._path, rest, self.cursor)
                return
        if not waiting:
            cause = "truncated" if window.size < self.cursor.offset else "replaced"
            yield from self._switch_file(files, cause, now)

    def _may_still_match(self, window: Window) -> bool:
        before, self._mismatched = self._mismatched, window
        # A long copy gets as long as it takes.
        is_copying = before and before.size + _POLL_BYTES < window.size < self.cursor.offset
        self._mismatches = 1 if is_copying else self._mismatches + 1
        return self._mismatches <= PATIENCE_POLLS and (
            self.cursor.could_grow_to_match(window)
            or self.cursor.layout.format in REWRITTEN
            or ZEROS * 2 in window.head + window.before
        )

    def _switch_file(self, files: Files, cause: str, now: float) -> Iterator[Advance]:
        """Finish the old file where it can be found, then read those that came after it."""
        self._searched = False
        paths, torn = [self._path], False
        finishing = replace(self._reader, ended=True)
        if renamed := self._renamed_window(files):
            old_path = renamed[0]
            yield from self._reread_filled_holes(files, old_path)
            if self.backlog:
                return
            window = Window.read(files, old_path, self.cursor.offset, _POLL_BYTES)
            yield from self._read(finishing, files, old_path, window, self.cursor)
            left = Window.read(files, old_path, self.cursor.offset, _POLL_BYTES)
            paths = [*rotation.newer_than(files, old_path, self._path, self.cursor), self._path]
            cause = "rotated"
            torn = bool(left.data.strip(b"\0 \r\n"))
        for path in paths:
            if self.backlog:
                return
            try:
                first = Window.read(files, path, 0, _POLL_BYTES)
            except FileMissing:
                continue
            # A copy can be completed while this poll is under way.
            if path == self._path and self._matches_again(files):
                return
            ended = path != self._path or self._has_ended(first, now)
            reader = replace(
                self._reader, ended=ended, patient=self._mismatches <= 2 * PATIENCE_POLLS
            )
            yield from self._begin(reader, files, path, first, cause, torn)
            torn = False

    def _has_ended(self, window: Window, now: float) -> bool:
        """A file that was seen to change is alive, however far behind its host's clock is."""
        return window.mtime == self._first_mtime and now - window.mtime > _ENDED_SECONDS

    def _matches_again(self, files: Files) -> bool:
        return self.cursor.matches(Window.read(files, self._path, self.cursor.offset, 0))

    def _begin(
        self, reader: Reader, files: Files, path: str, first: Window, cause: str, torn: bool
    ) -> Iterator[Advance]:
        """The cursor leaves the old file only together with the new one's first bytes."""
        old = self.cursor
        for advance in self._read(reader, files, path, first, old.restarted()):
            if self.cursor is old:
                lost = [Problem(old.lines + 1, 0, _INCOMPLETE_ROW)] if torn else []
                advance = replace(advance, new_segment=cause, problems=lost + advance.problems)
                self._mismatches, self._renamed, self._searched = 0, None, False
            yield advance


def _has_hole(window: Window) -> bool:
    return b"\0" in (window.data.rstrip(b"\0") if window.at_end else window.data)
