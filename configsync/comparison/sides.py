"""One side of a comparison: the value of each key, after layers, overrides and the rules."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from configsync.comparison import dumps, inheritance, wandb
from configsync.comparison.overrides import Override
from configsync.comparison.rules import Rules
from configsync.comparison.secrets import MASK, copies_of, secret_parts
from configsync.formats import Document, InvalidConfig, Item, Path, Value, key_of, parse_value
from configsync.formats.keys import Place, path_of, shapes
from configsync.formats.python.reading import INHERITED
from configsync.formats.values import table_of
from runs.text import did_you_mean, nearest

Origin = Literal["file", "override", "default", "fallback"]

_MAX_FALLBACKS = 20


@dataclass(slots=True, repr=False, unsafe_hash=True)
class Setting:
    """Never changed once made. As with `Value`, freezing it would be slow."""

    key: str
    path: Path
    value: Value
    origin: Origin
    document: Document | None = None
    # Two where the file has it under both an old and a new name.
    places: tuple[Place, ...] = ()
    secret: bool = False
    ignored: bool = False

    @property
    def shown(self) -> str:
        return MASK if self.secret else self.value.text

    @property
    def is_implied(self) -> bool:
        return self.origin in ("default", "fallback")

    @property
    def filename(self) -> str:
        return self.document.filename if self.document else ""

    @property
    def line(self) -> int:
        return self.document.line_at(self.places[0].member.start) if self.document else 0


@dataclass(frozen=True)
class Side:
    layers: tuple[Document, ...]
    settings: Mapping[str, Setting] = field(repr=False)
    secret_texts: frozenset[str] = field(repr=False)
    rules: Rules = field(repr=False)
    subtree: str = ""
    # The trainer wrote this live file as a record of its settings.
    is_dump: bool = False
    # Some layers are there because a higher one inherits from them.
    includes_bases: bool = False

    def get(self, key: str) -> Setting | None:
        return self.settings.get(self.rules.current_name(key))

    @cached_property
    def secret_keys(self) -> frozenset[str]:
        return frozenset(key for key, setting in self.settings.items() if setting.secret)

    def for_expressions(self) -> dict[str, Any]:
        """Plain values under their current and old names, without secrets and without code."""
        return dict(self._plain_values)

    @cached_property
    def _plain_values(self) -> dict[str, Any]:
        return {
            name: setting.value.data
            for key, setting in self.settings.items()
            if not (setting.secret or setting.value.has_code)
            for name in self.rules.names_of(key)
        }

    def canonical(self) -> bytes:
        """Equal for two files with the same values that are not ignored. It holds the secrets."""
        meanings = {key: s.value.meaning for key, s in self.settings.items() if not s.ignored}
        return json.dumps(meanings, sort_keys=True).encode()


def same(one: Setting | None, other: Setting | None) -> bool:
    return one.value.same_as(other.value) if one and other else one is other


def live_side(document: Document, rules: Rules) -> Side:
    side = _finish(_read(document, "", rules), (document,), "", rules)
    return replace(side, is_dump=bool(dumps.writer_of(document.filename, document)))


def repo_side(layers: Sequence[Document], rules: Rules) -> Side:
    """Layers go lowest first."""
    settings: dict[str, Setting] = {}
    includes_bases = False
    for index, layer in enumerate(layers):
        upper = _read(layer, rules.repo_subtree, rules)
        if inheritance.has_its_bases(layer, layers[:index]):
            settings, includes_bases = _inherit(settings, upper, layer), True
        else:
            settings = _overlay(settings, upper)
    if rules.repo_subtree and not settings:
        hint = did_you_mean(nearest(rules.repo_subtree, layers[-1].branches))
        problem = f"it has no table {rules.repo_subtree}, which repo_subtree names.{hint}"
        raise InvalidConfig(layers[-1].filename, problem.removesuffix("."))
    for override in rules.overrides:
        settings = _override(settings, override, rules)
    side = _finish(settings, tuple(layers), rules.repo_subtree, rules)
    return replace(side, includes_bases=includes_bases)


def within(subtree: str, place: Place) -> tuple[str, Path] | None:
    """A place's key and path, counted from a subtree."""
    if not subtree:
        return place.key, place.path
    if not place.key.startswith(f"{subtree}."):
        return None
    key = place.key[len(subtree) + 1 :]
    paths = (place.path[length:] for length in range(len(place.path)))
    return key, next((path for path in paths if key_of(path) == key), path_of(key))


def named(
    document: Document, places: Iterable[Place], subtree: str
) -> Iterable[tuple[Place, str, Path]]:
    """Those of the document's places that are settings, each with its key and its path."""
    if wandb.is_wrapped(document) and not subtree:
        return wandb.unwrapped(places)
    if not subtree:
        return ((place, place.key, place.path) for place in places)
    return ((place, *found) for place in places if (found := within(subtree, place)))


def _read(document: Document, subtree: str, rules: Rules) -> dict[str, Setting]:
    settings: dict[str, Setting] = {}
    for place, name, path in named(document, document.leaves.values(), subtree):
        key, value = rules.current_name(name), document.values[place.key]
        twin = settings.get(key)
        if twin and not twin.value.same_as(value):
            problem = f"{twin.places[0].key} and {place.key} are one key, but have different values"
            raise document.invalid(problem, place.member.start)
        places = (*twin.places, place) if twin else (place,)
        settings[key] = Setting(key, path, value, "file", document, places)
    return settings


