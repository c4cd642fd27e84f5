"""The files that a config inherits from: MMEngine's `_base_`, and gin's `include`.

A live file that names its own bases is compared as it stands. One that names none, such as a dump,
has every inherited value written out, so the repo's bases are then layered under the repo's file.
"""

import posixpath
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from configsync.formats import Document, Format, Path

# Gives the parsed file at a path, or None.
Load = Callable[[str], Document | None]

# With this key set to True, a table replaces the one that it inherits.
DELETE_KEY = "_delete_"

_BASE_EXTENSIONS = (".py", ".gin", ".yaml", ".yml", ".json")
_MAX_FILES = 100


def names_a_base(document: Document, path: Path) -> bool:
    if document.format is Format.GIN:
        return str(path[0]).startswith("(include")
    return document.format is Format.PYTHON and path == ("_base_",)


def bases_of(document: Document) -> list[str]:
    """As the file writes them. One that is not plain text comes back as its code."""
    if document.format not in (Format.PYTHON, Format.GIN):
        return []
    keys = [key for key, place in document.leaves.items() if names_a_base(document, place.path)]
    values = [document.values[key] for key in keys]
    return [str(each.data) for v in values for each in (v.items if v.is_list else [v])]


def with_bases(layers: Sequence[Document], load: Load) -> list[Document]:
    """The layers, each after all that it inherits. A file with a base missing gets none of them."""
    found: dict[str, Document] = {}
    entered: set[str] = set()

    def add(document: Document) -> None:
        if (name := posixpath.normpath(document.filename)) in entered:
            return
        entered.add(name)
        names = bases_of(document) if len(entered) < _MAX_FILES else []
        if len(names) <= _MAX_FILES:
            bases = [next(filter(None, map(load, _paths(document, n))), None) for n in names]
            for base in filter(None, bases) if all(bases) else ():
                add(base)
        found[name] = document

    for layer in layers:
        add(layer)
    return list(found.values())


def has_its_bases(document: Document, lower: Sequence[Document]) -> bool:
    """Whether it inherits, and all of its bases are among these layers."""
    present = {posixpath.normpath(each.filename) for each in lower}
    names = bases_of(document)
    return bool(names) and all(present.intersection(_paths(document, name)) for name in names)


def _paths(document: Document, base: str) -> list[str]:
    """MMEngine starts from the file's folder. Gin starts from wherever the trainer was started."""
    if not (base.endswith(_BASE_EXTENSIONS) and base.isprintable()):
        return []
    folders = PurePosixPath(document.filename).parents
    searched = list(folders) if document.format is Format.GIN else [folders[0]]
    return [posixpath.normpath(folder / base) for folder in searched]
