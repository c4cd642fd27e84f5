"""W&B's config files, which write `lr: 0.1` as `lr: {value: 0.1}`."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from configsync.formats import Document, Path, key_of
from configsync.formats.keys import Place

# W&B's notes on the run, which are none of its settings.
_OWN_KEYS = ("_wandb", "wandb_version")
# The file that a person writes, and that W&B reads.
_DEFAULTS = "config-defaults.yaml"


def is_wrapped(document: Document) -> bool:
    """Every key is wrapped, and something besides says that the file is W&B's."""
    members = document.root.node.by_name
    if not all(
        name == "wandb_version" or member.node.resolved.by_name.keys() - {"desc"} == {"value"}
        for name, member in members.items()
    ):
        return False
    path = PurePosixPath(document.filename)
    is_named = path.name == _DEFAULTS or path.parts[-2:] == ("files", "config.yaml")
    return (
        is_named
        or _has_own_keys(document)
        or any("desc" in m.node.by_name for m in members.values())
    )


def was_written_by_wandb(document: Document) -> bool:
    is_defaults = PurePosixPath(document.filename).name == _DEFAULTS
    return _has_own_keys(document) and not is_defaults and is_wrapped(document)


def unwrapped(places: Iterable[Place]) -> Iterator[tuple[Place, str, Path]]:
    """Each place of a wrapped file that holds a setting, with that setting's key and path."""
    for place in places:
        if place.path[0] not in _OWN_KEYS and place.path[1:2] == ("value",):
            path = (place.path[0], *place.path[2:])
            yield place, key_of(path), path


def _has_own_keys(document: Document) -> bool:
    return any(key in document.root.node.by_name for key in _OWN_KEYS)
