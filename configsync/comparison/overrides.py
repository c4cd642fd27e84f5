"""Launch flags, as argparse, tyro and Hydra take them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from configsync.formats import Value, parse_value
from runs.errors import TailboardError

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^\]]*\]|\{[^}]*\}|\S)+""")
FLAG = re.compile(r"--?[^\W\d]")
ASSIGNMENT = re.compile(r"\+{0,2}([^\s=\"']+)=(.*)", re.S)


@dataclass(frozen=True, slots=True)
class Override:
    # As typed, so dashes may stand for underscores.
    key: str
    # None removes the key.
    value: Value | None
    # A flag with no value, which a leading `no-` may negate.
    is_switch: bool = False


def read_overrides(text: str) -> Iterator[Override]:
    words = _WORD.findall(text)
    while words:
        word = words.pop(0)
        if found := ASSIGNMENT.fullmatch(word.lstrip("-")) if word[0] != "~" else None:
            yield Override(found[1], parse_value(found[2]))
        elif word[0] == "~":
            yield Override(word[1:].partition("=")[0], None)
        elif FLAG.match(word):
            yield _flag(word.lstrip("-"), words)
        else:
            raise TailboardError("An override looks like `--key value` or `key=value`.")


def _flag(key: str, words: list[str]) -> Override:
    """Takes the flag's values off the front of `words`."""
    values: list[str] = []
    while words and not FLAG.match(words[0]) and not (values and ASSIGNMENT.fullmatch(words[0])):
        values.append(words.pop(0))
    if not values:
        return Override(key, parse_value("true"), is_switch=True)
    return Override(key, parse_value(values[0] if len(values) == 1 else f"[{', '.join(values)}]"))