def _inherit(
    lower: dict[str, Setting], upper: dict[str, Setting], layer: Document
) -> dict[str, Setting]:
    """As `_overlay`, without the keys that only say how to inherit."""
    deleting = [
        s for s in upper.values() if s.path[-1] == inheritance.DELETE_KEY and s.value.data is True
    ]
    # MMEngine keeps the key where there was nothing to replace.
    tables = {key for s in lower.values() for key, _ in shapes(s.path, s.value)}
    replaced = {key_of(s.path[:-1]): s for s in deleting if key_of(s.path[:-1]) in tables}
    below = tuple(f"{table}{mark}" for table in replaced for mark in ".[")
    kept = {k: s for k, s in lower.items() if k not in replaced and not k.startswith(below)}
    own = {k: s for k, s in upper.items() if not inheritance.names_a_base(layer, s.path)}
    for setting in [s for s in own.values() if s.path[0] == INHERITED]:
        del own[setting.key]
        key = key_of(setting.path[1:])
        own.setdefault(key, replace(setting, key=key, path=setting.path[1:]))
    for table, flag in replaced.items():
        own.pop(flag.key, None)
        own[table] = Setting(table, flag.path[:-1], table_of({}), "file", layer, flag.places)
    # An empty table goes again as soon as it has keys.
    return _without_filled_tables(_overlay(kept, own))


def _overlay(
    lower: dict[str, Setting], upper: dict[str, Setting], *, into_lists: bool = False
) -> dict[str, Setting]:
    """Tables merge. Anything else, a list of tables too, replaces what is under it."""
    if not lower:
        return upper
    above = {key: shape for s in upper.values() for key, shape in shapes(s.path, s.value)}
    merging = ("table", "list") if into_lists else ("table",)

    def survives(setting: Setting) -> bool:
        return all(
            key not in above or (above[key] == shape and shape in merging)
            for key, shape in shapes(setting.path, setting.value)
        )

    kept = {key: setting for key, setting in lower.items() if key in upper or survives(setting)}
    return _without_filled_tables(kept | upper)


def _without_filled_tables(merged: dict[str, Setting]) -> dict[str, Setting]:
    filled = {key for s in merged.values() for key, _ in list(shapes(s.path, s.value))[:-1]}
    return {k: s for k, s in merged.items() if not (s.value.is_empty_table and k in filled)}


def _override(settings: dict[str, Setting], override: Override, rules: Rules) -> dict[str, Setting]:
    key, value = override.key, override.value
    head, dot, last = key.rpartition(".")
    if (
        override.is_switch
        and last[:3] in ("no-", "no_")
        and find_key(key, settings)[0] not in settings
    ):
        key, value = head + dot + last[3:], parse_value("false")
    key, path = find_key(key, settings)
    key = rules.current_name(key)
    if value is None:
        below = (f"{key}.", f"{key}[")
        return {k: s for k, s in settings.items() if k != key and not k.startswith(below)}
    if key in settings and not value.fields:
        return settings | {key: Setting(key, settings[key].path, value, "override")}
    upper = {
        (name := rules.current_name(key_of(inner))): Setting(name, inner, leaf, "override")
        for inner, leaf in leaves_of(path, value)
    }
    return _overlay(settings, upper, into_lists=True)


def find_key(flag: str, settings: Mapping[str, Setting]) -> tuple[str, Path]:
    """The key that a flag means: dashes may be underscores, and `env.0` is a list's first table."""
    if flag in settings:
        return flag, settings[flag].path
    path: Path = ()
    for part in path_of(flag):
        prefix = key_of(path)
        below = (setting.path for key, setting in settings.items() if key.startswith(prefix))
        known = list(dict.fromkeys(p[len(path)] for p in below if p[:-1][: len(path)] == path))
        if isinstance(part, str) and part not in known:
            is_position = part.isdecimal() and int(part) < len(known) and isinstance(known[0], Item)
            part = known[int(part)] if is_position else part.replace("-", "_")
        path = (*path, part)
    return key_of(path), path


def leaves_of(path: Path, value: Value) -> Iterator[tuple[Path, Value]]:
    if not value.fields:
        yield path, value
    for name, inner in value.fields.items():
        yield from leaves_of((*path, name), inner)


def _imply(settings: dict[str, Setting], rules: Rules) -> None:
    """An absent key takes its fallback's value, or else its default."""
    fallbacks = {rules.current_name(k): rules.current_name(v) for k, v in rules.fallbacks.items()}
    defaults = {rules.current_name(key): value for key, value in rules.defaults.items()}
    written = dict(settings) if fallbacks or defaults else {}
    for key in fallbacks | defaults:
        chain = [key]
        # The limit also ends a circle of fallbacks.
        while chain[-1] not in written and chain[-1] in fallbacks and len(chain) < _MAX_FALLBACKS:
            chain.append(fallbacks[chain[-1]])
        sources = [written[name] for name in chain if name in written]
        values = [defaults[name] for name in reversed(chain) if name in defaults]
        if key not in written and sources:
            settings[key] = Setting(key, path_of(key), sources[0].value, "fallback")
        elif key not in written and values:
            settings[key] = Setting(key, path_of(key), values[0], "default")


def _finish(
    settings: dict[str, Setting], layers: tuple[Document, ...], subtree: str, rules: Rules
) -> Side:
    _imply(settings, rules)
    parts = {
        key: found
        for key, s in settings.items()
        if (found := secret_parts(key, s.path, s.value, rules)) is not None
    }
    texts = frozenset(text for found in parts.values() for text in found if text)
    # A YAML alias or a fallback has the very object that its source has, however short.
    hidden = {id(settings[key].value) for key in parts}
    is_copy = copies_of(texts)
    for key, setting in settings.items() if hidden or rules.ignore else ():
        secret = bool(hidden) and (id(setting.value) in hidden or is_copy(setting.value))
        ignored = rules.ignores(key)
        if secret or ignored:
            settings[key] = replace(setting, secret=secret, ignored=ignored)
    return Side(layers, settings, texts, rules, subtree)
