"""The exact bytes that a push would write, or why it is refused."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from configsync.comparison import dumps, wandb
from configsync.comparison.drift import Change, compare, describe, differences, in_the_way
from configsync.comparison.rules import Rules
from configsync.comparison.secrets import MASK
from configsync.comparison.sides import Setting, Side, live_side, same
from configsync.comparison.validation import validate
from configsync.formats import Document, Edit, Path, Refused, Value, check_filename, edit, key_of
from configsync.formats.keys import path_of, shapes
from runs.text import did_you_mean, nearest

# Each key's new setting. None removes the key.
Targets = dict[str, Setting | None]


class Moved(Refused):
    """The push would leave a key in both its old and its new place."""


@dataclass(frozen=True, slots=True)
class Plan:
    data: bytes = field(repr=False)
    # `live` is the old value, and `repo` the new.
    changes: tuple[Change, ...]
    result: Side
    # Each changed key with its old and new meaning, secrets included.
    fingerprint: bytes = field(repr=False)


def plan(
    source: Side,
    live: Side,
    rules: Rules,
    *,
    keys: Iterable[str] | None = None,
    prune: bool = False,
) -> Plan:
    """Give the live file the source's values: the repo's, or an earlier snapshot's."""
    _refuse_dump(live.layers[0].filename, live)
    every = {change.key: change for change in differences(source, live, rules)}
    drifted = {change.key: change for change in compare(source, live, rules).changes}
    if keys is None:
        chosen = [key for key, change in drifted.items() if prune or change.kind != "live_only"]
    else:
        chosen = [k for key in keys for k in _select(key, every, drifted, source, live, prune)]
    chosen += _other_halves([drifted[key] for key in chosen if key in drifted], prune)
    targets: Targets = {key: source.get(key) for key in chosen}
    if prune:
        targets = {key: None if s and s.is_implied else s for key, s in targets.items()}
    targets |= _clear_the_way(targets, source, live, prune)
    result = _write(targets | _emptied_tables(targets, source, live), live, rules)
    # A key that falls back to a pushed one must not drift by following it.
    if dragged := [c.key for c in differences(source, result, rules) if c.key not in every]:
        targets |= {key: source.get(key) for key in dragged}
        result = _write(targets | _emptied_tables(targets, source, live), live, rules)
    return _finish(targets, live, result, rules, every)


def plan_values(values: Mapping[str, Value | None], live: Side, rules: Rules) -> Plan:
    """Set keys to values that no file holds. None removes a key."""
    _refuse_dump(live.layers[0].filename, live)
    targets: Targets = {}
    for name, value in values.items():
        key, old = rules.current_name(name), live.get(name)
        if value and value.fields:
            raise Refused(f"{key} would be a table. Give its keys one by one.")
        if value and MASK in value.text:
            raise Refused(
                f"The value given for {key} is the mask that hides a secret. Type the real value."
            )
        new = Setting(key, old.path if old else path_of(name), value, "override") if value else None
        if not same(old, new):
            targets[key] = new
    targets |= _clear_the_way(targets, None, live, prune=False)
    return _finish(targets, live, _write(targets, live, rules), rules, {})


def plan_file(source: Side, live: Side | None, rules: Rules, *, filename: str) -> Plan:
    """Replace the whole live file, or restore a missing one. Ignored keys keep their values."""
    _refuse_dump(filename, live)
    [*lower, top] = source.layers
    if lower or source.subtree or top.format is not check_filename(filename):
        if live:
            return plan(source, live, rules, prune=True)
        raise Refused(
            f"{top.filename} cannot be copied whole: the live config is only a part of it, or is "
            "in another format. Push single keys instead."
        )
    copy = live_side(Document(top.data, filename, allow_comments=True), rules)
    wanted = dict(source.settings)
    if live:
        wanted |= {key: s for key, s in live.settings.items() if s.ignored and not s.is_implied}
    every_key = {**copy.settings, **wanted}
    targets = {
        key: wanted.get(key) for key in every_key if not same(copy.get(key), wanted.get(key))
    }
    result = _write(targets, copy, rules)
    before = live or replace(result, settings={})
    every = {change.key: change for change in differences(result, before, rules)}
    return _finish(every, before, result, rules, every)


def _refuse_dump(filename: str, live: Side | None) -> None:
    writer = dumps.writer_of(filename, live.layers[0] if live else None)
    if writer or (live and live.is_dump):
        raise Refused(dumps.why_not_pushed(filename, writer))


def _select(
    name: str,
    every: Mapping[str, Change],
    drifted: Mapping[str, Change],
    source: Side,
    live: Side,
    prune: bool,
) -> list[str]:
    """The changes that a named key or table stands for."""
    key = live.rules.current_name(name)
    if live.rules.ignores(key):
        raise Refused(f"{key} is ignored by the rules, so it is never pushed.")
    if key in every:
        if every[key].kind == "live_only" and not prune:
            raise Refused(f"{key} is only in the live config. Prune to remove it from there.")
        return [key]
    known = {**source.settings, **live.settings}
    below = (f"{key}.", f"{key}[")
    if not (key in known or any(other.startswith(below) for other in known)):
        raise Refused(f"Neither file has the key {key}.{did_you_mean(nearest(key, known))}")
    inside = (change for change in drifted.values() if change.key.startswith(below))
    return [change.key for change in inside if prune or change.kind != "live_only"]


