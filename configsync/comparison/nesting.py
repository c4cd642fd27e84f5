"""A side's values nested again as in its file, with secrets masked."""

from typing import Any

from configsync.comparison.secrets import MASK
from configsync.comparison.sides import Side
from configsync.formats.keys import Item, key_of


class _Branch(dict[str | Item, Any]):
    """A table or a list of tables, as opposed to a value that is a dict."""


def nested(side: Side) -> dict[str, Any]:
    """Values that only the rules imply are left out. Code is given as its text."""
    settings = [each for each in side.settings.values() if not each.is_implied]
    paths, root = {each.path for each in settings}, _Branch()
    for setting in settings:
        path = setting.path
        # A file can set both `a` and `a.b`. The longer key then stays dotted.
        if length := next((n for n in range(1, len(path)) if path[:n] in paths), 0):
            path = (*path[: length - 1], key_of(path[length - 1 :]))
        branch = root
        for part in path[:-1]:
            branch = branch.setdefault(part, _Branch())
        branch[path[-1]] = MASK if setting.secret else setting.value.data
    return _as_table(root)


def _as_table(branch: _Branch) -> dict[str, Any]:
    return {
        part.label if isinstance(part, Item) else part: _plain(value)
        for part, value in branch.items()
    }


def _plain(value: Any) -> Any:
    if not isinstance(value, _Branch):
        return value
    if all(isinstance(part, Item) for part in value):
        return [_plain(item) for item in value.values()]
    return _as_table(value)
