"""Bytes of a config that are not UTF-8.

Decoding keeps each as a lone surrogate, so that encoding writes the same byte back. Postgres, JSON
and pages cannot hold a lone surrogate, so text that leaves this package shows it as an escape.
"""

import re

STRAY_BYTE = re.compile("[\udc80-\udcff]")


def has_stray_bytes(text: str) -> bool:
    return not text.isascii() and bool(STRAY_BYTE.search(text))


def escape_stray_bytes(text: str) -> str:
    r"""Each stray byte is written as in `caf\xe9`."""
    if text.isascii():
        return text
    return STRAY_BYTE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)