def _other_halves(changes: Sequence[Change], prune: bool) -> list[str]:
    moves = [change for change in changes if change.moved]
    if moves and not prune:
        others = f", and {len(moves) - 1} more keys have moved" if len(moves) > 1 else ""
        raise Moved(
            f"{moves[0].moved} has moved to {moves[0].key}{others}. A push must not leave a key in "
            "both places: push the whole file, remove (prune) the old keys, or add an alias to "
            "the rules."
        )
    return [change.moved for change in moves if change.moved]


def _clear_the_way(targets: Targets, source: Side | None, live: Side, prune: bool) -> Targets:
    """A table may replace a null or an empty list. Anything else is removed only by pruning."""
    added = [setting for key, setting in targets.items() if setting and not live.get(key)]
    others = [
        setting
        for key, setting in live.settings.items()
        if added and not (key in targets or setting.is_implied or (source and source.get(key)))
    ]
    blocking = in_the_way(added, others)
    for setting in blocking:
        is_placeholder = setting.value.meaning in ("null", "[]", "{}") and any(
            new.key.startswith(setting.key) for new in added
        )
        if setting.ignored or not (prune or is_placeholder):
            remedy = "the rules ignore it" if setting.ignored else "removal was not requested"
            raise Refused(
                f"This push would remove {setting.key} from the live config, but {remedy}."
            )
    return dict.fromkeys(setting.key for setting in blocking)


def _emptied_tables(targets: Targets, source: Side, live: Side) -> Targets:
    """A table that loses its last key stays, where the source has it empty."""
    empty = {k: s for k, s in source.settings.items() if s.value.is_empty_table and not live.get(k)}
    gone: set[str] = set()
    staying: set[str] = set()
    for key, setting in live.settings.items() if empty else ():
        outer = (name for name, _ in shapes(setting.path, setting.value))
        (gone if targets.get(key, setting) is None else staying).update(outer)
    return {key: setting for key, setting in empty.items() if key in gone - staying}


def _write(targets: Targets, live: Side, rules: Rules) -> Side:
    edits = [one for key, target in targets.items() for one in _edits(key, target, live)]
    result = live_side(edit(live.layers[0], edits), rules) if edits else live
    for key, target in targets.items():
        if target and not same(target, result.get(key)):
            raise Refused(f"{key} cannot be given its value in {live.layers[0].filename}.")
    return result


def _edits(key: str, target: Setting | None, live: Side) -> Iterator[Edit]:
    present = live.get(key)
    if present and present.places:
        for place in present.places:
            yield Edit(place.key, place.path, target.value if target else None)
            if not target and place.path[1:] == ("value",) and wandb.is_wrapped(live.layers[0]):
                yield Edit(key_of((place.path[0], "desc")), (place.path[0], "desc"), None)
    elif target:
        path = _under_the_live_name(target.path, live)
        if wandb.is_wrapped(live.layers[0]):
            path = (path[0], "value", *path[1:])
        # Beside a nested `a.b`, a name with a dot in it goes by its quoted key.
        is_taken = key_of(path) in live.layers[0].leaves
        yield Edit(key if is_taken else key_of(path), path, target.value)


def _under_the_live_name(path: Path, live: Side) -> Path:
    """The code on the host may know only the name that its file uses elsewhere."""
    names = live.rules.names_of(path[-1]) if isinstance(path[-1], str) else []
    used = {place.path[-1] for place in live.layers[0].leaves.values()} if names[1:] else set()
    return next(((*path[:-1], name) for name in names if name in used), path)


def _finish(
    keys: Iterable[str], live: Side, result: Side, rules: Rules, seen: Mapping[str, Change]
) -> Plan:
    for before, after in zip(validate(live, rules), validate(result, rules), strict=True):
        if after.state == "fails" or (after.state == "unknown" and before.state != "unknown"):
            raise Refused(f"The result would break the rule “{after.name}”: {after.detail}")
    changes, meanings = [], {}
    for key in keys:
        old, new = live.get(key), result.get(key)
        change = describe(key, new, old, rules, moved=seen[key].moved if key in seen else None)
        if key in seen and seen[key].secret:
            masked = [None if text is None else MASK for text in (change.repo, change.live)]
            change = replace(change, repo=masked[0], live=masked[1], secret=True)
        changes.append(change)
        meanings[key] = [setting and setting.value.meaning for setting in (old, new)]
    fingerprint = json.dumps(meanings, sort_keys=True).encode()
    return Plan(result.layers[0].data, tuple(changes), result, fingerprint)
