"""Which files make up a Hydra config, in which order, and under which keys."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import regex

from configsync.comparison.hydra.arguments import Argument
from configsync.formats import MAX_BYTES, Document, Value
from configsync.formats.tree import value_at
from runs.errors import TailboardError

Read = Callable[[str], bytes | None]

_MAX_FILES = 1000
_MAX_DEPTH = 32

_PACKAGE_HEADER = regex.compile(r"(?:\s*+#\s*+@(?!package\s).*+)*+\s*+#\s*+@package[ \t]++(\S++)")
_REFERENCE = regex.compile(r"\$\{([^{}]*)\}")


class CannotCompose(TailboardError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"The Hydra config cannot be composed: {problem}.")


@dataclass(frozen=True, slots=True)
class Part:
    """One file's own keys, and the dotted key that they go under."""

    package: str
    fields: dict[str, Value]


@dataclass(frozen=True, slots=True)
class _Entry:
    """A line of a defaults list, seen from the file that holds it."""

    # As written. It is relative to the holder's group, unless it starts with a slash.
    folder: str
    # An option's name, a list of them, or None.
    choice: Any
    package: str | None = None
    is_group: bool = False
    optional: bool = False
    overrides: bool = False
    holder_group: str = ""
    holder_package: str = ""

    @property
    def group(self) -> str:
        return posixpath.join(self.holder_group, self.folder).strip("/")

    @property
    def name(self) -> str:
        """What an override calls it."""
        package = self.final_package(None)
        is_usual = package == self.group.replace("/", ".")
        return self.group if is_usual else f"{self.group}@{package or '_global_'}"

    def final_package(self, header: str | None) -> str:
        package = self.folder.strip("/").replace("/", ".")
        if self.package is not None:
            package = "" if self.package == "_here_" else self.package
        elif header not in (None, "_group_"):
            package = f"_global_.{header}".replace("_group_", self.group.replace("/", "."))
        joined = f"{self.holder_package}.{package}".replace("_name_", str(self.choice))
        return joined.rpartition("_global_")[2].strip(".")


