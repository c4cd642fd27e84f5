"""What must hold on every Python 3.11, and not only on the one that runs the tests."""

import re

from tests.conftest import CHECKOUT

UNGUARDED = re.compile(r"(?<!\|\(\?!\))(?<!\\)\)(?:[*+?]|\{[\d,]+\}+)\+")


def test_each_possessive_group_ends_in_an_alternative_that_fails():
    # Before 3.11.5, `re` keeps what a group's failed last try had consumed (CPython gh-100061).
    # Trying `|(?!)` steps back first. An atomic group would too, but takes memory for each repeat.
    sources = [
        path
        for package in ("runs", "configsync", "dashboard")
        for path in (CHECKOUT / package).rglob("*.py")
        # Its possessive groups are for `regex`, which has no such fault.
        if path.name != "reload_lines.py"
    ]
    lines = [line for path in sources for line in path.read_text().splitlines()]

    assert UNGUARDED.search("(?:ab?c)*+") and any("|(?!))*+" in line for line in lines)
    assert [line for line in lines if UNGUARDED.search(line)] == []
