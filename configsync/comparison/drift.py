"""Compares two sides, such as the repo's config and the live config, key by key."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from configsync.comparison import notes, skipped
from configsync.comparison.moves import Pair, find_moves, suggest_aliases
from configsync.comparison.rules import Reload, Rules
from configsync.comparison.secrets import MASK, copies_of
from configsync.comparison.sides import Setting, Side, same
from configsync.formats import Value, parse_value
from configsync.formats.keys import shapes

Kind = Literal["changed", "type", "repo_only", "live_only"]


@dataclass(frozen=True, slots=True)
class Change:
    """Safe to show: `repo` and `live` are as written, masked when secret, None when absent."""

    key: str
    kind: Kind
    repo: str | None
    live: str | None
    reload: Reload
    secret: bool = False
    # The key on the other side, where this one has moved or been renamed.
    moved: str | None = None
    # The two values are the same text, in UTF-8 on one side and in Windows-1252 on the other.
    encoding_only: bool = False

    def to_json(self) -> dict[str, Any]:
        shown = {name: getattr(self, name) for name in ("key", "kind", "repo", "live", "reload")}
        optional = {"moved": self.moved, "encoding_only": self.encoding_only}
        return shown | {name: value for name, value in optional.items() if value}


@dataclass(frozen=True, slots=True)
class Comparison:
    changes: list[Change]
    notes: list[str]
    compared: int
    skipped: int
    suggested_aliases: dict[str, str] = field(default_factory=dict)

    @property
    def state(self) -> Literal["in_sync", "drifted"]:
        return "drifted" if self.changes else "in_sync"

    def to_json(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "notes": self.notes,
            "changes": [change.to_json() for change in self.changes],
            "compared": self.compared,
            "skipped": self.skipped,
        }


def compare(repo: Side, live: Side, rules: Rules) -> Comparison:
    every_key = {**repo.settings, **live.settings}
    keys = [key for key in every_key if not rules.ignores(key)]
    differing, moves = _differing(repo, live, keys)
    computed = skipped.computed_keys(repo, live, differing)
    unlisted = set(computed)
    moves = [pair for pair in moves if unlisted.isdisjoint(setting.key for setting in pair)]
    defaults = []
    if rules.live_only == "ignore" or skipped.has_defaults(live):
        # In a resolved dump every default is live-only, so a similar key is no sign of a move.
        moves = []
        wanted = [repo.settings[key] for key in differing if key in repo.settings]
        extra = [live.settings[key] for key in differing if key not in repo.settings]
        accounted = unlisted | {s.key for s in in_the_way(wanted, extra)}
        defaults = [s.key for s in extra if s.key not in accounted]
        unlisted.update(defaults)
    changes = _changes(repo, live, rules, [key for key in differing if key not in unlisted], moves)
    aliases = suggest_aliases(moves)
    compared = len(keys) - len(unlisted)
    found = notes.on_skipped(computed, defaults if rules.live_only != "ignore" else [])
    found += notes.collect(repo, live, keys, aliases)
    return Comparison(changes, found, compared, len(every_key) - compared, aliases)


def differences(old: Side, new: Side, rules: Rules) -> list[Change]:
    """For two snapshots or two runs. `repo` is the old value, and `live` the new."""
    keys = [key for key in {**old.settings, **new.settings} if not rules.ignores(key)]
    return _changes(old, new, rules, *_differing(old, new, keys))


def in_the_way(wanted: Iterable[Setting], present: Iterable[Setting]) -> list[Setting]:
    """The present settings that conflict with the wanted: `a` is a value or a table, not both."""
    needed = {key: shape for s in wanted for key, shape in shapes(s.path, s.value)}
    return [
        setting
        for setting in present
        if any(
            needed.get(key, shape) != shape for key, shape in shapes(setting.path, setting.value)
        )
    ]


def describe(
    key: str,
    repo: Setting | None,
    live: Setting | None,
    rules: Rules,
    is_copy: Callable[[Value], bool] = lambda value: False,
    moved: str | None = None,
) -> Change:
    secret = bool(
        (repo and (repo.secret or is_copy(repo.value)))
        or (live and (live.secret or is_copy(live.value)))
    )
    repo_text = (MASK if secret else repo.value.text) if repo else None
    live_text = (MASK if secret else live.value.text) if live else None
    encoding_only = bool(repo and live and notes.only_the_encoding_differs(repo.value, live.value))
    kind, reload = _kind(repo, live), rules.reload_of(key)
    return Change(key, kind, repo_text, live_text, reload, secret, moved, encoding_only)


def _differing(repo: Side, live: Side, keys: Sequence[str]) -> tuple[list[str], list[Pair]]:
    repo_only, live_only = _only(repo.settings, live.settings), _only(live.settings, repo.settings)
    # An empty table asks only that the table be there, with or without keys.
    satisfied = _filled(repo_only, live_only) | _filled(live_only, repo_only)
    differing = []
    for key in keys:
        ours, theirs = repo.settings.get(key), live.settings.get(key)
        if same(ours, theirs):
            continue
        # A key that neither file has can only repeat a difference in its fallback.
        is_echo = all(setting.is_implied for setting in (ours, theirs) if setting)
        if not (is_echo or key in satisfied):
            differing.append(key)
    listed = set(differing)
    new, old = ([s for s in side if s.key in listed] for side in (repo_only, live_only))
    return differing, find_moves(new, old)


def _changes(
    repo: Side, live: Side, rules: Rules, keys: Sequence[str], moves: Sequence[Pair]
) -> list[Change]:
    partner = {one.key: other.key for pair in moves for one, other in (pair, pair[::-1])}
    is_copy = copies_of(repo.secret_texts | live.secret_texts)
    return [
        describe(key, repo.get(key), live.get(key), rules, is_copy, partner.get(key))
        for key in keys
    ]


def _only(ours: Mapping[str, Setting], theirs: Mapping[str, Setting]) -> list[Setting]:
    return [setting for key, setting in ours.items() if key not in theirs]


def _filled(ours: Sequence[Setting], theirs: Sequence[Setting]) -> set[str]:
    empty = {setting.key for setting in ours if setting.value.is_empty_table}
    written = (setting for setting in theirs if empty and not setting.is_implied)
    return empty & {k for s in written for k, shape in shapes(s.path, s.value) if shape == "table"}


def _kind(repo: Setting | None, live: Setting | None) -> Kind:
    if repo is None or live is None:
        return "repo_only" if repo else "live_only"
    return "type" if _only_the_type_differs(repo.value, live.value) else "changed"


def _only_the_type_differs(one: Value, other: Value) -> bool:
    if one.items and len(one.items) == len(other.items) and one.tag == other.tag:
        pairs = zip(one.items, other.items, strict=True)
        return all(a.same_as(b) or _only_the_type_differs(a, b) for a, b in pairs)
    if one.is_string == other.is_string:
        return one.is_number != other.is_number and one.data == other.data
    string, typed = (one, other) if one.is_string else (other, one)
    return string.data == typed.text or parse_value(string.data).meaning == typed.meaning
