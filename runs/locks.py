"""Work that only one worker may do at a time.

A `Deadline` claims a row for work that outlasts a transaction, and an advisory lock is for work
within one. `Slots` keep slow work from taking all the threads of a process.
"""

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import DatabaseError, connection
from django.db.models import Q, QuerySet
from django.db.models.functions import Now


@dataclass(frozen=True, slots=True)
class Deadline:
    """A column that says until when a row is claimed, so that a dead worker's claim runs out.

    It goes by the database's clock, since the workers' clocks may differ.
    """

    column: str
    # For a column that holds a time this long before the deadline.
    early_by: timedelta = timedelta()

    @property
    def is_free(self) -> Q:
        return Q(**{self.column: None}) | Q(**{f"{self.column}__lte": Now() - self.early_by})

    def claim(self, rows: QuerySet[Any], term: timedelta, **fields: object) -> bool:
        """Take the row unless another worker has it, and set the other fields with it."""
        return self.extend(rows.filter(self.is_free), term, **fields)

    def extend(self, rows: QuerySet[Any], term: timedelta, **fields: object) -> bool:
        """Make the claim end `term` from now. Returns False if no row matches any more."""
        return bool(rows.update(**{self.column: Now() + (term - self.early_by)}, **fields))

    def release(self, rows: QuerySet[Any], **fields: object) -> None:
        self.extend(rows, timedelta(), **fields)

    @contextmanager
    def extending(self, rows: QuerySet[Any], term: timedelta) -> Iterator[None]:
        """Keep the claim, from another thread, during a call of unknown length."""
        done = threading.Event()

        def keep() -> None:
            while not done.wait(term.total_seconds() / 3):
                with suppress(DatabaseError):
                    self.extend(rows, term)
                connection.close()

        thread = threading.Thread(target=keep, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


class Slots:
    def __init__(self, count: int = 1) -> None:
        self._free = threading.BoundedSemaphore(count)

    @contextmanager
    def try_take(self) -> Iterator[bool]:
        """Yield whether a slot was free, without waiting for one."""
        taken = self._free.acquire(blocking=False)
        try:
            yield taken
        finally:
            if taken:
                self._free.release()


def try_advisory_lock(name: str) -> bool:
    """Take the lock if it is free, and say whether it was. It ends with the transaction."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [zlib.crc32(name.encode())])
        return bool(cursor.fetchone()[0])
