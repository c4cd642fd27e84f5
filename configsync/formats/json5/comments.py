"""JSON with comments and trailing commas, as in a `.jsonc` file."""

import regex

from configsync.formats.errors import Malformed
from configsync.formats.json_format import read_json
from configsync.formats.tree import Tree

COMMENT = "a comment"
TRAILING_COMMA = "a trailing comma"

_SKIP_STRING = r'"(?:[^"\\]++|\\.)*+"?(*SKIP)(*FAIL)'
_COMMENT = regex.compile(rf"(?s){_SKIP_STRING}|//[^\r\n]*+|/\*(?:.*?(?P<closed>\*/)|.*+)")
_TRAILING_COMMA = regex.compile(rf"(?s){_SKIP_STRING}|[\[{{,]\s*+,(*SKIP)(*FAIL)|,(?=\s*+[\]}}])")


def read_commented_json(text: str) -> Tree:
    """Comments and trailing commas become spaces, so that every position stays."""
    first: dict[str, int] = {}

    def blank(found: regex.Match[str]) -> str:
        if found[0].startswith("/*") and not found["closed"]:
            raise Malformed("this comment is never closed", found.start())
        first.setdefault(TRAILING_COMMA if found[0] == "," else COMMENT, found.start())
        return " " * len(found[0])

    root = read_json(_TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text)))
    return Tree(root, beyond_json=first)
