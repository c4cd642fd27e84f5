"""How a value is written in YAML, TOML and JSON, so that every loader reads it alike."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from configsync.formats.errors import Malformed, Refused
from configsync.formats.tree import TAG_KEY
from configsync.formats.values import Format, Value

# The surrogates that stand for stray bytes are not here: they are written as the bytes they were.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udc7f\udd00-\udfff\ufeff\ufffe\uffff]")


class Unwritable(Refused):
    """`editing.edit` names the key. The value stays out of the message, as it may be secret."""


@dataclass(frozen=True, slots=True)
class Speller:
    format: Format
    # Reads one value back from its text.
    read: Callable[[str], Value]
    spell_name: Callable[[str], str]
    separator: str
    # For null, NaN and the infinities, by meaning.
    words: dict[str, str]

    def spell(self, value: Value) -> str:
        """Its own spelling where that is safe, and otherwise a plain one. Always one line."""
        if value.is_code:
            raise Unwritable(f"it is {value.format} code")
        if self._can_copy(value):
            return value.spelling
        if value.tag and self.format is not Format.YAML:
            raise Unwritable(f"{self.format} has no tags")
        tag = f"{value.tag} " if value.tag else ""
        if value.is_list:
            return f"{tag}[{', '.join(map(self.spell, value.items))}]"
        if value.is_table:
            return "{" + ", ".join(self.pair(*field) for field in value.fields.items()) + "}"
        return tag + self._scalar(value)

    def pair(self, name: str, value: Value) -> str:
        return f"{self.name(name)}{self.separator}{self.spell(value)}"

    def name(self, name: str) -> str:
        if name == TAG_KEY:
            raise Unwritable("a tag cannot be added to a table")
        return self.spell_name(name)

    def _can_copy(self, value: Value) -> bool:
        if not value.text or not value.text.isprintable():
            return False
        try:
            reread = self.read(value.spelling)
        except Malformed:
            return False
        if reread.meaning != value.meaning:
            return False
        # A word such as `off` stays as its author wrote it. A number must be one everywhere.
        kept_word = value.format is self.format and not (value.is_number or value.is_list)
        return not reread.caveat or (kept_word and not value.is_table)

    def _scalar(self, value: Value) -> str:
        if isinstance(value.data, str):
            return quote(value.data)
        if isinstance(value.data, float) and math.isfinite(value.data):
            return spell_float(value.data)
        if isinstance(value.data, int):
            return value.meaning
        if value.meaning not in self.words:
            raise Unwritable(f"{self.format} has no null")
        return self.words[value.meaning]


def quote(text: str) -> str:
    """Double quotes, with only the escapes that JSON, YAML and TOML share."""
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found.group()):04x}", quoted)


def spell_float(number: float) -> str:
    """YAML 1.1 takes Python's `7e-06` for text: it needs a dot and a signed exponent."""
    digits, e, exponent = repr(number).partition("e")
    return f"{digits if '.' in digits else digits + '.0'}{e}{exponent}"
