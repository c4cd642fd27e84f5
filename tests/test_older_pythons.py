"""What must hold on every Python 3.11, and not only on the one that runs the tests."""

import re

from tests.conftest import CHECKOUT

POSSESSIVE_GROUP = re.compile(r"(?<!\|\(\?!\))(?<!\\)\)(?:[*+?]|\{[\d,]+\}+)\+")


def test_possessive_groups_are_left_to_the_regex_package():
    # Before 3.11.5, `re` keeps what a group's failed last try had consumed (CPython gh-100061).
    sources = {
        path: path.read_text()
        for package in ("runs", "configsync", "dashboard", "tailboard")
        for path in (CHECKOUT / package).rglob("*.py")
    }
    possessive = [path for path, text in sources.items() if POSSESSIVE_GROUP.search(text)]

    assert possessive
    assert [path for path in possessive if "import regex\n" not in sources[path]] == []
