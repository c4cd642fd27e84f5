"""Fetches the start of a log from its host, to show what is read from each line."""

import time
from functools import lru_cache

from runs.accounts.models import User
from runs.hosts import grants
from runs.hosts.connections import connect
from runs.hosts.restrictions import restricted
from runs.logs import detect, lines, samples
from runs.logs.limits import Unreadable
from runs.logs.window import Window
from runs.masking import output_masker
from runs.tailing.models import Log

_HEAD_BYTES = 256 * 1024
# A pattern is previewed at each pause in typing, which should not cost a connection each time.
_KEPT_SECONDS = 30


def has_lines(log: Log) -> bool:
    is_one_file = not log.closed and len(log.files) <= 1 and log.modified_at is not None
    return is_one_file and log.format not in (*detect.RECORDS, detect.DOCUMENT)


def of_log(
    log: Log, *, log_format: str, line_pattern: str, actor: User
) -> list[samples.SampleLine]:
    grants.require_manager(actor, log.run)
    if not has_lines(log):
        return []
    head = _head(log, log.path, int(time.monotonic() / _KEPT_SECONDS))
    try:
        detect.refuse_binary(head)
    except Unreadable as error:
        raise Unreadable(f"{log.path} {error}.") from None
    text = lines.to_utf8(head, lines.encoding_of(head)).decode(errors="replace")
    if len(head) == _HEAD_BYTES:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
    # Masking comes first, so that no pattern can pick a part out of a secret.
    masked = output_masker(log.run)(text).encode(errors="replace")
    return samples.of_head(masked, log_format=log_format, line_pattern=line_pattern)


@lru_cache(maxsize=8)
def _head(log: Log, path: str, _period: int) -> bytes:
    with connect(log.run.host) as connection:
        window = Window.read(restricted(connection, log.run), path, 0, _HEAD_BYTES)
    return window.data
