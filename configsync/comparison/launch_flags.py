"""The config keys that a trainer's command line sets.

A command line also holds words that are no settings, and nothing says how many values a flag
takes. So, unlike the `overrides` of a rules file, it is read against the keys that the config has.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from configsync.comparison.key_names import KeyNames
from configsync.comparison.overrides import ASSIGNMENT, FLAG, Override
from configsync.comparison.secrets import MASK, copies_of, secret_parts
from configsync.comparison.sides import Setting, Side, find_key, leaves_of
from configsync.formats import Value, key_of, parse_value
from runs.secrets import is_secret_name
from runs.text import one_line

_MAX_WORDS = 2000
_SHOWN_CHARACTERS = 300
_SWITCH_WORDS = dict.fromkeys(("true", "yes", "on", "1"), "true") | dict.fromkeys(
    ("false", "no", "off", "0"), "false"
)
_NEGATION = re.compile(r"(?:^|(?<=\.))no[-_](?=[^.]+$)")
# The value of `--run-name lr=0.1` is a label, and that of `--set lr=0.1` is a setting.
_LABEL_FLAG = re.compile(r"(?i).*(?:name|tags?|notes?|desc\w*|comment|group|id|dir|path|project)")


@dataclass(frozen=True, slots=True, repr=False)
class LaunchFlag:
    # As typed, such as `--train.batch-size` or `optim.lr`.
    name: str
    # None where the command line removes the key.
    value: Value | None
    # The config's own value.
    setting: Setting
    # The texts in the value that must never be shown, or None if it is no secret.
    secret_texts: list[str] | None
    # It was given no value.
    is_switch: bool

    @property
    def shown(self) -> str:
        if self.value is None:
            return "removed"
        is_secret = self.secret_texts is not None
        return MASK if is_secret else one_line(self.value.text, _SHOWN_CHARACTERS)

    @property
    def typed(self) -> str:
        return self.name if self.is_switch or self.value is None else f"{self.name}={self.shown}"

    def agrees_with(self, setting: Setting | None) -> bool:
        if setting is None or self.value is None:
            return setting is None and self.value is None
        # A shell drops the quotes that would make `007` a string.
        return self.value.same_as(setting.value) or self.value.text == setting.value.data


def read_launch_flags(words: Sequence[str], side: Side) -> dict[str, LaunchFlag]:
    """By key, the last flag that sets it. `words` are those that follow the script's name."""
    # A Hydra sweep lists several values for a key, and nothing says which one is in use.
    if "--multirun" in words or ("-m" in words and any(map(_is_swept, words))):
        return {}
    is_copy, flags = copies_of(side.secret_texts), {}
    for name, is_switch, setting, value in _Reader(side).read(list(words[:_MAX_WORDS])):
        texts = secret_parts(setting.key, setting.path, value, side.rules) if value else None
        if value and texts is None and (setting.secret or is_copy(value) or is_secret_name(name)):
            texts = None if isinstance(value.data, bool) else [value.text]
        flags[setting.key] = LaunchFlag(name, value, setting, texts, is_switch)
    return flags


def _is_swept(word: str) -> bool:
    return bool(re.fullmatch(r"[+\w./]+=[^\[{]*,.*", word))


class _Reader:
    def __init__(self, side: Side) -> None:
        self._side = side

    def read(self, words: list[str]) -> Iterator[tuple[str, bool, Setting, Value | None]]:
        while words:
            word = words.pop(0)
            name, equals, text = word.partition("=")
            if FLAG.match(word):
                override = self._flag(name, [text] if equals else words)
            elif word.startswith("~"):
                override = Override(name[1:], None)
            elif found := ASSIGNMENT.fullmatch(word):
                override = Override(found[1], parse_value(found[2]))
            else:
                continue
            if override:
                for setting, value in self._keys_set_by(override):
                    yield one_line(name, 100), override.is_switch, setting, value

    def _flag(self, flag: str, words: list[str]) -> Override | None:
        """Takes the flag's values off the front of `words`."""
        name = flag.lstrip("-")
        has_value = bool(words) and not FLAG.match(words[0])
        if (setting := self._setting_for(name)) is None:
            negated = self._setting_for(_NEGATION.sub("", name))
            if negated and isinstance(negated.value.data, bool):
                return Override(negated.key, parse_value("false"), is_switch=True)
            if has_value and words[0].startswith("{"):
                return Override(name, parse_value(words.pop(0)))
            if has_value and _LABEL_FLAG.fullmatch(name):
                words.pop(0)
            return None
        if isinstance(setting.value.data, bool):
            if has_value and words[0].lower() in _SWITCH_WORDS:
                return Override(setting.key, parse_value(_SWITCH_WORDS[words.pop(0).lower()]))
            return Override(setting.key, parse_value("true"), is_switch=True)
        if not has_value:
            return None
        value = parse_value(words.pop(0))
        if setting.value.is_list and not value.is_list:
            items = [value.text]
            while words and not (FLAG.match(words[0]) or ASSIGNMENT.fullmatch(words[0])):
                items.append(words.pop(0))
            value = parse_value(f"[{', '.join(items)}]")
        if self._named(name) is None and not value.is_number:
            return None
        return Override(setting.key, value)

    def _setting_for(self, name: str) -> Setting | None:
        """`--lr` sets `optim.lr`, but a key that holds text must be named in full."""
        if setting := self._named(name):
            return setting
        setting = self._side.get(self._names.key_for(name) or "")
        return setting if setting and isinstance(setting.value.data, int | float) else None

    def _named(self, name: str) -> Setting | None:
        # ml_collections writes `--config.lr`.
        names = dict.fromkeys([name, name.removeprefix("config.")])
        found = (self._side.get(find_key(each, self._side.settings)[0]) for each in names)
        return next(filter(None, found), None)

    def _keys_set_by(self, override: Override) -> Iterator[tuple[Setting, Value | None]]:
        key, path = find_key(override.key, self._side.settings)
        if setting := self._side.get(key):
            yield setting, override.value
        elif override.value is None:
            settings = self._side.settings.items()
            yield from ((each, None) for name, each in settings if name.startswith(f"{key}."))
        else:
            for inner, value in leaves_of(path, override.value):
                if setting := self._side.get(key_of(inner)):
                    yield setting, value

    @cached_property
    def _names(self) -> KeyNames:
        return KeyNames(self._side.settings)
