"""Read what a trainer prints when it reloads: `max_turns 70 → 30, config.lr 0.1 -> 0.2`."""

import re
from collections.abc import Collection
from contextlib import suppress

import regex

from runs.text import shared_start

MAX_LINE_CHARACTERS = 8192
_PATTERN_TIMEOUT_SECONDS = 0.25

_VALUE = r"""
    (?P<nested> [\[({] (?: [^\[\](){}]++ | (?&nested) )*+ [\])}] )
  | "[^"]*+" | '[^']*+'
  | (?: (?!->) [^\s,;→] | ,(?=\d{3}\b) )++
"""
_BUILT_IN = regex.compile(
    rf"""
    (?(DEFINE) (?P<any> {_VALUE} ))
    (?<![\w.\-/]) (?P<key> [^\W\d] (?: [\w.\-/] | \[[\w\-]+\] )*+ ) ['"`]?
    (?: \s*+[:=]\s*+ | \s++ )
    (?&any) \s*+ (?: → | -> ) \s*+ (?P<value> (?&any) )
    """,
    regex.VERBOSE,
)
# `width 64 → 128 needs a restart` reports a change that was seen, and not one that was made.
_NOT_APPLIED = re.compile(
    r"\b(?:(?:needs?|requires?|after|until|on) (?:a |the |next )*restart"
    r"|(?<!no )restart (?:is )?(?:required|needed)"
    r"|ignor(?:ed|ing)|not (?:applied|reloaded)|cannot|rejected|failed)\b",
    re.IGNORECASE,
)
_SEPARATORS = re.compile(r"[./]")


def reloads_in(line: str) -> list[tuple[str, str]]:
    """Each name that `line` reports, with its new value as printed."""
    line = line[:MAX_LINE_CHARACTERS]
    if ("→" not in line and "->" not in line) or _NOT_APPLIED.search(line):
        return []
    # Overlapped, since in `reloaded lr=1->2` the first word also reads as a name.
    matches = _BUILT_IN.finditer(line, overlapped=True, timeout=_PATTERN_TIMEOUT_SECONDS)
    found = []
    with suppress(TimeoutError):
        for match in matches:
            found.append((match["key"], _unpunctuated(match["value"])))
    return found


def key_named(name: str, keys: Collection[str]) -> str | None:
    """The one key that ends most like `name`. A name that fits two keys equally means neither."""
    if name in keys:
        return name
    wanted = _parts(name)
    shared = {key: _shared_ending(wanted, _parts(key)) for key in keys}
    longest = max(shared.values(), default=0)
    best = [key for key, length in shared.items() if length == longest]
    if len(best) > 1:
        # `config.lr` is `lr` rather than `critic.lr`: all of that key is in the name.
        best = [key for key in best if len(_parts(key)) == longest < len(wanted)]
    return best[0] if longest and len(best) == 1 else None


def last_part(name: str) -> str:
    return _parts(name)[-1]


def _unpunctuated(value: str) -> str:
    """Drop what belongs to the sentence around the value: `(lr 1 -> 2).`"""
    return value if value[0] in "[({\"'" else value.rstrip(".)]}") or value


def _parts(key: str) -> list[str]:
    return _SEPARATORS.split(key.replace("-", "_"))


def _shared_ending(first: list[str], second: list[str]) -> int:
    return shared_start(first[::-1], second[::-1])
