"""Keys that are in both files, but in another place or under another name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from configsync.comparison.sides import Setting, same
from configsync.formats import Item

Pair = tuple[Setting, Setting]

# Unrelated keys often share these, so one of them alone is no sign of a move.
_COMMON = {"null", "true", "false", "0", "1", "-1", '""', "[]", "{}"}


def find_moves(new: Sequence[Setting], old: Sequence[Setting]) -> list[Pair]:
    """Pair keys that only one side has with keys that only the other has."""
    moves: list[Pair] = []

    def candidates(trait: Callable[[Setting], Hashable]) -> list[Pair]:
        taken = {id(setting) for pair in moves for setting in pair}
        ours, theirs = ([s for s in side if id(s) not in taken] for side in (new, old))
        return list(_pairs(ours, theirs, trait))

    moves += candidates(lambda s: (_parent(s), _name(s).lower().replace("-", "_")))

    moved = candidates(lambda s: (_name(s), s.value.meaning))
    routes = {_route(pair) for pair in moved if _is_telling(pair)}
    moves += [pair for pair in moved if _route(pair) in routes or "" in _route(pair)]

    renamed = candidates(lambda s: (_parent(s), s.value.meaning))
    counts = Counter(map(_names, renamed))
    renames = {_names(pair) for pair in renamed if _is_telling(pair) or counts[_names(pair)] > 1}
    moves += [pair for pair in renamed if _names(pair) in renames]

    # A key may change its value as it moves, if others went the same way or it only went deeper.
    moves += [p for p in candidates(_name) if _route(p) in routes or "" in _route(p)]
    newer = {old_name: new_name for new_name, old_name in renames}
    moves += candidates(lambda s: (_parent(s), newer.get(_name(s), _name(s))))
    return moves


def suggest_aliases(moves: Sequence[Pair]) -> dict[str, str]:
    """Old name to new name, for keys that were renamed and kept their values."""
    renamed = [pair for pair in moves if same(*pair) and _name(pair[0]) != _name(pair[1])]
    return {_name(old): _name(new) for new, old in renamed}


def _pairs(
    new: Sequence[Setting], old: Sequence[Setting], trait: Callable[[Setting], Hashable]
) -> Iterator[Pair]:
    """Pair the settings that share a trait, in file order, if both sides have equally many."""
    groups: dict[Hashable, tuple[list[Setting], list[Setting]]] = defaultdict(lambda: ([], []))
    for index, side in enumerate((new, old)):
        for setting in side:
            # A key never moves between two tables of one list, however alike they are.
            items = tuple(part for part in setting.path if isinstance(part, Item))
            groups[items, trait(setting)][index].append(setting)
    for ours, theirs in groups.values():
        if len(ours) == len(theirs):
            yield from zip(ours, theirs, strict=True)


def _name(setting: Setting) -> str:
    return setting.key.rpartition(".")[2]


def _parent(setting: Setting) -> str:
    return setting.key.rpartition(".")[0]


def _names(pair: Pair) -> tuple[str, str]:
    return _name(pair[0]), _name(pair[1])


def _is_telling(pair: Pair) -> bool:
    return pair[0].value.meaning not in _COMMON


def _route(pair: Pair) -> tuple[str, str]:
    """What differs between two keys, without the start and the end that they share."""
    new, old = (setting.key.split(".") for setting in pair)
    for end in (-1, 0):
        while new and old and new[end] == old[end]:
            del new[end], old[end]
    return ".".join(new), ".".join(old)