class DefaultsList:
    """Walks each list from its end, since a later file can override an earlier one's choice."""

    def __init__(self, read: Read, primary_path: str, arguments: Sequence[Argument]) -> None:
        self._read = read
        self._root, self._primary = posixpath.split(primary_path)
        self._bytes_left, self._files_left = MAX_BYTES, _MAX_FILES
        self._arguments = arguments
        self._wanted = {a.key: a.value for a in arguments if not a.prefix and _is_choice(a.value)}
        self._deleted = {a.key for a in arguments if a.prefix == "~"}
        self._asked_in_files: list[str] = []
        self._chosen: dict[str, Any] = {}
        self._appended = [a for a in arguments if a.prefix == "+" and self._names_a_file(a)]

    def parts(self) -> list[Part]:
        extra = [_group_entry(argument.key, argument.value) for argument in self._appended]
        parts = self._expand(_Entry("", self._primary), 0, extra)
        for name in self._asked_in_files:
            if name not in self._chosen and not name.startswith("hydra/"):
                raise CannotCompose(f"it overrides {name}, which no defaults list has")
        return parts

    def value_arguments(self) -> list[Argument]:
        """Those that `parts` did not take for the choice of a group."""
        return [
            argument
            for argument in self._arguments
            if argument not in self._appended
            and (argument.key not in self._chosen or isinstance(argument.value, dict))
        ]

    def _names_a_file(self, argument: Argument) -> bool:
        first = argument.value[:1] if isinstance(argument.value, list) else [argument.value]
        group = argument.key.partition("@")[0]
        return any(isinstance(n, str) and self._read_option(group, n)[1] is not None for n in first)

    def _read_option(self, group: str, name: str) -> tuple[str, bytes | None]:
        name = name if name.endswith((".yaml", ".yml")) else f"{name}.yaml"
        path = posixpath.normpath(posixpath.join(self._root, f"{group}/{name}".lstrip("/")))
        if path.startswith("../") or not path.isprintable():
            return path, None
        data = self._read(path)
        self._files_left -= 1
        self._bytes_left -= len(data or b"")
        if self._files_left < 0 or self._bytes_left < 0:
            raise CannotCompose(f"it takes more than {_MAX_FILES} files or {MAX_BYTES >> 20} MiB")
        return path, data

    def _expand(self, entry: _Entry, depth: int, extra: Sequence[_Entry] = ()) -> list[Part]:
        path, data = self._read_option(entry.group, str(entry.choice))
        if data is None:
            # Hydra's own groups come with Hydra, and are left out of the dump.
            if entry.optional or entry.group.partition("/")[0] == "hydra":
                return []
            if entry.choice == "???":
                raise CannotCompose(f"no option is chosen for {entry.name}")
            raise CannotCompose(f"{path} is not in the repo")
        if depth > _MAX_DEPTH:
            raise CannotCompose(f"{path} includes itself, or is nested too deep")
        document = Document(data, path)
        header = _PACKAGE_HEADER.match(document.text)
        package = entry.final_package(header[1] if header else None)
        fields = dict(value_at(document.root.node, document.text, document.format).fields)
        own = _entries(fields.pop("defaults", None), path)
        entries = [
            replace(e, holder_group=entry.group, holder_package=package) for e in [*own, *extra]
        ]
        return self._expand_list(entries, Part(package, fields), depth)

    def _expand_list(self, entries: Sequence[_Entry], own: Part, depth: int) -> list[Part]:
        for entry in entries:
            if entry.overrides:
                self._wanted.setdefault(entry.name, entry.choice)
                self._asked_in_files.append(entry.name)
        entries = [entry for entry in entries if not entry.overrides]
        found: dict[int, list[Part]] = {}
        # A choice that refers to other choices waits for them.
        for index in sorted(
            range(len(entries)), key=lambda i: ("${" in str(entries[i].choice), -i)
        ):
            entry = entries[index]
            found[index] = [own] if entry.choice == "_self_" else self._choose(entry, depth + 1)
        return [part for index in sorted(found) for part in found[index]]

    def _choose(self, entry: _Entry, depth: int) -> list[Part]:
        choice = self._wanted.get(entry.name, entry.choice) if entry.is_group else entry.choice
        if isinstance(choice, str):
            choice = _REFERENCE.sub(self._earlier_choice, choice)
        if entry.is_group:
            self._chosen[entry.name] = choice
        if choice is None or (entry.is_group and entry.name in self._deleted):
            return []
        if not isinstance(choice, list):
            return self._expand(replace(entry, choice=choice), depth)
        options = [_in_folder(entry, f"{entry.folder}/{option}") for option in choice]
        expanded = [self._expand(option, depth) for option in reversed(options)]
        return [part for parts in reversed(expanded) for part in parts]

    def _earlier_choice(self, reference: regex.Match[str]) -> str:
        if not isinstance(self._chosen.get(reference[1]), str):
            raise CannotCompose("a defaults list can only interpolate the choice of another group")
        return str(self._chosen[reference[1]])


def _is_choice(value: Any) -> bool:
    return isinstance(value, str | list)


def _entries(defaults: Value | None, path: str) -> list[_Entry]:
    if defaults and not defaults.is_list:
        raise CannotCompose(f"`defaults` in {path} is not a list")
    entries = []
    for item in defaults.items if defaults else ():
        if len(item.fields) == 1:
            [(key, choice)] = item.fields.items()
            entries.append(_group_entry(key, choice.text if choice.is_number else choice.data))
        elif isinstance(item.data, str):
            name, at, package = item.data.partition("@")
            entries.append(_in_folder(_Entry("", "", package if at else None), name))
        else:
            raise CannotCompose(f"an entry of `defaults` in {path} is not `group: option`")
    if all(entry.choice != "_self_" for entry in entries):
        entries.append(_Entry("", "_self_"))
    return entries


def _group_entry(key: str, choice: Any) -> _Entry:
    *words, last = key.split() or [""]
    folder, at, package = last.partition("@")
    return _Entry(
        folder,
        choice,
        package if at else None,
        is_group=True,
        optional="optional" in words,
        overrides="override" in words,
    )


def _in_folder(entry: _Entry, path: str) -> _Entry:
    folder, name = posixpath.split(path)
    return replace(entry, folder=folder, choice=name)
