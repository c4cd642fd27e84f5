"""Work that only one worker may do at a time."""

import zlib

from django.db import connection


def take(name: str) -> bool:
    """Whether the turn was free. It lasts until the transaction ends."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [zlib.crc32(name.encode())])
        return bool(cursor.fetchone()[0])
